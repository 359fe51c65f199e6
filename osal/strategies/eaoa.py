import math

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.special import logsumexp
from torch import Tensor

from osal.config import Share
from osal.conventions import Array
from osal.learners.task import Task
from osal.learners.trainer import Trainer, mean
from osal.models.model import Model
from osal.strategies import Strategy, View, highest, topped_up
from osal.strategies.batches import best_of_each, take_turns
from osal.strategies.scores import min_max, upper_posterior
from osal.utils.neighbors import nearest, unit

TOLERANCE = 0.05  # a precision this near to the aim leaves k as it is


class Eaoa(Strategy):
    """EAOA (Zong and Huang, CVPR 2025): the most uncertain images among those with low epistemic energy.

    With e(v) = -lse(v_1..v_K) + softplus(v_K+1), purity joins e of a (K+1)-way detector's logits and e of the votes
    that answered images give their `neighbours` nearest. Each predicted class keeps its k m purest and gives the
    m = budget / K least confident of them. k is steered towards a query precision of `precision`.

    Departures: k starts at `shortlist` of the pool and moves by a fifth of that, which is the paper's 5 and 1 at its
    budget; the energy margins are -10 and -3 (the paper's -25 and -7 presume a deep network's logits, and a
    comparison under a paper's config has those); the ranking is by uncertainty itself, not its saturating posterior;
    short classes are topped up.
    """

    adapted = True

    known_margin: float = -10
    unknown_margin: float = -3
    margin_weight: NonNegativeFloat = 0.01
    neighbours: PositiveInt = 250
    shortlist: PositiveFloat = 0.15
    precision: Share = 0.6

    def select(self, view: View) -> Array:
        task = view.task.with_unknown_class()
        outputs = self.fit(task, view.n_classes).outputs(task.inputs)
        logits = outputs.logits.cpu().numpy()[view.candidates]
        votes = self.votes(unit(outputs.features.cpu().numpy()), view)
        learned = min_max(-epistemic_energy(logits, view.n_classes))
        voted = min_max(-epistemic_energy(votes, view.n_classes))
        purity = np.zeros(len(view.labels))
        purity[view.candidates] = upper_posterior(learned, 2, view.rng) * upper_posterior(voted, 2, view.rng)
        purity[view.candidates] += 1e-9 * learned  # the posteriors saturate

        predicted = view.probabilities.argmax(1)
        by_purity = highest(purity, view.candidates)
        purest = best_of_each(by_purity, predicted, math.ceil(self.steer(view) * view.budget / view.n_classes))
        ranked = highest(-view.probabilities.max(1), purest)
        return topped_up(take_turns(ranked, predicted[ranked], view.budget), by_purity, view.budget)

    def steer(self, view: View) -> float:
        """This round's k."""
        start = self.shortlist * len(view.labels) / view.budget
        excess = 0 if view.last_precision is None else view.last_precision - self.precision
        k: float = view.state.get("k", start)
        if abs(excess) > TOLERANCE:
            k += math.copysign(start / 5, excess)
        k = max(k, 1)
        view.state["k"] = k
        return k

    def votes(self, features: Array, view: View) -> Array:
        """For each candidate and class, the class's answers that have it as a neighbour, per mean class size."""
        task = view.task.with_unknown_class()
        labels = task.labels[task.known]
        votes = np.zeros((len(view.candidates), task.n_classes))
        _, rows = nearest(features[task.known], features[view.candidates], self.neighbours)
        np.add.at(votes, (rows, labels[:, None]), 1)
        sizes = np.bincount(labels, minlength=task.n_classes)
        scaled: Array = votes * sizes[: view.n_classes].mean() / sizes.clip(1)
        return scaled

    def fit(self, task: Task, n_known: int) -> Model:
        """Train the detector. The energy margins apply once an unknown has been queried."""
        model = task.new_model()
        trainer = Trainer.for_detector(model, task)
        weight = self.margin_weight if task.n_classes > n_known else 0.0

        @trainer.descent
        def descend(inputs: Tensor, labels: Tensor) -> Tensor:
            logits = model(inputs)
            is_known = labels < n_known
            energy = -logits[:, :n_known].logsumexp(1)
            margins = mean((energy - self.known_margin).relu() ** 2, is_known)
            margins += mean((self.unknown_margin - energy).relu() ** 2, ~is_known)
            return trainer.cross_entropy(logits, labels) + weight * margins

        for step in trainer:
            descend(step.inputs, step.labels)
        return model


def epistemic_energy(values: Array, n_known: int) -> Array:
    """-lse(v_1..v_K) + softplus(v_K+1) for each row v, which may lack its last column."""
    energy: Array = np.logaddexp(0, values[:, n_known:]).sum(1) - logsumexp(values[:, :n_known], axis=1)
    return energy
