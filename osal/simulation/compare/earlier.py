"""Which of a comparison's earlier strategies stay in its report when others are added."""

from osal.errors import OsalError, first_line
from osal.simulation.compare.cell import methods_of
from osal.simulation.compare.sources import users_code_digest
from osal.simulation.report.pairing import Condition, by_condition, condition_of
from osal.simulation.report.record import Record


def sort_out(earlier: dict[str, Record], current: list[Record]) -> tuple[dict[str, Record], dict[str, str]]:
    """The earlier cells that pair with the current ones, by key; and for each other strategy why it does not."""
    wanted = {(condition_of(record), record.settings.seed) for record in current}
    conditions = {condition for condition, _ in wanted}
    kept: dict[str, Record] = {}
    reasons: dict[str, str] = {}
    for label in dict.fromkeys(record.label for record in earlier.values()):
        own = {key: each for key, each in earlier.items() if each.label == label and condition_of(each) in conditions}
        reason = _why_apart(list(own.values()), [*current, *kept.values()], wanted)
        if reason:
            reasons[label] = reason
        else:
            kept |= own
    return kept, reasons


def _why_apart(records: list[Record], current: list[Record], wanted: set[tuple[Condition, int]]) -> str | None:
    # Strategies are ranked on the seeds that all share, so one with fewer would take seeds from the others.
    if not wanted <= {(condition_of(record), record.settings.seed) for record in records}:
        return "it was not run with each of these seeds, budgets and known shares"
    try:
        if users_code_digest(methods_of(records[0].settings)) != records[0].users_code:
            return "its code has changed since it was run"
    except (OsalError, OSError):
        pass  # code that is gone has no newer version, so its results stand
    try:
        by_condition([*current, *records])
    except OsalError as error:
        return first_line(error)
    return None
