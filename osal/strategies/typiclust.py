import numpy as np
from pydantic import PositiveInt

from osal.conventions import Array
from osal.strategies import Strategy, View, topped_up
from osal.utils.neighbors import kmeans, nearest

SMALLEST_CLUSTER = 6


class TypiClust(Strategy):
    """TypiClust (Hacohen et al., 2022): the most typical image of each large cluster that answers have not reached.

    k-means makes min(answers + budget, `clusters`) clusters. They take turns, those with the fewest answers first and
    then the largest, each giving the image with the least mean squared distance to its `neighbours` nearest.

    Departures: queried unknowns count as answers; k-means is fitted on 50 images a centre, and assigns all; clusters
    that run out are passed over.
    """

    cold_start = True

    clusters: PositiveInt = 500
    neighbours: PositiveInt = 20

    def select(self, view: View) -> Array:
        count = min(len(view.task.answered) + view.budget, self.clusters)
        assignment = kmeans(view.features, count, view.rng, per_centre=50).assignment
        sizes = np.bincount(assignment, minlength=count)
        answers = np.bincount(assignment[view.task.answered], minlength=count)
        order = [cluster for cluster in np.lexsort((-sizes, answers)) if sizes[cluster] >= SMALLEST_CLUSTER]
        queue = [view.candidates[assignment[view.candidates] == cluster] for cluster in order]
        picks: list[int] = []
        while queue and len(picks) < view.budget:
            members = queue.pop(0)
            if len(members):
                picks.append(members[self.most_typical(view.features[members])])
                queue.append(members[members != picks[-1]])
        return topped_up(np.array(picks, np.int64), view.at_random(), view.budget)

    def most_typical(self, points: Array) -> int:
        """The row of the point that lies closest to its neighbours."""
        squared, _ = nearest(points, points, min(self.neighbours, len(points) // 2) + 1)
        return int(squared.sum(1).argmin())
