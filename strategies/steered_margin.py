"""A worked example with state and a model of its own: osal run --strategy strategies/steered_margin.py"""

import numpy as np

from osal.learners.plain import Plain
from osal.strategies import Strategy, View, highest
from osal.strategies.scores import margin


class SteeredMargin(Strategy):
    """Margin sampling among the images that look most known; their share is steered to a query precision."""

    precision: float = 0.6

    def select(self, view: View) -> np.ndarray:
        excess = 0 if view.last_precision is None else view.last_precision - self.precision
        view.state["share"] = view.state.get("share", 0.1) * 2**excess
        logits = Plain().fit(view.task.with_unknown_class()).outputs(view.task.inputs).logits
        knownness = logits[:, : view.n_classes].amax(1) - logits[:, view.n_classes :].sum(1)
        count = max(view.budget, round(view.state["share"] * len(view.candidates)))
        shortlist = highest(knownness.cpu().numpy(), view.candidates, count)
        return highest(-margin(view.probabilities), shortlist, view.budget)
