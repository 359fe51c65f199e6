"""From a pool and its answers to a trained network, its calibration and its threshold."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from osal.conventions import UNLABELLED, Array, Generator, generator, read_only
from osal.core.calibration import Calibration, HeldOut, Prior, Threshold
from osal.core.pool import Pool
from osal.core.predictor import Predictor
from osal.core.recipe import Recipe
from osal.data.split import stratified
from osal.learners.membership import class_probabilities
from osal.learners.task import Task
from osal.models.activations import Activations
from osal.models.model import Model
from osal.strategies.batches import rank_within
from osal.utils.neighbors import sample
from osal.utils.seeding import globally_seeded

FOLDS = 5
ENOUGH = 300  # images: a 95% threshold set on them accepts 95 +- 1.3%
PRIOR_IMAGES = 2000


@dataclass(frozen=True, eq=False)
class Trained:
    """A network, the time that its training took, and the pseudo-labels that it was trained on, by position."""

    network: Model
    seconds: float
    pseudo_labels: dict[int, int]


@dataclass(eq=False)
class Fit:
    """The model for one set of answers. Each part is computed when it is first asked for.

    `labels` has a class's position, UNKNOWN, UNLABELLED or SKIPPED for each position in the pool. `round` is how many
    batches have been answered, and seeds the training. `querying` is false if the labels were not bought one by one.
    """

    recipe: Recipe
    pool: Pool
    classes: list[str]
    labels: Array
    round: int = 0
    querying: bool = True

    def task(self, *purpose: str | int) -> Task:
        """What a learner or a strategy is given, with the random stream for this purpose."""
        return Task(
            self.pool.inputs,
            read_only(self.labels),
            len(self.classes),
            self.recipe.blueprint(self.pool.inputs.shape[1]),
            self.recipe.training,
            generator(self.recipe.seed, *purpose),
            self.querying,
            self.pool.aux_inputs,
            self.pool.geometry,
        )

    def without(self, positions: Array) -> "Fit":
        """The model for the same answers, with these images unlabelled."""
        labels = self.labels.copy()
        labels[positions] = UNLABELLED
        return replace(self, labels=labels)

    @cached_property
    def trained(self) -> Trained:
        """Assign a stored one to save the training."""
        task = self.task(self.round, "train").without(self._reserved)
        started = time.perf_counter()
        network = self._train(task)
        return Trained(network, time.perf_counter() - started, task.pseudo_labels)

    @property
    def training_positions(self) -> Array:
        """The known images that the network was trained on."""
        return np.setdiff1d(np.flatnonzero(self.labels >= 0), self._reserved)

    @cached_property
    def uncalibrated(self) -> Predictor:
        """The network and its detector, which is all that metrics without a threshold need."""
        return self._uncalibrated(self.trained.network, self.training_positions)

    @cached_property
    def predictor(self) -> Predictor:
        """The network and its detector, with a calibration and a threshold."""
        calibration = Calibration.fit(self.held_out, self._prior())
        if self.querying and not self._is_balancing and calibration.slope is not None and self.pool.geometry:
            calibration = calibration.matching(self._quick_prior())
        return self.uncalibrated.calibrated(calibration, self._threshold(calibration))

    @cached_property
    def pool_outputs(self) -> tuple[Array, Array]:
        """The score (N) and the logits (N x C) of each image in the pool."""
        return self.uncalibrated.outputs(self._activations(self.trained.network, slice(None)))

    @cached_property
    def held_out(self) -> HeldOut:
        """The reserved labels under the network itself, or else all answers by cross-validation."""
        positions = [np.empty(0, np.int64)]
        scores = [np.empty(0)]
        logits = [np.empty((0, len(self.classes)))]
        for predictor, unseen in self._trials():
            outputs = predictor.outputs(self._activations(predictor.network, unseen))
            positions.append(unseen)
            scores.append(outputs[0])
            logits.append(outputs[1])
        every = np.concatenate(positions)
        return HeldOut(every, self.labels[every], np.concatenate(scores), np.concatenate(logits))

    @cached_property
    def memberships(self) -> Array | None:
        """Each image's probability of each known class (N x C) by the model of the pool, if there is one."""
        if not self.pool.geometry or not (self.labels >= 0).any():
            return None
        return class_probabilities(self.task("suggest"), self.pool.geometry)

    @property
    def _is_balancing(self) -> bool:
        """Whether the threshold weighs precision against recall on the pool."""
        rule = self.recipe.rule
        has_unknowns = len(self.task().unknown) > 0
        return rule.name == "f1" or rule.precision is not None or (rule.name == "auto" and has_unknowns)

    @cached_property
    def _reserved(self) -> Array:
        """Known labels to keep out of training; none if they would be too few, or if each label was paid for."""
        known = np.flatnonzero(self.labels >= 0)
        count = round(self.recipe.rule.holdout * len(known))
        if self.querying or self._is_balancing or count < ENOUGH:
            return known[:0]
        reserved: Array = known[stratified(self.labels[known], count, generator(self.recipe.seed, "holdout"))]
        return reserved

    def _trials(self) -> Iterator[tuple[Predictor, Array]]:
        if len(self._reserved):
            yield self.uncalibrated, self._reserved
            return
        task = self.task("calibrate")
        scored = 0
        for fold in folds(task.answered, self.labels, task.rng):
            without = task.without(fold)
            yield self._uncalibrated(self._train(without), without.known), fold
            scored += (self.labels[fold] >= 0).sum()
            if scored >= ENOUGH and not self._is_balancing:
                return

    def _prior(self) -> Prior | None:
        if not self._is_balancing or self.memberships is None:
            return None
        return self._prior_at(self._prior_positions, self.pool_outputs[0][self._prior_positions])

    def _quick_prior(self) -> Prior:
        """From a model of the answers and a sample alone, since nothing else may need one of the whole pool."""
        some = self._prior_positions
        rows = np.union1d(some, self.task().answered)
        part = replace(self, pool=Pool(self.pool.inputs[rows], self.pool.seed), labels=self.labels[rows])
        scores, _ = self.uncalibrated.outputs(self._activations(self.trained.network, some))
        return part._prior_at(np.searchsorted(rows, some), scores)

    @cached_property
    def _prior_positions(self) -> Array:
        return sample(np.arange(len(self.pool)), PRIOR_IMAGES, generator(self.recipe.seed, "prior"))

    def _prior_at(self, positions: Array, scores: Array) -> Prior:
        assert self.memberships is not None
        return Prior(scores, self.memberships[positions].sum(1).clip(1e-3, 1 - 1e-3))

    def _threshold(self, calibration: Calibration) -> Threshold:
        rule = self.recipe.rule
        if len(self.classes) == 1 and len(calibration.scores) > 1 and np.ptp(self.held_out.scores) == 0:
            remedy = 'use the learner selftrain with labels that say "unknown", or the detector knn'
            return Threshold(None, 0, f"with one class, its detector scores all images alike; {remedy}")
        if not self._is_balancing:
            return calibration.threshold_keeping(rule.accept)
        if calibration.slope is None:
            return Threshold(None, 0, 'that takes two labels of one class, and two that say "unknown"')
        return calibration.threshold_on_pool(*self.pool_outputs, len(self.held_out.labels), rule.precision)

    def _train(self, task: Task) -> Model:
        rng = generator(self.recipe.seed, self.round, "learner")
        with globally_seeded(rng, self.recipe.device), torch.enable_grad():  # the host may have turned gradients off
            return self.recipe.learner.fit(task)

    def _uncalibrated(self, network: Model, known: Array) -> Predictor:
        training = self._activations(network, known)
        return Predictor(self.recipe, self.classes, self.pool.inputs.shape[1], training.labelled(self.labels[known]))

    def _activations(self, network: Model, positions: Array | slice) -> Activations:
        features = network.outputs(self.pool.inputs[positions]).features
        recipe = self.recipe
        samples = self.pool.samples
        if samples is None:
            return Activations(network, features)
        return Activations(network, features, images=lambda: (recipe.preprocessor, samples()[positions]))


def folds(positions: Array, labels: Array, rng: Generator) -> list[Array]:
    """Stratified folds of these answers. A class's only label is in none: a model without it would lack the class."""
    shuffled = rng.permutation(positions)
    groups = np.unique(labels[shuffled], return_inverse=True)[1]
    is_alone = np.bincount(groups, minlength=1)[groups] == 1
    numbers = np.where(is_alone, -1, (rank_within(groups) + groups) % FOLDS)
    return [np.sort(shuffled[numbers == number]) for number in range(FOLDS) if (numbers == number).any()]
