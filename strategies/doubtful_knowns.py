"""A worked example: osal run --strategy strategies/doubtful_knowns.py:shortlist=5"""

import numpy as np

from osal.strategies import Strategy, View, highest, spread


class DoubtfulKnowns(Strategy):
    """Images that two known classes both claim, spread over clusters."""

    shortlist: int = 3

    def select(self, view: View) -> np.ndarray:
        runner_up = np.sort(view.probabilities, axis=1)[:, -min(2, view.n_classes)]
        ranked = highest(runner_up, view.candidates, self.shortlist * view.budget)
        return spread(ranked, view.features, view.budget, view.rng)
