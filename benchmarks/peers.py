"""Five strategies against scikit-activeml's, on the same features, labels and cores.

python benchmarks/peers.py CIFAR100.npz CIFAR10.npz
"""

import multiprocessing
import resource
import sys
from dataclasses import replace

import numpy as np
import torch
from skactiveml import pool as peers
from skactiveml.classifier import SklearnClassifier
from sklearn.linear_model import LogisticRegression
from tables import heading, percent, row
from timing import timed

from osal import registry
from osal.config import Training, layered
from osal.conventions import UNLABELLED, generator
from osal.data.split import make_split
from osal.learners.plain import Plain
from osal.learners.task import Task
from osal.models.blueprint import Blueprint
from osal.models.encoder import find_encoder
from osal.strategies import View
from osal.utils.neighbors import nearest

LABELLED = 1000
BUDGET = 500
PATIENCE = 100  # seconds, for a peer
MEMORY = 18 * 10**9  # bytes, for a peer
PEERS = "Badge", "CoreSet", "TypiClust", "MaxHerding", "DropQuery"


def theirs(name, features, labels):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    labels = np.where(labels >= 0, labels, np.nan)
    extra = {}
    if name in ("Badge", "DropQuery"):
        classifier = SklearnClassifier(LogisticRegression(C=3), classes=np.unique(labels[~np.isnan(labels)]))
        extra = {"clf": classifier.fit(features, labels), "fit_clf": False}
    return timed(getattr(peers, name)(random_state=0).query, features, labels, batch_size=BUDGET, **extra)


def contest(data, known):
    split = make_split(layered({"data": data, "known": known, "unknown_share": 0, "initial": 0, "seed": 7}))
    inputs = torch.tensor(split.pool.items).float()
    test = torch.tensor(split.test.items).float()
    truth = split.pool.labels
    is_tested = split.test.labels >= 0
    labels = np.where(np.arange(len(truth)) < LABELLED, truth, UNLABELLED)
    blueprint = Blueprint(find_encoder("embeddings"), inputs.shape[1], 0)
    task = Task(inputs, labels, known, blueprint, Training(), generator(0))
    model = Plain().fit(task)
    features = model.features(inputs).numpy()

    def worth(picks):
        """The accuracy with the picks labelled, and the mean squared distance to the nearest label."""
        after = labels.copy()
        after[picks] = truth[picks]
        retrained = Plain().fit(replace(task, labels=after))
        right = retrained(test).argmax(1).numpy() == split.test.labels
        distances = nearest(features, features[after >= 0])[0]
        return f"{percent(right[is_tested].mean())}, {distances.mean():.3f}"

    for name in ("Random", *PEERS):
        view = View(task, model, task.unlabelled, BUDGET, 1, {})
        seconds, picks = timed(registry.create("strategy", name.lower()).propose, view)
        cells = "", "", ""
        if name in PEERS:
            with multiprocessing.get_context("spawn").Pool(1) as process:
                process.apply(percent)  # its imports are not timed
                try:
                    taken, picked = process.apply_async(theirs, (name, features, labels)).get(PATIENCE)
                    cells = f"{taken:.1f}", f"{taken / seconds:.0f}", worth(picked)
                except multiprocessing.TimeoutError:
                    cells = f"over {PATIENCE}", f"over {PATIENCE / seconds:.0f}", ""
                except MemoryError:
                    cells = f"over {MEMORY // 10**9} GB", "", ""
        row(f"{len(truth):,}", name, f"{seconds:.2f}", *cells[:2], worth(picks), cells[2])


if __name__ == "__main__":
    heading("Pool", "Strategy", "osal, s", "Peer, s", "Ratio", "osal: accuracy, distance", "Peer")
    contest(sys.argv[1], 20)
    contest(sys.argv[2], 10)
