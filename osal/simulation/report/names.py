"""What a report calls its rows, and which row a user's word for the reference means."""

from collections import Counter
from collections.abc import Iterable

from osal.config import Settings
from osal.errors import OsalError, not_among
from osal.simulation.report.record import label_of


def short_names(compared: Iterable[Settings]) -> dict[str, str]:
    """A name for each label. It leaves out a learner that all rows share."""
    by_label = {label_of(settings): settings for settings in compared}
    learners = Counter(str(settings.learner) for settings in by_label.values())
    if len(learners) == 1:
        return {label: settings.strategy_label for label, settings in by_label.items()}
    commonest, count = learners.most_common(1)[0]
    if commonest != "plain" and count > len(by_label) / 2:
        # A label leaves `plain` out, and here it would be read as having the learner of most rows.
        return {label: _with_learner(settings) for label, settings in by_label.items()}
    return {label: label for label in by_label}


def labels_matching(name: str, compared: Iterable[Settings]) -> list[str]:
    """The label that is this name, or else those of that strategy with any learner."""
    by_label = {label_of(settings): settings for settings in compared}
    exact = [label for label, settings in by_label.items() if name in (label, _with_learner(settings))]
    return exact or [label for label, settings in by_label.items() if name == settings.strategy_label]


def require_one_match(name: str, compared: list[Settings]) -> None:
    """Refuse a reference that means no row, or several."""
    labels = labels_matching(name, compared)
    if not labels:
        raise not_among("compared strategy", name, short_names(compared).values())
    if len(labels) > 1:
        raise OsalError(f"the reference {name} could be {' or '.join(labels)}; give it with its learner")


def _with_learner(settings: Settings) -> str:
    return f"{settings.strategy_label}+{settings.learner}"
