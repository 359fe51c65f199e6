"""What a strategy must do."""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy as np

from osal.conventions import Array
from osal.registry import Method
from osal.strategies.cluster_filter import ClusterFilter
from osal.strategies.view import View


class Strategy(Method):
    kind = "strategy"
    adapted: ClassVar[bool] = False  # it departs from its paper, which tables mark
    cold_start: ClassVar[bool] = False  # it can choose before any known label; else that batch is random

    filter: bool = False

    @abstractmethod
    def select(self, view: View) -> Array:
        """Exactly `view.budget` different positions from `view.candidates`."""

    def propose(self, view: View) -> Array:
        if not (self.cold_start or len(view.task.known)):
            return view.at_random()
        return self.select(self.narrow(view) if self.filter else view)

    def narrow(self, view: View) -> View:
        """The view without the candidates in pure unknown clusters, unless they are needed to fill the batch."""
        barred = ClusterFilter().pure_clusters(view).unknown[view.candidates]
        ranked = view.candidates[np.argsort(barred, kind="stable")]
        return replace(view, candidates=np.sort(ranked[: max(view.budget, (~barred).sum())]))
