"""UDG's grouping against a direct faiss k-means with the paper's settings, on each epoch's features.

python benchmarks/grouping.py CIFAR10_FOLDER TINY_IMAGENET_FOLDER benchmark_cifar10/test_tin.txt

The list is read only to count right pseudo-labels: a Tiny-ImageNet class counts as its images' commonest label there.
"""

import ast
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mode

import numpy as np
import torch
from tables import heading, row
from timing import timed

from osal.config import Training
from osal.conventions import UNLABELLED, generator
from osal.data import readers
from osal.learners.grouping import Groups
from osal.learners.task import Task
from osal.learners.udg import Udg
from osal.models.blueprint import Blueprint
from osal.models.encoder import find_encoder
from osal.utils.neighbors import load_faiss

CLUSTERS, EPOCHS, SEEDS = 1000, 3, 5
measured = []


def direct(features, seed):
    faiss = load_faiss()  # with the same fast kernels
    whitening = faiss.PCAMatrix(features.shape[1], 256, -0.5)
    whitening.train(features)
    points = whitening.apply(features)
    faiss.normalize_L2(points)
    kmeans = faiss.Kmeans(256, CLUSTERS, niter=20, seed=seed, max_points_per_centroid=10**7)
    kmeans.train(points)
    return Groups(kmeans.assign(points)[1], CLUSTERS)


class SideBySide(Udg):
    def regroup(self, features, task, last):
        found, seed = [], int(task.rng.integers(2**31))
        for group in (lambda: Udg.regroup(self, features, task, last), lambda: direct(features.numpy(), seed)):
            seconds, groups = timed(group)
            filtering, (labels, _) = timed(self.filter_groups, groups, task.labels, task.n_classes)
            admitted = labels[task.unlabelled]
            right = (admitted == TRUTH)[admitted >= 0]
            agreeing = np.max([groups.tally(task.labels == label) for label in range(task.n_classes)], 0).sum()
            measured.append((seconds + filtering, len(right), right.sum(), 100 * agreeing / len(task.known)))
            found.append(groups)
        return found[0]


def truth_of(tiny, listed):
    class_of = {Path(name).name: label for name, label in zip(tiny.test.ids, tiny.test.labels, strict=True)}
    votes = defaultdict(list)
    for name, labels in (line.split(maxsplit=1) for line in Path(listed).read_text().splitlines()):
        votes[class_of[Path(name).name]].append(ast.literal_eval(labels)["sc_label"])
    return np.array([mode(votes[label] or [-1]) for label in range(len(tiny.classes))])[tiny.train.labels]


if __name__ == "__main__":
    cifar, tiny = readers.read(sys.argv[1]).train, readers.read(sys.argv[2])
    encoder, TRUTH = find_encoder("resnet18.a1_in1k"), truth_of(tiny, sys.argv[3])
    sized = ((cifar, 32), (tiny.train, 64))
    inputs = torch.cat([encoder.open(64, side, torch.device("cpu")).inputs(samples) for samples, side in sized])
    labels = np.r_[cifar.labels, np.full(len(tiny.train), UNLABELLED)]
    training = Training(epochs=EPOCHS).over(encoder.training)
    for seed in range(SEEDS):
        task = Task(inputs, labels, 10, Blueprint(encoder, 512, 512), training, generator(seed))
        SideBySide(clusters=CLUSTERS).fit(task)
    heading("Epoch", "Way", "Seconds", "Admitted", "Right", "Labels that agree with their group, %")
    by_seed = np.reshape(measured, (SEEDS, EPOCHS, 2, -1))
    for epoch, way in np.ndindex(EPOCHS, 2):
        cells = (f"{each.mean():.1f} ± {each.std(ddof=1):.1f}" for each in by_seed[:, epoch, way].T)
        row(epoch + 1, ("osal", "faiss")[way], *cells)
