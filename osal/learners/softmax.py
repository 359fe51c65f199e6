"""The convex fit that frozen features allow."""

import inspect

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
    pull, masses, total = targets.T @ features, targets.sum(1), targets.sum()

    def objective() -> Tensor:
        logits = features @ weight.T
        normalisers = logits.logsumexp(1)
        expected = logits.sub_(normalisers[:, None]).exp_().mul_(masses[:, None])
        weight.grad = (expected.T @ features - pull + 2 * penalty * weight) / total
        return (masses @ normalisers + (weight * (penalty * weight - pull)).sum()) / total

    solver.step(objective)
    return weight


def known_targets(task: Task) -> Tensor:
    """A row for each known label, weighted so that classes count alike."""
    labels = task.labels[task.known]
    return functional.one_hot(task.tensor(labels), task.n_classes) * task.tensor(
        balancing_weights(labels, task.n_classes)
    )
