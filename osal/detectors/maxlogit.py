from torch import Tensor

from osal.detectors.base import Direct
from osal.models.activations import Activations


class MaxLogit(Direct):
    """The largest logit, max_k z_k (Hendrycks et al., 2022)."""

    def score(self, activations: Activations) -> Tensor:
        return activations.logits.amax(1)
