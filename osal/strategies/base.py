"""What a strategy must do."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from osal.conventions import Array
from osal.registry import Method
from osal.strategies.cluster_filter import ClusterFilter
from osal.strategies.view import View


class Strategy(Method):
    filter: bool = False

    @abstractmethod
    def select(self, view: View) -> Array:
        """Exactly `view.budget` different positions from `view.candidates`."""

    def propose(self, view: View) -> Array:
        """`select`, kept out of the pure unknown clusters if the filter is on."""
        if not self.filter:
            return self.select(view)
        barred = ClusterFilter().verdicts(view).unknown[view.candidates]
        # Where too few candidates are left, barred ones make up the number.
        ranked = view.candidates[np.argsort(barred, kind="stable")]
        return self.select(replace(view, candidates=np.sort(ranked[: max(view.budget, (~barred).sum())])))
