"""How far a classifier's probabilities can be trusted, and the temperature that mends them."""

import math

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from osal.conventions import Array

BINS = 15


def top_probability(logits: Array, temperature: float) -> Array:
    """The probability that the predicted class is right, given that the image is known."""
    probability: Array = softmax(logits.astype(np.float64) / temperature, axis=1).max(1)
    return probability


def fit_temperature(logits: Array, labels: Array) -> float:
    """The temperature with the least cross-entropy (Guo et al., 2017).

    Targets are smoothed as if one more image had been wrong, or a few images without an error would send it to zero.
    """
    smoothing = 1 / (len(labels) + 2)

    def loss(log_temperature: float) -> float:
        logs = log_softmax(logits.astype(np.float64) / math.exp(log_temperature), axis=1)
        return float(-(1 - smoothing) * logs[np.arange(len(labels)), labels].mean() - smoothing * logs.mean())

    return math.exp(minimize_scalar(loss, bounds=(-6, 6), method="bounded").x)


def reliability(probability: Array, is_right: Array) -> tuple[Array, Array, Array]:
    """The mean probability, the accuracy and the share of images in each occupied one of 15 equal bins."""
    bins = np.unique((np.ceil(probability * BINS) - 1).clip(0, BINS - 1), return_inverse=True)[1]
    counts = np.bincount(bins)
    return np.bincount(bins, probability) / counts, np.bincount(bins, is_right) / counts, counts / len(bins)


def calibration_error(probability: Array, is_right: Array) -> float:
    """ECE: the mean gap between probability and accuracy."""
    mean_probability, accuracy, share = reliability(probability, is_right)
    return float((share * np.abs(mean_probability - accuracy)).sum())
