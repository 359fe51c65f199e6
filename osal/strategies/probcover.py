from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from osal.conventions import Array
from osal.strategies import Strategy, View
from osal.utils.blocks import blocks
from osal.utils.neighbors import kmeans, nearest, unit

BLOCK = 256  # rows of the distance matrix that are held at once


class ProbCover(Strategy):
    """ProbCover (Yehuda et al., 2022): greedily, the image whose ball holds the most images that are not yet covered.

    On unit features, an answered or picked image covers those nearer than `radius`. By default that is the largest
    radius at which a share `purity` of the balls lie within one of `clusters` k-means clusters.

    Departures: it works on `sample` random candidates; queried unknowns cover too; the radius is exact, and is found
    anew each round; the pool's number of classes is not known, so `clusters` is the known classes and one more; ties
    fall at random, also once everything is covered.
    """

    adapted = True
    cold_start = True

    radius: PositiveFloat | None = None
    purity: Annotated[float, Field(gt=0, le=1)] = 0.95
    clusters: Annotated[int, Field(ge=2)] | None = None
    sample: PositiveInt = 10_000

    def select(self, view: View) -> Array:
        rows = view.rng.permutation(view.candidates)[: max(self.sample, view.budget)]
        points = unit(view.features[rows])
        radius = self.radius
        if radius is None:
            clustering = kmeans(points, self.clusters or view.n_classes + 1, view.rng, per_centre=100)
            radius = pure_radius(points, clustering.assignment, self.purity)
        is_covered = np.zeros(len(points), bool)
        if len(view.task.answered):
            squared, _ = nearest(points, unit(view.features[view.task.answered]))
            is_covered = squared[:, 0] < radius**2
        return rows[greedy_cover(points, is_covered, radius, view.budget)]


def pure_radius(points: Array, assignment: Array, purity: float) -> float:
    """The largest radius at which this share of the balls around unit points hold no point of another cluster."""
    to_other_cluster = np.empty(len(points))
    for block in blocks(len(points), BLOCK):
        is_other = assignment[block, None] != assignment
        cosines = np.where(is_other, points[block] @ points.T, -1)
        to_other_cluster[block] = np.sqrt((2 - 2 * cosines.max(1)).clip(0))
    return -float(np.quantile(-to_other_cluster, purity, method="inverted_cdf"))


def greedy_cover(points: Array, is_covered: Array, radius: float, count: int) -> list[int]:
    """The rows of `count` unit points, each of whose balls holds the most points that are still uncovered."""
    least_cosine = 1 - radius**2 / 2
    # With a bit for each pair, the balls of 10,000 points take 12 MB however full they are.
    balls = np.concatenate(
        [np.packbits(points[block] @ points.T > least_cosine, axis=1) for block in blocks(len(points), BLOCK)]
    )
    is_open = ~is_covered
    gains = _ball_counts(balls, np.flatnonzero(is_open))
    picks: list[int] = []
    for _ in range(count):
        best = int(gains.argmax())
        picks.append(best)
        reached = np.flatnonzero(np.unpackbits(balls[best], count=len(points)) & is_open)
        is_open[reached] = False
        gains -= _ball_counts(balls, reached)
        gains[best] = -1
    return picks


def _ball_counts(balls: Array, rows: Array) -> Array:
    """For each point, how many of these rows lie within the radius of it."""
    counts = np.zeros(len(balls), np.int64)
    for block in blocks(len(rows), BLOCK):
        counts += np.unpackbits(balls[rows[block]], axis=1, count=len(balls)).sum(0, dtype=np.uint16)
    return counts
