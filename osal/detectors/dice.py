import math

import numpy as np
from torch import Tensor
from torch.nn import functional

from osal.detectors.base import Detector, Percentile, Scorer, precise
from osal.detectors.react import activation_ceiling
from osal.models.activations import Activations
from osal.registry import Need


class Dice(Detector):
    """The energy under the classifier's most contributing weights, logsumexp((M * W) f + b) (Sun and Li, 2022).

    M keeps the entries of W * mean(f) that lie above a percentile of all of them. The class is predicted from the
    whole classifier.
    """

    needs = frozenset({Need.HIDDEN_LAYER, Need.LINEAR_CLASSIFIER})

    percentile: Percentile = 90

    def ceiling(self, known: Activations) -> float:
        """The value at which features are clipped. Plain DICE clips none."""
        return math.inf

    def scorer(self, known: Activations) -> Scorer:
        head = known.model.linear_classifier
        ceiling = self.ceiling(known)
        contributions = head.weight * known.features.mean(0)
        cutoff = float(np.percentile(contributions.cpu().numpy(), self.percentile))
        weight = head.weight * (contributions > cutoff)

        def score(activations: Activations) -> Tensor:
            logits = functional.linear(activations.features.clamp(max=ceiling), weight, head.bias)
            return precise(logits).logsumexp(1)

        return score


class DiceReAct(Dice):
    """DICE on features clipped by ReAct, with the lighter pruning that DICE's authors suggest for the pair."""

    percentile: Percentile = 15
    clip: Percentile = 90

    def ceiling(self, known: Activations) -> float:
        return activation_ceiling(known.features, self.clip)
