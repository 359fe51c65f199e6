"""What a learner is given, and what it must do."""

from abc import abstractmethod
from collections.abc import Callable, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from osal.config import Training
from osal.conventions import SKIPPED, UNKNOWN, UNLABELLED, Array, Generator, read_only
from osal.learners.geometry import PoolGeometry
from osal.models.blueprint import Blueprint
from osal.models.model import Model, initialise
from osal.registry import Method, Need


@dataclass(frozen=True, eq=False)
class Task:
    """The shuffled pool and the answers so far. It holds no hidden label and no image's name."""

    inputs: Tensor
    labels: Array
    n_classes: int
    blueprint: Blueprint
    training: Training
    rng: Generator
    querying: bool = True  # the unlabelled images are a pool to query, not an auxiliary set
    aux_inputs: Tensor | None = None  # embeddings from the auxiliary encoder
    geometry: PoolGeometry | None = None  # of the inputs, if they are frozen features
    pseudo_labels: dict[int, int] = field(default_factory=dict)  # a learner reports those that it trained on

    @property
    def known(self) -> Array:
        return np.flatnonzero(self.labels >= 0)

    @property
    def unknown(self) -> Array:
        return np.flatnonzero(self.labels == UNKNOWN)

    @property
    def unlabelled(self) -> Array:
        return np.flatnonzero(self.labels == UNLABELLED)

    @property
    def answered(self) -> Array:
        return np.flatnonzero(self.labels >= UNKNOWN)

    @cached_property
    def frozen(self) -> Array:
        """A frozen encoder's features, centred and of length 1, for a method that declares that need."""
        embeddings = self.inputs if self.aux_inputs is None else self.aux_inputs
        return read_only(functional.normalize(embeddings - embeddings.mean(0)).cpu().numpy())

    def without(self, rows: Array) -> "Task":
        """The same task, with these answers held out."""
        labels = self.labels.copy()
        labels[rows] = SKIPPED
        return replace(self, labels=labels, pseudo_labels={})

    def with_unknown_class(self) -> "Task":
        """The same task, with "unknown" as one more class once it has been an answer."""
        labels = np.where(self.labels == UNKNOWN, self.n_classes, self.labels)
        n_classes = self.n_classes + 1 if len(self.unknown) else self.n_classes
        return replace(self, labels=labels, n_classes=n_classes)

    def new_model(self, **heads: Callable[[int], nn.Module]) -> Model:
        """A started model with a hidden layer, and further heads made for that layer's width."""
        model = self.blueprint.with_hidden_layer().build(self.n_classes)
        model.heads.update({name: head(model.width) for name, head in heads.items()})
        return self.start(model)

    def tensor(self, array: Array) -> Tensor:
        on_host = torch.tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else None)
        return on_host.to(self.inputs.device, non_blocking=self.inputs.is_cuda)  # or it waits for all earlier work

    def start(self, model: Model) -> Model:
        """Give a new model its random weights and the pool's statistics, on the pool's device."""
        initialise(model, self.rng)
        model.place(self.inputs.device).backbone.adapt(self.inputs)
        return model


class Learner(Method):
    kind = "learner"
    provides: ClassVar[Set[Need]] = frozenset({Need.LINEAR_CLASSIFIER})
    detector: ClassVar[str | None] = "energy"  # unless the settings name another; None leaves it to the encoder

    def build(self, blueprint: Blueprint, n_classes: int) -> Model:
        """The model's shape, which is also what stored weights are loaded into."""
        return blueprint.build(n_classes)

    @abstractmethod
    def train(self, model: Model, task: Task) -> None: ...

    def fit(self, task: Task) -> Model:
        model = task.start(self.build(task.blueprint, task.n_classes))
        if len(task.known):
            self.train(model, task)
        return model.eval().requires_grad_(False)

    def restore(self, blueprint: Blueprint, n_classes: int, weights: dict[str, Tensor], device: torch.device) -> Model:
        model = self.build(blueprint, n_classes).place(device)
        model.load_state_dict(weights)
        return model.eval().requires_grad_(False)


def balancing_weights(labels: Array, n_classes: int) -> Array:
    """A weight for each class under which all labelled classes count alike, and the mean image counts 1."""
    counts = np.bincount(labels, minlength=n_classes)
    weights: Array = len(labels) / (np.count_nonzero(counts) * counts.clip(1))
    return weights
