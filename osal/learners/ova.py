from torch import Tensor

from osal.learners.task import Learner, Task
from osal.learners.trainer import Trainer
from osal.models.blueprint import Blueprint
from osal.models.heads import OneVsAll
from osal.models.model import Model
from osal.registry import Need


class WithOneVsAll(Learner):
    """Cross-entropy plus a one-vs-all head's loss (Saito and Saenko, 2021), as in PAL's classifier.

    The head's loss is -log r_y - log(1 - r_c), where c is the most accepting wrong class.
    """

    needs = frozenset({Need.HIDDEN_LAYER})
    provides = frozenset({Need.LINEAR_CLASSIFIER, Need.ONE_VS_ALL})
    detector = "ova"

    def build(self, blueprint: Blueprint, n_classes: int) -> Model:
        model = blueprint.build(n_classes)
        model.heads["ova"] = OneVsAll(model.width, n_classes)
        return model

    def train(self, model: Model, task: Task) -> None:
        trainer = Trainer(model, task)

        @trainer.descent
        def descend(inputs: Tensor, labels: Tensor) -> Tensor:
            features = model.features(inputs)
            one_vs_all = trainer.balanced(OneVsAll.loss(model.heads["ova"](features), labels), labels)
            return trainer.cross_entropy(model.classifier(features), labels) + one_vs_all

        for step in trainer:
            descend(step.inputs, step.labels)
