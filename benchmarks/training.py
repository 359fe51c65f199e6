"""A step of PAL's detector with its meta-step, against the bare network's, on WRN-28-2 and 128 + 256 images.

python benchmarks/training.py [DEVICE [STEPS]]
"""

import sys

import numpy as np
import torch
from tables import heading, row
from timing import timed

from osal.config import Training
from osal.conventions import UNLABELLED, generator
from osal.learners.task import Task
from osal.models.blueprint import Blueprint
from osal.models.encoder import find_encoder
from osal.strategies.pal_detector import PalDetector

LABELLED, UNLABELLED_RATIO = 128, 2


def made_up_task(device, steps):
    pixels = torch.randint(256, (5000, 32, 32, 3), dtype=torch.uint8, device=device).permute(0, 3, 1, 2)
    labels = np.where(np.arange(len(pixels)) < LABELLED, np.arange(len(pixels)) % 3 - 1, UNLABELLED)
    training = Training(epochs=1, min_steps=steps, batch_size=LABELLED, optimizer="sgd", lr=0.01, flip=True)
    return Task(pixels, labels, 2, Blueprint(find_encoder("wrn-28-2"), 3, 0), training, generator(0))


def pal(task):
    PalDetector(meta_every=1, hidden=512, pool_ratio=UNLABELLED_RATIO).fit(task)


def bare(task):
    """Cross-entropy and SGD on one fixed batch, in the same layout and precision."""
    model, inputs = task.new_model().train(), task.inputs[: LABELLED * (1 + UNLABELLED_RATIO)]
    optimizer, labels = torch.optim.SGD(model.parameters(), 0.01, 0.9), inputs[:, 0, 0, 0].long() % 2
    for _ in range(task.training.min_steps):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
    model.classifier.weight.sum().item()  # waits for a GPU


def main(device="cpu", steps=20):
    heading("Step", "Milliseconds")
    for work in (bare, pal):
        work(made_up_task(device, 1))
        row(work.__name__, f"{1000 * timed(work, made_up_task(device, int(steps)))[0] / int(steps):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
