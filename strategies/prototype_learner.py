"""A worked example of a learner: osal run --data photos/ --learner strategies/prototype_learner.py"""

import torch
from torch.nn import functional

from osal.learners import Learner, Model, Task
from osal.registry import Need


class Prototypes(Learner):
    """Each class is the mean direction of its labelled features, and an image goes to the nearest."""

    needs = frozenset({Need.CONVEX})  # it trains no layer, so the features must be a frozen encoder's
    detector = "maxlogit"

    sharpness: float = 20.0

    @torch.no_grad()
    def train(self, model: Model, task: Task) -> None:
        features = model.features(task.inputs[task.known])
        members = functional.one_hot(task.tensor(task.labels[task.known]), task.n_classes).float()
        model.linear_classifier.weight.copy_(self.sharpness * functional.normalize(members.T @ features))
        model.linear_classifier.bias.zero_()
