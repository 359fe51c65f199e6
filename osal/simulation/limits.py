"""Two limits for plots. They read the true labels, so they are no strategies."""

import numpy as np

from osal.conventions import UNLABELLED, generator
from osal.core.batches import Selection
from osal.core.learner import ActiveLearner
from osal.simulation.oracle import Simulation


class RandomKnowns(Simulation):
    """Random picks among the true knowns: what a perfect filter is worth."""

    def batch_size(self, knowns_left: int) -> int:
        """How many images a round labels, while so many knowns have no label."""
        return self.plan.settings.budget

    def select(self, learner: ActiveLearner) -> Selection:
        """Knowns at random, and unknowns only once the knowns run out."""
        fit = learner.fit
        rng = generator(fit.recipe.seed, fit.round + 1, "limit")
        shuffled = rng.permutation(np.flatnonzero(fit.labels == UNLABELLED))
        is_unknown = self.truth[shuffled] < 0
        knowns_first = shuffled[np.argsort(is_unknown, kind="stable")]
        size = self.batch_size(int((~is_unknown).sum()))
        return Selection(knowns_first[:size])


class AllKnowns(RandomKnowns):
    """Every known image labelled, in one round."""

    @property
    def last_round(self) -> int:
        """One round buys everything."""
        return 1

    def batch_size(self, knowns_left: int) -> int:
        """All the knowns, and one image if there is none."""
        return max(knowns_left, 1)


RANDOM_KNOWNS = "limit-random-knowns"
ALL_KNOWNS = "limit-all-knowns"
LIMITS: dict[str, type[Simulation]] = {RANDOM_KNOWNS: RandomKnowns, ALL_KNOWNS: AllKnowns}
