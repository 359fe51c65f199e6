from scipy.special import entr

from osal.conventions import Array
from osal.strategies import Strategy, View, highest


class Entropy(Strategy):
    """The highest softmax entropy, -sum_c p_c log p_c."""

    def select(self, view: View) -> Array:
        return highest(entr(view.probabilities).sum(1), view.candidates, view.budget)
