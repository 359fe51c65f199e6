from collections.abc import Set
from typing import Literal, Self

from pydantic import NonNegativeFloat
from torch import Tensor

from osal.detectors.base import Detector, Scorer
from osal.models.activations import Activations
from osal.models.heads import Decomposed
from osal.registry import Need

STEPS = (0.0025, 0.005, 0.01, 0.02, 0.04, 0.08)
SEARCH_IMAGES = 64


class GeneralizedOdinScore(Detector):
    """Generalized ODIN's score max_k h_k, or g, after a step on the pixels that raises it (Hsu et al., 2020).

    `step=auto` takes the one of 0.0025, 0.005, ..., 0.08 that gives known images the highest mean score.

    Departure: the search uses 64 labelled training images, not a held-out set.
    """

    score: Literal["h", "g"] = "h"
    step: NonNegativeFloat | Literal["auto"] = "auto"

    def requirements(self) -> Set[Need]:
        return {Need.DIVISOR, Need.PIXELS} if self.step else {Need.DIVISOR}

    def scorer(self, known: Activations) -> Scorer:
        step = float(self.tuned(known).step)
        return lambda activations: self.unperturbed(activations.nudged(self.unperturbed, [step])[0])

    def tuned(self, known: Activations) -> Self:
        return self.model_copy(update={"step": self.best_step(known)}) if self.step == "auto" else self

    def best_step(self, known: Activations) -> float:
        """The size of the input's perturbation that gives the knowns the highest mean score."""
        means = [float(self.unperturbed(each).mean()) for each in known[:SEARCH_IMAGES].nudged(self.unperturbed, STEPS)]
        return STEPS[means.index(max(means))]

    def unperturbed(self, activations: Activations) -> Tensor:
        """The score without the step on the pixels."""
        head = activations.model.classifier
        assert isinstance(head, Decomposed)
        if self.score == "h":
            return head.dividend(activations.features).amax(1)
        return head.divisor(activations.features)[:, 0]
