"""Which known class, or which unknown region, each image of the pool belongs to."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from osal.conventions import UNKNOWN, Array
from osal.learners.geometry import REGIONS, PoolGeometry
from osal.learners.softmax import fit_softmax, known_targets
from osal.learners.task import Task
from osal.utils.blocks import Lazy
from osal.utils.neighbors import sample

BACKGROUND_IMAGES = 3000
BACKGROUND_WEIGHT = 150  # in answers, for all of them together
PENALTY = 0.04
SHARPNESS = 1.3  # a penalised fit is under-confident


def memberships(task: Task, geometry: PoolGeometry) -> Lazy:
    """For each image, probabilities over the known classes and then the geometry's regions, which stand for "unknown".

    It is a softmax regression on the geometry's points. A queried unknown is an example of its region. So, faintly, is
    an unlabelled image, the less so the more of its region's answers were known.
    """
    regions = geometry.regions
    count = task.n_classes
    known = np.bincount(regions[task.known], minlength=REGIONS)
    unknown = np.bincount(regions[task.unknown], minlength=REGIONS)
    background = sample(task.unlabelled, BACKGROUND_IMAGES, task.rng)
    faint = (1 - known / (known + unknown + 0.3))[regions[background]] * BACKGROUND_WEIGHT / BACKGROUND_IMAGES
    rows = np.r_[task.unknown, background]
    weights = np.r_[np.ones(len(task.unknown)), faint]
    of_regions = functional.one_hot(torch.from_numpy(regions[rows]), REGIONS) * torch.tensor(weights[:, None]).float()
    targets = torch.block_diag(known_targets(task).cpu(), of_regions)
    weight = fit_softmax(geometry.points[np.r_[task.known, rows]], targets, PENALTY, 30)
    is_unmet = targets.sum(0) == 0

    def probabilities(rows: Array | slice) -> Tensor:
        labels = torch.tensor(task.labels[rows])
        logits = (geometry.points[rows] @ weight.T).masked_fill_(is_unmet, -torch.inf)
        logits[labels == UNKNOWN, :count] = -torch.inf
        probabilities = logits.mul_(SHARPNESS).softmax(1)
        probabilities[labels >= 0] = functional.one_hot(labels[labels >= 0], count + REGIONS).float()
        return probabilities

    return Lazy(len(regions), probabilities)


def class_probabilities(task: Task, geometry: PoolGeometry) -> Array:
    """The memberships of the known classes alone."""
    return memberships(task, geometry).map(lambda probabilities: probabilities[:, : task.n_classes]).numpy()


def known_and_class(probabilities: Lazy, n_classes: int) -> tuple[Array, Array]:
    """Of each image's memberships: its probability of being known, and its likeliest known class."""
    of_known = probabilities.map(lambda block: block[:, :n_classes].double())
    known, predicted = of_known.map(lambda block: torch.stack([block.sum(1), block.argmax(1)], 1)).numpy().T
    return known, predicted.astype(np.int64)
