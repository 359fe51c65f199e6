"""A project's model, its threshold, and what it says of images."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from osal.conventions import UNKNOWN, UNLABELLED, Array, generator
from osal.data.samples import Samples
from osal.errors import OsalError
from osal.evaluation.calibration import fit_temperature
from osal.learners.membership import memberships
from osal.models.activations import Activations
from osal.models.embeddings import Precomputed
from osal.models.model import Model
from osal.project.answers import AnswerLog
from osal.project.batches import outdated_unknowns
from osal.project.pool import ProjectPool
from osal.simulation.holdout import cross_validation
from osal.utils.neighbors import sample

PRIOR_ANSWERS = 10


@dataclass(frozen=True, eq=False)
class Decisions:
    """A label is a class's position or UNKNOWN, and its confidence is the chance that it is right."""

    labels: Array
    confidence: Array
    scores: Array
    nearest: Array  # the likeliest known class, also of an unknown


class Judge:
    """The model for the answers so far. The same answers give the same model."""

    def __init__(self, pool: ProjectPool, log: AnswerLog, precision: float | None = None) -> None:
        if precision is not None and not 0 < precision < 1:
            raise OsalError(f"precision = {precision}: it must be above 0 and below 1")
        self.pool, self.log, self.setup = pool, log, pool.project.setup
        self.labels = pool.labels(log)
        self.outdated = outdated_unknowns(pool, log)
        self.labels[self.outdated] = UNLABELLED
        if not (self.labels >= 0).any():
            raise OsalError(f"{pool.project.folder} has no label of any class yet; `osal label` asks for some")
        self.model = self.fit(self.labels)
        self._pool_outputs = self._outputs(self.model, pool.inputs, self.labels)
        self.temperature, self.slope, self.intercept = self._calibrate()
        self.threshold, self.precision, self.recall = self.cut(precision)

    def fit(self, labels: Array) -> Model:
        return self.setup.learner.fit(self.pool.task(self.log, labels, "train"))

    def __call__(self, inputs: Tensor, model: Model | None = None) -> Decisions:
        return self._decisions(*self._outputs(model or self.model, inputs, self.labels))

    def _decisions(self, scores: Array, logits: Array) -> Decisions:
        labels, confidence = (each.numpy() for each in self.decide(torch.tensor(scores), torch.tensor(logits)))
        return Decisions(np.where(labels < logits.shape[1], labels, UNKNOWN), confidence, scores, logits.argmax(1))

    def decide(self, scores: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Labels, with "unknown" after the classes, and their confidence. In torch, as this is exported too."""
        labels = torch.where(scores >= self.threshold, logits.argmax(1), logits.shape[1])
        return labels, self._probabilities(scores, logits).gather(1, labels[:, None])[:, 0]

    @cached_property
    def of_pool(self) -> Decisions:
        return self._decisions(*self._pool_outputs)

    @cached_property
    def unanswered(self) -> Array:
        return np.flatnonzero(self.pool.is_present & (self.labels < UNKNOWN))

    def probabilities(self, scores: Array, logits: Array) -> Array:
        """Of each class, and last of "unknown"."""
        return self._probabilities(torch.tensor(scores), torch.tensor(logits)).numpy()

    def _probabilities(self, scores: Tensor, logits: Tensor) -> Tensor:
        known = (self.slope * scores + self.intercept).sigmoid()[:, None]
        return torch.cat([known * (logits / self.temperature).softmax(1), 1 - known], dim=1)

    @cached_property
    def held_out(self) -> tuple[Array, Array, Array]:
        """Answered rows, with their scores and logits under twins of the model that had not seen them."""
        task = self.pool.task(self.log, self.labels, "calibrate")
        parts = [(task.answered[:0], np.empty(0), np.empty((0, task.n_classes)))]
        for twin, rows in cross_validation(self.setup.learner, task, task.answered, len(task.answered)):
            parts.append((rows, *self._outputs(twin, self.pool.inputs[rows], task.without(rows).labels)))
        rows, scores, logits = map(np.concatenate, zip(*parts, strict=True))
        return rows, scores, logits

    def _calibrate(self) -> tuple[float, float, float]:
        """The classifier's temperature, and Platt's line from a score to the log-odds of being known.

        It assumes that the images asked about are known as often as others of their score, which fails where knowns
        are rare and hard. The model of the pool counts as a few more answers, for where real ones are lacking.
        """
        (rows, scores, logits), task = self.held_out, self.pool.task(self.log, self.labels, "prior")
        is_known = self.labels[rows] >= 0
        temperature = fit_temperature(logits[is_known], self.labels[rows][is_known]) if is_known.any() else 1.0
        some = sample(np.arange(len(self.labels)), 2000, generator(self.setup.settings.seed, "prior"))
        believed = memberships(task, self.pool.geometry)[some][:, : task.n_classes].sum(1).clamp(1e-3, 1 - 1e-3).numpy()
        own = self._pool_outputs[0][some]
        weights = np.r_[np.ones(len(rows)), np.r_[believed, 1 - believed] * PRIOR_ANSWERS / len(some)]
        points, spread = np.r_[scores, own, own], own.std() + 1e-9
        targets = np.r_[is_known, np.arange(2 * len(some)) < len(some)]
        line = LogisticRegression(C=100).fit(points[:, None] / spread, targets, weights)
        return temperature, float(line.coef_[0, 0] / spread), float(line.intercept_[0])

    def cut(self, wanted: float | None) -> tuple[float, float, float]:
        """The cut with the best expected F1, or the lowest with the wanted precision; and its precision and recall."""
        scores, logits = self._pool_outputs
        order = np.argsort(-scores)
        probabilities = self.probabilities(scores, logits)[order, :-1]
        right = probabilities.max(1).cumsum()
        precision, recall = right / np.arange(1, len(scores) + 1), right / probabilities.sum()
        if wanted and precision.max() < wanted:
            raise OsalError(f"no threshold reaches a precision of {wanted:g}; the best is {precision.max():.3f}")
        cut = (
            np.flatnonzero(precision >= wanted)[-1] if wanted else (precision * recall / (precision + recall)).argmax()
        )
        # Halfway to the next score, so that rounding elsewhere does not flip the image at the cut.
        threshold = np.r_[scores[order], scores.min() - 1e-3][cut : cut + 2].mean()
        return float(threshold), float(precision[cut]), float(recall[cut])

    def _outputs(self, model: Model, inputs: Tensor, trained_on: Array) -> tuple[Array, Array]:
        known = np.flatnonzero(trained_on >= 0)
        score = self.setup.detector.fit(
            seen_by(model, model.outputs(self.pool.inputs[known]).features, trained_on[known])
        )
        seen = seen_by(model, model.outputs(inputs).features)
        return score(seen), seen.logits.cpu().double().numpy()


def seen_by(model: Model, features: Tensor, labels: Array | None = None) -> Activations:
    return Activations(model, Precomputed(), features, _no_images, labels)


def _no_images() -> Samples:
    raise OsalError("a project's detector works on embeddings alone")
