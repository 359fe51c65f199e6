from torch import Tensor

from osal.detectors.base import Direct
from osal.models.activations import Activations
from osal.models.heads import OneVsAll
from osal.registry import Need


class OneVsAllScore(Direct):
    """The predicted class's one-vs-all log-odds, log(r / (1 - r)) (Saito and Saenko, 2021).

    It ranks as r does, without saturating.
    """

    needs = frozenset({Need.ONE_VS_ALL})

    def score(self, activations: Activations) -> Tensor:
        odds = OneVsAll.log_odds(activations.model.heads["ova"](activations.features))
        return odds.gather(1, activations.logits.argmax(1, keepdim=True))[:, 0]
