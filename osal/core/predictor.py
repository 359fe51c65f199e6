"""A trained network with its detector, calibration and threshold: all that it takes to decide on an image."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from osal.conventions import UNKNOWN, Array, generator
from osal.core.calibration import Calibration, Threshold
from osal.core.recipe import Recipe
from osal.data.samples import Samples
from osal.detectors.base import Detector
from osal.errors import OsalError
from osal.models.activations import Activations
from osal.models.model import Model
from osal.utils.seeding import globally_seeded


@dataclass(frozen=True, eq=False)
class Decisions:
    """A row for each image.

    Attributes:
        labels: A class's position, or UNKNOWN.
        confidence: The probability that the label is right. It is NaN for "unknown" where nothing showed what an
            unknown image scores.
        scores: The detector's; a higher one means more likely known.
        nearest: The likeliest known class, also of an unknown image.
    """

    labels: Array
    confidence: Array
    scores: Array
    nearest: Array


@dataclass(frozen=True, eq=False)
class Predictor:
    """`training` holds the network, with its features of the known images that it was trained on."""

    recipe: Recipe
    classes: list[str]
    input_width: int
    training: Activations
    calibration: Calibration = field(default_factory=lambda: Calibration([], 1.0))
    threshold: Threshold = field(default_factory=lambda: Threshold(None, 0, "it was not calibrated"))

    @property
    def network(self) -> Model:
        """The trained network."""
        return self.training.model

    def calibrated(self, calibration: Calibration, threshold: Threshold) -> "Predictor":
        """A copy with this calibration and this threshold."""
        return replace(self, calibration=calibration, threshold=threshold)

    def inputs(self, samples: Samples) -> Tensor:
        """Embeddings or pixels, as the network takes them."""
        inputs = self.recipe.preprocessor.inputs(samples)
        if inputs.shape[1] != self.input_width:
            raise OsalError(f"the model takes embeddings of width {self.input_width}, not {inputs.shape[1]}")
        return inputs

    def activations(self, samples: Samples, inputs: Tensor | None = None) -> Activations:
        """One pass of the network over these images, whose `inputs` may be at hand already."""
        features = self.network.outputs(self.inputs(samples) if inputs is None else inputs).features
        return Activations(self.network, features, images=lambda: (self.recipe.preprocessor, samples))

    def scorer(self, detector: Detector) -> Callable[[Activations], Array]:
        """Fit any detector to the network's training images, and return its scoring function."""
        with globally_seeded(generator(self.recipe.seed, "detector"), self.recipe.device):
            score = detector.fit(self.training)

        def checked(activations: Activations) -> Array:
            with globally_seeded(generator(self.recipe.seed, "scores"), self.recipe.device):
                scores = score(activations)
            count = len(activations.features)
            if scores.shape != (count,):
                name = type(detector).__name__
                raise OsalError(f"{name} must return one score for each of {count} images, not shape {scores.shape}")
            if np.isnan(scores).any():
                raise OsalError("the detector gave scores that are not numbers")
            return scores

        return checked

    def outputs(self, activations: Activations) -> tuple[Array, Array]:
        """The scores of the model's own detector (N), and the logits (N x C)."""
        return self._score(activations), activations.logits.cpu().double().numpy()

    def probabilities(self, scores: Array, logits: Array) -> Array:
        """Of each class, and last of "unknown": N x (C + 1)."""
        threshold = self.require_threshold() if self.calibration.slope is None else 0.0
        return self.calibration.probabilities(torch.tensor(scores), torch.tensor(logits), threshold).numpy()

    def decide(self, scores: Array, logits: Array) -> Decisions:
        """A label and its confidence for each image, from its score (N) and its logits (N x C)."""
        columns, confidence = self.decide_tensors(torch.tensor(scores), torch.tensor(logits))
        labels = np.where(columns.numpy() < len(self.classes), columns.numpy(), UNKNOWN)
        if self.calibration.slope is None:
            confidence[labels == UNKNOWN] = torch.nan
        return Decisions(labels, confidence.numpy(), scores, logits.argmax(1))

    def decide_tensors(self, scores: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Labels, with "unknown" after the classes, and their confidence. In torch, as this is exported too."""
        threshold = self.require_threshold()
        columns = torch.where(scores >= threshold, logits.argmax(1), logits.shape[1])
        probabilities = self.calibration.probabilities(scores, logits, threshold)
        return columns, probabilities.gather(1, columns[:, None])[:, 0]

    def require_threshold(self) -> float:
        """The threshold's value, or an error that says why there is none."""
        if self.threshold.value is None:
            raise OsalError(f"the model has no threshold: {self.threshold.aim}")
        return self.threshold.value

    def detached(self) -> "Predictor":
        """The same predictor without its training images, which a detector may have had to search for a setting."""
        training = Activations(self.network, self.training.features, self.training.labels)
        detector = self.recipe.detector.tuned(self.training)
        return replace(self, recipe=self.recipe.with_detector(detector), training=training)

    def __getstate__(self) -> dict[str, object]:
        return vars(self.detached())

    @cached_property
    def _score(self) -> Callable[[Activations], Array]:
        if not len(self.training.features):  # the network is its random start, and a detector has nothing to go by
            return lambda activations: np.zeros(len(activations.features))
        return self.scorer(self.recipe.detector)
