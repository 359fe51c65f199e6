"""PAL's detector, and the weight net that a bi-level step trains beside it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.func import functional_call, grad
from torch.nn import functional

from osal.config import Options
from osal.conventions import Array
from osal.learners.task import Task
from osal.learners.trainer import Trainer
from osal.models.heads import OneVsAll
from osal.models.model import Model, initialise

Parameters = dict[str, Tensor]


class Top(nn.Module):
    """The detector above its backbone, which is what the look-ahead covers."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.neck, self.classifier, self.ova = model.neck, model.classifier, model.heads["ova"]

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
class Judgement:
    """The detector's outputs, with a row for each image."""

    predicted: Array  # the most likely known class
    is_unknown: Array  # the extra class wins
    knownness: Array
    ova_logits: Tensor
    weights: Array


@dataclass(frozen=True, eq=False)
class TrainedDetector:
    model: Model
    weigh: Callable[[Tensor], Tensor]
    n_classes: int

    @torch.no_grad()
    def judge(self, inputs: Tensor) -> Judgement:
        outputs = self.model.outputs(inputs)
        ova, logits = self.model.heads["ova"](outputs.features), outputs.logits.cpu()
        predicted = logits[:, : self.n_classes].argmax(1, keepdim=True)
        odds = OneVsAll.log_odds(ova).cpu()
        knownness = odds.gather(1, predicted)[:, 0] - odds[:, self.n_classes :].sum(1)
        is_unknown = logits.argmax(1) == self.n_classes
        weights = self.weigh(ova).cpu().double().numpy()
        return Judgement(predicted[:, 0].numpy(), is_unknown.numpy(), knownness.numpy(), ova.cpu().double(), weights)

    def knownness(self, inputs: Tensor) -> Tensor:
        """The predicted class's one-vs-all log-odds, less those of the unknown class."""
        return torch.from_numpy(self.judge(inputs).knownness)


class PalDetector(Options):
    """C one-vs-all heads, and one more once unknowns have been queried."""

    meta: bool = True
    meta_every: PositiveInt = 4
    meta_lr: PositiveFloat = 1e-3
    look_ahead_lr: PositiveFloat = 0.1
    hidden: PositiveInt = 64
    pool_ratio: PositiveInt = 1

    def fit(self, task: Task) -> TrainedDetector:
        open_task = task.with_unknown_class()
        model = open_task.new_model(ova=lambda width: OneVsAll(width, open_task.n_classes))
        top, net = Top(model), weight_net(open_task.n_classes, self.hidden).to(model.device)
        initialise(net, task.rng)
        weigh = net if self.meta else _uniform
        meta_optimizer = torch.optim.Adam(net.parameters(), self.meta_lr, eps=1e-12, fused=True)

        trainer = Trainer(model, open_task, balanced=False)
        pool = trainer.stream(task.unlabelled, self.pool_ratio)
        for index, step in enumerate(trainer):
            encoded = model.backbone(step.joined(next(pool)))
            ramp = math.exp(-5 * (1 - step.progress) ** 2)
            if self.meta and index % self.meta_every == 0:
                meta_optimizer.zero_grad()
                problem = Problem(encoded.detach(), step.labels, ramp)
                problem.look_ahead(top, net, self.look_ahead_lr).backward()
                meta_optimizer.step()
            trainer.descend(Problem(encoded, step.labels, ramp).inner(top, torch.no_grad()(weigh)))
        return TrainedDetector(model, weigh, task.n_classes)


def _uniform(ova_logits: Tensor) -> Tensor:
    return ova_logits.new_full((len(ova_logits),), 0.5)
