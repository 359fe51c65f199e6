import numpy as np
from torch import Tensor

from osal.detectors.base import Detector, Percentile, Scorer, precise
from osal.models.activations import Activations
from osal.registry import Need


class ReAct(Detector):
    """The energy of clipped features, logsumexp(W min(f, c) + b) (Sun et al., 2021).

    c is a percentile of all known training activations together.

    Departures: the authors take c from evaluation images. Where the percentile is 0, which would make the score a
    constant, it is taken over the positive activations.
    """

    needs = frozenset({Need.HIDDEN_LAYER, Need.LINEAR_CLASSIFIER})

    percentile: Percentile = 90

    def scorer(self, known: Activations) -> Scorer:
        ceiling = activation_ceiling(known.features, self.percentile)

        def score(activations: Activations) -> Tensor:
            logits = activations.model.classifier(activations.features.clamp(max=ceiling))
            return precise(logits).logsumexp(1)

        return score


def activation_ceiling(features: Tensor, percentile: float) -> float:
    """A percentile, from 0 to 100, of all activations, or of the positive ones where that would be zero."""
    activations = features.cpu().numpy()
    return float(np.percentile(activations, percentile) or np.percentile(activations[activations > 0], percentile))
