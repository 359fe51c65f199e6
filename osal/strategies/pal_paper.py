import math
from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt
from scipy.special import entr

from osal.config import Share
from osal.conventions import Array
from osal.strategies import Strategy, View, highest, topped_up
from osal.strategies.batches import share_out, take_turns
from osal.strategies.pal_detector import DetectorOutputs, PalDetector

TURNING_POINT = 1 / math.e  # where q ln q is least


class PalPaper(Strategy, PalDetector):
    """PAL as published (Yang et al., NeurIPS 2023): the surest and weightiest knowns, and a few sure unknowns.

    An image scores w + mu s_ID, where w is its meta-weight. With q = max_c r_c over the known classes' one-vs-all
    heads, s_ID = 2.5 (1 + q ln q). The batch is the highest predicted knowns and the lowest predicted unknowns. While
    no unknown has been queried, it is the highest fifth and the lowest four fifths.

    The authors' code takes q = max_c (1 - r_c) over all heads, and 1 - s_ID for a predicted unknown. That s_ID does
    not rise with the probability of being known; `score=code` gives it.

    Departures: s_ID is mirrored below q = 1/e, where the formula turns back, so that it always rises with q; predicted
    classes take turns to give their highest, since a few classes would fill the batch (`by_class=false` ranks them
    together, as the code does); the weight net gets a real meta-gradient (`meta=false` holds w at 0.5, where the code
    leaves it); shares scale with the budget, and a short side is filled from the other; the pool is scored whole,
    without augmentation; the ramp leaves L_ova alone. The tested classifier is the run's own; the paper's is
    `--learner ova --set training.moving_average=0.999`.
    """

    adapted = True

    score: Literal["paper", "code"] = "paper"
    by_class: bool = True
    mu: NonNegativeFloat = 0.6
    unknown_share: Share = 50 / 1500
    first_share: Share = 300 / 1500
    hidden: PositiveInt = 512
    pool_ratio: PositiveInt = 2

    def select(self, view: View) -> Array:
        detector = self.fit(view.task)
        view.disclose(detector.knownness)
        outputs = detector.read(view.task.inputs)
        scores = outputs.weights + self.mu * self.id_scores(outputs)

        def best(among: Array, count: int) -> Array:
            ranked = highest(scores, among)
            return take_turns(ranked, outputs.predicted[ranked], count) if self.by_class else ranked[:count]

        if not len(view.task.unknown):
            lowest_first = highest(scores, view.candidates)[::-1]
            return topped_up(best(view.candidates, round(self.first_share * view.budget)), lowest_first, view.budget)
        known_side, unknown_side = view.divide(~outputs.is_unknown)
        n_known, n_unknown = share_out(view.budget, self.unknown_share, len(known_side), len(unknown_side))
        return np.concatenate([best(known_side, n_known), highest(-scores, unknown_side, n_unknown)])

    def id_scores(self, outputs: DetectorOutputs) -> Array:
        """Each image's s_ID."""
        if self.score == "code":
            scores = _published_score(outputs.rejection)
            return np.where(outputs.is_unknown, 1 - scores, scores)
        scores = _published_score(outputs.acceptance)
        mirrored = 2 * _published_score(TURNING_POINT) - scores
        return np.where(outputs.acceptance < TURNING_POINT, mirrored, scores)


def _published_score(q: Array | float) -> Array:
    scores: Array = 2.5 * (1 - entr(q))
    return scores
