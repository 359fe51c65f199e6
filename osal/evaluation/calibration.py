"""From scores and logits to a decision on one image: a threshold and a temperature, set on held-out knowns."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from osal.conventions import Array

BINS = 15


@dataclass(frozen=True)
class Calibration:
    """`scores` are the detector's on known images that the model which scored them was not trained on."""

    scores: list[float]
    temperature: float

    def threshold(self, accept: float) -> float | None:
        """The highest score that a new known image reaches with a chance of at least `accept`.

        With too few scores for that promise, it is the lowest one; with no scores there is none.
        """
        rank = math.floor(round((1 - accept) * (len(self.scores) + 1), 9))
        return sorted(self.scores)[max(rank, 1) - 1] if self.scores else None

    def confidence(self, logits: Array) -> Array:
        """The chance that the predicted class is right, given that the image is known."""
        confidence: Array = softmax(logits.astype(np.float64) / self.temperature, axis=1).max(1)
        return confidence


def fit_temperature(logits: Array, labels: Array) -> float:
    """The temperature with the least cross-entropy (Guo et al., 2017).

    Targets are smoothed as if one more image had been wrong, or a few images without an error would send it to zero.
    """
    smoothing = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        logs = log_softmax(logits.astype(np.float64) / math.exp(log_temperature), axis=1)
        return float(-(1 - smoothing) * logs[np.arange(len(labels)), labels].mean() - smoothing * logs.mean())

    return math.exp(minimize_scalar(loss, bounds=(-6, 6), method="bounded").x)


def reliability(confidence: Array, is_right: Array) -> tuple[Array, Array, Array]:
    """The mean confidence, the accuracy and the share of images in each occupied one of 15 equal bins."""
    bins = np.unique((np.ceil(confidence * BINS) - 1).clip(0, BINS - 1), return_inverse=True)[1]
    counts = np.bincount(bins)
    return np.bincount(bins, confidence) / counts, np.bincount(bins, is_right) / counts, counts / len(bins)


def calibration_error(confidence: Array, is_right: Array) -> float:
    """ECE: the mean gap between confidence and accuracy."""
    mean_confidence, accuracy, share = reliability(confidence, is_right)
    return float((share * np.abs(mean_confidence - accuracy)).sum())
