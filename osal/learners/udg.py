from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from osal.config import Share
from osal.conventions import UNKNOWN, UNLABELLED, Array
from osal.learners.grouping import Groups
from osal.learners.oe import uniform_loss
from osal.learners.task import Learner, Task
from osal.learners.trainer import Trainer, mean
from osal.models.model import Model
from osal.registry import Need
from osal.utils.blocks import Lazy


class Targets(NamedTuple):
    """What one epoch trains towards, with a row for each image."""

    labels: Tensor  # true or pseudo; negative for outliers
    outlier_weights: Tensor
    groups: Tensor
    group_weights: Tensor


class Udg(Learner):
    """Unsupervised dual grouping (Yang et al., ICCV 2021): unlabelled images in pure clusters get their class.

    Before each epoch, k-means groups the whitened features of all images. A group whose share of one class, last
    epoch's pseudo-labels included, is above `purity` gives that class to its unlabelled members (`filter=udg`).
    `thresh` admits images whose softmax confidence is above `purity`, `sort` the surest 1 - `purity` of them, and
    `none` nothing. The loss is CE on labelled and admitted images, plus `weight` * U on the rest (see `oe`), plus
    `auxiliary` * CE of a head that predicts the group, with groups weighted by size^-1/2.

    Departures from the authors' code: outliers in groups purer than `outlier_purity` do get the weight `boost`
    (there the rule cannot fire, which is `boost=1`); group weights are averaged over occupied groups; eigenvalues
    are floored; the auxiliary head's optimiser state is reset with it; both batches share one forward pass; the last
    epoch is kept, not the best on the test set; after the first epoch, k-means takes `warm_iterations` from the last
    epoch's groups (0 starts anew each time, as there).
    """

    needs = frozenset({Need.HIDDEN_LAYER})
    detector = "msp"

    filter: Literal["udg", "thresh", "sort", "none"] = "udg"
    clusters: PositiveInt | None = None
    purity: Share = 0.8
    outlier_purity: Share = 0.8
    boost: NonNegativeFloat = 2.0
    weight: NonNegativeFloat = 0.5
    auxiliary: NonNegativeFloat = 0.1
    dimensions: PositiveInt = 256
    iterations: PositiveInt = 20
    warm_iterations: NonNegativeInt = 8
    ratio: PositiveInt = 2

    def train(self, model: Model, task: Task) -> None:
        group_head = nn.Linear(model.width, self._group_count(task), device=model.device)
        trainer = Trainer(nn.ModuleList([model, group_head]), task)
        others = trainer.stream(np.r_[task.unknown, task.unlabelled], self.ratio)

        @trainer.descent
        def descend(inputs: Tensor, *columns: Tensor) -> Tensor:
            features = model.features(inputs)
            targets = Targets(*columns)
            grouping = functional.cross_entropy(group_head(features), targets.groups, reduction="none")
            loss = self.loss(model.classifier(features), targets.labels, targets.outlier_weights, trainer)
            return loss + self.auxiliary * (targets.group_weights * grouping).mean()

        labels = task.labels
        groups = None
        for step in trainer:
            if step.starts_epoch:
                outputs = model.outputs(task.inputs)
                groups = self.regroup(outputs.features, task, groups)
                labels, targets = self._targets(groups, outputs.logits, task, labels)
                _reset(group_head, trainer)
            other = next(others)
            rows = torch.cat([step.rows, other.rows])
            descend(step.joined(other), *(column[rows] for column in targets))
        admitted = np.flatnonzero((task.labels == UNLABELLED) & (labels >= 0))
        task.pseudo_labels.update(zip(admitted.tolist(), labels[admitted].tolist(), strict=True))

    def loss(self, logits: Tensor, labels: Tensor, outlier_weights: Tensor, trainer: Trainer) -> Tensor:
        exposure = mean(outlier_weights * uniform_loss(logits), labels < 0)
        return trainer.cross_entropy(logits, labels) + self.weight * exposure

    def filter_groups(self, groups: Groups, labels: Array, n_classes: int) -> tuple[Array, Array]:
        """The class that each image's group passes on (or UNKNOWN), and its weight as an outlier."""
        shares = np.stack([groups.tally(labels == label) for label in range(n_classes)]) / groups.sizes.clip(1)
        passed_on = np.where(shares.max(0) > self.purity, shares.argmax(0), UNKNOWN)
        weights = np.where(groups.tally(labels < 0) / groups.sizes.clip(1) > self.outlier_purity, self.boost, 1.0)
        return passed_on[groups.assignment], weights[groups.assignment]

    def filter_confidence(self, logits: Tensor, unlabelled: Array) -> Array:
        """The predicted class of each unlabelled image that the filter admits, and UNKNOWN for all others."""
        confidence, predicted = (each.cpu().numpy() for each in logits.softmax(1).max(1))
        surest = unlabelled[np.argsort(-confidence[unlabelled], kind="stable")]
        counts = {"thresh": (confidence[unlabelled] > self.purity).sum(), "sort": (1 - self.purity) * len(unlabelled)}
        admitted = surest[: round(counts.get(self.filter, 0))]
        labels = np.full(len(logits), UNKNOWN)
        labels[admitted] = predicted[admitted]
        return labels

    def regroup(self, features: Tensor, task: Task, last: Groups | None) -> Groups:
        """This epoch's groups, starting from the last epoch's if there are any."""
        if self.filter != "udg" and not self.auxiliary:
            return Groups(np.zeros(len(features), np.int64), 1)
        start = last.assignment if last and self.warm_iterations else None
        iterations = self.iterations if start is None else self.warm_iterations
        count = self._group_count(task)
        return Groups.of(Lazy.of(features), count, self.dimensions, task.rng, iterations=iterations, start=start)

    def _targets(self, groups: Groups, logits: Tensor, task: Task, previous: Array) -> tuple[Array, Targets]:
        if self.filter == "udg":
            pseudo_labels, outlier_weights = self.filter_groups(groups, previous, task.n_classes)
        else:
            pseudo_labels = self.filter_confidence(logits, task.unlabelled)
            outlier_weights = np.ones(len(previous))
        labels = np.where(task.labels == UNLABELLED, pseudo_labels, task.labels)
        arrays = labels, outlier_weights, groups.assignment, group_weights(groups.sizes)[groups.assignment]
        return labels, Targets(*map(task.tensor, arrays))

    def _group_count(self, task: Task) -> int:
        return min(self.clusters or max(len(task.labels) // 150, 10 * task.n_classes), len(task.labels))


def group_weights(sizes: Array) -> Array:
    weights: Array = sizes.clip(1) ** -0.5
    return weights / float(weights[sizes > 0].mean())


@torch.no_grad()
def _reset(head: nn.Linear, trainer: Trainer) -> None:
    """Group numbers mean nothing from one epoch to the next."""
    head.weight.normal_(0, 0.01, generator=trainer.source)
    head.bias.zero_()
    for parameter in head.parameters():
        for statistic in trainer.optimizer.state.get(parameter, {}).values():
            statistic.zero_()
