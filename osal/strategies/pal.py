import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from osal.config import Share
from osal.conventions import UNLABELLED, Array
from osal.learners.geometry import PoolGeometry
from osal.strategies import Strategy, View, highest, spread
from osal.strategies.batches import share_out, take_turns
from osal.strategies.cluster_filter import ClusterFilter
from osal.strategies.herding import best_cover
from osal.strategies.pal_detector import DetectorOutputs, PalDetector
from osal.strategies.scores import percentiles

SETTLED = 0.1  # the weight that is left to an image in a pure unknown cluster
SIGMA = 0.7
SAMPLE = 2000
FLOOR = 1e-12  # keeps every image in the draw
UNKNOWN_SHARE = 0.05


class Pal(Strategy, PalDetector, ClusterFilter):
    """Our adaptation of PAL: images that its one-vs-all detector doubts, among predicted knowns and unknowns.

    Under `selftrain`, an image weighs (H1 + H2) exp(weight x rank(w)). H1 and H2 are the one-vs-all entropies of its
    two likeliest classes (the mean over all heads is highest for junk), and w is its meta-weight. In a pure unknown
    cluster with more than `evidence` answers it weighs a tenth of that. Each predicted class gets the same total
    weight, and the batch is the one that best covers the weighted pool, as for `scout`.

    With another learner, or if `unknown_share` is given, the batch has two sides. An image scores rank(H2) +
    weight x rank(w). Predicted classes take turns to fill a shortlist with their best, and k-means picks from it.
    `unknown_share` of the budget, by default 0.05, goes to the predicted unknowns with the lowest scores. A pure
    cluster overrules the detector about which side an image is on.

    Departures from PAL (Yang et al., NeurIPS 2023), which is `pal-paper`: the score, the cover or the spreading, the
    cluster filter, and a first round that takes the half of the pool that looks most known as its known side.
    """

    adapted = True

    filter: bool = True
    unknown_share: Share | None = None
    weight: NonNegativeFloat = 0.25
    shortlist: PositiveInt = 3

    def narrow(self, view: View) -> View:
        return view  # the filter lowers weights, or decides between the two sides, instead

    def select(self, view: View) -> Array:
        detector = self.fit(view.task)
        view.disclose(detector.knownness)
        outputs = detector.read(view.task.inputs)
        if self.unknown_share is not None:
            return self._by_sides(view, outputs, self.unknown_share)
        if view.task.geometry and view.learns_the_border:
            return self._by_cover(view, outputs, view.task.geometry)
        return self._by_sides(view, outputs, UNKNOWN_SHARE)

    def _by_cover(self, view: View, outputs: DetectorOutputs, geometry: PoolGeometry) -> Array:
        entropy = outputs.leader_entropy + outputs.runner_up_entropy
        weights = entropy * np.exp(self.weight * percentiles(outputs.weights)) + FLOOR
        if self.filter:
            # The cover asks at the border, where one "unknown" does not settle a cluster.
            stricter = self.model_copy(update={"evidence": self.evidence + 1})
            weights[stricter.pure_clusters(view).unknown] *= SETTLED
        totals = np.bincount(outputs.predicted[view.candidates], weights[view.candidates], view.n_classes)
        weights /= totals[outputs.predicted] + FLOOR
        is_asked = view.labels != UNLABELLED
        return best_cover(view, geometry.points.numpy(), is_asked, weights, SIGMA, view.budget, SAMPLE)

    def _by_sides(self, view: View, outputs: DetectorOutputs, unknown_share: float) -> Array:
        scores = percentiles(outputs.runner_up_entropy) + self.weight * percentiles(outputs.weights)
        looks_known = ~outputs.is_unknown if len(view.task.unknown) else percentiles(outputs.knownness) > 0.5
        settled = np.zeros_like(looks_known)
        if self.filter:
            pure = self.pure_clusters(view)
            looks_known = (looks_known | pure.known) & ~pure.unknown
            settled = pure.unknown
        known_side, unknown_side = view.divide(looks_known)
        n_known, n_unknown = share_out(view.budget, unknown_share, len(known_side), len(unknown_side))

        ranked = highest(scores, known_side)
        shortlist = take_turns(ranked, outputs.predicted[ranked], self.shortlist * n_known)
        features = view.lazy_features[shortlist].cpu().numpy()
        knowns = shortlist[spread(np.arange(len(shortlist)), features, n_known, view.rng)]
        # A pure unknown cluster has nothing left to teach, so its members come last.
        unknowns = highest(-scores - settled * (2 + self.weight), unknown_side, n_unknown)
        return np.concatenate([knowns, unknowns])
