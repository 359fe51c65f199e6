"""From scores and logits to probabilities, and the two rules that set a threshold."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import brentq, minimize
from scipy.special import expit
from torch import Tensor

from osal.conventions import Array
from osal.evaluation.reliability import fit_temperature

PRIOR_ANSWERS = 10  # how many answers the model of the pool counts as
SLOPE_PENALTY = 0.005


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Answers, with their scores and logits under models that were not trained on them."""

    positions: Array
    labels: Array
    scores: Array
    logits: Array


@dataclass(frozen=True, eq=False)
class Prior:
    """Scores of images from the pool, and for each the probability of being known that the model of the pool gives."""

    scores: Array
    known: Array


@dataclass(frozen=True)
class Threshold:
    """An image is unknown if its score is below `value`, which was set on so many held-out `answers`.

    `aim` says to what end. Where there is no value, it says why.
    """

    value: float | None
    answers: int
    aim: str


@dataclass(frozen=True)
class Calibration:
    """What held-out answers show of a model.

    `scores` are those of the held-out knowns. An image's log-odds of being known are `slope` x score + `intercept`.
    There is no slope if nothing showed what an unknown image scores.
    """

    scores: list[float]
    temperature: float
    slope: float | None = None
    intercept: float = 0.0

    @classmethod
    def fit(cls, held_out: HeldOut, prior: Prior | None = None) -> "Calibration":
        """Temperature scaling for the classes, and Platt scaling for known against unknown.

        The latter assumes that the images asked about are known as often as others of their score, which fails where
        knowns are rare and hard. The prior counts as a few more answers, for where real ones are lacking.
        """
        is_known = held_out.labels >= 0
        known_scores = held_out.scores[is_known].tolist()
        temperature = fit_temperature(held_out.logits[is_known], held_out.labels[is_known]) if known_scores else 1.0
        scores = held_out.scores
        targets = is_known.astype(np.float64)
        weights = np.ones(len(scores))
        if prior:
            scores = np.r_[scores, prior.scores]
            targets = np.r_[targets, prior.known]
            weights = np.r_[weights, np.full(len(prior.scores), PRIOR_ANSWERS / len(prior.scores))]
        elif is_known.all() or not is_known.any():
            return cls(known_scores, temperature)
        else:
            # Platt's smoothing, or answers that the score separates would make every image certain.
            targets = np.where(is_known, 1 - 1 / (is_known.sum() + 2), 1 / ((~is_known).sum() + 2))
        spread = float((prior.scores if prior else scores).std()) + 1e-9
        slope, intercept = fit_logistic(scores / spread, targets, weights)
        return cls(known_scores, temperature, slope / spread, intercept)

    def matching(self, prior: Prior) -> "Calibration":
        """With the intercept at which as many of the prior's images are known as the prior says.

        A strategy seeks out knowns, so the answers alone make them seem more common than they are.
        """
        if self.slope is None:
            return self
        log_odds = self.slope * prior.scores
        reach = np.abs(log_odds).max() + 20  # at either end, every image is certain
        intercept = brentq(lambda value: expit(log_odds + value).mean() - prior.known.mean(), -reach, reach)
        return replace(self, intercept=float(intercept))

    def probabilities(self, scores: Tensor, logits: Tensor, threshold: float = -math.inf) -> Tensor:
        """Of each class, and last of "unknown". Without a slope, an image is known if it reaches the threshold."""
        if self.slope is None:
            known = (scores >= threshold).to(logits.dtype)
        else:
            known = (self.slope * scores + self.intercept).sigmoid()
        classes = known[:, None] * (logits / self.temperature).softmax(1)
        return torch.cat([classes, 1 - known[:, None]], dim=1)

    def threshold_keeping(self, accept: float) -> Threshold:
        """The highest score that a new known image reaches with a probability of at least `accept`.

        With too few scores for that promise, it is the lowest one.
        """
        if not self.scores:
            return Threshold(None, 0, "that takes two labels of one class")
        rank = math.floor(round((1 - accept) * (len(self.scores) + 1), 9))
        value = sorted(self.scores)[max(rank, 1) - 1]
        return Threshold(value, len(self.scores), f"to keep {100 * accept:g}% of knowns")

    def threshold_on_pool(self, scores: Array, logits: Array, answers: int, precision: float | None) -> Threshold:
        """The threshold with the best expected F1 on these images, or else the lowest with the wanted precision."""
        order = np.argsort(-scores)
        of_classes = self.probabilities(torch.tensor(scores), torch.tensor(logits)).numpy()[order, :-1]
        right = of_classes.max(1).cumsum()
        precisions = right / np.arange(1, len(scores) + 1)
        recalls = right / of_classes.sum()
        if precision is None:
            cut = (precisions * recalls / (precisions + recalls)).argmax()
        elif precisions.max() >= precision:
            cut = np.flatnonzero(precisions >= precision)[-1]
        else:
            why = f"none reaches a precision of {precision:g}; the best is {precisions.max():.3f}"
            return Threshold(None, answers, why)
        # Halfway to the next score, so that rounding elsewhere does not flip the image at the cut.
        value = np.r_[scores[order], scores.min() - 1e-3][cut : cut + 2].mean()
        aim = f"for an expected precision of {precisions[cut]:.0%} and recall of {recalls[cut]:.0%} (audit to be sure)"
        return Threshold(float(value), answers, aim)


def fit_logistic(values: Array, targets: Array, weights: Array) -> tuple[float, float]:
    """The slope and the intercept of a weighted logistic regression on one variable, with targets from 0 to 1."""
    centre = values.mean()  # or the two parameters would be hard to tell apart
    centred = values - centre

    def loss(line: Array) -> tuple[float, Array]:
        log_odds = line[0] * centred + line[1]
        errors = weights * (expit(log_odds) - targets)
        value = weights @ (np.logaddexp(0, log_odds) - targets * log_odds) + SLOPE_PENALTY * line[0] ** 2
        return value, np.array([errors @ centred + 2 * SLOPE_PENALTY * line[0], errors.sum()])

    slope, intercept = minimize(loss, np.zeros(2), jac=True).x
    return float(slope), float(intercept - slope * centre)
