"""UDG's grouping, shared by the `udg` learner and the query filter."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from osal.conventions import Array, Generator
from osal.utils.blocks import Lazy
from osal.utils.neighbors import kmeans, whiten


@dataclass(frozen=True, eq=False)
class Groups:
    """Each image's group, as a number below `count`. A group may be empty."""

    assignment: Array
    count: int

    @classmethod
    def of(cls, features: Lazy, count: int, dimensions: int, rng: Generator, **options: Any) -> "Groups":
        """`kmeans`, with these options, on whitened features of labelled and unlabelled images together."""
        clustering = kmeans(whiten(features, dimensions, rng), count, rng, **options)
        return cls(clustering.assignment, len(clustering.centres))

    @property
    def sizes(self) -> Array:
        return np.bincount(self.assignment, minlength=self.count)

    def tally(self, members: Array) -> Array:
        """How many of these images, given as a mask or as rows, each group holds."""
        return np.bincount(self.assignment[members], minlength=self.count)
