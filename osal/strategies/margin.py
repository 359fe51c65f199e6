from osal.conventions import Array
from osal.strategies import Strategy, View, highest
from osal.strategies.scores import margin


class Margin(Strategy):
    """The smallest gap between the two largest softmax probabilities."""

    def select(self, view: View) -> Array:
        return highest(-margin(view.probabilities), view.candidates, view.budget)
