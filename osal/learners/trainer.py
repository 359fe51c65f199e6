"""The one training loop."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from osal.config import Training
from osal.conventions import Array
from osal.data.augment import augment
from osal.errors import OsalError
from osal.learners.replay import replayed
from osal.learners.softmax import class_weights
from osal.learners.task import Task
from osal.models.model import DIVERGED, WithOwnWeights, torch_generator
from osal.utils.progress import track


@dataclass(frozen=True, eq=False)
class Minibatch:
    """Positions in the pool (B), and those images' augmented inputs (B x ...)."""

    rows: Tensor
    inputs: Tensor


@dataclass(frozen=True, eq=False)
class Step(Minibatch):
    """A labelled batch, with the share of training that is done, and whether it is the first of an epoch."""

    labels: Tensor
    progress: float
    starts_epoch: bool

    def joined(self, other: Minibatch) -> Tensor:
        """Both batches' inputs, for one forward pass: batch normalisation must not tell them apart."""
        return torch.cat([self.inputs, other.inputs])


class MovingAverage:
    """An exponential moving average of a network's parameters, in which their random start has no part."""

    def __init__(self, network: nn.Module, decay: float) -> None:
        self.decay = decay
        self.parameters = [each.detach() for each in network.parameters()]
        self.averages = [each.clone() for each in self.parameters]
        self.updates = 0

    def update(self) -> None:
        """Take in the network's present parameters."""
        self.updates += 1
        share = (1 - self.decay) / (1 - self.decay**self.updates)
        for average, parameter in zip(self.averages, self.parameters, strict=True):
            average.lerp_(parameter, share)

    def apply(self) -> None:
        """Give the network the averages as its parameters."""
        for average, parameter in zip(self.averages, self.parameters, strict=True):
            parameter.copy_(average)


class Trainer:
    """Yields augmented batches of the known labels, and takes optimiser steps on any loss.

    The task's `training` settings decide the number of steps, the optimiser, the schedule and the augmentation. When
    the loop ends, the network is in evaluation mode.

    Args:
        network: The module whose parameters are trained.
        task: The pool and its answers. `task.with_unknown_class()` makes "unknown" one more class.
        balanced: False turns class balancing off, whatever `training.balanced` says.
        averaged: False keeps the last weights, whatever `training.moving_average` says.
        undecayed: Parameters that get no weight decay.

    Attributes:
        steps: How many steps the loop takes.

    Example:
        ```python
        trainer = Trainer(model, task)

        @trainer.descent
        def descend(inputs, labels):
            return trainer.cross_entropy(model(inputs), labels)

        for step in trainer:
            descend(step.inputs, step.labels)
        ```
    """

    def __init__(
        self,
        network: nn.Module,
        task: Task,
        *,
        balanced: bool = True,
        averaged: bool = True,
        undecayed: Iterable[nn.Parameter] = (),
    ) -> None:
        self.network = network
        self.task = task
        self.training = task.training
        self.rows = task.known
        self.labels = task.tensor(task.labels)
        self.class_weights = class_weights(task, balanced=balanced and self.training.balanced)
        self.average_decay = self.training.moving_average if averaged else 0.0
        epoch_steps = math.ceil(len(self.rows) / self.training.batch_size)
        self.steps = max(self.training.epochs * epoch_steps, self.training.min_steps)
        self.source = torch_generator(task.rng, task.inputs.device)
        self.optimizer = self._optimizer(set(undecayed))

    @classmethod
    def for_detector(cls, network: nn.Module, task: Task) -> Self:
        """A trainer for a strategy's own detector, which the papers neither balance nor average."""
        return cls(network, task, balanced=False, averaged=False)

    def __iter__(self) -> Iterator[Step]:
        self.network.train()
        average = MovingAverage(self.network, self.average_decay) if self.average_decay else None
        batches = self.stream(self.rows)
        for index in track(range(self.steps), "Training"):
            progress = index / self.steps
            for group in self.optimizer.param_groups:
                group["lr"] = group["rate"] * learning_rate(self.training, progress)
            batch = next(batches)
            starts_epoch = index * self.training.epochs % self.steps < self.training.epochs
            yield Step(batch.rows, batch.inputs, self.labels[batch.rows], progress, starts_epoch)
            if average:
                average.update()
        if average:
            average.apply()
        self.network.eval()
        if not all(weights.isfinite().all() for weights in self.network.parameters()):
            raise OsalError(DIVERGED)

    def stream(self, rows: Array, ratio: int = 1) -> Iterator[Minibatch]:
        """Yield batches without end, going through `rows` in a new order each time.

        Args:
            rows: Positions in the pool, such as `task.unlabelled`. With none, the batches are empty.
            ratio: The size of a batch, as a multiple of `training.batch_size`.
        """
        if not len(rows):
            yield from itertools.repeat(Minibatch(self.task.tensor(rows), self.task.inputs[:0]))
        size = ratio * self.training.batch_size
        passes = math.ceil(16 * size / len(rows))
        while True:
            order = np.concatenate([self.task.rng.permutation(rows) for _ in range(passes)])
            for chosen in self.task.tensor(order[: len(order) // size * size]).split(size):
                yield Minibatch(chosen, augment(self.task.inputs[chosen], self.training, self.source))

    def classify(self, model: Callable[[Tensor], Tensor]) -> None:
        """Run the whole loop with cross-entropy as the loss.

        Args:
            model: A function from inputs (B x ...) to logits (B x C).
        """
        descend = self.descent(lambda inputs, labels: self.cross_entropy(model(inputs), labels))
        for step in self:
            descend(step.inputs, step.labels)

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The cross-entropy of logits (B x C) and labels (B), averaged by `balanced`."""
        return self.balanced(functional.cross_entropy(logits, labels.clamp(min=0), reduction="none"), labels)

    def balanced(self, losses: Tensor, labels: Tensor) -> Tensor:
        """The mean of the losses (B) over the images with a class. Classes count alike, unless balancing is off."""
        weights = self.class_weights[labels.clamp(min=0)] * (labels >= 0)
        return (weights * losses).sum() / weights.sum().clamp(min=1e-12)

    def descent(self, loss: Callable[..., Tensor]) -> Callable[..., None]:
        """Turn a loss into a function that takes one optimiser step on it.

        Args:
            loss: A function from tensors and floats to a scalar. On a GPU it is recorded once and replayed, so it
                must keep the rules of `osal.learners.replay.Replay`.

        Returns:
            A function with the same arguments.
        """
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
            nesterov = self.training.nesterov
            return torch.optim.SGD(groups, lr, momentum=0.9, nesterov=nesterov, weight_decay=decay, fused=True)
        return torch.optim.AdamW(groups, lr, weight_decay=decay, fused=True)


def learning_rate(training: Training, progress: float) -> float:
    """The schedule's rate once this share of training is done."""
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
