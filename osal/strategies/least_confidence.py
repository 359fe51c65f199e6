from osal.conventions import Array
from osal.strategies import Strategy, View, highest


class LeastConfidence(Strategy):
    """The lowest top softmax probability."""

    def select(self, view: View) -> Array:
        return highest(-view.probabilities.max(1), view.candidates, view.budget)
