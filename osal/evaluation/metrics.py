"""SC-OOD's metrics (Yang et al., ICCV 2021). Known images are the positives, and higher scores mean known."""

import math

import numpy as np
from scipy.spatial.distance import pdist, squareform

from osal.conventions import Array
from osal.errors import OsalError

CCR_RATES = {"ccr_1e-4": 10_000, "ccr_1e-3": 1000, "ccr_1e-2": 100, "ccr_1e-1": 10}  # one OOD image in so many
METRICS = ("fpr95", "auroc", "aupr_in", "aupr_out", *CCR_RATES, "accuracy")

Metrics = dict[str, float | None]


def scood_metrics(scores: Array, labels: Array, predictions: Array) -> Metrics:
    """Label -1 is OOD. Without OOD images only the accuracy is defined, and the rest is None."""
    if np.isnan(scores).any():
        raise OsalError("the detector gave scores that are not numbers")
    is_known = labels >= 0
    known, unknown = scores[is_known], scores[~is_known]
    is_right = (predictions == labels)[is_known]
    metrics: Metrics = dict.fromkeys(METRICS)
    if len(known):
        metrics["accuracy"] = float(is_right.mean())
    if len(known) and len(unknown):
        metrics |= {"fpr95": fpr95(known, unknown), "auroc": auroc(known, unknown)}
        metrics |= {"aupr_in": aupr(known, unknown), "aupr_out": aupr(-unknown, -known)}
        metrics |= {name: ccr(known, unknown, is_right, one_in) for name, one_in in CCR_RATES.items()}
    return metrics


def fpr95(known: Array, unknown: Array) -> float:
    """The share of unknowns accepted with 95% of knowns. Unlike in SC-OOD's code, a tie counts as accepted."""
    return float((unknown >= _largest(known, max(95 * len(known) // 100, 1))).mean())


def auroc(known: Array, unknown: Array) -> float:
    return float(np.trapezoid(*roc_curve(known, unknown)[::-1]))


def roc_curve(known: Array, unknown: Array) -> tuple[Array, Array]:
    """False and true positive rates, from accepting nothing to accepting everything."""
    hits, false_alarms = _accepted(known, unknown)
    return np.r_[0, false_alarms / len(unknown)], np.r_[0, hits / len(known)]


def aupr(positive: Array, negative: Array) -> float:
    """The trapezoid area under the precision-recall curve, which is not average precision."""
    hits, false_alarms = _accepted(positive, negative)
    return float(np.trapezoid(np.r_[1, hits / (hits + false_alarms)], np.r_[0, hits / len(positive)]))


def ccr(known: Array, unknown: Array, is_right: Array, one_in: int) -> float:
    """The share of knowns accepted and classified rightly while under one in `one_in` unknowns is accepted."""
    return float(((known > _largest(unknown, math.ceil(len(unknown) / one_in))) & is_right).mean())


def detection_errors(known: Array, unknown: Array) -> Metrics:
    """ODIN's (miss rate + false alarm rate) / 2: at 95% of knowns as in its paper, and the least as in its code."""
    false_alarm_rates, hit_rates = roc_curve(known, unknown)
    least = float((1 - hit_rates + false_alarm_rates).min() / 2)
    return {"detection_error": 0.025 + fpr95(known, unknown) / 2, "min_detection_error": least}


def squared_mmd(first: Array, second: Array) -> float:
    """The unbiased estimate, with the Gaussian kernel exp(-d^2 / median d^2) over the union's pairs."""
    squared = pdist(np.concatenate([first, second]).astype(np.float64), "sqeuclidean")
    kernel, n, m = squareform(np.exp(-squared / (np.median(squared) or 1))), len(first), len(second)
    return float(
        kernel[:n, :n].sum() / (n * (n - 1)) + kernel[n:, n:].sum() / (m * (m - 1)) - 2 * kernel[:n, n:].mean()
    )


def _largest(scores: Array, rank: int) -> float:
    return float(np.partition(scores, -rank)[-rank])


def _accepted(positive: Array, negative: Array) -> tuple[Array, Array]:
    """How many of each side reach each distinct score, from the highest down."""
    thresholds = np.unique(np.concatenate([positive, negative]))[::-1]
    hits, false_alarms = (len(side) - np.searchsorted(np.sort(side), thresholds) for side in (positive, negative))
    return hits, false_alarms
