from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from pydantic import PositiveInt
from scipy.special import entr
from torch import Tensor, nn

from osal.conventions import Array
from osal.learners.task import Task
from osal.learners.trainer import Trainer
from osal.strategies import Strategy, View, highest, topped_up
from osal.strategies.scores import margin, min_max

CONFIDENCES: dict[str, Callable[[Array], Array]] = {
    "top": lambda p: p.max(1),
    "margin": margin,
    "entropy": lambda p: -entr(p).sum(1),
}


class Bual(Strategy):
    """BUAL (Zong et al., ECCV 2024): uncertainty from both a classifier and a negatively trained one.

    The second is fine-tuned to *deny* a random wrong class of labelled images and any random class of `sample` pool
    images; P- is its mean softmax over snapshots. A (K+1)-way network gives A = P(unknown) and drops its predicted
    unknowns. With g a confidence and rho the last precision, all scaled to 0..1, the batch has the smallest
    A g(P-) + rho (1 - A) g(p+), as in the authors' code.

    Departures: g is the margin (B-Margin); training runs its full length, where the code stops it by reading hidden
    labels; the pool images are drawn from the predicted knowns, not by hidden status; `snapshots` are taken, none
    before training; a short batch is filled from the predicted unknowns.
    """

    adapted = True

    confidence: Literal["top", "margin", "entropy"] = "margin"
    sample: PositiveInt = 5000
    snapshots: PositiveInt = 4

    def select(self, view: View) -> Array:
        unknownness, looks_known = self.detect(view)
        knowns, unknowns = view.divide(looks_known)
        denied = self.learn_negatively(view.task, view.rng.permutation(knowns)[: self.sample])
        confidence = CONFIDENCES[self.confidence]
        scores = min_max(confidence(denied))
        if len(view.task.unknown):
            scores *= unknownness
        scores += (view.last_precision or 0) * (1 - unknownness) * min_max(confidence(view.probabilities))
        return topped_up(highest(-scores, knowns), highest(-unknownness, unknowns), view.budget)

    def detect(self, view: View) -> tuple[Array, Array]:
        """A, and whether each image is predicted known. Until an unknown has been queried, all are."""
        if not len(view.task.unknown):
            return np.zeros(len(view.labels)), np.ones(len(view.labels), bool)
        task = view.task.with_unknown_class()
        detector = task.new_model()
        Trainer.for_detector(detector, task).classify(detector)
        probabilities = detector.outputs(task.inputs).logits.softmax(1).cpu().numpy()
        return min_max(probabilities[:, -1]), probabilities.argmax(1) < view.n_classes

    def learn_negatively(self, task: Task, pool_rows: Array) -> Array:
        """P-, for the whole pool."""
        count = task.n_classes
        model = task.new_model(negative=lambda width: nn.Linear(width, count))
        Trainer(model, task).classify(model)
        model.classifier = model.heads["negative"]
        trainer = Trainer(model, task)
        pool = trainer.stream(pool_rows)

        @trainer.descent
        def descend(inputs: Tensor, denied: Tensor) -> Tensor:
            probabilities: Tensor = model(inputs).softmax(1).gather(1, denied[:, None])
            return -(1 - probabilities).clamp(min=1e-5).log().mean()

        snapshots: list[Tensor] = []
        for index, step in enumerate(trainer, 1):
            unlabelled = next(pool)
            shifts = 1 + task.tensor(task.rng.integers(max(count - 1, 1), size=len(step.labels)))
            wrong_classes = (step.labels + shifts) % count
            random_classes = task.tensor(task.rng.integers(count, size=len(unlabelled.rows)))
            descend(step.joined(unlabelled), torch.cat([wrong_classes, random_classes]))
            if index * self.snapshots // trainer.steps > len(snapshots):
                snapshots.append(model.outputs(task.inputs).logits.softmax(1))
        return torch.stack(snapshots).mean(0).cpu().double().numpy()
