import math

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from osal.conventions import UNLABELLED, Array
from osal.learners.geometry import PoolGeometry
from osal.learners.membership import known_and_class, memberships
from osal.strategies import Strategy, View
from osal.strategies.batches import priority_sample
from osal.strategies.herding import cover, herd

SMALL_CLASS = 20  # images
SEARCH = 200  # answers
AT_ONCE = 1500  # picks; one cover's work grows with their square
WIDE = 0.9  # a radius of about one class


class Scout(Strategy):
    """Our own: typical images from the parts of the likely knowns that no answer covers yet. The default.

    A model of the pool (docs/scout.md) gives each image a chance of being known. Its weight is
    P(known)^focus x (second probability / first)^doubt, over the estimated size of its class if `balance` is on. The
    batch is the one that best covers the weighted pool, by MaxHerding's greedy rule with radius `sigma`. While a class
    has no label, the batch covers the whole pool evenly instead; after 200 answers, a falling share of it does.

    The cover is computed on `sample` images, drawn by weight, and anew for every 1,500 picks.
    """

    cold_start = True

    focus: NonNegativeFloat = 1.0
    doubt: NonNegativeFloat = 2.0
    balance: bool = True
    sigma: PositiveFloat = 0.7
    sample: PositiveInt = 4000

    def select(self, view: View) -> Array:
        geometry = view.task.geometry or PoolGeometry(view.outputs.features, view.rng)
        points, is_asked = geometry.points.numpy(), view.labels != UNLABELLED
        count = exploring(view)
        found = self.best_cover(view, points, is_asked, np.ones(len(points)), WIDE, count)
        if count == view.budget:
            return found
        rest = self.best_cover(view, points, is_asked, self.weights(view, geometry), self.sigma, view.budget - count)
        return np.concatenate([found, rest])

    def weights(self, view: View, geometry: PoolGeometry) -> Array:
        """How much it matters to cover each image."""
        known, predicted = known_and_class(memberships(view.task, geometry), view.n_classes)
        known = (known + 1e-12) ** self.focus
        logits = view.lazy_features.map(view.model.classifier)
        top_two = logits.map(lambda block: block.topk(min(2, view.n_classes)).values).numpy().astype(np.float64)
        weights: Array = known * (np.exp(top_two[:, -1] - top_two[:, 0]) + 1e-12) ** self.doubt
        sizes = np.bincount(predicted[view.candidates], known[view.candidates], view.n_classes)
        return weights / (sizes[predicted] + SMALL_CLASS) if self.balance else weights

    def best_cover(self, view: View, points: Array, is_asked: Array, weights: Array, sigma: float, count: int) -> Array:
        """The picks, which are also marked in `is_asked`."""
        picks = view.candidates[:0]
        while size := min(count - len(picks), AT_ONCE):
            rows = view.candidates[~is_asked[view.candidates]]
            chosen, masses = priority_sample(weights[rows], max(self.sample, 3 * size), view.rng)
            some = points[rows[chosen]]
            picks = np.r_[picks, rows[chosen][herd(some, masses, cover(some, points[is_asked], sigma), sigma, size)]]
            is_asked[picks] = True
        return picks


def exploring(view: View) -> int:
    """How much of the batch looks for classes that have no label: less and less, as one may not be there at all."""
    met = len(np.unique(view.labels[view.task.known]))
    if met in (0, view.n_classes):
        return 0 if met else view.budget
    return math.ceil(view.budget * min(1, SEARCH / len(view.task.answered)))
