import math

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from osal.config import Share
from osal.conventions import Array
from osal.learners.task import Task
from osal.learners.trainer import Trainer, mean
from osal.models.heads import OneVsAll
from osal.models.model import Model
from osal.strategies import Strategy, View, highest, topped_up
from osal.strategies.batches import take_turns
from osal.utils.neighbors import finch, group_sums


class Eoal(Strategy):
    """EOAL (Safaei et al., AAAI 2024): low one-vs-all entropy, far from the clusters of queried unknowns.

    A (K+1)-way detector has K one-vs-all heads, trained to be unsure of unknowns, whose features are also drawn
    towards their FINCH cluster's centre. With d the distances to those centres, S = h / ln 2 - H(softmax(-d)) / ln M.
    Predicted knowns are split by FINCH into `clusters`, by default the budget, which take turns to give their lowest S.

    Departures from the authors' code: the number of clusters is exact, where it takes the finest level within the
    budget (the K that it asks for and ignores did 4 points worse); unknowns maximise the entropy that is scored; the
    centres are those of the final features; past 4,000 images, first neighbours are approximate.
    """

    adapted = True

    temperature: PositiveFloat = 0.5
    alpha: Share = 0.8
    pull: NonNegativeFloat = 0.1
    clusters: PositiveInt | None = None

    def select(self, view: View) -> Array:
        detector = self.fit(view.task)
        outputs = detector.outputs(view.task.inputs)
        scores = OneVsAll.entropies(detector.heads["ova"](outputs.features)).mean(1) / math.log(2)
        centres, _ = _unknown_clusters(detector, view.task)
        if len(centres) > 1:
            nearness = (-torch.cdist(outputs.features, centres)).softmax(1)
            scores -= torch.special.entr(nearness).sum(1) / math.log(len(centres))
        known_side, unknown_side = view.divide((outputs.logits.argmax(1) < view.n_classes).cpu().numpy())
        preference = -scores.cpu().numpy()
        knowns = highest(preference, known_side)
        unknowns = highest(preference, unknown_side)
        if len(knowns) > view.budget:
            clusters = finch(outputs.features.cpu().numpy()[knowns], self.clusters or view.budget, view.rng)
            knowns = take_turns(knowns, clusters, view.budget)
        return topped_up(knowns, unknowns, view.budget)

    def fit(self, task: Task) -> Model:
        """Train the detector, clustering the queried unknowns anew before each epoch."""
        open_task = task.with_unknown_class()
        model = open_task.new_model(ova=lambda width: OneVsAll(width, task.n_classes))
        trainer = Trainer.for_detector(model, open_task)
        alpha = self.alpha if len(task.unknown) else 0

        @trainer.descent
        def descend(inputs: Tensor, labels: Tensor, centres: Tensor, own: Tensor) -> Tensor:
            features = model.features(inputs)
            is_unknown = labels == task.n_classes
            ova = model.heads["ova"](features)
            loss = trainer.cross_entropy(model.classifier(features) / self.temperature, labels)
            loss += (1 - alpha) / 2 * mean(OneVsAll.loss(ova, labels.clamp(max=task.n_classes - 1)), ~is_unknown)
            loss -= alpha * mean(OneVsAll.entropies(ova).mean(1), is_unknown)
            if len(centres):
                loss += self.pull * mean(tuplet_loss(torch.cdist(features, centres), own), is_unknown)
            return loss

        for step in trainer:
            if step.starts_epoch:
                centres, clusters = _unknown_clusters(model, task)
            descend(step.inputs, step.labels, centres, clusters[step.rows])
        return model.requires_grad_(False)


def tuplet_loss(distances: Tensor, own: Tensor) -> Tensor:
    """log(1 + sum_{j != a} exp(d_a - d_j)) + 0.1 d_a, where a is an image's own cluster."""
    return functional.cross_entropy(-distances, own, reduction="none") + 0.1 * distances.gather(1, own[:, None])[:, 0]


def _unknown_clusters(model: Model, task: Task) -> tuple[Tensor, Tensor]:
    """The centres, and each queried unknown's cluster, by its position in the pool."""
    clusters = np.zeros(len(task.labels), np.int64)
    if not len(task.unknown):
        return task.tensor(np.empty(0)), task.tensor(clusters)
    features = model.outputs(task.inputs[task.unknown]).features.cpu().numpy()
    clusters[task.unknown] = finch(features, task.n_classes, task.rng)
    centres = group_sums(features, clusters[task.unknown]) / np.bincount(clusters[task.unknown])[:, None]
    return task.tensor(centres), task.tensor(clusters)
