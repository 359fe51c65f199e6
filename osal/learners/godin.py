from torch import nn

from osal.learners.task import Learner, Task
from osal.learners.trainer import Trainer
from osal.models.blueprint import Blueprint
from osal.models.heads import Decomposed, Similarity
from osal.models.model import Model
from osal.registry import Need


class GeneralizedOdin(Learner):
    """Generalized ODIN (Hsu et al., CVPR 2020): cross-entropy on logits h_k(f) / g(f).

    g = sigmoid(BatchNorm(w . f + b)). `head=i` is the inner product h_k = w_k . f + b_k, `e` is -|f - w_k|^2 / d,
    and `c` is cos(w_k, f). The weights of h start He-normal and are not decayed. The `godin` detector adds the
    input step; a run's own measurements leave it out, as it costs a backward pass for every test image.

    Departures, both for `e`: the division by d comes from the public implementations, and f is first scaled to
    length sqrt(d). Without that, h ranks images by how short f is, which puts unknowns first.
    """

    needs = frozenset({Need.HIDDEN_LAYER})
    provides = frozenset({Need.DIVISOR})
    detector = "godin:step=0"

    head: Similarity = "c"

    def build(self, blueprint: Blueprint, n_classes: int) -> Model:
        model = blueprint.build(n_classes)
        model.classifier = Decomposed(model.width, n_classes, self.head)
        return model

    def train(self, model: Model, task: Task) -> None:
        head = model.classifier
        assert isinstance(head, Decomposed)
        trainer = Trainer(model, task, undecayed=head.classes.parameters())
        nn.init.kaiming_normal_(head.classes.weight, generator=trainer.source)
        nn.init.zeros_(head.classes.bias)
        trainer.classify(model)
