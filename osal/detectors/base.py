"""What a detector is given, and what it must do."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Self

import torch
from pydantic import Field
from torch import Tensor

from osal.conventions import Array
from osal.models.activations import Activations
from osal.registry import Method

Scorer = Callable[[Activations], Tensor]
Percentile = Annotated[float, Field(ge=0, le=100)]


class Detector(Method):
    """The base class of what scores images. A higher score means more likely known.

    A subclass writes `scorer`, and its typed fields are its options. One that fits nothing can subclass `Direct`.

    Attributes:
        needs: What it requires of the model, as a set of `osal.registry.Need`. That is checked before any work.

    Example:
        ```python
        from osal.detectors import Detector


        class NearMean(Detector):
            def scorer(self, known):
                centre = known.features.mean(0)
                return lambda activations: -(activations.features - centre).norm(dim=1)
        ```
    """

    kind = "detector"

    @abstractmethod
    def scorer(self, known: Activations) -> Scorer:
        """Take what is needed from the training images.

        Args:
            known: The activations of the training images of the known classes, with their labels.

        Returns:
            A function from the activations of N images to a tensor of N scores.
        """

    def tuned(self, known: Activations) -> Self:
        """The same detector, with whatever it would search the training images for written into its options."""
        return self

    def fit(self, known: Activations) -> Callable[[Activations], Array]:
        """Call `scorer` without gradients.

        Args:
            known: The activations of the training images of the known classes, with their labels.

        Returns:
            A function from the activations of N images to a float64 array of N scores.
        """
        with torch.no_grad():
            scorer = torch.no_grad()(self.scorer(known))
        return lambda activations: scorer(activations).cpu().double().numpy()


class Direct(Detector):
    """The base class of a detector with nothing to fit. A subclass writes `score`.

    Example:
        ```python
        from osal.detectors import Direct


        class LogitGap(Direct):
            def score(self, activations):
                return activations.logits.amax(1) - activations.logits.mean(1)
        ```
    """

    @abstractmethod
    def score(self, activations: Activations) -> Tensor:
        """Score some images.

        Args:
            activations: The features, N x width, and the logits, N x C, of the images.

        Returns:
            N scores. A higher one means more likely known.
        """

    def scorer(self, known: Activations) -> Scorer:
        return self.score


def precise(values: Tensor) -> Tensor:
    """Double precision, since a softmax in single precision saturates into ties."""
    return values.cpu().double()
