"""Which known labels calibrate a model: ones kept out of its training, or all by cross-validation."""

from collections.abc import Callable, Iterator

import numpy as np

from osal.conventions import Array, Generator
from osal.data.split import stratified
from osal.detectors.base import Detector
from osal.evaluation.calibration import Calibration, fit_temperature
from osal.learners.task import Learner, Task
from osal.models.activations import Activations
from osal.models.model import Model
from osal.strategies.batches import rank_within

FOLDS = 5
ENOUGH = 300  # images: a 95% threshold set on them accepts 95 +- 1.3%


def held_out(task: Task, share: float, rng: Generator) -> Array:
    """Known labels to keep out of training; none if they would be too few, or if each label was paid for."""
    count = round(share * len(task.known))
    if task.querying or count < ENOUGH:
        return task.known[:0]
    rows: Array = task.known[stratified(task.labels[task.known], count, rng)]
    return rows


def cross_validation(learner: Learner, task: Task, rows: Array, enough: int = ENOUGH) -> Iterator[tuple[Model, Array]]:
    """Twins of the model, each with the answers among `rows` that it was not trained on, until those are enough."""
    rows = task.rng.permutation(rows)
    labels = np.unique(task.labels[rows], return_inverse=True)[1]
    # A class's only label stays in training: a twin that had never seen the class would be no twin.
    folds = np.where(np.bincount(labels, minlength=1)[labels] > 1, (rank_within(labels) + labels) % FOLDS, -1)
    for fold in range(FOLDS):
        if (folds == fold).any() and ((folds >= 0) & (folds < fold)).sum() < enough:
            yield learner.fit(task.without(rows[folds == fold])), np.sort(rows[folds == fold])


def calibrate(
    trials: Iterator[tuple[Model, Array]], known: Array, see: Callable[[Model, Array], Activations], detector: Detector
) -> Calibration:
    """Score each trial's held-out rows with its model, and a detector fitted on the other known rows."""
    scores, logits, labels = [], [], []
    for model, rows in trials:
        held = see(model, rows)
        scores += detector.fit(see(model, np.setdiff1d(known, rows)))(held).tolist()
        logits.append(held.logits.cpu().numpy())
        labels.append(np.asarray(held.labels))
    return Calibration(scores, fit_temperature(np.concatenate(logits), np.concatenate(labels)) if scores else 1.0)
