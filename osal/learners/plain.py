from typing import ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor

from osal.learners.softmax import fit_softmax, known_targets
from osal.learners.task import Learner, Task
from osal.learners.trainer import Trainer
from osal.models.model import Model, UnitSphere


class Plain(Learner):
    """Class-balanced cross-entropy on the known labels.

    On frozen features without a neck this is softmax regression without a bias, solved by L-BFGS:
    minimise sum_i w_i CE(W x_i, y_i) + penalty |W|^2.
    """

    detector: ClassVar[str | None] = None

    penalty: PositiveFloat = 0.15

    def train(self, model: Model, task: Task) -> None:
        if isinstance(model.backbone, UnitSphere) and not task.blueprint.neck:
            self.solve(model, model.features(task.inputs[task.known]), known_targets(task))
        else:
            Trainer(model, task).classify(model)

    @torch.no_grad()
    def solve(self, model: Model, features: Tensor, targets: Tensor, iterations: int = 200) -> None:
        model.linear_classifier.weight.copy_(fit_softmax(features, targets, self.penalty, iterations))
        model.linear_classifier.bias.zero_()
