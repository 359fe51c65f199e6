from torch import Tensor

from osal.detectors.base import Direct
from osal.models.activations import Activations
from osal.registry import Need


class KnownMass(Direct):
    """The log-odds of the known classes against the unknown regions, under the `selftrain` learner's second head."""

    needs = frozenset({Need.REGIONS})

    def score(self, activations: Activations) -> Tensor:
        logits: Tensor = activations.model.heads["regions"](activations.features)
        known, regions = logits.tensor_split([activations.logits.shape[1]], dim=1)
        return known.logsumexp(1) - regions.logsumexp(1)
