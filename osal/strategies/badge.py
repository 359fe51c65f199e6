import numpy as np

from osal.conventions import Array, Generator
from osal.strategies import Strategy, View, topped_up

DRAWS_PER_PASS = 64


class Badge(Strategy):
    """BADGE (Ash et al., 2020): k-means++ seeding on the last layer's loss gradients.

    An image's gradient is the outer product of q = onehot(argmax p) - p and its features f. The largest comes first;
    each next one is drawn in proportion to its squared distance from the nearest pick. The products are never built:
    their inner product is (q_i . q_j)(f_i . f_j).
    """

    def select(self, view: View) -> Array:
        errors = -view.probabilities[view.candidates]
        errors[np.arange(len(errors)), errors.argmin(1)] += 1
        picks = seed_plus_plus(errors.astype(np.float32), view.features[view.candidates], view.budget, view.rng)
        return topped_up(view.candidates[picks], view.at_random(), view.budget)


def seed_plus_plus(errors: Array, features: Array, count: int, rng: Generator) -> list[int]:
    """At most `count` rows; fewer if every distance has vanished.

    Draws come from distances that lag behind the picks, and are accepted with probability true / lagging. That is
    the same distribution, for one pass over the pool every few dozen picks.
    """
    lengths = np.einsum("ij,ij->i", errors, errors) * np.einsum("ij,ij->i", features, features)

    def to_nearest(rows: slice, picks: list[int]) -> Array:
        products = (errors[rows] @ errors[picks].T) * (features[rows] @ features[picks].T)
        squared: Array = lengths[rows] + (lengths[picks] - 2 * products).min(1, initial=np.inf)
        return squared.clip(0)

    picks = [int(lengths.argmax())]
    lagging = np.full(len(lengths), np.inf)
    counted = 0  # how many of the picks `lagging` has taken in
    while len(picks) < count:
        lagging = np.minimum(lagging, to_nearest(slice(None), picks[counted:]))
        counted = len(picks)
        lagging[picks] = 0
        if not lagging.any():
            break
        for row in rng.choice(len(lagging), DRAWS_PER_PASS, p=lagging / lagging.sum()).tolist():
            is_accepted = rng.random() * lagging[row] < to_nearest(slice(row, row + 1), picks[counted:])[0]
            if is_accepted and row not in picks[counted:]:
                picks.append(row)
    return picks[:count]
