"""The lie of a pool, worked out once and without labels."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from osal.conventions import Array, Generator
from osal.neighbors import group_sums, kmeans, neighbours, sample

REGIONS = 128
DIMENSIONS = 160
NEIGHBOURS = 10
SCATTER_SAMPLE = 20_000
SHRINKAGE = 0.3


class Atlas:
    """Nothing is computed until it is asked for, and the result does not depend on when that is."""

    def __init__(self, features: Tensor, rng: Generator) -> None:
        self._features, self._rng = features, rng

    @cached_property
    def points(self) -> Tensor:
        """Unit features in which classes are tighter: whitened, then drawn towards their nearest neighbours."""
        centred = functional.normalize(self._features - self._features.mean(0)).cpu()
        points = functional.normalize(centred @ self._projection(centred[self._sample()]))
        rows = torch.from_numpy(neighbours(points.numpy(), NEIGHBOURS + 1, self._rng)[1])
        return functional.normalize(points + functional.embedding_bag(rows, points, mode="mean"))

    @cached_property
    def regions(self) -> Array:
        """Each image's cluster, numbered below REGIONS."""
        count = min(REGIONS, 1 + len(self.points) // 20)
        return kmeans(self.points.numpy(), count, self._rng, per_centre=100).assignment

    def _sample(self) -> Array:
        return sample(np.arange(len(self._features)), SCATTER_SAMPLE, self._rng)

    def _projection(self, points: Tensor) -> Tensor:
        """Whiten by the scatter within small clusters, which is pose and background more than class."""
        projection = torch.eye(points.shape[1])
        for _ in range(2):
            projected = functional.normalize(points @ projection).numpy()
            groups = kmeans(projected, 1 + len(points) // 64, self._rng, iterations=6).assignment
            means = group_sums(points.numpy(), groups)[groups] / np.bincount(groups)[groups, None]
            variances, axes = _principal_axes(points - torch.from_numpy(means).float())
            whitening = axes / (variances.clamp(min=0) + SHRINKAGE * variances.mean() + 1e-12).sqrt()
            projection = whitening @ _principal_axes(functional.normalize(points @ whitening))[1][:, -DIMENSIONS:]
        return projection


def _principal_axes(points: Tensor) -> tuple[Tensor, Tensor]:
    variances, axes = torch.linalg.eigh((points.T @ points / len(points)).double())
    return variances.float(), axes.float()
