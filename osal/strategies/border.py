"""How much an answer about each image would tell of the borders of the known classes."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from osal.conventions import Array
from osal.learners.geometry import PoolGeometry
from osal.learners.kernel import kernel_probabilities
from osal.learners.membership import memberships
from osal.strategies.batches import priority_sample
from osal.strategies.view import View

SHORTLIST = 20_000  # candidates that the kernel model sees
CONFUSION = 4.0  # a border between two known classes counts this much more
FLOOR = 1e-12  # keeps every image in the draw


def border_weights(view: View, geometry: PoolGeometry, power: float, *, balance: bool) -> Array:
    """Each image's doubt under the mean of the two models of the pool. `balance` evens out the classes' totals."""
    by_regions = memberships(view.task, geometry).map(lambda block: block[:, : view.n_classes])
    # The kernel model is the slower one, so in a large pool it sees a draw that stands for the whole.
    rough = by_regions.map(lambda block: doubts(block, power)).numpy()[view.candidates]
    drawn, masses = priority_sample(rough, max(SHORTLIST, 3 * view.budget), view.rng)
    rows = view.candidates[drawn]
    probabilities = torch.lerp(by_regions[rows], kernel_probabilities(view.task, geometry, rows), 0.5)
    of_rows = doubts(probabilities, power).numpy() * masses / rough[drawn]
    if balance:
        predicted = probabilities.argmax(1).numpy()
        of_rows /= 1 + np.bincount(predicted, of_rows)[predicted]
    weights = np.zeros(len(view.labels))
    weights[rows] = of_rows
    return weights


def doubts(probabilities: Tensor, power: float) -> Tensor:
    """From the known classes' probabilities (N x C); what is left of 1 is "unknown"."""
    with_zero = functional.pad(probabilities.double(), (0, 1))  # a lone class has no runner-up
    first, second = with_zero.topk(2).values.T
    known = with_zero.sum(1).clamp(max=1)
    error = torch.minimum(1 - first, known).clamp(min=0)
    return torch.pow(error, power) + CONFUSION * torch.pow(second, power) + FLOOR
