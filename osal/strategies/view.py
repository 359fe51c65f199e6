"""All that a strategy can see."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from osal.conventions import Array, Generator, read_only
from osal.learners.task import Task
from osal.models.model import Model, Outputs
from osal.utils.blocks import Lazy


@dataclass(frozen=True, eq=False)
class View:
    """Images are positions in a shuffled pool. Arrays have a row for each position, and are read-only.

    `state` is the strategy's own: what it leaves there, as JSON values, is there again next round.
    `task` trains a model of the strategy's own: `Plain().fit(view.task)`.
    """

    task: Task
    model: Model
    candidates: Array
    budget: int
    round: int
    state: dict[str, Any]
    last_batch: Array = field(default_factory=lambda: np.empty(0, np.int64))
    detectors: list[Callable[[Tensor], Tensor]] = field(default_factory=list)

    @property
    def labels(self) -> Array:
        """A class's position, UNKNOWN, UNLABELLED or SKIPPED."""
        return self.task.labels

    @property
    def n_classes(self) -> int:
        return self.task.n_classes

    @property
    def rng(self) -> Generator:
        return self.task.rng

    @cached_property
    def outputs(self) -> Outputs:
        return self.model.outputs(self.task.inputs)

    @cached_property
    def features(self) -> Array:
        return read_only(self.outputs.features.cpu().numpy())

    @property
    def lazy_features(self) -> Lazy:
        """For a pool too large to hold twice. A frozen encoder's are quicker to make again than to keep."""
        if self.task.inputs.ndim > 2:
            return Lazy.of(self.outputs.features)
        return Lazy.of(self.task.inputs).map(self.model.features)

    @cached_property
    def probabilities(self) -> Array:
        """The classifier's softmax over the known classes."""
        return read_only(self.outputs.logits.cpu().double().softmax(1).numpy())

    @property
    def last_precision(self) -> float | None:
        """The known share of the last round's answers; None in the first round."""
        return float((self.labels[self.last_batch] >= 0).mean()) if len(self.last_batch) else None

    def at_random(self) -> Array:
        """A random batch."""
        return self.rng.choice(self.candidates, self.budget, replace=False)

    def divide(self, mask: Array) -> tuple[Array, Array]:
        """The candidates inside and outside a mask over the pool."""
        return self.candidates[mask[self.candidates]], self.candidates[~mask[self.candidates]]

    def disclose(self, detector: Callable[[Tensor], Tensor]) -> None:
        """Hand in the strategy's own detector, from inputs to scores, for a simulation to measure."""
        self.detectors.append(detector)
