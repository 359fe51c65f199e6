"""What to ask next: spot checks, near-duplicates last, and a strategy's choice, which is checked."""

import copy
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from osal.config import QuerySettings
from osal.conventions import SKIPPED, UNKNOWN, UNLABELLED, Array, Generator, generator, read_only
from osal.core.fitting import Fit
from osal.core.recipe import Recipe
from osal.errors import OsalError
from osal.strategies import Strategy, View
from osal.strategies.batches import priority_sample
from osal.utils.seeding import globally_seeded

RARE = 0.1  # of the pool
FOR_PEOPLE = {"spot_checks": 0.25, "defer_duplicates": True}  # a simulation leaves them off, as papers do
FIRST_ANSWERS = 90  # until then, the model takes knowns for rare in any pool


@dataclass(frozen=True, eq=False)
class Selection:
    """A batch, with the state that its strategy left, which takes effect once the batch is answered.

    `seconds` is the time that choosing took, and `detector` the strategy's own, if it disclosed one.
    """

    positions: Array = field(default_factory=lambda: np.empty(0, np.int64))
    state: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    detector: Callable[[Tensor], Tensor] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"detector": None}  # it is a closure, and no later batch needs it


@dataclass(frozen=True)
class Selector:
    """A strategy, the share of a batch that may go to spot checks, and whether near-duplicates come last."""

    strategy: Strategy
    spot_checks: float = 0.0
    defer_duplicates: bool = False

    @classmethod
    def of(cls, recipe: Recipe, settings: QuerySettings) -> "Selector":
        """Refuses what the recipe's model could not serve."""
        if (settings.spot_checks or settings.defer_duplicates) and not recipe.is_frozen:
            raise OsalError("spot_checks and defer_duplicates need a frozen encoder")
        return cls(recipe.method("strategy", settings.strategy), settings.spot_checks, settings.defer_duplicates)

    def select(self, fit: Fit, budget: int, last: Selection, pending: Array, excluded: Array) -> Selection:
        """The next batch after `last`. It is short only if the pool runs out.

        Neither `pending` images, which are being labelled elsewhere, nor `excluded` ones are in it.
        """
        network = fit.trained.network
        started = time.perf_counter()
        is_free = fit.labels == UNLABELLED
        is_free[np.r_[pending, excluded]] = False
        free = np.flatnonzero(is_free)
        budget = min(budget, len(free))
        candidates = free
        if self.defer_duplicates:  # a skip says nothing of an image's near-duplicates
            met = np.r_[np.flatnonzero(fit.labels >= UNKNOWN), pending, excluded]
            candidates = fit.pool.distinct(free, met)
        if len(candidates) < budget:
            first = candidates
            candidates = free
        else:
            first = self._spot_checks(fit, candidates, budget)
        state = copy.deepcopy(last.state)
        if len(first) == budget:
            return Selection(first, state, time.perf_counter() - started)

        # To the strategy, what is pending has been asked about and left open, so it looks elsewhere.
        labels = fit.labels.copy()
        asked = np.r_[pending, first]
        labels[asked[labels[asked] == UNLABELLED]] = SKIPPED
        task = replace(fit.task(fit.round, "query"), labels=read_only(labels))
        candidates = read_only(np.setdiff1d(candidates, first, assume_unique=True))
        answered = last.positions[fit.labels[last.positions] >= UNKNOWN]
        view = View(task, network, candidates, budget - len(first), fit.round + 1, state, answered)
        rng = generator(fit.recipe.seed, fit.round, "strategy")
        with globally_seeded(rng, fit.recipe.device), torch.enable_grad():  # a strategy may train a network too
            chosen = choose(self.strategy, view)
        detector = view.detectors[-1] if view.detectors else None
        return Selection(np.r_[first, chosen], state, time.perf_counter() - started, detector)

    def _spot_checks(self, fit: Fit, candidates: Array, budget: int) -> Array:
        count = int(self.spot_checks * budget)
        if not count or (fit.labels >= UNKNOWN).sum() < FIRST_ANSWERS or fit.memberships is None:
            return candidates[:0]
        rng = generator(fit.recipe.seed, "checks", fit.round + 1)
        return spot_checks(fit.memberships, candidates, count, rng)


def spot_checks(memberships: Array, candidates: Array, count: int, rng: Generator) -> Array:
    """Images that the model is sure of, at random, where knowns are rare.

    There a look-alike can outnumber its class, and a strategy, which asks what it doubts, would never find that out.
    """
    if memberships.sum(1).mean() >= RARE:
        return candidates[:0]
    rows, _ = priority_sample(memberships[candidates].max(1).astype(np.float64) ** 4, count, rng)
    checks: Array = candidates[rows]
    return checks


def choose(strategy: Strategy, view: View) -> Array:
    """The strategy's batch, if it keeps the rules."""
    batch = np.asarray(strategy.propose(view))
    name = type(strategy).__name__
    if batch.shape != (view.budget,) or batch.dtype.kind not in "iu":
        raise OsalError(f"{name} must return {view.budget} positions, not {batch.dtype} of shape {batch.shape}")
    if len(np.unique(batch)) < len(batch):
        raise OsalError(f"{name} chose an image twice")
    if not np.isin(batch, view.candidates).all():
        raise OsalError(f"{name} chose an image that is not among view.candidates")
    try:
        json.dumps(view.state)
    except TypeError as error:
        raise OsalError(f"{name} must keep only JSON values in view.state: {error}") from None
    return batch.astype(np.int64)
