from pydantic import PositiveFloat
from torch import Tensor

from osal.detectors.base import Direct, precise
from osal.models.activations import Activations


class MaxSoftmax(Direct):
    """The largest softmax probability, max_k softmax(z / T)_k (Hendrycks and Gimpel, 2017)."""

    temperature: PositiveFloat = 1.0

    def score(self, activations: Activations) -> Tensor:
        return (precise(activations.logits) / self.temperature).softmax(1).amax(1)
