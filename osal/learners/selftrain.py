import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from osal.learners.geometry import REGIONS
from osal.learners.membership import known_and_class, memberships
from osal.learners.plain import Plain
from osal.learners.softmax import fit_softmax, known_targets
from osal.learners.task import Task
from osal.models.blueprint import Blueprint
from osal.models.model import Model
from osal.registry import Need
from osal.utils.neighbors import sample

MOST_ROWS = 8000
LIKELY = 0.3
SMALL_CLASS = 100  # images; below it, a class's pseudo-labels weigh less than its full share
MAKE_UP = 2  # what a class lacks in pseudo-labels goes to its real labels, this many times


class SelfTrain(Plain):
    """The plain classifier, taught also by the pool's likely knowns, with a head that has learned the unknowns too.

    A model of the pool (docs/scout.md) gives each image its probabilities over the known classes and 128 unknown
    regions. Likely knowns join the labels with those as soft labels, and count as up to `weight` labels a class. The
    real labels of a class with few likely members count more. A second head is fitted to all the probabilities; the
    `knownmass` detector reads it.
    """

    needs = frozenset({Need.CONVEX})
    provides = frozenset({Need.LINEAR_CLASSIFIER, Need.REGIONS})
    detector = "knownmass"

    weight: NonNegativeFloat = 40

    def build(self, blueprint: Blueprint, n_classes: int) -> Model:
        model = blueprint.build(n_classes)
        model.heads["regions"] = nn.Linear(model.width, n_classes + REGIONS, bias=False)
        return model

    @torch.no_grad()
    def train(self, model: Model, task: Task) -> None:
        assert task.geometry
        probabilities = memberships(task, task.geometry)
        known, predicted = known_and_class(probabilities, task.n_classes)
        likely = task.unlabelled[known[task.unlabelled] > LIKELY]
        task.pseudo_labels.update(zip(likely.tolist(), predicted[likely].tolist(), strict=True))
        rows = sample(likely, MOST_ROWS, task.rng)
        soft = probabilities[rows][:, : task.n_classes].to(model.device)
        soft *= self.weight / (soft.sum(0) + SMALL_CLASS * (len(rows) + 1) / (len(likely) + 1))
        features = model.features(task.inputs[np.r_[task.known, rows]])
        self.solve(model, features, torch.cat([_made_up(known_targets(task), soft), soft]), 30)

        rows = np.union1d(task.answered, sample(np.arange(len(probabilities)), MOST_ROWS, task.rng))
        head: Tensor = model.get_parameter("heads.regions.weight")
        head.copy_(fit_softmax(model.features(task.inputs[rows]), probabilities[rows].to(head), self.penalty, 20))


def _made_up(targets: Tensor, soft: Tensor) -> Tensor:
    """The real labels' targets, heavier for a class with few pseudo-labels, which common classes would else swallow."""
    lacking = soft.sum(0).max() - soft.sum(0)
    return targets * (1 + MAKE_UP * lacking / targets.sum(0).clamp(min=1e-6))
