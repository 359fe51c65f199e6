"""UDG-style cluster filtering of the candidates for a query."""

from dataclasses import dataclass

import numpy as np
from pydantic import PositiveInt

from osal.config import Options, Share
from osal.conventions import Array
from osal.learners.grouping import Groups
from osal.strategies.view import View

FITTED_PER_CLUSTER = 50


@dataclass(frozen=True, eq=False)
class PureClusters:
    """Masks over the pool: images in pure known and in pure unknown clusters. The other clusters are open."""

    known: Array
    unknown: Array


class ClusterFilter(Options):
    """Finds the clusters whose answers are nearly all known, or nearly all unknown.

    UDG divides a cluster's labelled members by all its members, which never nears 1 while labels are few. Here
    purity is the known (or unknown) share of the *answered* members, and it takes `evidence` such answers.
    """

    clusters: PositiveInt | None = None
    purity: Share = 0.8
    evidence: PositiveInt = 1
    dimensions: PositiveInt = 128

    def pure_clusters(self, view: View) -> PureClusters:
        """Cluster the pool, and mark the images in pure clusters."""
        count = self.clusters or int(np.clip(round(len(view.labels) ** 0.5), 1, 1000))
        groups = Groups.of(view.lazy_features, count, self.dimensions, view.rng, per_centre=FITTED_PER_CLUSTER)
        known = groups.tally(view.task.known)
        unknown = groups.tally(view.task.unknown)
        needed = np.maximum(self.purity * (known + unknown), self.evidence)
        is_known = known >= needed
        is_unknown = (unknown >= needed) & ~is_known
        return PureClusters(is_known[groups.assignment], is_unknown[groups.assignment])
