"""Which known class, or which unknown region, each image of the pool belongs to."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from osal.atlas import REGIONS, Atlas
from osal.blocks import Lazy
from osal.conventions import UNKNOWN, Array
from osal.learners.softmax import fit_softmax, known_targets
from osal.learners.task import Task
from osal.neighbors import sample

BACKGROUND_IMAGES = 3000
BACKGROUND_WEIGHT = 150  # in answers, for all of them together
PENALTY = 0.04
SHARPNESS = 1.3  # a penalised fit is under-confident


def memberships(task: Task, atlas: Atlas) -> Lazy:
    """For each image, chances over the known classes and then the atlas's regions, which stand for "unknown".

    It is a softmax regression on the atlas's points. A queried unknown is an example of its region. So, faintly, is
    an unlabelled image, the less so the more of its region's answers were known.
    """
    regions, count = atlas.regions, task.n_classes
    known, unknown = (np.bincount(regions[rows], minlength=REGIONS) for rows in (task.known, task.unknown))
    background = sample(task.unlabelled, BACKGROUND_IMAGES, task.rng)
    faint = (1 - known / (known + unknown + 0.3))[regions[background]] * BACKGROUND_WEIGHT / BACKGROUND_IMAGES
    rows, weights = np.r_[task.unknown, background], np.r_[np.ones(len(task.unknown)), faint]
    of_regions = functional.one_hot(torch.from_numpy(regions[rows]), REGIONS) * torch.tensor(weights[:, None]).float()
    targets = torch.block_diag(known_targets(task).cpu(), of_regions)
    weight, is_unmet = fit_softmax(atlas.points[np.r_[task.known, rows]], targets, PENALTY, 30), targets.sum(0) == 0

    def chances(rows: Array | slice) -> Tensor:
        labels = torch.tensor(task.labels[rows])
        logits = (atlas.points[rows] @ weight.T).masked_fill_(is_unmet, -torch.inf)
        logits[labels == UNKNOWN, :count] = -torch.inf
        chances = logits.mul_(SHARPNESS).softmax(1)
        chances[labels >= 0] = functional.one_hot(labels[labels >= 0], count + REGIONS).float()
        return chances

    return Lazy(len(regions), chances)


def class_chances(task: Task, atlas: Atlas) -> Array:
    """The memberships of the known classes alone."""
    return memberships(task, atlas).map(lambda chances: chances[:, : task.n_classes]).numpy()


def known_and_class(chances: Lazy, n_classes: int) -> tuple[Array, Array]:
    """Of each image's memberships: its chance of being known, and its likeliest known class."""
    of_known = chances.map(lambda block: block[:, :n_classes].double())
    known, predicted = of_known.map(lambda block: torch.stack([block.sum(1), block.argmax(1)], 1)).numpy().T
    return known, predicted.astype(np.int64)
