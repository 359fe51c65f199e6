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
    """What a strategy is given in a round: the pool, the answers so far and the model that was trained on them.

    An image is a position in the shuffled pool of N images. Arrays have a row for each position, and are read-only.
    C is the number of known classes, and D the width of the model's features.

    Attributes:
        task: The inputs and the answers, for training a model of the strategy's own, as in `Plain().fit(view.task)`.
            `task.known`, `task.unknown` and `task.answered` are the positions with such answers.
        model: The round's classifier.
        candidates: The positions that may be picked, in rising order.
        budget: How many of them to pick.
        round: The round's number, from 1.
        state: The strategy's own. The JSON values that it leaves here are here again in the next round.
        last_batch: The answered positions of the last round's batch.
        detectors: The detectors that the strategy has handed to `disclose`.

    Example:
        ```python
        def select(self, view):
            sure, doubtful = view.divide(view.probabilities.max(1) > 0.9)
            view.state["doubtful"] = len(doubtful)
            return topped_up(view.rng.permutation(doubtful), sure, view.budget)
        ```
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
        """Each image's class from 0 to C - 1, or UNKNOWN, UNLABELLED or SKIPPED from `osal.conventions`: (N,)."""
        return self.task.labels

    @property
    def n_classes(self) -> int:
        """C, the number of known classes."""
        return self.task.n_classes

    @property
    def rng(self) -> Generator:
        """NumPy's random generator for this round, which follows from the seed."""
        return self.task.rng

    @cached_property
    def outputs(self) -> Outputs:
        """The model's `features` (N, D) and `logits` (N, C), as tensors on its device."""
        return self.model.outputs(self.task.inputs)

    @cached_property
    def features(self) -> Array:
        """What the classifier's last layer is given: (N, D)."""
        return read_only(self.outputs.features.cpu().numpy())

    @property
    def lazy_features(self) -> Lazy:
        """`features` for a pool too large to hold twice: `lazy_features[positions]` computes a tensor of those rows."""
        if self.task.inputs.ndim > 2:
            return Lazy.of(self.outputs.features)
        return Lazy.of(self.task.inputs).map(self.model.features)

    @cached_property
    def probabilities(self) -> Array:
        """The classifier's softmax over the known classes: (N, C)."""
        return read_only(self.outputs.logits.cpu().double().softmax(1).numpy())

    @property
    def learns_the_border(self) -> bool:
        """Whether the model learns which parts of the pool are unknown, as under `selftrain`, from every answer."""
        return "regions" in self.model.heads

    @property
    def last_precision(self) -> float | None:
        """The known share of the last round's answers; None in the first round."""
        if not len(self.last_batch):
            return None
        return float((self.labels[self.last_batch] >= 0).mean())

    def at_random(self) -> Array:
        """Draw a random batch from the candidates, of shape (budget,)."""
        return self.rng.choice(self.candidates, self.budget, replace=False)

    def divide(self, mask: Array) -> tuple[Array, Array]:
        """Split the candidates in two.

        Args:
            mask: A boolean for each position in the pool, of shape (N,).

        Returns:
            The candidates where the mask is true, and those where it is false.
        """
        is_inside = mask[self.candidates]
        return self.candidates[is_inside], self.candidates[~is_inside]

    def disclose(self, detector: Callable[[Tensor], Tensor]) -> None:
        """Hand in the strategy's own detector, whose AUROC a simulation reports as `selector_auroc`.

        Args:
            detector: A function from inputs like `task.inputs` (B x ...) to scores (B), higher for likely knowns.
        """
        self.detectors.append(detector)
