"""Scoring a benchmark: one pass of the network over each set, then every detector, set and protocol."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from osal.conventions import UNKNOWN, Array
from osal.evaluation.benchmarks import Benchmark
from osal.evaluation.metrics import (
    METRICS,
    Metrics,
    auroc,
    detection_errors,
    fpr95,
    macro_f1,
    open_map,
    oscr,
    scood_metrics,
)
from osal.evaluation.reliability import calibration_error, top_probability
from osal.models.activations import Activations

COLUMNS = (
    *("detector", "protocol", "dataset", *METRICS, "detection_error", "min_detection_error"),
    *("open_accuracy", "known_accepted", "unknown_rejected", "ece", "unseen_fpr95", "unseen_auroc", "mmd", "sets"),
    *("open_precision", "open_recall", "open_map", "oscr", "macro_f1"),
)

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Scored:
    """One detector's view of one set."""

    labels: Array
    predictions: Array
    class_probability: Array  # that the prediction is right, if the image is known
    scores: Array
    is_unseen: Array

    def joined(self, other: "Scored", protocol: str) -> "Scored":
        """By source (`dd`) the other set is all OOD; by content (`sc`) it keeps its known images."""
        labels = other.labels if protocol == "sc" else np.full(len(other.labels), UNKNOWN)
        theirs = (labels, other.predictions, other.class_probability, other.scores, other.is_unseen)
        return Scored(*(np.concatenate(pair) for pair in zip(vars(self).values(), theirs, strict=True)))

    @property
    def sides(self) -> tuple[Array, Array]:
        """The scores of the known images, and those of the unknown ones."""
        return self.scores[self.labels >= 0], self.scores[self.labels < 0]

    def metrics(self, threshold: float | None) -> Metrics:
        """The columns of metrics.csv that these images and this threshold define."""
        known, unknown = self.sides
        metrics = scood_metrics(self.scores, self.labels, self.predictions)
        metrics["open_map"] = open_map(self.scores, self.labels, self.predictions)
        metrics["oscr"] = oscr(self.scores, self.labels, self.predictions)
        is_known = self.labels >= 0
        metrics["ece"] = calibration_error(
            self.class_probability[is_known], (self.predictions == self.labels)[is_known]
        )
        if len(unknown):
            metrics |= detection_errors(known, unknown)
        unseen = self.scores[self.is_unseen]
        if len(unseen):
            metrics |= {"unseen_fpr95": fpr95(known, unseen), "unseen_auroc": auroc(known, unseen)}
        if threshold is not None:
            metrics |= self._decision_metrics(threshold)
        return metrics

    def _decision_metrics(self, threshold: float) -> Metrics:
        known, unknown = self.sides
        decisions = np.where(self.scores >= threshold, self.predictions, UNKNOWN)
        is_right = decisions == self.labels
        accepted_rightly = is_right[self.labels >= 0].sum()
        accepted = (decisions != UNKNOWN).sum()
        return {
            "open_accuracy": float(is_right.mean()),
            "macro_f1": macro_f1(self.labels, decisions),
            "open_precision": float(accepted_rightly / accepted) if accepted else None,
            "open_recall": float(accepted_rightly / len(known)),
            "known_accepted": float((known >= threshold).mean()),
            "unknown_rejected": float((unknown < threshold).mean()) if len(unknown) else None,
        }


def score(
    benchmark: Benchmark,
    activations: Mapping[str, Activations],
    scorer: Callable[[Activations], Array],
    temperature: float,
) -> dict[str, Scored]:
    """Each set of the benchmark as one detector scores it, by name."""
    scored = {}
    for name, each in activations.items():
        probability = top_probability(each.logits.cpu().numpy(), temperature)
        labels = benchmark.sets[name].labels
        scored[name] = Scored(labels, each.predictions, probability, scorer(each), benchmark.is_unseen(name))
    return scored


def pairings(sets: Mapping[str, Scored], protocol: str) -> dict[str, Scored]:
    """Each other set joined with the known one, which is the first; the known one alone if there is no other."""
    first, *others = sets
    if not others:
        return dict(sets)
    return {name: sets[first].joined(sets[name], protocol) for name in others}


def rows(detector: str, sets: Mapping[str, Scored], threshold: float | None, mmd: Metrics) -> Iterator[Row]:
    """The rows of metrics.csv for one detector."""
    for protocol in ("sc", "dd") if len(sets) > 1 else ("sc",):
        table = {
            name: scored.metrics(threshold) | {"mmd": mmd.get(name)}
            for name, scored in pairings(sets, protocol).items()
        }
        if len(sets) > 1:
            table["mean"] = _mean(list(table.values())) | {"sets": len(table)}
        for name, metrics in table.items():
            yield dict.fromkeys(COLUMNS) | {"detector": detector, "protocol": protocol, "dataset": name} | metrics


def _mean(table: list[Metrics]) -> Metrics:
    """A column with a gap has no mean: it would be over other sets than its neighbours."""
    columns = {column: np.array([row.get(column) for row in table], float) for column in table[0]}
    return {column: None if np.isnan(values).any() else float(values.mean()) for column, values in columns.items()}
