import math
from dataclasses import replace
from functools import partial

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from osal.learners.plain import Plain
from osal.learners.task import Learner, Task
from osal.learners.trainer import Trainer, mean
from osal.models.blueprint import Blueprint
from osal.models.model import Model
from osal.registry import Need


class Proser(Learner):
    """PROSER (Zhou et al., CVPR 2021): dummy classifiers hold a place for the unknown, beside and between classes.

    A plain model is fine-tuned on zz = [z, max of the dummies]. Half of a batch gives CE(zz, y) + beta * CE(zz
    without y, unknown). The other half is mixed at a middle layer, in pairs of different classes with a share
    drawn from Beta(alpha, alpha), and gives gamma * CE(zz, unknown). The bias is the run's threshold on the
    `proser` detector, which keeps 95% of held-out knowns.

    The defaults are the paper's, not its code's. Departures: frozen features are mixed before the neck; fine-tuning
    takes half of the first stage's steps, at `rate` times its learning rate.
    """

    needs = frozenset({Need.HIDDEN_LAYER})
    provides = frozenset({Need.LINEAR_CLASSIFIER, Need.DUMMIES})
    detector = "proser"

    dummies: PositiveInt = 5
    alpha: PositiveFloat = 2.0
    beta: NonNegativeFloat = 1.0
    gamma: NonNegativeFloat = 0.1
    rate: PositiveFloat = 0.3

    def build(self, blueprint: Blueprint, n_classes: int) -> Model:
        model = blueprint.build(n_classes)
        model.heads["dummies"] = nn.Linear(model.width, self.dummies)
        return model

    def train(self, model: Model, task: Task) -> None:
        Plain().train(model, task)
        first = task.training
        halved = {"epochs": math.ceil(first.epochs / 2), "min_steps": math.ceil(first.min_steps / 2)}
        trainer = Trainer(model, replace(task, training=first.model_copy(update=halved | {"lr": self.rate * first.lr})))
        descend = trainer.descent(partial(self.loss, model, trainer))
        for step in trainer:
            descend(step.inputs, step.labels, float(task.rng.beta(self.alpha, self.alpha)))

    def loss(self, model: Model, trainer: Trainer, inputs: Tensor, labels: Tensor, share: float) -> Tensor:
        """The loss of one batch, whose second half is mixed in pairs by this share."""
        whole, to_mix = model.backbone.early(inputs).chunk(2)
        labels, mixed_labels = labels.chunk(2)
        mixed = share * to_mix + (1 - share) * to_mix.roll(1, 0)  # batches are shuffled, so these are random pairs
        differ = mixed_labels != mixed_labels.roll(1)
        features = model.neck(model.backbone.late(torch.cat([whole, mixed])))
        extended = torch.cat([model.classifier(features), model.heads["dummies"](features).amax(1, keepdim=True)], 1)
        of_whole, of_mixed = extended.tensor_split([len(labels)])
        runner_up = _unknown_loss(of_whole.scatter(1, labels[:, None], -math.inf)).mean()
        between = mean(_unknown_loss(of_mixed), differ)
        return trainer.cross_entropy(of_whole, labels) + self.beta * runner_up + self.gamma * between


def _unknown_loss(extended: Tensor) -> Tensor:
    return -functional.log_softmax(extended, 1)[:, -1]
