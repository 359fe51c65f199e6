"""Two limits for plots. They read the true labels, so they are no strategies."""

import numpy as np

from osal.conventions import generator
from osal.models.model import Model
from osal.simulation.oracle import Rounds
from osal.storage.store import Proposal


class RandomKnowns(Rounds):
    """Random picks among the true knowns: what a perfect filter is worth."""

    def batch_size(self, knowns_left: int) -> int:
        return self.settings.budget

    def next_batch(self, model: Model) -> list[str]:
        number, pool = self.loop.round + 1, self.split.pool
        shuffled = generator(self.settings.seed, number, "limit").permutation(self.loop.task().unlabelled)
        is_unknown = pool.labels[shuffled] < 0
        batch = shuffled[np.argsort(is_unknown, kind="stable")[: self.batch_size(int((~is_unknown).sum()))]]
        ids: list[str] = pool.ids[batch].tolist()
        self.store.propose(number, Proposal(ids, {}, {}))
        return ids


class AllKnowns(RandomKnowns):
    """Every known image labelled, in one round."""

    @property
    def last_round(self) -> int:
        return 1

    def batch_size(self, knowns_left: int) -> int:
        return max(knowns_left, 1)


RANDOM_KNOWNS, ALL_KNOWNS = "limit-random-knowns", "limit-all-knowns"
LIMITS: dict[str, type[Rounds]] = {RANDOM_KNOWNS: RandomKnowns, ALL_KNOWNS: AllKnowns}
