import numpy as np
from pydantic import NonNegativeFloat, PositiveInt
from scipy.special import entr

from osal.config import Share
from osal.conventions import Array
from osal.strategies import Strategy, View, highest
from osal.strategies.batches import share_out
from osal.strategies.pal_detector import PalDetector


class PalPaper(Strategy, PalDetector):
    """PAL as published (Yang et al., NeurIPS 2023), with the scoring of its authors' code.

    With q = max_c (1 - r_c) and s = 2.5 (1 + q ln q), a predicted known scores w + mu s, and a predicted unknown
    w + mu (1 - s). The batch is the highest predicted knowns and the lowest predicted unknowns. While no unknown
    has been queried, it is the highest fifth and the lowest four fifths.

    Departures: the weight net gets a real meta-gradient (`meta=false` holds w at 0.5, where the authors' code
    leaves it); shares scale with the budget, and a short side is filled from the other; the pool is scored
    whole, without augmentation; the detector's losses are those in docs/pal.md.
    """

    adapted = True

    mu: NonNegativeFloat = 0.6
    unknown_share: Share = 50 / 1500
    first_share: Share = 300 / 1500
    hidden: PositiveInt = 512
    pool_ratio: PositiveInt = 2

    def select(self, view: View) -> Array:
        detector = self.fit(view.task)
        view.disclose(detector.knownness)
        judged = detector.judge(view.task.inputs)
        s = 2.5 * (1 - entr(judged.rejection))
        scores = judged.weights + self.mu * np.where(judged.is_unknown, 1 - s, s)

        if not len(view.task.unknown):
            ranked, n_highest = highest(scores, view.candidates), round(self.first_share * view.budget)
            return np.concatenate([ranked[:n_highest], ranked[::-1][: view.budget - n_highest]])
        known_side, unknown_side = view.divide(~judged.is_unknown)
        n_known, n_unknown = share_out(view.budget, self.unknown_share, len(known_side), len(unknown_side))
        return np.concatenate([highest(scores, known_side, n_known), highest(-scores, unknown_side, n_unknown)])
