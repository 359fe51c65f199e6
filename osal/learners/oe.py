from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from osal.learners.task import Learner, Task
from osal.learners.trainer import Trainer
from osal.models.model import Model
from osal.registry import Need


class OutlierExposure(Learner):
    """Outlier exposure: CE on knowns, plus weight * U on outliers (Hendrycks et al., 2019).

    U(z) = logsumexp(z) - mean(z) is the cross-entropy against the uniform distribution. The outliers are the images
    answered "unknown" (`outliers=queried`, the default in a run), or those and all unlabelled ones
    (`outliers=unlabelled`, the default in `osal train`).

    Departure: it trains from the start with this loss, as SC-OOD's baseline does, where the paper fine-tunes.
    """

    needs = frozenset({Need.HIDDEN_LAYER})
    detector = "msp"  # the loss flattens an outlier's softmax, and leaves its energy free

    weight: NonNegativeFloat = 0.5
    outliers: Literal["auto", "queried", "unlabelled"] = "auto"
    ratio: PositiveInt = 2

    def train(self, model: Model, task: Task) -> None:
        only_queried = self.outliers == "queried" or (self.outliers == "auto" and task.querying)
        trainer = Trainer(model, task)
        outliers = trainer.stream(task.unknown if only_queried else np.r_[task.unknown, task.unlabelled], self.ratio)

        @trainer.descent
        def descend(inputs: Tensor, labels: Tensor) -> Tensor:
            logits, outlier_logits = model(inputs).tensor_split([len(labels)])
            exposure = uniform_loss(outlier_logits).sum() / max(len(outlier_logits), 1)
            return trainer.cross_entropy(logits, labels) + self.weight * exposure

        for step in trainer:
            descend(step.joined(next(outliers)), step.labels)


def uniform_loss(logits: Tensor) -> Tensor:
    return logits.logsumexp(1) - logits.mean(1)
