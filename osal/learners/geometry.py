"""The shape of a pool, worked out once and without labels."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from osal.conventions import Array, Generator
from osal.utils.blocks import Lazy
from osal.utils.neighbors import group_sums, kmeans, neighbours, principal_axes, sample

REGIONS = 128
DIMENSIONS = 160
NEIGHBOURS = 10
SCATTER_SAMPLE = 20_000
SHRINKAGE = 0.3


class PoolGeometry:
    """Nothing is computed until it is asked for, and the result does not depend on when that is."""

    def __init__(self, features: Tensor, rng: Generator) -> None:
        self._features = features
        self._rng = rng

    @property
    def unit(self) -> Lazy:
        """The features, centred on the pool and of length 1."""
        mean = self._features.mean(0)
        return Lazy.of(self._features).map(lambda block: functional.normalize(block - mean))

    @cached_property
    def points(self) -> Tensor:
        """Unit features in which classes are tighter: whitened, then drawn towards their nearest neighbours."""
        projection = self._projection(self.unit[self._sample()].cpu()).to(self._features)
        points = torch.from_numpy(self.unit.map(lambda block: functional.normalize(block @ projection)).numpy())
        rows = torch.from_numpy(neighbours(points.numpy(), NEIGHBOURS + 1, self._rng)[1])
        drawn = Lazy(len(points), lambda some: points[some] + functional.embedding_bag(rows[some], points, mode="mean"))
        return torch.from_numpy(drawn.map(functional.normalize).numpy())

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
            variances, axes = principal_axes(points - torch.from_numpy(means).float())
            whitening = axes / (variances.clamp(min=0) + SHRINKAGE * variances.mean() + 1e-12).sqrt()
            projection = whitening @ principal_axes(functional.normalize(points @ whitening))[1][:, -DIMENSIONS:]
        return projection
