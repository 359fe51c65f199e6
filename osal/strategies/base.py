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
    """A rule that picks the next batch to label. Subclass it and write `select`.

    Annotated fields are the strategy's options, which users set as `name:option=value`. An instance is immutable, so
    whatever must last from one round to the next belongs in `view.state`. Draw random numbers from `view.rng`.

    Args:
        filter: Drop the candidates that lie in clusters of unknowns, unless they are needed to fill the batch.

    Attributes:
        adapted: Set it in a class that departs from its paper, and tables mark the strategy.
        cold_start: Set it in a class that can choose before there is a known label. Otherwise that batch is random.

    Example:
        ```python
        from osal.strategies import Strategy, highest, spread

        class SpreadOutDoubt(Strategy):
            shortlist: int = 3

            def select(self, view):
                doubt = 1 - view.probabilities.max(1)
                ranked = highest(doubt, view.candidates, self.shortlist * view.budget)
                return spread(ranked, view.features, view.budget, view.rng)
        ```
    """

    kind = "strategy"
    adapted: ClassVar[bool] = False
    cold_start: ClassVar[bool] = False

    filter: bool = False

    @abstractmethod
    def select(self, view: View) -> Array:
        """Choose a batch.

        Args:
            view: The pool, the answers so far and the model that was trained on them.

        Returns:
            Different positions from `view.candidates`, as integers of shape (view.budget,).
        """

    def propose(self, view: View) -> Array:
        """The batch that osal asks for: `select`'s, after the cold start and the filter have been seen to."""
        if not (self.cold_start or len(view.task.known)):
            return view.at_random()
        if self.filter:
            view = self.narrow(view)
        return self.select(view)

    def narrow(self, view: View) -> View:
        """The view without the candidates in pure unknown clusters, unless they are needed to fill the batch."""
        is_barred = ClusterFilter().pure_clusters(view).unknown[view.candidates]
        ranked = view.candidates[np.argsort(is_barred, kind="stable")]
        count = max(view.budget, (~is_barred).sum())
        return replace(view, candidates=np.sort(ranked[:count]))
