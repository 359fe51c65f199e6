import numpy as np

from osal.conventions import Array
from osal.strategies import Strategy, View
from osal.utils.neighbors import nearest

FRONT = 1024


class CoreSet(Strategy):
    """CoreSet (Sener and Savarese, 2018): greedily, the image farthest from all that are answered or picked.

    Queried unknowns count as covered. With no answers it starts from a random image.
    """

    cold_start = True

    def select(self, view: View) -> Array:
        points = view.features[view.candidates]
        covered = view.features[view.task.answered]
        distances = np.full(len(points), np.inf)
        picks: list[int] = []
        while len(picks) < view.budget:
            if len(covered):
                distances = np.minimum(distances, nearest(points, covered)[0][:, 0])
            distances[picks] = -np.inf
            fresh = _from_the_front(points, distances, view.budget - len(picks))
            picks += fresh
            covered = points[fresh]
        return view.candidates[picks]


def _from_the_front(points: Array, distances: Array, count: int) -> list[int]:
    """Greedy picks among the farthest points, for as long as no other point can be farther."""
    front, rest = np.split(np.argsort(-distances, kind="stable"), [FRONT])
    bound = distances[rest].max(initial=-np.inf)
    points = points[front]
    distances = distances[front]
    picks: list[int] = []
    while len(picks) < min(count, len(front)) and distances.max() >= bound:
        best = distances.argmax()
        picks.append(int(front[best]))
        distances = np.minimum(distances, np.square(points - points[best]).sum(1))
        distances[best] = -np.inf
    return picks
