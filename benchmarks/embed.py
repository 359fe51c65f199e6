"""A source's DINOv2 embeddings at 112 px as an .npz file, as suite.py takes them.

python benchmarks/embed.py SOURCE OUT.npz [MOST_TRAINING_IMAGES]

Every labelled split but the training one goes into the test set.
"""

import sys

import numpy as np
import torch

from osal.conventions import generator
from osal.data import readers
from osal.data.split import stratified
from osal.models.encoder import find_encoder

SIZE = 112


def embed(source, out, most=None):
    everything = readers.read_labelled(source)
    training_ids = set(readers.read(source).train.ids)
    is_training = np.array([name in training_ids for name in everything.train.ids])
    train = everything.train[is_training]
    if most:
        train = train[stratified(train.labels, int(most), generator(0, "embed"))]
    embedder = find_encoder("dinov2").open(SIZE, 0, torch.device("cpu"))
    arrays = {"classes": everything.classes}
    for name, part in (("train", train), ("test", everything.train[~is_training])):
        if len(part):
            arrays |= {f"{name}_embeddings": embedder.inputs(part).numpy(), f"{name}_labels": part.labels}
    np.savez(out, **arrays)


if __name__ == "__main__":
    embed(*sys.argv[1:])
