import math

import numpy as np
from scipy.spatial.distance import jensenshannon

from osal.config import Share
from osal.conventions import Array
from osal.learners.e2oal import ProxyClasses
from osal.registry import Need
from osal.strategies import Strategy, View, highest, topped_up
from osal.strategies.batches import best_of_each, take_turns
from osal.strategies.scores import upper_posterior


class E2oal(Strategy):
    """E2OAL's selection (Zong et al., CVPR 2026): moderately sure images, from a shortlist of a steered purity.

    It trains the `e2oal` learner's model. Purity is the auxiliary head's largest known output less its largest proxy
    output, and pi its upper posterior in a three-Gaussian mixture. I = JS(p, uniform) JS(p, onehot). The shortlist
    grows until its most informative images have a mean pi of rho, which is steered towards `precision`. Each
    predicted class keeps its share of the shortlist, and they take turns by I.

    Departures: JS is the paper's, not the code's reversed one; the shortlist grows by 10% a step; short classes are
    topped up; and those of the learner.
    """

    needs = frozenset({Need.FROZEN_FEATURES})
    adapted = True

    precision: Share = 0.6

    def select(self, view: View) -> Array:
        model = view.task.new_model()
        proxy_head = ProxyClasses().train_with_proxies(model, view.task).requires_grad_(False)
        outputs = model.requires_grad_(False).outputs(view.task.inputs)
        count = view.n_classes
        evidence = proxy_head(outputs.features).cpu().numpy()
        purity = evidence[:, :count].max(1)
        if evidence.shape[1] > count:
            purity -= evidence[:, count:].max(1)
        information = informativeness(outputs.logits.cpu().double().softmax(1).numpy())

        by_purity = highest(purity, view.candidates)
        predicted = evidence[:, :count].argmax(1)
        size = self.shortlist_size(view, by_purity, upper_posterior(purity, 3, view.rng), information)
        ranked = highest(information, best_of_each(by_purity, predicted, math.ceil(size / count)))
        return topped_up(take_turns(ranked, predicted[ranked], view.budget), by_purity, view.budget)

    def shortlist_size(self, view: View, by_purity: Array, posterior: Array, information: Array) -> int:
        """Steer rho by the last precision, and grow the shortlist until its batch is no purer than that."""
        shortfall = 0 if view.last_precision is None else self.precision - view.last_precision
        rho = float(np.clip(view.state.get("rho", self.precision) + shortfall, 0, 1))
        view.state["rho"] = rho
        size = view.budget
        while size < len(by_purity) and posterior[highest(information, by_purity[:size], view.budget)].mean() > rho:
            size = math.ceil(1.1 * size)
        return size


def informativeness(probabilities: Array) -> Array:
    """JS(p, uniform) JS(p, onehot) for each row p."""
    certain = np.arange(probabilities.shape[1]) == probabilities.argmax(1)[:, None]
    with np.errstate(invalid="ignore"):  # rounding can leave a divergence just below zero
        to_uniform = jensenshannon(probabilities, np.ones_like(probabilities), axis=1)
        to_certain = jensenshannon(probabilities, certain, axis=1)
    product: Array = np.nan_to_num(to_uniform * to_certain) ** 2
    return product
