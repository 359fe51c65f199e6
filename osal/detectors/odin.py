from collections.abc import Set

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from osal.detectors.base import precise
from osal.detectors.msp import MaxSoftmax
from osal.models.activations import Activations
from osal.registry import Need


class Odin(MaxSoftmax):
    """The softmax score at a high temperature, after a step on the pixels (Liang et al., 2018).

    With S(x) = max_k softmax(z(x) / T)_k, the score is S(x + step * sign(grad_x log S(x))). The step is in units of
    pixels between 0 and 1, and the gradient passes through the encoder, frozen or not.

    Departures: the paper tunes T and the step on OOD data, and here they are fixed; the class is predicted from
    the unchanged image.
    """

    temperature: PositiveFloat = 1000.0
    step: NonNegativeFloat = 0.0014

    def requirements(self) -> Set[Need]:
        return {Need.PIXELS} if self.step else set()

    def log_confidence(self, activations: Activations) -> Tensor:
        """The logarithm of each image's highest softmax probability, at the temperature."""
        return (precise(activations.logits) / self.temperature).log_softmax(1).amax(1)

    def score(self, activations: Activations) -> Tensor:
        return super().score(activations.nudged(self.log_confidence, [self.step])[0])
