"""The one training loop."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from osal.config import Training
from osal.conventions import Array
from osal.data.augment import augment
from osal.errors import OsalError
from osal.learners.replay import replayed
from osal.learners.task import Task, balancing_weights
from osal.models.model import DIVERGED, WithOwnWeights, torch_generator
from osal.utils.progress import track


@dataclass(frozen=True, eq=False)
class Minibatch:
    rows: Tensor
    inputs: Tensor


@dataclass(frozen=True, eq=False)
class Step(Minibatch):
    labels: Tensor
    progress: float
    starts_epoch: bool

    def joined(self, other: Minibatch) -> Tensor:
        """Both batches' inputs, for one forward pass: batch normalisation must not tell them apart."""
        return torch.cat([self.inputs, other.inputs])


class Trainer:
    """Yields augmented labelled batches; an objective answers each with a step of its `descent`."""

    def __init__(
        self, network: nn.Module, task: Task, *, balanced: bool = True, undecayed: Iterable[nn.Parameter] = ()
    ) -> None:
        self.network, self.task, self.training = network, task, task.training
        self.rows, self.labels = task.known, task.tensor(task.labels)
        self.class_weights = task.tensor(balancing_weights(task.labels[self.rows], task.n_classes) ** int(balanced))
        epoch_steps = math.ceil(len(self.rows) / self.training.batch_size)
        self.steps = max(self.training.epochs * epoch_steps, self.training.min_steps)
        self.source = torch_generator(task.rng, task.inputs.device)
        self.optimizer = self._optimizer(set(undecayed))

    def __iter__(self) -> Iterator[Step]:
        self.network.train()
        batches = self.stream(self.rows)
        for index in track(range(self.steps), "Training"):
            for group in self.optimizer.param_groups:
                group["lr"] = group["rate"] * learning_rate(self.training, index / self.steps)
            batch = next(batches)
            starts_epoch = index * self.training.epochs % self.steps < self.training.epochs
            yield Step(batch.rows, batch.inputs, self.labels[batch.rows], index / self.steps, starts_epoch)
        self.network.eval()
        if not all(weights.isfinite().all() for weights in self.network.parameters()):
            raise OsalError(DIVERGED)

    def stream(self, rows: Array, ratio: int = 1) -> Iterator[Minibatch]:
        """Endless batches, `ratio` times the labelled size, that go through `rows` in a new order each time."""
        if not len(rows):
            yield from itertools.repeat(Minibatch(self.task.tensor(rows), self.task.inputs[:0]))
        size = ratio * self.training.batch_size
        passes = math.ceil(16 * size / len(rows))
        while True:
            order = np.concatenate([self.task.rng.permutation(rows) for _ in range(passes)])
            for chosen in self.task.tensor(order[: len(order) // size * size]).split(size):
                yield Minibatch(chosen, augment(self.task.inputs[chosen], self.training, self.source))

    def classify(self, model: Callable[[Tensor], Tensor]) -> None:
        """The whole loop, for the plain objective."""
        descend = self.descent(lambda inputs, labels: self.cross_entropy(model(inputs), labels))
        for step in self:
            descend(step.inputs, step.labels)

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self.balanced(functional.cross_entropy(logits, labels.clamp(min=0), reduction="none"), labels)

    def balanced(self, losses: Tensor, labels: Tensor) -> Tensor:
        """The mean over images with a class, with classes counting alike, since queried labels are lopsided."""
        weights = self.class_weights[labels.clamp(min=0)] * (labels >= 0)
        return (weights * losses).sum() / weights.sum().clamp(min=1e-12)

    def descent(self, loss: Callable[..., Tensor]) -> Callable[..., None]:
        """A function that takes one step down the loss of its arguments. The loss must keep `Replay`'s rules."""
        parameters = list(self.network.parameters())

        def gradients(*arguments: Tensor | float) -> list[Tensor | None]:
            self.optimizer.zero_grad()
            loss(*arguments).backward()
            return [parameter.grad for parameter in parameters]

        gradients_of = replayed(gradients, self.task.inputs.device)

        def descend(*arguments: Tensor | float) -> None:
            for parameter, gradient in zip(parameters, gradients_of(*arguments), strict=True):
                parameter.grad = gradient
            self.optimizer.step()

        return descend

    def _optimizer(self, undecayed: set[nn.Parameter]) -> torch.optim.Optimizer:
        pretrained = WithOwnWeights.parameters_in(self.network)
        new = [each for each in self.network.parameters() if each not in pretrained]
        groups: list[dict[str, Any]] = [
            {"params": [each for each in new if each not in undecayed], "rate": 1.0},
            {"params": [each for each in new if each in undecayed], "rate": 1.0, "weight_decay": 0.0},
            {
                "params": [each for each in self.network.parameters() if each in pretrained],
                "rate": self.training.encoder_rate,
            },
        ]
        lr = self.training.lr
        decay = self.training.weight_decay
        if self.training.optimizer == "sgd":
            return torch.optim.SGD(groups, lr, momentum=0.9, nesterov=True, weight_decay=decay, fused=True)
        return torch.optim.AdamW(groups, lr, weight_decay=decay, fused=True)


def learning_rate(training: Training, progress: float) -> float:
    factors = {
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
        "constant": 1.0,
        "halving": 0.5 ** int(progress / training.halve_every),
        "steps": 0.1 ** ((progress >= 0.5) + (progress >= 0.75)),
    }
    return training.lr * factors[training.schedule]


def mean(losses: Tensor, mask: Tensor) -> Tensor:
    """The mean over part of a batch, and 0 where that part is empty."""
    return (losses * mask).sum() / mask.sum().clamp(min=1)
