import math

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from osal.conventions import UNLABELLED, Array
from osal.learners.geometry import PoolGeometry
from osal.learners.membership import known_and_class, memberships
from osal.strategies import Strategy, View
from osal.strategies.border import border_weights
from osal.strategies.herding import best_cover

SMALL_CLASS = 20  # images
SEARCH = 200  # answers
WIDE = 0.9  # a radius of about one class


class Scout(Strategy):
    """Our own: typical images from the doubtful parts of the pool that no answer covers yet. The default.

    The batch is the one that best covers the weighted pool, by MaxHerding's greedy rule with radius `sigma`. Models of
    the pool (docs/scout.md) give the weights, and `balance` evens them out between the classes.

    With `border`, which is the default under `selftrain`, an image weighs (1 - p)^doubt + 4 q^doubt. Here p is its
    largest probability, of a known class or of "unknown", and q its second largest of a known class. Without it, an
    image weighs P(known)^focus x (second probability / first)^doubt, by the run's classifier.

    While a class has no label, the batch covers the whole pool evenly instead; after 200 answers, a falling share of it
    does. The cover is computed on `sample` images drawn by weight, or half as many with `border`, and anew for every
    1,500 picks.
    """

    cold_start = True

    border: bool | None = None
    focus: NonNegativeFloat = 1.0
    doubt: NonNegativeFloat = 2.0
    balance: bool = True
    sigma: PositiveFloat = 0.7
    sample: PositiveInt = 4000

    def select(self, view: View) -> Array:
        geometry = view.task.geometry or PoolGeometry(view.outputs.features, view.rng)
        points = geometry.points.numpy()
        is_asked = view.labels != UNLABELLED
        count = exploring(view)
        found = best_cover(view, points, is_asked, np.ones(len(points)), WIDE, count, self.sample)
        if count == view.budget:
            return found
        is_asked[found] = True
        at_border = view.learns_the_border if self.border is None else self.border
        if at_border:
            weights = border_weights(view, geometry, self.doubt, balance=self.balance)
            sample = self.sample // 2  # which pays for the kernel model's time
        else:
            weights = self._known_weights(view, geometry)
            sample = self.sample
        rest = best_cover(view, points, is_asked, weights, self.sigma, view.budget - count, sample)
        return np.concatenate([found, rest])

    def _known_weights(self, view: View, geometry: PoolGeometry) -> Array:
        """High for a likely known image that the classifier cannot tell between two classes."""
        known, predicted = known_and_class(memberships(view.task, geometry), view.n_classes)
        known = (known + 1e-12) ** self.focus
        logits = view.lazy_features.map(view.model.classifier)
        top_two = logits.map(lambda block: block.topk(min(2, view.n_classes)).values).numpy().astype(np.float64)
        weights: Array = known * (np.exp(top_two[:, -1] - top_two[:, 0]) + 1e-12) ** self.doubt
        sizes = np.bincount(predicted[view.candidates], known[view.candidates], view.n_classes)
        return weights / (sizes[predicted] + SMALL_CLASS) if self.balance else weights


def exploring(view: View) -> int:
    """How much of the batch looks for classes that have no label: less and less, as one may not be there at all."""
    met = len(np.unique(view.labels[view.task.known]))
    if met == 0:
        return view.budget
    if met == view.n_classes:
        return 0
    return math.ceil(view.budget * min(1, SEARCH / len(view.task.answered)))
