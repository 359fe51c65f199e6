import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from osal.config import Share
from osal.conventions import Array
from osal.models.heads import OneVsAll
from osal.strategies import Strategy, View, highest, spread
from osal.strategies.batches import percentiles, share_out, take_turns
from osal.strategies.cluster_filter import ClusterFilter
from osal.strategies.pal_detector import PalDetector


class Pal(Strategy, PalDetector, ClusterFilter):
    """Our adaptation of PAL: informative predicted knowns, spread out, and a few predicted unknowns."""

    filter: bool = True
    unknown_share: Share = 0.05
    weight: NonNegativeFloat = 0.25
    shortlist: PositiveInt = 3
    info: str = "2nd"
    accept: float = -100
    first: float = 0.5
    trust: bool = True

    def propose(self, view: View) -> Array:
        return self.select(view)

    def select(self, view: View) -> Array:
        if not len(view.task.known):
            return view.rng.choice(view.candidates, view.budget, replace=False)
        detector = self.fit(view.task)
        view.disclose(detector.knownness)
        judged = detector.judge(view.task.inputs)
        ent = OneVsAll.entropies(judged.ova_logits).numpy()
        od = OneVsAll.log_odds(judged.ova_logits)[:, : view.n_classes]
        top = od.topk(2).indices.numpy()
        e2 = np.take_along_axis(ent, top, 1)
        entropy = {"2nd": e2[:, 1], "top2": e2.sum(1), "all": ent.mean(1), "min": e2.min(1)}[self.info]
        scores = percentiles(entropy) + self.weight * percentiles(judged.weights)

        looks_known = ~judged.is_unknown if len(view.task.unknown) else percentiles(judged.knownness) > self.first
        looks_known &= judged.knownness > self.accept
        settled = np.zeros_like(looks_known)
        if self.filter:
            verdicts = self.verdicts(view)
            looks_known, settled = (looks_known | (verdicts.known & self.trust)) & ~verdicts.unknown, verdicts.unknown
        known_side, unknown_side = view.divide(looks_known)
        n_known, n_unknown = share_out(view.budget, self.unknown_share, len(known_side), len(unknown_side))

        ranked = highest(scores, known_side, len(known_side))
        shortlist = take_turns(ranked, judged.predicted[ranked], self.shortlist * n_known)
        knowns = spread(shortlist, view.features, n_known, view.rng)
        unknowns = highest(-scores - settled * (2 + self.weight), unknown_side, n_unknown)
        return np.concatenate([knowns, unknowns])
