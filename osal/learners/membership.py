"""Which known class, or which unknown region, each image of the pool belongs to."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from osal.atlas import REGIONS, Atlas
from osal.learners.softmax import fit_softmax, known_targets
from osal.learners.task import Task
from osal.neighbors import sample

BACKGROUND_IMAGES = 3000
BACKGROUND_WEIGHT = 150  # in answers, for all of them together
PENALTY = 0.04
SHARPNESS = 1.3  # a penalised fit is under-confident


def memberships(task: Task, atlas: Atlas) -> Tensor:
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
    logits = atlas.points @ fit_softmax(atlas.points[np.r_[task.known, rows]], targets, PENALTY, 30).T
    logits[:, targets.sum(0) == 0] = -torch.inf
    logits[task.unknown, :count] = -torch.inf
    chances = logits.mul_(SHARPNESS).softmax(1)
    chances[task.known] = functional.one_hot(torch.from_numpy(task.labels[task.known]), count + REGIONS).float()
    return chances
