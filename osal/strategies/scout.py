import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from osal.atlas import Atlas
from osal.conventions import UNLABELLED, Array, Generator
from osal.learners.membership import memberships
from osal.strategies import Strategy, View
from osal.strategies.herding import cover, herd

SMALL_CLASS = 20  # images


class Scout(Strategy):
    """Our own: typical images from the parts of the likely knowns that no answer covers yet. The default.

    A model of the pool (docs/scout.md) gives each image a chance of being known. Its weight is
    P(known)^focus x (second probability / first)^doubt, over the estimated size of its class if `balance` is on. The
    batch is the one that best covers the weighted pool, by MaxHerding's greedy rule with radius `sigma`. While a class
    has no label, part of the weight goes to the rest of the pool.

    The cover is computed on `sample` images, drawn by weight.
    """

    cold_start = True

    focus: NonNegativeFloat = 1.5
    doubt: NonNegativeFloat = 2.0
    balance: bool = True
    sigma: PositiveFloat = 0.55
    sample: PositiveInt = 4000

    def select(self, view: View) -> Array:
        atlas = view.task.atlas or Atlas(view.outputs.features, view.rng)
        count = max(self.sample, 3 * view.budget)
        chosen, weights = priority_sample(self.weights(view, atlas), count, view.rng)
        rows, points = view.candidates[chosen], atlas.points.numpy()
        covered = cover(points[rows], points[view.labels != UNLABELLED], self.sigma)
        return rows[herd(points[rows], weights, covered, self.sigma, view.budget)]

    def weights(self, view: View, atlas: Atlas) -> Array:
        """How much it matters to cover each candidate."""
        if not len(view.task.known):
            return np.ones(len(view.candidates))
        chances = memberships(view.task, atlas)[:, : view.n_classes].double().numpy()[view.candidates]
        known, predicted = (chances.sum(1) + 1e-12) ** self.focus, chances.argmax(1)
        top_two = np.sort(view.probabilities[view.candidates], axis=1)[:, -2:]
        wanted = known * (top_two[:, 0] / top_two[:, -1] + 1e-12) ** self.doubt
        if self.balance:
            wanted /= np.bincount(predicted, known)[predicted] + SMALL_CLASS
        elsewhere = (1 - known).clip(1e-12)
        exploring = np.sqrt(1 - len(np.unique(view.labels[view.task.known])) / view.n_classes)
        weights: Array = (1 - exploring) * wanted / wanted.sum() + exploring * elsewhere / elsewhere.sum()
        return weights


def priority_sample(weights: Array, count: int, rng: Generator) -> tuple[Array, Array]:
    """Rows drawn by weight, with new weights whose sums are unbiased for the whole (Duffield et al., 2007)."""
    priorities = weights / (1 - rng.random(len(weights)))
    rows, rest = np.split(np.argsort(-priorities, kind="stable"), [count])
    return rows, np.maximum(weights[rows], priorities[rest].max(initial=0))
