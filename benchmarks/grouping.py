"""UDG's grouping against a direct faiss k-means with the paper's settings, on each epoch's features.

python benchmarks/grouping.py CIFAR10_FOLDER TINY_IMAGENET_FOLDER benchmark_cifar10/test_tin.txt

The list is read only to count right pseudo-labels: a Tiny-ImageNet class counts as its images' commonest label there.
"""

import ast
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mode

import faiss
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

CLUSTERS, EPOCHS = 1000, 5


def direct(features):
    whitening = faiss.PCAMatrix(features.shape[1], 256, -0.5)
    whitening.train(features)
    points = whitening.apply(features)
    faiss.normalize_L2(points)
    kmeans = faiss.Kmeans(256, CLUSTERS, niter=20, max_points_per_centroid=10**7)
    kmeans.train(points)
    return Groups(kmeans.assign(points)[1], CLUSTERS)


class SideBySide(Udg):
    def regroup(self, features, task, last):
        cells, found = [], []
        for group in (lambda: Udg.regroup(self, features, task, last), lambda: direct(features.numpy())):
            seconds, groups = timed(group)
            filtering, (labels, _) = timed(self.filter_groups, groups, task.labels, task.n_classes)
            admitted = labels[task.unlabelled]
            right = (admitted == TRUTH)[admitted >= 0]
            cells += [f"{seconds + filtering:.1f}", f"{right.sum()} of {len(right)}"]
            found.append(groups)
        row(*cells)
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
    heading("osal, s", "Right of those admitted", "faiss, s", "Right of those admitted")
    SideBySide(clusters=CLUSTERS).fit(Task(inputs, labels, 10, Blueprint(encoder, 512, 512), training, generator(0)))
