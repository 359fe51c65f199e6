import math
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from osal.conventions import UNKNOWN, Array
from osal.learners.task import Learner, Task
from osal.learners.trainer import Trainer
from osal.models.model import Model, initialise
from osal.registry import Need
from osal.utils.neighbors import kmeans, nearest

MOST_CLUSTERS = 1000
SIZES_TRIED = 8


class ProxyClasses(Learner):
    """E2OAL's training (Zong et al., CVPR 2026): a second head also learns proxy classes of the queried unknowns.

    k-means groups the answered images' frozen features. The groups that no known class is matched with are the proxy
    classes, and their number is the one with the best geometric mean of F1 scores. The second head's outputs o give
    alpha = exp(o) + 1, and its loss is -log(alpha_y / sum alpha) + KL(Dir(alpha without y) | Dir(1)) / n.

    Departures: the run's frozen encoder stands in for CLIP; eight numbers of groups are tried, up to half the answers,
    in place of a ternary search; the KL term rises over the first 5% of training; the main head is the one tested.

    The second head can help only through a layer that the heads share. So on frozen features this learner has a neck
    of 256 units and is trained by gradient steps, while `plain` is a convex fit without one. A gap between the two
    mixes the effect of the proxy classes with that of the neck. To give both the same neck, run
    `osal compare --strategies e2oal+e2oal,e2oal+plain --set neck=256`.
    """

    needs = frozenset({Need.HIDDEN_LAYER, Need.FROZEN_FEATURES})

    def train(self, model: Model, task: Task) -> None:
        self.train_with_proxies(model, task)

    def train_with_proxies(self, model: Model, task: Task) -> nn.Module:
        """Train the model, and return the second head."""
        labels = proxy_labels(task)
        head = nn.Linear(model.width, max(int(labels.max()) + 1, task.n_classes), device=model.device)
        initialise(head, task.rng)
        with_proxies = replace(task, labels=labels, n_classes=head.out_features)
        trainer = Trainer(nn.ModuleList([model, head]), with_proxies)

        @trainer.descent
        def descend(inputs: Tensor, labels: Tensor, ramp: float) -> Tensor:
            features = model.features(inputs)
            known_labels = labels.where(labels < task.n_classes, -1)
            evidential = evidential_loss(head(features), labels, ramp).mean()
            return trainer.cross_entropy(model.classifier(features), known_labels) + evidential

        for step in trainer:
            descend(step.inputs, step.labels, min(1.0, step.progress / 0.05))
        return head


def evidential_loss(outputs: Tensor, labels: Tensor, ramp: float) -> Tensor:
    """Each image's Dirichlet loss, in which `ramp` weighs the KL term."""
    count = outputs.shape[1]
    alpha = outputs.clamp(-10, 10).exp() + 1
    wrong = alpha.scatter(1, labels[:, None], 1.0)
    total = wrong.sum(1, keepdim=True)
    terms = (wrong - 1) * (wrong.digamma() - total.digamma()) - wrong.lgamma()
    divergence = total[:, 0].lgamma() - math.lgamma(count) + terms.sum(1)
    return torch.log(alpha.sum(1) / alpha.gather(1, labels[:, None])[:, 0]) + ramp * divergence / count


def proxy_labels(task: Task) -> Array:
    """The task's labels, with each queried unknown in a class of its group, numbered after the known ones."""
    labels = task.labels.copy()
    count = task.n_classes
    labels[task.unknown] = count
    most = min(len(task.answered) // 2, MOST_CLUSTERS)
    if len(task.unknown) and most > count:
        points = task.frozen[task.answered]
        answers = labels[task.answered]
        sizes = np.unique(np.geomspace(count + 1, most, SIZES_TRIED).round().astype(int))
        clusterings = [kmeans(points, int(size), task.rng) for size in sizes]
        matches = [match(each.assignment, answers, len(each.centres), count) for each in clusterings]
        best = max(range(len(sizes)), key=lambda index: matches[index][0])
        centres = clusterings[best].centres[matches[best][1] == UNKNOWN]
        groups = nearest(task.frozen[task.unknown], centres)[1][:, 0]
        labels[task.unknown] += np.unique(groups, return_inverse=True)[1]
    return labels


def match(assignment: Array, answers: Array, n_groups: int, n_classes: int) -> tuple[float, Array]:
    """The mean log F1 once each known class has its best group and "unknown" the rest, and each group's class."""
    table = np.zeros((n_groups, n_classes + 1))
    np.add.at(table, (assignment, answers), 1)
    class_of = np.full(n_groups, UNKNOWN)
    groups, classes = linear_sum_assignment(table[:, :n_classes], maximize=True)
    class_of[groups] = classes
    confusion = np.zeros((n_classes + 1, n_classes + 1))
    np.add.at(confusion, class_of, table)  # UNKNOWN is the last row
    f1 = 2 * confusion.diagonal() / (confusion.sum(0) + confusion.sum(1)).clip(1)
    return float(np.log(f1.clip(1e-3)).mean()), class_of
