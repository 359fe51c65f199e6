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
        return lambda seen: self.unperturbed(seen.nudged(self.unperturbed, [step])[0])

    def tuned(self, known: Activations) -> Self:
        return self.model_copy(update={"step": self.best_step(known)}) if self.step == "auto" else self

    def best_step(self, known: Activations) -> float:
        means = [float(self.unperturbed(each).mean()) for each in known[:SEARCH_IMAGES].nudged(self.unperturbed, STEPS)]
        return STEPS[means.index(max(means))]

    def unperturbed(self, seen: Activations) -> Tensor:
        head = seen.model.classifier
        assert isinstance(head, Decomposed)
        return head.dividend(seen.features).amax(1) if self.score == "h" else head.divisor(seen.features)[:, 0]
