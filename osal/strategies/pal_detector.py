"""PAL's detector, and the weight net that a bi-level step trains beside it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.func import functional_call, grad
from torch.nn import functional

from osal.config import Options
from osal.conventions import Array
from osal.learners.task import Task
from osal.learners.trainer import Trainer
from osal.models.heads import OneVsAll, binary_entropy
from osal.models.model import Model, initialise

Parameters = dict[str, Tensor]


class Top(nn.Module):
    """The detector above its backbone, which is what the look-ahead covers."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.neck = model.neck
        self.classifier = model.classifier
        self.ova = model.heads["ova"]

    def forward(self, encoded: Tensor) -> tuple[Tensor, Tensor]:
        features = self.neck(encoded)
        return self.classifier(features), self.ova(features)


def weight_net(n_outputs: int, hidden: int) -> nn.Module:
    """From an image's one-vs-all logits to its weight w, between 0 and 1."""
    layers = nn.Linear(2 * n_outputs, hidden), nn.ReLU(), nn.Linear(hidden, 1)
    return nn.Sequential(*layers, nn.Sigmoid(), nn.Flatten(0))


@dataclass(frozen=True, eq=False)
class Problem:
    """One step's two objectives. `encoded` is the backbone's output: labelled images, then pool images."""

    encoded: Tensor
    labels: Tensor
    ramp: float

    def inner(self, top: Callable[[Tensor], tuple[Tensor, Tensor]], weigh: Callable[[Tensor], Tensor]) -> Tensor:
        """J = CE + L_ova + ramp * sum w h / sum w."""
        logits, ova = top(self.encoded)
        pool = ova[len(self.labels) :]
        weights = weigh(pool.detach())
        entropy = (weights * OneVsAll.entropies(pool).mean(1)).sum() / (weights.sum() + 1e-8)
        return self._supervised(logits[: len(self.labels)], ova[: len(self.labels)]) + self.ramp * entropy

    def outer(self, top: Callable[[Tensor], tuple[Tensor, Tensor]]) -> Tensor:
        """CE + L_ova on the labelled images."""
        return self._supervised(*top(self.encoded[: len(self.labels)]))

    def look_ahead(self, top: Top, weigh: Callable[[Tensor], Tensor], rate: float) -> Tensor:
        """The outer loss after one gradient step on the inner one, differentiable in what `weigh` holds."""

        def at(parameters: Parameters) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
            return lambda encoded: functional_call(top, parameters, encoded)

        now = {name: parameter.detach() for name, parameter in top.named_parameters()}
        slope = grad(lambda parameters: self.inner(at(parameters), weigh))(now)
        return self.outer(at({name: now[name] - rate * slope[name] for name in now}))

    def _supervised(self, logits: Tensor, ova: Tensor) -> Tensor:
        return functional.cross_entropy(logits, self.labels) + OneVsAll.loss(ova, self.labels).mean()


@dataclass(frozen=True, eq=False)
class DetectorOutputs:
    """The detector's outputs, with a row for each image."""

    predicted: Array  # the most likely known class
    is_unknown: Array  # the extra class wins
    knownness: Array
    leader_entropy: Array  # high where even the likeliest known class is unsure of an image
    runner_up_entropy: Array  # high where two known classes both claim an image
    acceptance: Array  # max_c r_c, over the known classes
    rejection: Array  # max_c (1 - r_c), over all heads
    weights: Array


@dataclass(frozen=True, eq=False)
class TrainedDetector:
    """PAL's network with its weight net. `n_classes` counts the known classes only."""

    model: Model
    weigh: Callable[[Tensor], Tensor]
    n_classes: int

    def read(self, inputs: Tensor) -> DetectorOutputs:
        """All that the strategies read from the detector, in one pass over the inputs."""
        columns = self.model.read(inputs, self._read).cpu().double().T
        predicted, is_unknown, knownness, largest, runner_up, least, weights = columns
        return DetectorOutputs(
            predicted=predicted.long().numpy(),
            is_unknown=is_unknown.bool().numpy(),
            knownness=knownness.numpy(),
            leader_entropy=binary_entropy(largest).numpy(),
            runner_up_entropy=binary_entropy(runner_up).numpy(),
            acceptance=largest.sigmoid().numpy(),
            rejection=(-least).sigmoid().numpy(),
            weights=weights.numpy(),
        )

    def knownness(self, inputs: Tensor) -> Tensor:
        """The predicted class's one-vs-all log-odds, less those of the unknown class."""
        return torch.from_numpy(self.read(inputs).knownness)

    def _read(self, features: Tensor) -> Tensor:
        count = self.n_classes
        logits = self.model.classifier(features)
        ova = self.model.heads["ova"](features)
        odds = OneVsAll.log_odds(ova)
        predicted = logits[:, :count].argmax(1)
        is_unknown = logits.argmax(1) == count
        knownness = odds.gather(1, predicted[:, None])[:, 0] - odds[:, count:].sum(1)
        top_two = odds[:, :count].topk(min(2, count)).values
        columns = [predicted, is_unknown, knownness, top_two[:, 0], top_two[:, -1], odds.amin(1), self.weigh(ova)]
        return torch.stack(columns, 1)


class PalDetector(Options):
    """C one-vs-all heads, and one more once unknowns have been queried."""

    meta: bool = True
    meta_every: PositiveInt = 4
    meta_lr: PositiveFloat = 1e-3
    look_ahead_lr: PositiveFloat = 0.1
    hidden: PositiveInt = 64
    pool_ratio: PositiveInt = 1

    def fit(self, task: Task) -> TrainedDetector:
        """Train the detector on the answers and the pool, and the weight net beside it."""
        open_task = task.with_unknown_class()
        model = open_task.new_model(ova=lambda width: OneVsAll(width, open_task.n_classes))
        top = Top(model)
        net = weight_net(open_task.n_classes, self.hidden).to(model.device)
        initialise(net, task.rng)
        weigh = net if self.meta else _uniform
        meta_optimizer = torch.optim.Adam(
            net.parameters(), self.meta_lr, eps=1e-12, fused=True, capturable=task.inputs.is_cuda
        )

        trainer = Trainer.for_detector(model, open_task)
        pool = trainer.stream(task.unlabelled, self.pool_ratio)

        def loss(inputs: Tensor, labels: Tensor, ramp: float, *, looks_ahead: bool = False) -> Tensor:
            encoded = model.backbone(inputs)
            if looks_ahead:
                meta_optimizer.zero_grad()
                Problem(encoded.detach(), labels, ramp).look_ahead(top, net, self.look_ahead_lr).backward()
                meta_optimizer.step()
            return Problem(encoded, labels, ramp).inner(top, torch.no_grad()(weigh))

        plain_step = trainer.descent(loss)
        meta_step = trainer.descent(partial(loss, looks_ahead=True))
        for index, step in enumerate(trainer):
            descend = meta_step if self.meta and index % self.meta_every == 0 else plain_step
            descend(step.joined(next(pool)), step.labels, math.exp(-5 * (1 - step.progress) ** 2))
        return TrainedDetector(model, weigh, task.n_classes)


def _uniform(ova_logits: Tensor) -> Tensor:
    return ova_logits.new_full((len(ova_logits),), 0.5)
