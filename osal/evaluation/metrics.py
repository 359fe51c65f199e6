"""Open-set metrics on arrays. Known images are the positives, and a higher score means more likely known."""

import math

import numpy as np
from scipy.spatial.distance import pdist, squareform

from osal.conventions import Array
from osal.errors import OsalError

CCR_RATES = {"ccr_1e-4": 10_000, "ccr_1e-3": 1000, "ccr_1e-2": 100, "ccr_1e-1": 10}  # one OOD image in so many
METRICS = ("fpr95", "auroc", "aupr_in", "aupr_out", *CCR_RATES, "accuracy")

Metrics = dict[str, float | None]


def open_map(scores: Array, labels: Array, predictions: Array) -> float | None:
    """Open-set mean average precision: how well a model both names the known classes and rejects everything else.

    The images that were given a class are ranked by their scores, and each one that is not of that class is a miss.
    Recall is over all of the class's images. Images with equal scores are accepted together, as at any threshold.

    Args:
        scores: The detector's scores, of shape (images,). Higher means more likely known.
        labels: The true class numbers, of shape (images,), with -1 for an unknown image.
        predictions: The most probable known class of each image, of shape (images,).

    Returns:
        The mean of the average precisions of the classes in `labels`, or None if no image is known.

    Example:
        >>> open_map(scores=[0.9, 0.8, 0.7], labels=[0, -1, 1], predictions=[0, 1, 1])
        0.75
    """
    scores, labels, predictions = _checked(scores, labels, predictions)
    classes, sizes = np.unique(labels[labels >= 0], return_counts=True)
    if not len(classes):
        return None
    order = np.argsort(predictions)
    starts = np.searchsorted(predictions[order], classes, side="left")
    ends = np.searchsorted(predictions[order], classes, side="right")
    average_precisions = []
    for label, size, start, end in zip(classes, sizes, starts, ends, strict=True):
        given = order[start:end]
        is_right = labels[given] == label
        hits, misses = _accepted(scores[given[is_right]], scores[given[~is_right]])
        precision = hits / (hits + misses)
        average_precisions.append(precision @ np.diff(hits, prepend=0) / size)
    return float(np.mean(average_precisions))


def oscr(scores: Array, labels: Array, predictions: Array) -> float | None:
    """The area under the open-set classification rate curve (Dhamija et al., 2018).

    The curve is the share of known images that are accepted and classified rightly, against the share of unknown
    images that are accepted. A tie between a known and an unknown image counts half, as in AUROC.

    Args:
        scores: The detector's scores, of shape (images,). Higher means more likely known.
        labels: The true class numbers, of shape (images,), with -1 for an unknown image.
        predictions: The most probable known class of each image, of shape (images,).

    Returns:
        The area, or None unless there are both known and unknown images.

    Example:
        >>> oscr(scores=[0.9, 0.8, 0.7], labels=[0, -1, 1], predictions=[0, 1, 1])
        0.5
    """
    scores, labels, predictions = _checked(scores, labels, predictions)
    is_known = labels >= 0
    if is_known.all() or not is_known.any():
        return None
    hits, false_alarms = _accepted(scores[is_known & (predictions == labels)], scores[~is_known])
    return float(np.trapezoid(np.r_[0, hits / is_known.sum()], np.r_[0, false_alarms / (~is_known).sum()]))


def macro_f1(labels: Array, decisions: Array) -> float:
    """The mean F1 score of the known classes and "unknown". A class that is in neither array is left out.

    Args:
        labels: The true class numbers, of shape (images,), with -1 for an unknown image.
        decisions: The model's class numbers, of shape (images,), with -1 for an image that it rejects.

    Returns:
        The unweighted mean over the classes.

    Example:
        >>> macro_f1(labels=[0, -1, 1, 1], decisions=[0, 1, 1, -1])
        0.5
    """
    labels, decisions = _columns(labels=labels, decisions=decisions)
    classes, mentions = np.unique(np.concatenate([labels, decisions]), return_counts=True)
    hits = np.bincount(np.searchsorted(classes, labels[labels == decisions]), minlength=len(classes))
    return float(np.mean(2 * hits / mentions))


def scood_metrics(scores: Array, labels: Array, predictions: Array) -> Metrics:
    """The metrics of SC-OOD (Yang et al., ICCV 2021).

    Args:
        scores: The detector's scores, of shape (images,). Higher means more likely known.
        labels: The true class numbers, of shape (images,), with -1 for an unknown image.
        predictions: The most probable known class of each image, of shape (images,).

    Returns:
        A value for each name in `METRICS`. Without unknown images, all but the accuracy are None.

    Example:
        >>> scood_metrics(scores=[0.9, 0.8, 0.7], labels=[0, -1, 1], predictions=[0, 1, 1])["auroc"]
        0.5
    """
    scores, labels, predictions = _checked(scores, labels, predictions)
    is_known = labels >= 0
    known = scores[is_known]
    unknown = scores[~is_known]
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
    """The chance that a known image outscores an unknown one. A tie counts half."""
    false_alarm_rates, hit_rates = roc_curve(known, unknown)
    return float(np.trapezoid(hit_rates, false_alarm_rates))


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
    kernel = squareform(np.exp(-squared / (np.median(squared) or 1)))
    n = len(first)
    m = len(second)
    within_first = kernel[:n, :n].sum() / (n * (n - 1))
    within_second = kernel[n:, n:].sum() / (m * (m - 1))
    return float(within_first + within_second - 2 * kernel[:n, n:].mean())


def _checked(scores: Array, labels: Array, predictions: Array) -> tuple[Array, Array, Array]:
    scores, labels, predictions = _columns(scores=scores, labels=labels, predictions=predictions)
    if np.isnan(scores).any():
        raise OsalError("the detector gave scores that are not numbers")
    return scores, labels, predictions


def _columns(**given: Array) -> list[Array]:
    """The arguments as arrays that hold one number for each image."""
    columns = {name: np.asarray(values) for name, values in given.items()}
    for name, column in columns.items():
        if column.ndim != 1 or column.dtype.kind not in "biuf":
            raise OsalError(f"{name} must hold one number for each image, not {column.dtype} of shape {column.shape}")
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{len(column):,} {name}" for name, column in columns.items())
        raise OsalError(f"the arrays differ in length: {lengths}")
    return list(columns.values())


def _largest(scores: Array, rank: int) -> float:
    return float(np.partition(scores, -rank)[-rank])


def _accepted(positive: Array, negative: Array) -> tuple[Array, Array]:
    """How many of each side reach each distinct score, from the highest down."""
    thresholds = np.unique(np.concatenate([positive, negative]))[::-1]
    hits = len(positive) - np.searchsorted(np.sort(positive), thresholds)
    false_alarms = len(negative) - np.searchsorted(np.sort(negative), thresholds)
    return hits, false_alarms
