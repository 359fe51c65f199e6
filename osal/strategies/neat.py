import numpy as np
from pydantic import PositiveInt
from scipy.special import log_softmax

from osal.conventions import Array
from osal.registry import Need
from osal.strategies import Strategy, View, highest
from osal.utils.neighbors import nearest


class Neat(Strategy):
    """NEAT (Mao et al., AAAI 2024): images among known labels whose prediction disagrees with those labels.

    The shortlist has the most knowns among its `neighbours` nearest answers. With n_c the neighbours of class c, the
    batch has the largest -sum_c p_c log softmax(n)_c.

    Departures: the run's frozen encoder stands in for CLIP; ties fall at random; a short batch is topped up.
    """

    needs = frozenset({Need.FROZEN_FEATURES})
    adapted = True

    neighbours: PositiveInt = 10
    shortlist: PositiveInt = 2

    def select(self, view: View) -> Array:
        answered = view.task.answered
        _, rows = nearest(view.task.frozen, view.task.frozen[answered], self.neighbours)
        answers = view.labels[answered][rows]
        counts = np.stack([(answers == label).sum(1) for label in range(view.n_classes)], 1)
        shortlist = highest(counts.sum(1), view.candidates, self.shortlist * view.budget)
        disagreement = -(view.probabilities * log_softmax(counts, axis=1)).sum(1)
        return highest(disagreement, shortlist, view.budget)
