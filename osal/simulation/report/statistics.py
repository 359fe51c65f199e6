"""Intervals and tests over seeds."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from osal.conventions import Array

ALPHA = 0.05


@dataclass(frozen=True)
class Estimate:
    """A mean and the half-width of its interval, which is NaN for one seed."""

    mean: float
    half_width: float


def half_width(values: Array, comparisons: int = 1) -> Array:
    """Of Student's 95% interval over the first axis; with Bonferroni's correction, `comparisons` of them all hold."""
    if len(values) < 2:
        return np.full(values.shape[1:], np.nan)
    standard_error: Array = values.std(0, ddof=1) / np.sqrt(len(values))
    return standard_error * float(stats.t.isf(ALPHA / (2 * comparisons), len(values) - 1))


def estimate(values: Array, comparisons: int = 1) -> Estimate:
    return Estimate(float(values.mean()), float(half_width(values, comparisons)))


def p_value(differences: Array) -> float:
    """Of the two-sided paired t-test."""
    if len(differences) < 2 or not differences.any():
        return 1.0
    standard_error = differences.std(ddof=1) / np.sqrt(len(differences))
    return float(2 * stats.t.sf(abs(differences.mean()) / max(standard_error, 1e-15), len(differences) - 1))


def holm(p_values: Array) -> Array:
    """Adjusted so that the chance of any false finding is at most the level that they are compared with."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def first_reaching(labels: Array, accuracy: Array, target: float) -> float | None:
    """Where the curve, joined by straight lines, first reaches the target."""
    reached = np.flatnonzero(accuracy >= target - 1e-12)
    if not len(reached):
        return None
    last_two = slice(max(reached[0] - 1, 0), reached[0] + 1)
    return float(np.interp(target, accuracy[last_two], labels[last_two]))
