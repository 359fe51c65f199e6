"""The strategies under one budget and known share, ranked on the seeds that they share."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from osal.config import Options, Share
from osal.conventions import Array
from osal.errors import OsalError, not_among
from osal.simulation.limits import ALL_KNOWNS, LIMITS
from osal.simulation.report import statistics
from osal.simulation.report.pairing import grouped
from osal.simulation.report.record import Record
from osal.simulation.report.statistics import Estimate

ENOUGH_SEEDS = 5


class Baseline(Options):
    """What strategies are measured against: by default `random`, or else the best, and its last accuracy."""

    reference: str | None = None
    target: Share | None = None

    def require_among(self, labels: Iterable[str]) -> None:
        if self.reference and self.reference not in (names := list(labels)):
            raise not_among("compared strategy", self.reference, names)


@dataclass(frozen=True, eq=False)
class Contender:
    """One strategy's runs, in order of seed."""

    records: list[Record]

    @property
    def label(self) -> str:
        return self.records[0].label

    @property
    def name(self) -> str:
        return self.label + "†" * self.records[0].adapted

    @property
    def is_limit(self) -> bool:
        return self.records[0].settings.strategy.name in LIMITS

    @property
    def has_curve(self) -> bool:
        return self.records[0].settings.strategy.name != ALL_KNOWNS

    def curves(self, column: str) -> Array:
        """Seeds by rounds, with NaN where there is no value."""
        length = min(len(record.rounds) for record in self.records)
        return np.array([[row[column] for row in record.rounds[:length]] for record in self.records], float)

    def over_rounds(self, column: str) -> Array:
        """Each seed's mean over the rounds with queries. For accuracy, that is the area under the curve per label."""
        curves = self.curves(column)
        means: Array = curves[:, min(1, curves.shape[1] - 1) :].mean(1)
        return means

    def labels_to_reach(self, target: float) -> float | None:
        return statistics.first_reaching(self.curves("queried").mean(0), self.curves("accuracy").mean(0), target)


@dataclass(frozen=True)
class PairedDifference:
    """One strategy's mean accuracy less another's, the seeds that it won, and whether the gap is significant."""

    mean: float
    wins: int
    is_significant: bool


class Ranking:
    def __init__(self, records: list[Record], baseline: Baseline) -> None:
        by_label = grouped(records, lambda record: record.label).values()
        by_seed = [{record.settings.seed: record for record in group} for group in by_label]
        self.seeds = sorted(set.intersection(*map(set, by_seed)))
        if not self.seeds:
            raise OsalError("cannot pair the runs: no seed has been run by every strategy")
        self.left_out = sum(map(len, by_seed)) - len(by_seed) * len(self.seeds)
        entries = [Contender([runs[seed] for seed in self.seeds]) for runs in by_seed]
        entries.sort(key=lambda entry: -entry.over_rounds("accuracy").mean())
        self.ranked, self.limits = ([each for each in entries if each.is_limit == is_limit] for is_limit in (0, 1))
        self.entries = self.ranked + self.limits
        wanted = baseline.reference or "random"
        self.reference = next((each for each in self.entries if each.label == wanted), self.entries[0])
        last_accuracy = float(self.reference.curves("accuracy")[:, -1].mean())
        self.target = last_accuracy if baseline.target is None else baseline.target
        self.settings = self.entries[0].records[0].settings

    @property
    def title(self) -> str:
        known_share = self.entries[0].curves("known_share").mean()
        return f"Budget {self.settings.budget:,}, {known_share:.0%} of the pool known"

    def gain(self, entry: Contender) -> Estimate:
        """Over the reference, paired by seed. The intervals of all strategies hold together."""
        return statistics.estimate(_differences(entry, self.reference), max(len(self.ranked) - 1, 1))

    def rows(self) -> list[dict[str, Any]]:
        """The figures of the ranking table as numbers, with a row for each strategy and limit."""
        return [
            {
                "strategy": each.label,
                "budget": self.settings.budget,
                "known_share": float(each.curves("known_share").mean()),
                "seeds": len(self.seeds),
                "mean_accuracy": float(each.over_rounds("accuracy").mean()),
                "last_accuracy": float(each.curves("accuracy")[:, -1].mean()),
                "gain": self.gain(each).mean if each.has_curve else None,
                "gain_half_width": self.gain(each).half_width if each.has_curve else None,
                "labels_to_target": each.labels_to_reach(self.target) if each.has_curve else None,
                "precision": float(each.over_rounds("precision").mean()),
            }
            for each in self.entries
        ]

    @cached_property
    def differences(self) -> dict[tuple[Contender, Contender], PairedDifference]:
        pairs = list(itertools.combinations(self.ranked, 2))
        p_values = statistics.holm(np.array([statistics.p_value(_differences(*pair)) for pair in pairs]))
        paired = {}
        for pair, p_value in zip(pairs, p_values, strict=True):
            is_significant = len(self.seeds) >= ENOUGH_SEEDS and bool(p_value < statistics.ALPHA)
            for first, second in (pair, pair[::-1]):
                differences = _differences(first, second)
                paired[first, second] = PairedDifference(
                    float(differences.mean()), int((differences > 0).sum()), is_significant
                )
        return paired

    @property
    def verdict(self) -> str:
        if len(self.ranked) < 2:
            return "There is no second strategy to compare with."
        if len(self.seeds) < ENOUGH_SEEDS:
            return f"No winner is named: that takes {ENOUGH_SEEDS} shared seeds, and these runs have {len(self.seeds)}."
        best, *others = self.ranked
        if level := [each.label for each in others if not self.differences[best, each].is_significant]:
            return (
                f"No clear winner: {best.label} has the highest mean, but not significantly above {', '.join(level)}."
            )
        return f"{best.label} wins: it is significantly ahead of every other strategy over {len(self.seeds)} seeds."


def _differences(first: Contender, second: Contender) -> Array:
    differences: Array = first.over_rounds("accuracy") - second.over_rounds("accuracy")
    return differences
