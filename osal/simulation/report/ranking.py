"""The strategies under one budget and known share, ranked on the seeds that they share."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from osal.config import Options, Settings, Share
from osal.conventions import Array
from osal.errors import OsalError
from osal.simulation.limits import ALL_KNOWNS, LIMITS
from osal.simulation.report import names, statistics
from osal.simulation.report.pairing import grouped
from osal.simulation.report.record import Record
from osal.simulation.report.statistics import Estimate

Metric = Literal["open_map", "accuracy"]

ENOUGH_SEEDS = 5
METRIC_NAMES: dict[Metric, str] = {"open_map": "open-set mAP", "accuracy": "accuracy"}
MODEL_SETTINGS = ("learner", "neck", "detector")


class Criteria(Options):
    """What a user has asked a ranking to go by. `osal.report` explains each field."""

    metric: Metric | None = None
    reference: str | None = None
    target: Share | None = None

    def require_reference_among(self, compared: list[Settings]) -> None:
        """Refuse a reference that is not exactly one of these."""
        if self.reference:
            names.require_one_match(self.reference, compared)


@dataclass(frozen=True, eq=False)
class Contender:
    """One row of a ranking: a strategy's runs in order of seed, and the name that the report gives it."""

    records: list[Record]
    name: str

    @property
    def settings(self) -> Settings:
        """The first seed's settings."""
        return self.records[0].settings

    @property
    def label(self) -> str:
        """The strategy with its learner, which is unique in a comparison's folder."""
        return self.records[0].label

    @property
    def marked_name(self) -> str:
        """The name, with a dagger if the method is adapted from its paper."""
        return f"{self.name}†" if self.records[0].adapted else self.name

    @property
    def is_limit(self) -> bool:
        """Whether it sees the true labels."""
        return self.settings.strategy.name in LIMITS

    @property
    def has_curve(self) -> bool:
        """Whether it buys its labels round by round."""
        return self.settings.strategy.name != ALL_KNOWNS

    def curves(self, column: str) -> Array:
        """A column of rounds.csv, of shape (seeds, rounds + 1), with NaN where there is no value."""
        length = min(len(record.rounds) for record in self.records)
        return np.array([[row.get(column) for row in record.rounds[:length]] for record in self.records], float)

    def over_rounds(self, column: str) -> Array:
        """Each seed's mean over the rounds with queries, which is the area under the curve per label."""
        curves = self.curves(column)
        means: Array = curves[:, min(1, curves.shape[1] - 1) :].mean(1)
        return means

    def last(self, column: str) -> Array:
        """Each seed's value in the last round."""
        return self.curves(column)[:, -1]

    def labels_to_reach(self, target: float, metric: Metric) -> float | None:
        """The labels bought where the mean curve first reaches the target, or None if it never does."""
        return statistics.first_reaching(self.curves("queried").mean(0), self.curves(metric).mean(0), target)


@dataclass(frozen=True)
class PairedDifference:
    """One strategy's mean less another's, the seeds that it won, tied and lost, and whether the gap is significant."""

    mean: float
    wins: int
    ties: int
    losses: int
    is_significant: bool


class Ranking:
    """The strategies under one budget and known share, best first by their mean over the rounds with queries.

    Args:
        records: Finished runs that differ only in their methods and seeds. Only seeds that every strategy has count.
        criteria: The metric, the reference and the target that were asked for.

    Attributes:
        metric: "open_map" or "accuracy". It is the accuracy if that was asked for, or if a run lacks `open_map`.
        seeds: The seeds that count.
        ranked: The strategies, best first. Each one's `curves(column)` has the shape (seeds, rounds + 1).
        limits: The rows that see the true labels.
        entries: `ranked`, and then `limits`.
        reference: The row that gains are measured from: by default `random` with any learner, or else the best.
        target: The value of `target_metric` that labels are counted for.
        without_open_map: The rows in which an earlier release stored a round.
        left_out: How many runs do not count, because another strategy lacks their seed.

    Example:
        >>> report = osal.compare(data="pool.npz", strategies="margin,random", seeds=2, rounds=1, jobs=1)
        >>> ranking = report.rankings[0]
        >>> ranking.metric, ranking.reference.name, ranking.reference.curves("open_map").shape
        ('open_map', 'random', (2, 2))
    """

    def __init__(self, records: list[Record], criteria: Criteria) -> None:
        self.criteria = criteria
        groups = grouped(records, lambda record: record.label)
        by_seed = {label: {record.settings.seed: record for record in group} for label, group in groups.items()}
        self.seeds = sorted(set.intersection(*map(set, by_seed.values())))
        if not self.seeds:
            raise OsalError("cannot pair the runs: no seed has been run by every strategy")
        self.left_out = sum(len(runs) - len(self.seeds) for runs in by_seed.values())
        name_of = names.short_names(record.settings for record in records)
        entries = [Contender([runs[seed] for seed in self.seeds], name_of[label]) for label, runs in by_seed.items()]

        self.without_open_map = [entry for entry in entries if np.isnan(entry.curves("open_map")).any()]
        self.metric: Metric = "accuracy" if self.without_open_map else criteria.metric or "open_map"
        entries.sort(key=lambda entry: -entry.over_rounds(self.metric).mean())
        self.ranked = [entry for entry in entries if not entry.is_limit]
        self.limits = [entry for entry in entries if entry.is_limit]
        self.entries = self.ranked + self.limits
        self.settings = self.entries[0].settings

        matching = names.labels_matching(criteria.reference or "random", (entry.settings for entry in entries))
        self.reference = next((entry for entry in self.entries if entry.label in matching), self.entries[0])
        self.target_metric: Metric = self.metric
        self.target = float(self.reference.last(self.metric).mean())
        if criteria.target is not None and criteria.metric in (None, self.metric):
            self.target_metric = criteria.metric or "accuracy"
            self.target = criteria.target

    @property
    def title(self) -> str:
        """The budget and the known share, in words."""
        known_share = self.entries[0].curves("known_share").mean()
        return f"Budget {self.settings.budget:,}, {known_share:.0%} of the pool known"

    @property
    def metric_name(self) -> str:
        """The ranking's metric, in words."""
        return METRIC_NAMES[self.metric]

    def gain(self, entry: Contender) -> Estimate:
        """The row's mean less the reference's, paired by seed. The intervals of all strategies hold together."""
        return statistics.estimate(self._gaps(entry, self.reference), max(len(self.ranked) - 1, 1))

    def labels_to_target(self, entry: Contender) -> float | None:
        """The labels that the row buys until it reaches `target`, or None if it never does."""
        return entry.labels_to_reach(self.target, self.target_metric)

    def times_fewer_labels(self, entry: Contender) -> float | None:
        """The labels that the reference buys until it first has its last value, divided by those that the row buys.

        It is None if the row never reaches that value, or if either has it before buying a label.
        """
        value = float(self.reference.last(self.metric).mean())
        needed = entry.labels_to_reach(value, self.metric)
        needed_by_reference = self.reference.labels_to_reach(value, self.metric)
        if not (needed and needed_by_reference and self.reference.has_curve):
            return None
        return needed_by_reference / needed

    def rows(self) -> list[dict[str, Any]]:
        """The figures of the ranking table as numbers, with a row for each strategy and limit."""
        return [
            {
                "strategy": entry.name,
                "learner": str(entry.settings.learner),
                "budget": self.settings.budget,
                "known_share": float(entry.curves("known_share").mean()),
                "seeds": len(self.seeds),
                "metric": self.metric,
                **{f"mean_{metric}": float(entry.over_rounds(metric).mean()) for metric in METRIC_NAMES},
                **{f"last_{metric}": float(entry.last(metric).mean()) for metric in METRIC_NAMES},
                "gain": self.gain(entry).mean if entry.has_curve else None,
                "gain_half_width": self.gain(entry).half_width if entry.has_curve else None,
                "labels_to_target": self.labels_to_target(entry) if entry.has_curve else None,
                "times_fewer_labels": self.times_fewer_labels(entry) if entry.has_curve else None,
                "precision": float(entry.over_rounds("precision").mean()),
            }
            for entry in self.entries
        ]

    @cached_property
    def differences(self) -> dict[tuple[Contender, Contender], PairedDifference]:
        """Each ordered pair of strategies, with paired t-tests under Holm's correction."""
        pairs = list(itertools.combinations(self.ranked, 2))
        p_values = statistics.holm(np.array([statistics.p_value(self._gaps(*pair)) for pair in pairs]))
        paired = {}
        for pair, p_value in zip(pairs, p_values, strict=True):
            for first, second in (pair, pair[::-1]):
                gaps = self._gaps(first, second)
                paired[first, second] = PairedDifference(
                    mean=float(gaps.mean()),
                    wins=int((gaps > 0).sum()),
                    ties=int((gaps == 0).sum()),
                    losses=int((gaps < 0).sum()),
                    is_significant=len(self.seeds) >= ENOUGH_SEEDS and bool(p_value < statistics.ALPHA),
                )
        return paired

    @property
    def verdict(self) -> str:
        """Whether a strategy wins, and the margin between the best two."""
        if len(self.ranked) < 2:
            return "There is no second strategy to compare with."
        return f"{self._winner()} {self._margin()}"

    @property
    def caveats(self) -> list[str]:
        """What a reader must know before trusting the order of the rows, as sentences."""
        caveats = []
        if self.without_open_map and self.criteria.metric != "accuracy":
            rows = "these runs" if len(self.without_open_map) == len(self.entries) else _listed(self.without_open_map)
            caveats.append(f"Ranked by accuracy, because an earlier release stored rounds of {rows} without open_map.")
            if self.criteria.metric and self.criteria.target is not None:
                caveats.append("The target is for open-set mAP, so it is not used.")
        for setting in MODEL_SETTINGS:
            groups = self.entries_by(setting)
            if len(groups) > 1:
                values = "; ".join(f"{value} for {_listed(entries)}" for value, entries in groups.items())
                caveats.append(f"The rows differ in {setting}, so a gap need not come from the strategy: {values}.")
        return caveats

    def entries_by(self, setting: str) -> dict[str, list[Contender]]:
        """The rows that have each value of a setting."""
        return grouped(self.entries, lambda entry: str(getattr(entry.settings, setting) or "none"))

    def _winner(self) -> str:
        if len(self.seeds) < ENOUGH_SEEDS:
            return f"No winner is named: that takes {ENOUGH_SEEDS} shared seeds, and these runs have {len(self.seeds)}."
        best, *others = self.ranked
        level = [other for other in others if not self.differences[best, other].is_significant]
        if level:
            return (
                f"No clear winner: {best.name} has the highest mean, but is not significantly above {_listed(level)}"
                " once the tests are corrected for the number of pairs."
            )
        return f"{best.name} wins: it is significantly ahead of every other strategy over {len(self.seeds)} seeds."

    def _margin(self) -> str:
        best, second = self.ranked[:2]
        margin = statistics.estimate(100 * self._gaps(best, second))
        text = f"The margin of {best.name} over {second.name} is {margin.mean:z.1f} points of mean {self.metric_name}"
        if np.isnan(margin.half_width):
            return f"{text}."
        low = margin.mean - margin.half_width
        high = margin.mean + margin.half_width
        return f"{text} (95% interval for this pair alone: {low:z.1f} to {high:z.1f})."

    def _gaps(self, first: Contender, second: Contender) -> Array:
        gaps: Array = first.over_rounds(self.metric) - second.over_rounds(self.metric)
        return gaps.round(12)  # a rounding error must not break a tie


def _listed(entries: list[Contender]) -> str:
    return ", ".join(entry.name for entry in entries)
