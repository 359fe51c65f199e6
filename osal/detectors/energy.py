from pydantic import PositiveFloat
from torch import Tensor

from osal.detectors.base import Direct, precise
from osal.models.activations import Activations


class Energy(Direct):
    """The negative free energy, T logsumexp(z / T) (Liu et al., 2020)."""

    temperature: PositiveFloat = 1.0

    def score(self, activations: Activations) -> Tensor:
        return self.temperature * (precise(activations.logits) / self.temperature).logsumexp(1)
