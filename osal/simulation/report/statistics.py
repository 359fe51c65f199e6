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
    """Half of Student's 95% interval over the first axis, with Bonferroni's correction for so many `comparisons`."""
    if len(values) < 2:
        return np.full(values.shape[1:], np.nan)
    _, quantile = stats.t.interval(1 - ALPHA / comparisons, df=len(values) - 1)
    return np.asarray(quantile * stats.sem(values))


def estimate(values: Array, comparisons: int = 1) -> Estimate:
    """The mean of one value for each seed, with its interval."""
    return Estimate(float(values.mean()), float(half_width(values, comparisons)))


def p_value(differences: Array) -> float:
    """The p-value of the two-sided paired t-test."""
    if len(differences) < 2 or not differences.any():
        return 1.0
    if np.ptp(differences) == 0:  # the test would divide by zero
        return 0.0
    return float(stats.ttest_1samp(differences, 0).pvalue)


def holm(p_values: Array) -> Array:
    """The p-values under Holm's correction, which bounds the chance of any false finding."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def first_reaching(labels: Array, values: Array, target: float) -> float | None:
    """Where the curve, joined by straight lines, first reaches the target."""
    reached = np.flatnonzero(values >= target - 1e-12)
    if not len(reached):
        return None
    last_two = slice(max(reached[0] - 1, 0), reached[0] + 1)
    return float(np.interp(target, values[last_two], labels[last_two]))
