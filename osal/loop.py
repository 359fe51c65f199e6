"""One round: train, propose a batch, record the answers. Whoever calls it is the oracle."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from osal.config import Training
from osal.conventions import UNLABELLED, Array, generator, label_numbers, read_only
from osal.errors import OsalError
from osal.learners.geometry import PoolGeometry
from osal.learners.task import Learner, Task
from osal.models.blueprint import Blueprint
from osal.models.model import Model
from osal.storage.store import Answer, Proposal, Store
from osal.strategies import Strategy, View

Assessor = Callable[[Callable[[Tensor], Tensor]], dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Pool:
    """The shuffled images, without labels. Only the inputs are passed on to strategies and learners."""

    ids: Array
    digests: list[bytes]
    inputs: Tensor
    aux_inputs: Tensor | None = None

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.ids)}


@dataclass(frozen=True, eq=False)
class Trained:
    model: Model
    seconds: float
    pseudo_labels: dict[int, int]


@dataclass(frozen=True, eq=False)
class Loop:
    """It keeps nothing between steps but the store, so any step can be the first after a restart."""

    store: Store
    pool: Pool
    classes: list[str]
    strategy: Strategy
    learner: Learner
    blueprint: Blueprint
    training: Training
    seed: int
    querying: bool

    @property
    def round(self) -> int:
        """The last round with answers; the initial labels are round 0."""
        return max((answer.round for answer in self.store.answers()), default=0)

    def labels(self) -> Array:
        label_of = label_numbers(self.classes)
        labels = np.full(len(self.pool.ids), UNLABELLED)
        for answer in self.store.answers():
            labels[self.pool.positions[answer.id]] = label_of[answer.answer]
        return read_only(labels)

    def task(self, *purpose: str | int) -> Task:
        rng = generator(self.seed, self.round, *purpose)
        problem = self.pool.inputs, self.labels(), len(self.classes)
        return Task(*problem, self.blueprint, self.training, rng, self.querying, self.pool.aux_inputs, self._geometry)

    @cached_property
    def _geometry(self) -> PoolGeometry | None:
        return PoolGeometry(self.pool.inputs, generator(self.seed, "atlas")) if self.pool.inputs.ndim == 2 else None

    def train(self, task: Task) -> Trained:
        """The model for the answers so far: the stored one if it is up to date."""
        weights, notes = self.store.load("model")
        if notes.get("round") == self.round:
            model = self.learner.restore(self.blueprint, len(self.classes), weights, self.pool.inputs.device)
            return Trained(model, notes["seconds"], dict(notes["pseudo_labels"]))
        started = time.perf_counter()
        model = self.learner.fit(task)
        seconds = time.perf_counter() - started
        notes = {"round": self.round, "seconds": seconds, "pseudo_labels": list(task.pseudo_labels.items())}
        self.store.save("model", model.state_dict(), **notes)
        return Trained(model, seconds, task.pseudo_labels)

    def propose(self, model: Model, budget: int, assess: Assessor | None = None) -> list[str]:
        """The next round's batch: the stored one if it is still unanswered.

        `assess` turns a detector that the strategy discloses into notes on the round.
        """
        upcoming = self.round + 1
        if pending := self.store.proposal(upcoming):
            return pending.ids
        task, previous = self.task("query"), self.store.proposal(upcoming - 1)
        candidates = read_only(task.unlabelled)
        state, last_ids = (previous.state, previous.ids) if previous else ({}, [])
        last_batch = np.array([self.pool.positions[name] for name in last_ids], np.int64)
        view = View(task, model, candidates, min(budget, len(candidates)), upcoming, state, last_batch)
        started = time.perf_counter()
        batch = choose(self.strategy, view)
        notes = {"seconds": time.perf_counter() - started}
        if assess and view.detectors:
            notes |= assess(view.detectors[-1])
        proposal = Proposal(self.pool.ids[batch].tolist(), view.state, notes)
        self.store.propose(upcoming, proposal)
        return proposal.ids

    def record(self, round: int, answers: Mapping[str, str]) -> None:
        digests, positions = self.pool.digests, self.pool.positions
        self.store.record(Answer(round, name, digests[positions[name]], answer) for name, answer in answers.items())


def choose(method: Strategy, view: View) -> Array:
    """The strategy's batch, if it keeps the rules."""
    batch, strategy = np.asarray(method.propose(view)), type(method).__name__
    if batch.shape != (view.budget,) or batch.dtype.kind not in "iu":
        raise OsalError(f"{strategy} must return {view.budget} positions, not {batch.dtype} of shape {batch.shape}")
    if len(np.unique(batch)) < len(batch):
        raise OsalError(f"{strategy} chose an image twice")
    if not np.isin(batch, view.candidates).all():
        raise OsalError(f"{strategy} chose an image that is not among view.candidates")
    try:
        json.dumps(view.state)
    except TypeError as error:
        raise OsalError(f"{strategy} must keep only JSON values in view.state: {error}") from None
    return batch
