import csv
from pathlib import Path

import numpy as np
import torch
from conftest import blobs

from osal import registry
from osal.config import Training
from osal.conventions import UNKNOWN, UNLABELLED, generator
from osal.learners.geometry import PoolGeometry
from osal.learners.task import Task
from osal.models.blueprint import Blueprint
from osal.strategies import View

ROOT = Path(__file__).parent.parent


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def problem(per_class=60, noise=0.8):
    """A shuffled pool in which the first three of six classes are known, and its true labels."""
    inputs, labels = blobs(per_class, 1, noise)
    order = np.random.default_rng(0).permutation(len(labels))
    return inputs[order], np.where(labels < 3, labels, UNKNOWN)[order]


def reveal(truth, known=3, unknown=0):
    """The answers to so many images of each known class, and to so many unknowns."""
    labels = np.full(len(truth), UNLABELLED)
    for label in np.unique(truth):
        rows = np.flatnonzero(truth == label)[: known if label >= 0 else unknown]
        labels[rows] = label
    return labels


def make_task(inputs, labels, n_classes=3, neck=0, seed=0, querying=True, **training):
    encoder = registry.create("encoder", "embeddings")
    training = Training(**{"epochs": 2, "min_steps": 30, "batch_size": 32} | training).over(encoder.training)
    blueprint = Blueprint(encoder, inputs.shape[1], neck)
    geometry = PoolGeometry(inputs := torch.as_tensor(inputs), generator(seed, "atlas"))
    return Task(inputs, labels, n_classes, blueprint, training, generator(seed), querying, geometry=geometry)


def make_view(inputs, labels, budget, **options):
    task = make_task(inputs, labels, **options)
    return View(task, registry.create("learner", "plain").fit(task), task.unlabelled, budget, 1, {})
