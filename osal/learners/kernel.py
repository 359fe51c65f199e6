"""A model of the answers that says "unknown" far from all of them."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from osal.conventions import Array
from osal.learners.geometry import PoolGeometry
from osal.learners.task import Task
from osal.utils.blocks import Lazy
from osal.utils.neighbors import sample

MOST_ANSWERS = 1500  # the fit's work grows with their cube
SHARPNESS = 3.0
RIDGE = 0.15


def kernel_probabilities(task: Task, geometry: PoolGeometry, rows: Array) -> Tensor:
    """Each known class's probability at these positions (len(rows) x C).

    It is a ridge regression on the answers' one-hot rows, all zero for "unknown", cut to between 0 and 1. The kernel is
    exp(3 (cos - 1)), with cos the mean of the cosines between two images' unit features and between their points.
    """

    def joined(positions: Array) -> Tensor:
        return torch.cat([geometry.unit[positions].cpu(), geometry.points[positions]], 1) / math.sqrt(2)

    answered = sample(task.answered, MOST_ANSWERS, task.rng)
    centres = joined(answered)

    def kernel(features: Tensor) -> Tensor:
        return (features @ centres.T).sub_(1).mul_(SHARPNESS).exp_()

    targets = functional.one_hot(torch.from_numpy(task.labels[answered] + 1), task.n_classes + 1)[:, 1:]
    coefficients = torch.linalg.solve(kernel(centres) + RIDGE * torch.eye(len(answered)), targets.float())
    fitted = Lazy(len(rows), lambda some: kernel(joined(rows[some])) @ coefficients)
    return torch.from_numpy(fitted.numpy()).clamp(0, 1)
