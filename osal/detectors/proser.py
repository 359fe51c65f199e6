from torch import Tensor

from osal.detectors.base import Direct
from osal.models.activations import Activations
from osal.registry import Need


class DummyMargin(Direct):
    """PROSER's margin of the best class over the best dummy, max_k z_k - max_c e_c (Zhou et al., 2021).

    PROSER's calibrated bias is the run's threshold on this score.
    """

    needs = frozenset({Need.DUMMIES})

    def score(self, activations: Activations) -> Tensor:
        dummies: Tensor = activations.model.heads["dummies"](activations.features)
        return activations.logits.amax(1) - dummies.amax(1)
