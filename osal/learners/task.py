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
    """What a learner trains on: the shuffled pool and the answers so far, without hidden labels or images' names.

    N is the number of images in the pool, and C the number of known classes.

    Attributes:
        inputs: What the model takes: a frozen encoder's embeddings, N x D, or uint8 pixels, N x 3 x size x size.
        labels: N integers. Each is a class's position from 0 to C - 1, or -1 for "unknown", -2 for unlabelled
            and -3 for skipped.
        n_classes: C.
        blueprint: What builds a new model for these inputs.
        training: The settings of the optimiser and the schedule.
        rng: The NumPy generator to draw all random numbers from, so that a resumed run gives the same results.
        querying: Whether the unlabelled images are a pool to query. In `osal train` they are an auxiliary set.
        aux_inputs: The auxiliary encoder's embeddings, N x D, if there is one.
        geometry: The neighbours and regions of the inputs, if those are a frozen encoder's embeddings.
        pseudo_labels: A learner writes here the class that it gave to each unlabelled position that it trained on.

    Example:
        ```python
        features = model.features(task.inputs[task.known])
        labels = task.tensor(task.labels[task.known])
        ```
    """

    inputs: Tensor
    labels: Array
    n_classes: int
    blueprint: Blueprint
    training: Training
    rng: Generator
    querying: bool = True
    aux_inputs: Tensor | None = None
    geometry: PoolGeometry | None = None
    pseudo_labels: dict[int, int] = field(default_factory=dict)

    @property
    def known(self) -> Array:
        """The positions of the images that were answered with a known class."""
        return np.flatnonzero(self.labels >= 0)

    @property
    def unknown(self) -> Array:
        """The positions of the images that were answered "unknown"."""
        return np.flatnonzero(self.labels == UNKNOWN)

    @property
    def unlabelled(self) -> Array:
        """The positions of the images that have no answer and were not skipped."""
        return np.flatnonzero(self.labels == UNLABELLED)

    @property
    def answered(self) -> Array:
        """The positions of the images that were answered with a class or "unknown"."""
        return np.flatnonzero(self.labels >= UNKNOWN)

    @cached_property
    def frozen(self) -> Array:
        """A frozen encoder's features, N x D, centred and of length 1, for a method that declares that need."""
        embeddings = self.inputs if self.aux_inputs is None else self.aux_inputs
        return read_only(functional.normalize(embeddings - embeddings.mean(0)).cpu().numpy())

    def without(self, rows: Array) -> "Task":
        """Hold some answers out.

        Args:
            rows: The positions whose answers are hidden.

        Returns:
            The same task, in which those images count as skipped.
        """
        labels = self.labels.copy()
        labels[rows] = SKIPPED
        return replace(self, labels=labels, pseudo_labels={})

    def with_unknown_class(self) -> "Task":
        """The same task, with "unknown" as one more class once it has been an answer."""
        labels = np.where(self.labels == UNKNOWN, self.n_classes, self.labels)
        n_classes = self.n_classes + 1 if len(self.unknown) else self.n_classes
        return replace(self, labels=labels, n_classes=n_classes)

    def new_model(self, **heads: Callable[[int], nn.Module]) -> Model:
        """Make a further model with a hidden layer and random weights, on the pool's device.

        Args:
            **heads: For each further head, a function that makes it from the width of the features.

        Returns:
            The model, with those heads in its `heads`.
        """
        model = self.blueprint.with_hidden_layer().build(self.n_classes)
        model.heads.update({name: head(model.width) for name, head in heads.items()})
        return self.start(model)

    def tensor(self, array: Array) -> Tensor:
        """Copy an array to the pool's device.

        Args:
            array: Numbers of any shape.

        Returns:
            A tensor of the same shape, in float32 if the array holds floats.
        """
        on_host = torch.tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else None)
        return on_host.to(self.inputs.device, non_blocking=self.inputs.is_cuda)  # or it waits for all earlier work

    def start(self, model: Model) -> Model:
        """Give a new model its random weights and the pool's statistics, on the pool's device."""
        initialise(model, self.rng)
        model.place(self.inputs.device).backbone.adapt(self.inputs)
        return model


class Learner(Method):
    """The base class of what trains the classifier. A subclass writes `train`, and its typed fields are its options.

    Attributes:
        needs: What it requires of the model, as a set of `osal.registry.Need`. That is checked before any work.
        provides: What its trained model offers to detectors and strategies.
        detector: The detector to use unless the settings name another. None leaves the choice to the encoder.

    Example:
        ```python
        from torch.nn import functional

        from osal.learners import Learner, Trainer


        class Smoothed(Learner):
            smoothing: float = 0.1

            def train(self, model, task):
                trainer = Trainer(model, task)

                @trainer.descent
                def descend(inputs, labels):
                    return functional.cross_entropy(model(inputs), labels, label_smoothing=self.smoothing)

                for step in trainer:
                    descend(step.inputs, step.labels)
        ```
    """

    kind = "learner"
    provides: ClassVar[Set[Need]] = frozenset({Need.LINEAR_CLASSIFIER})
    detector: ClassVar[str | None] = "energy"

    def build(self, blueprint: Blueprint, n_classes: int) -> Model:
        """Make the untrained model. Override this to add heads, since stored weights are loaded into what it makes.

        Args:
            blueprint: What builds the encoder's trainable part, the neck and the classifier.
            n_classes: The number of known classes.

        Returns:
            A new model.
        """
        return blueprint.build(n_classes)

    @abstractmethod
    def train(self, model: Model, task: Task) -> None:
        """Train the model in place. It is called only when some image has a known class.

        Args:
            model: What `build` made, with its starting weights and on the pool's device.
            task: The pool and the answers so far.
        """

    def fit(self, task: Task) -> Model:
        """Build a model and train it.

        Args:
            task: The pool and the answers so far.

        Returns:
            The trained model, in evaluation mode and without gradients.
        """
        model = task.start(self.build(task.blueprint, task.n_classes))
        if len(task.known):
            self.train(model, task)
        return model.eval().requires_grad_(False)

    def restore(self, blueprint: Blueprint, n_classes: int, weights: dict[str, Tensor], device: torch.device) -> Model:
        """The model that `fit` once returned, from its stored weights."""
        model = self.build(blueprint, n_classes).place(device)
        model.load_state_dict(weights)
        return model.eval().requires_grad_(False)


def balancing_weights(labels: Array, n_classes: int) -> Array:
    """A weight for each class under which all labelled classes count alike, and the mean image counts 1."""
    counts = np.bincount(labels, minlength=n_classes)
    weights: Array = len(labels) / (np.count_nonzero(counts) * counts.clip(1))
    return weights
