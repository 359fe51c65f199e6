"""`osal check`: the awkward cases that every strategy must handle, played through the real loop."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from osal import registry
from osal.config import Choice, Training
from osal.conventions import generator, label_names
from osal.errors import OsalError, describe
from osal.learners.plain import Plain
from osal.loop import Loop, Pool
from osal.models.blueprint import Blueprint
from osal.simulation.setup import using_threads
from osal.storage.store import Store

IMAGES, KINDS, ROUNDS = 120, 6, 3
TRAINING = Training(epochs=1, min_steps=5, batch_size=16)


@dataclass(frozen=True)
class Case:
    """`initial` gives the answers at the start: so many for each known class, then so many unknowns."""

    initial: tuple[int, ...] = (3, 3, 3, 5)
    budget: int = 12
    distinct: int = IMAGES
    pixels: bool = False


CASES = {
    "the usual case": Case(),
    "no unknown answered yet": Case((3, 3, 3, 0)),
    "no labels": Case((0, 0, 0, 0)),
    "one class": Case((3, 0)),
    "a class with no label yet": Case((3, 1, 0, 2)),
    "only unknowns answered": Case((0, 0, 0, 5)),
    "duplicate images": Case(distinct=KINDS),
    "identical images": Case(distinct=1),
    "a budget of 1": Case(budget=1),
    "a budget above the pool": Case(budget=1000),
    "a trainable encoder": Case(pixels=True),
}


def check(strategy: str | Path) -> dict[str, str | None]:
    """What went wrong in each case, or None.

    Each case is played twice: straight through, and with a new strategy object every round, as after `osal resume`.
    Both must give full batches of new images, and the same ones.
    """
    choice, problems = Choice.model_validate(strategy), dict[str, str | None]()
    registry.create("strategy", choice)
    for name, case in CASES.items():
        try:
            with using_threads(1):
                if _play(choice, case, restarting=False) != _play(choice, case, restarting=True):
                    raise OsalError("the same seed gave other picks; draw from view.rng, and keep state in view.state")
            problems[name] = None
        except Exception as error:
            problems[name] = describe(error)
    return problems


def _play(choice: Choice, case: Case, *, restarting: bool) -> list[list[str]]:
    pool, kinds = _pool(case)
    classes = [str(label) for label in range(len(case.initial) - 1)]
    answers = np.where(kinds < len(classes), kinds.astype(str), "unknown")
    truth = dict(zip(pool.ids, answers.tolist(), strict=True))
    wanted = zip(label_names(classes), case.initial, strict=True)
    batches = [[name for answer, count in wanted for name in pool.ids[answers == answer][:count]]]
    encoder = registry.create("encoder", "convnet:width=4" if case.pixels else "embeddings")
    blueprint, strategy = Blueprint(encoder, pool.inputs.shape[1], 0), registry.create("strategy", choice)
    with TemporaryDirectory() as folder, Store.create(Path(folder), {}) as store:
        while True:
            strategy = registry.create("strategy", choice) if restarting else strategy
            loop = Loop(store, pool, classes, strategy, Plain(), blueprint, TRAINING, seed=0, querying=True)
            loop.record(len(batches) - 1, {name: truth[name] for name in batches[-1]})
            if len(batches) > ROUNDS or not len((task := loop.task("train")).unlabelled):
                return batches
            batches.append(loop.propose(loop.train(task).model, case.budget))


def _pool(case: Case) -> tuple[Pool, np.ndarray]:
    """Six noisy clusters, as embeddings or as 8 x 8 images, and each image's cluster."""
    rng, kinds = generator(0, "conformance"), np.arange(IMAGES) % KINDS
    points = rng.normal(size=(KINDS, 192))[kinds] + rng.normal(size=(IMAGES, 192))
    embeddings = torch.tensor(points[np.arange(IMAGES) % case.distinct], dtype=torch.float32)
    inputs = (128 + 40 * embeddings).clamp(0, 255).byte().view(-1, 3, 8, 8) if case.pixels else embeddings
    return Pool(np.arange(IMAGES).astype(str).astype(object), [b""] * IMAGES, inputs, embeddings), kinds
