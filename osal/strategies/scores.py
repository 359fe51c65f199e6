"""Scores and scalings that several strategies use."""

import warnings

import numpy as np

from osal.conventions import Array, Generator


def margin(probabilities: Array) -> Array:
    """The gap between the two largest probabilities."""
    top_two = np.sort(probabilities, axis=1)[:, -2:]
    gap: Array = top_two[:, -1] - top_two[:, 0]
    return gap


def percentiles(values: Array) -> Array:
    """Ranks between 0 and 1; equal values share one."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / (2 * len(values))


def min_max(values: Array) -> Array:
    """The values scaled to 0..1, and all 0 if they are equal."""
    scaled: Array = (values - values.min()) / (np.ptp(values) or 1)
    return scaled


def upper_posterior(values: Array, components: int, rng: Generator) -> Array:
    """The posterior of the highest component of a Gaussian mixture, fitted as in LfOSA and its successors.

    With unequal variances a posterior turns back in the tails. Here it does not, so higher values never rank lower.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    if len(np.unique(values)) < components:
        return np.ones(len(values))
    mixture = GaussianMixture(components, max_iter=10, tol=1e-2, reg_covar=5e-4, random_state=rng.integers(2**31))
    column = values.astype(np.float64)[:, None]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        posterior: Array = mixture.fit(column).predict_proba(column)[:, mixture.means_.argmax()]
    lower, upper = np.split(np.argsort(values), [(values < mixture.means_.max()).sum()])
    posterior[upper] = np.maximum.accumulate(posterior[upper])
    posterior[lower[::-1]] = np.minimum.accumulate(posterior[lower[::-1]])
    return posterior
