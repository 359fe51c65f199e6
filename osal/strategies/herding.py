import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from scipy.special import softmax

from osal.conventions import Array
from osal.evaluation.reliability import fit_temperature
from osal.learners.plain import Plain
from osal.strategies import Strategy, View
from osal.strategies.batches import priority_sample
from osal.strategies.scores import margin
from osal.utils.neighbors import nearest, unit

BLOCK = 64
AT_ONCE = 1500  # picks; one cover's work grows with their square
KEPT_WHOLE = 10_000  # points, whose kernel takes 400 MB


class MaxHerding(Strategy):
    """MaxHerding (Bae et al., 2024): greedily, the image that adds most to a soft cover of the pool.

    On unit features, k(x, y) = exp(-|x - y|^2 / sigma^2), and c(y) is y's largest k to an answered or picked image.
    The pick maximises sum_y u(y) max(0, k(x, y) - c(y)), with u = 1.

    It works on `sample` random candidates. Departures: the authors take 35,000; queried unknowns count as covered.
    """

    adapted = True
    cold_start = True

    sigma: PositiveFloat = 1.0
    sample: PositiveInt = 10_000

    def weighting(self, view: View) -> tuple[Array, float]:
        """u over the pool, and sigma."""
        return np.ones(len(view.labels)), self.sigma

    def select(self, view: View) -> Array:
        rows = view.rng.permutation(view.candidates)[: max(self.sample, view.budget)]
        weights, sigma = self.weighting(view)
        points = unit(view.features[rows])
        answered = unit(view.features[view.task.answered])
        return rows[herd(points, weights[rows], cover(points, answered, sigma), sigma, view.budget)]


class UncertaintyHerding(MaxHerding):
    """UHerding (Bae et al., 2025): MaxHerding with u = 1 - margin, and a radius that shrinks as labels grow.

    sigma is the smallest non-zero distance between known labels, unless it is given. The margin is calibrated by a
    temperature, set on 30% of the labels with a model fitted to the rest.

    Departures: those of `maxherding`; the temperature minimises cross-entropy, and may be below 1, as the convex fit
    is under-confident (the authors search 1 to 20 for the least ECE).
    """

    sigma: PositiveFloat | None = None  # type: ignore[assignment]

    def weighting(self, view: View) -> tuple[Array, float]:
        known = view.rng.permutation(view.task.known)
        if len(known) < 4:
            return np.ones(len(view.labels)), self.sigma or 1.0
        held = known[: round(0.3 * len(known))]
        model = Plain().fit(view.task.without(held))
        temperature = fit_temperature(model.outputs(view.task.inputs[held]).logits.cpu().numpy(), view.labels[held])
        uncertainty = 1 - margin(softmax(view.outputs.logits.cpu().numpy() / temperature, axis=1))
        labelled = unit(view.features[known])
        squared = nearest(labelled, labelled, 2)[0][:, 1]
        return uncertainty, self.sigma or float(squared[squared > 1e-4].min(initial=1.0)) ** 0.5


def best_cover(
    view: View, points: Array, is_asked: Array, weights: Array, sigma: float, count: int, sample: int
) -> Array:
    """The `count` candidates that add most to the cover of the weighted pool by the images that were asked about.

    It is computed on `sample` candidates, drawn by weight.
    """
    picks = view.candidates[:0]
    is_asked = is_asked.copy()
    while len(picks) < count:
        size = min(count - len(picks), AT_ONCE)
        free = view.candidates[~is_asked[view.candidates]]
        drawn, masses = priority_sample(weights[free], max(sample, 3 * size), view.rng)
        rows = free[drawn]
        covered = cover(points[rows], points[is_asked], sigma)
        picks = np.r_[picks, rows[herd(points[rows], masses, covered, sigma, size)]]
        is_asked[picks] = True
    return picks


def cover(points: Array, answered: Array, sigma: float) -> Array:
    """Each point's largest kernel value to an answered one, and 0 if there is none."""
    if not len(answered):
        return np.zeros(len(points))
    squared, _ = nearest(points, answered)
    largest: Array = np.exp(-squared[:, 0] / sigma**2)
    return largest


def herd(points: Array, weights: Array, covered: Array, sigma: float, count: int) -> list[int]:
    """Lazy greedy: a gain can only fall, so only those that might still be the largest are computed again."""
    x = torch.tensor(points, dtype=torch.float32)
    u = torch.tensor(weights, dtype=torch.float32)
    c = torch.tensor(covered, dtype=torch.float32)

    def of_products(products: torch.Tensor) -> torch.Tensor:
        return products.sub_(1).mul_(2 / sigma**2).clamp_(-60, 0).exp_()

    whole = of_products(x @ x.T) if len(x) <= KEPT_WHOLE else None

    def kernel(rows: torch.Tensor) -> torch.Tensor:
        return of_products(x[rows] @ x.T) if whole is None else whole.index_select(0, rows)

    gains = torch.cat([kernel(rows).sub_(c).relu_() @ u for rows in torch.arange(len(x)).split(4 * BLOCK)])
    is_stale = torch.zeros(len(x), dtype=torch.bool)
    picks: list[int] = []
    while len(picks) < count:
        best = gains.argmax()
        if is_stale[best]:
            rows = gains.where(is_stale, -1).topk(min(BLOCK, int(is_stale.sum()))).indices
            gains[rows] = kernel(rows).sub_(c).relu_() @ u
            is_stale[rows] = False
        else:
            picks.append(int(best))
            c = c.maximum(kernel(best[None])[0])
            gains[best] = -1
            is_stale = gains >= 0
    return picks
