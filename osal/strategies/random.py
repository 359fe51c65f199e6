from osal.conventions import Array
from osal.strategies import Strategy, View


class Random(Strategy):
    """A uniform sample of the pool: the baseline to beat."""

    def select(self, view: View) -> Array:
        return view.at_random()
