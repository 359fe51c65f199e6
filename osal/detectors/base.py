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
    kind = "detector"

    @abstractmethod
    def scorer(self, known: Activations) -> Scorer:
        """Take what is needed from the known training images, and return the scoring function."""

    def tuned(self, known: Activations) -> Self:
        """The same detector, with whatever it would search the training images for written into its options."""
        return self

    def fit(self, known: Activations) -> Callable[[Activations], Array]:
        with torch.no_grad():
            scorer = torch.no_grad()(self.scorer(known))
        return lambda activations: scorer(activations).cpu().double().numpy()


class Direct(Detector):
    """A detector with nothing to fit."""

    @abstractmethod
    def score(self, activations: Activations) -> Tensor: ...

    def scorer(self, known: Activations) -> Scorer:
        return self.score


def precise(values: Tensor) -> Tensor:
    """Double precision, since a softmax in single precision saturates into ties."""
    return values.cpu().double()
