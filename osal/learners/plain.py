import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from osal.learners.task import Learner, Task, balancing_weights
from osal.learners.trainer import Trainer
from osal.models.model import Model, UnitSphere


class Plain(Learner):
    """Class-balanced cross-entropy on the known labels. The default.

    On frozen features without a neck this is softmax regression without a bias, solved by L-BFGS:
    minimise sum_i w_i CE(W x_i, y_i) + penalty |W|^2.
    """

    penalty: PositiveFloat = 0.15

    def train(self, model: Model, task: Task) -> None:
        if isinstance(model.backbone, UnitSphere) and not task.blueprint.neck:
            self._solve(model, task)
        else:
            Trainer(model, task).classify(model)

    def _solve(self, model: Model, task: Task) -> None:
        features, labels = model.features(task.inputs[task.known]), task.labels[task.known]
        targets, class_weights = task.tensor(labels), task.tensor(balancing_weights(labels, task.n_classes))
        head = model.linear_classifier
        nn.init.zeros_(head.weight)
        nn.init.zeros_(head.bias)
        solver = torch.optim.LBFGS([head.weight], max_iter=200, history_size=10, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            solver.zero_grad()
            summed = functional.cross_entropy(features @ head.weight.T, targets, class_weights, reduction="sum")
            loss = (summed + self.penalty * head.weight.square().sum()) / len(labels)
            loss.backward()
            return loss.detach()

        solver.step(objective)
