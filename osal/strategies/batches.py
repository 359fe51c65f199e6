"""Ways to turn scores into a batch. Scores, groups and features have a row for each position in the pool."""

import numpy as np

from osal.conventions import Array, Generator
from osal.utils.neighbors import kmeans


def highest(scores: Array, among: Array, count: int | None = None) -> Array:
    """Rank positions by their scores, highest first. Ties keep the order of `among`.

    Args:
        scores: A score for each position in the pool, of shape (N,). Negate it to get the lowest.
        among: The positions to choose from, such as `view.candidates`.
        count: How many to return. By default all are.

    Returns:
        At most `count` positions.

    Example:
        ```python
        batch = highest(-view.probabilities.max(1), view.candidates, view.budget)
        ```
    """
    best: Array = among[np.argsort(-scores[among], kind="stable")[:count]]
    return best


def rank_within(groups: Array) -> Array:
    """For each entry, how many earlier ones are in its group."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def take_turns(ranked: Array, groups: Array, count: int) -> Array:
    """Each group's best, then each group's second best, and so on. `groups` has a row for each of `ranked`."""
    turns: Array = ranked[np.argsort(rank_within(groups), kind="stable")[:count]]
    return turns


def spread(ranked: Array, features: Array, count: int, rng: Generator) -> Array:
    """Make a varied batch: cluster a ranked shortlist by k-means, and take the best of each cluster.

    Args:
        ranked: The shortlist's positions, best first.
        features: A row for each position in the pool, of shape (N, D).
        count: How many to return, which is also the number of clusters.
        rng: The random generator for k-means, such as `view.rng`.

    Returns:
        `count` positions, or the whole shortlist if it is shorter.

    Example:
        ```python
        shortlist = highest(-view.probabilities.max(1), view.candidates, 3 * view.budget)
        batch = spread(shortlist, view.features, view.budget, view.rng)
        ```
    """
    if not 0 < count < len(ranked):
        return ranked[:count]
    return take_turns(ranked, kmeans(features[ranked], count, rng).assignment, count)


def best_of_each(ranked: Array, groups: Array, count: int) -> Array:
    """Each group's first `count`, in their order. `groups` has a row for each position in the pool."""
    kept: Array = ranked[rank_within(groups[ranked]) < count]
    return kept


def central(among: Array, features: Array, count: int, rng: Generator) -> Array:
    """Cluster into `count` groups and take the image nearest to each centre."""
    clustering = kmeans(features[among], count, rng, per_centre=100)
    order = np.argsort(clustering.distances, kind="stable")
    return take_turns(among[order], clustering.assignment[order], count)


def topped_up(batch: Array, reserve: Array, count: int) -> Array:
    """Cut a batch to size, or fill it up from the front of a reserve.

    Args:
        batch: The preferred positions, best first.
        reserve: Further positions, best first. Those already in the batch are passed over.
        count: How many to return.

    Returns:
        `count` positions, or fewer if the reserve runs out.

    Example:
        ```python
        doubtful, _ = view.divide(view.probabilities.max(1) < 0.5)
        batch = topped_up(doubtful, view.at_random(), view.budget)
        ```
    """
    unused = reserve[~np.isin(reserve, batch)]
    return np.concatenate([batch, unused])[:count]


def share_out(budget: int, share: float, first: int, second: int) -> tuple[int, int]:
    """Give `share` of the budget to the second of two sides of these sizes; a short side is filled from the other."""
    to_second = min(max(round(share * budget), budget - first), second)
    return budget - to_second, to_second


def priority_sample(weights: Array, count: int, rng: Generator) -> tuple[Array, Array]:
    """Rows drawn by weight, with new weights whose sums are unbiased for the whole (Duffield et al., 2007)."""
    priorities = weights / (1 - rng.random(len(weights)))
    rows, rest = np.split(np.argsort(-priorities, kind="stable"), [count])
    return rows, np.maximum(weights[rows], priorities[rest].max(initial=0))
