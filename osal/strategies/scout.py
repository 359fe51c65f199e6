import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from osal.atlas import Atlas
from osal.conventions import Array, Generator
from osal.learners.membership import memberships
from osal.strategies import Strategy, View
from osal.strategies.herding import cover, herd

SMALL_CLASS = 20  # images


class Scout(Strategy):
    """Our own: typical images from the parts of the likely knowns that no answer covers yet. The default.

    A model of the pool (docs/scout.md) gives each image a chance of being known. That chance, shared out evenly
    between the predicted classes and raised by the classifier's doubt, is the image's weight. The batch is then the
    one that best covers the weighted pool, by MaxHerding's greedy rule. While a class has no label, part of the
    weight goes to the rest of the pool.

    The cover is computed on `sample` images, drawn by weight.
    """

    cold_start = True

    sigma: PositiveFloat = 0.7
    doubt: NonNegativeFloat = 0.5
    sharpness: PositiveFloat = 1.3
    sample: PositiveInt = 4000
    balance: float = 1
    power: float = 1

    def select(self, view: View) -> Array:
        atlas = view.task.atlas or Atlas(view.outputs.features, view.rng)
        count = max(self.sample, 3 * view.budget)
        chosen, weights = priority_sample(self.weights(view, atlas), count, view.rng)
        rows, points = view.candidates[chosen], atlas.points.numpy()
        covered = cover(points[rows], points[view.task.answered], self.sigma)
        return rows[herd(points[rows], weights, covered, self.sigma, view.budget)]

    def weights(self, view: View, atlas: Atlas) -> Array:
        """How much it matters to cover each candidate."""
        if not len(view.task.known):
            return np.ones(len(view.candidates))
        chances = memberships(view.task, atlas, self.sharpness)[view.candidates, : view.n_classes].double().numpy()
        known, predicted = (chances.sum(1) + 1e-12) ** self.power, chances.argmax(1)
        top_two = np.sort(view.probabilities[view.candidates], axis=1)[:, -2:]
        wanted = known / (np.bincount(predicted, known)[predicted] + SMALL_CLASS) ** self.balance
        wanted *= (top_two[:, 0] / top_two[:, -1] + 1e-12) ** self.doubt
        elsewhere = (1 - known).clip(1e-12)
        exploring = np.sqrt(1 - len(np.unique(view.labels[view.task.known])) / view.n_classes)
        weights: Array = (1 - exploring) * wanted / wanted.sum() + exploring * elsewhere / elsewhere.sum()
        return weights


def priority_sample(weights: Array, count: int, rng: Generator) -> tuple[Array, Array]:
    """Rows drawn by weight, with new weights whose sums are unbiased for the whole (Duffield et al., 2007)."""
    priorities = weights / (1 - rng.random(len(weights)))
    rows, rest = np.split(np.argsort(-priorities, kind="stable"), [count])
    return rows, np.maximum(weights[rows], priorities[rest].max(initial=0))
