import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from osal.config import Share
from osal.conventions import Array
from osal.strategies import Strategy, View, highest, spread
from osal.strategies.batches import share_out, take_turns
from osal.strategies.cluster_filter import ClusterFilter
from osal.strategies.pal_detector import PalDetector
from osal.strategies.scores import percentiles


class Pal(Strategy, PalDetector, ClusterFilter):
    """Our adaptation of PAL: informative predicted knowns, spread out, and a few predicted unknowns.

    An image scores rank(H) + weight * rank(w), where H is the one-vs-all entropy of its runner-up class (the mean
    over all heads is highest for junk) and w its meta-weight. Predicted classes take turns to fill a shortlist with
    their best, and k-means picks the batch from it. `unknown_share` of the budget goes to the predicted unknowns with
    the lowest scores. A pure cluster overrules the detector about which side an image is on.

    Departures from PAL (Yang et al., NeurIPS 2023), which is `pal-paper`: the score, the spreading, the cluster
    filter, and a first round that takes the half of the pool that looks most known as its known side.
    """

    adapted = True

    filter: bool = True
    unknown_share: Share = 0.05
    weight: NonNegativeFloat = 0.25
    shortlist: PositiveInt = 3

    def narrow(self, view: View) -> View:
        return view  # the filter decides between the two sides instead

    def select(self, view: View) -> Array:
        detector = self.fit(view.task)
        view.disclose(detector.knownness)
        judged = detector.judge(view.task.inputs)
        scores = percentiles(judged.runner_up_entropy) + self.weight * percentiles(judged.weights)

        looks_known = ~judged.is_unknown if len(view.task.unknown) else percentiles(judged.knownness) > 0.5
        settled = np.zeros_like(looks_known)
        if self.filter:
            pure_clusters = self.pure_clusters(view)
            looks_known, settled = (looks_known | pure_clusters.known) & ~pure_clusters.unknown, pure_clusters.unknown
        known_side, unknown_side = view.divide(looks_known)
        n_known, n_unknown = share_out(view.budget, self.unknown_share, len(known_side), len(unknown_side))

        ranked = highest(scores, known_side)
        shortlist = take_turns(ranked, judged.predicted[ranked], self.shortlist * n_known)
        features = view.lazy_features[shortlist].cpu().numpy()
        knowns = shortlist[spread(np.arange(len(shortlist)), features, n_known, view.rng)]
        # A pure unknown cluster has nothing left to teach, so its members come last.
        unknowns = highest(-scores - settled * (2 + self.weight), unknown_side, n_unknown)
        return np.concatenate([knowns, unknowns])
