import numpy as np

from osal.conventions import Array
from osal.strategies import Strategy, View, highest


class Margin(Strategy):
    """The smallest gap between the two largest softmax probabilities."""

    def select(self, view: View) -> Array:
        top_two = np.sort(view.probabilities, axis=1)[:, -2:]
        return highest(top_two[:, 0] - top_two[:, -1], view.candidates, view.budget)
