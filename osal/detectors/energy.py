from pydantic import PositiveFloat
from torch import Tensor

from osal.detectors.base import Direct, precise
from osal.models.seen import Seen


class Energy(Direct):
    """The negative free energy, T logsumexp(z / T) (Liu et al., 2020)."""

    temperature: PositiveFloat = 1.0

    def score(self, seen: Seen) -> Tensor:
        return self.temperature * (precise(seen.logits) / self.temperature).logsumexp(1)
