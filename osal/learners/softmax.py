"""The convex fit that frozen features allow."""

import inspect

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from osal.learners.task import Task, balancing_weights


class Lbfgs(torch.optim.LBFGS):
    """Without a wrapper that imports torch's compiler, which takes longer than most commands' work."""

    add_param_group = inspect.unwrap(torch.optim.LBFGS.add_param_group)


def fit_softmax(features: Tensor, targets: Tensor, penalty: float, iterations: int) -> Tensor:
    """The W that minimises -sum_ic targets_ic log softmax(W x_i)_c + penalty |W|^2, by L-BFGS.

    A row of `targets` sums to its image's weight, and may be spread over classes.
    """
    weight = features.new_zeros(targets.shape[1], features.shape[1])
    solver: torch.optim.LBFGS = Lbfgs([weight], max_iter=iterations, history_size=10, line_search_fn="strong_wolfe")
    pull = targets.T @ features
    masses = targets.sum(1)
    total = targets.sum()

    def objective() -> Tensor:
        logits = features @ weight.T
        normalisers = logits.logsumexp(1)
        expected = logits.sub_(normalisers[:, None]).exp_().mul_(masses[:, None])
        weight.grad = (expected.T @ features - pull + 2 * penalty * weight) / total
        return (masses @ normalisers + (weight * (penalty * weight - pull)).sum()) / total

    solver.step(objective)
    return weight


def known_targets(task: Task) -> Tensor:
    """A one-hot row for each known label, times its class's weight."""
    one_hot = functional.one_hot(task.tensor(task.labels[task.known]), task.n_classes)
    return one_hot * class_weights(task, balanced=task.training.balanced)


def class_weights(task: Task, *, balanced: bool) -> Tensor:
    """A weight for each class. If `balanced`, all labelled classes count alike; otherwise all images do."""
    if not balanced:
        return task.tensor(np.ones(task.n_classes))
    return task.tensor(balancing_weights(task.labels[task.known], task.n_classes))
