"""From a labelled data set to an open-set problem: known classes, a pool, initial labels and a test set."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from osal.config import Settings
from osal.conventions import RESERVED_ANSWERS, UNKNOWN, UNLABELLED, Array, Generator, generator
from osal.data import readers
from osal.data.samples import Dataset, Samples
from osal.errors import OsalError, not_among

KNOWN_SHARE = 0.4
HELD_OUT_SHARE = 0.2
ADDED = "unlabeled:"  # starts the id of an image from the second source


@dataclass(frozen=True, eq=False)
class Split:
    """Labels here are the truth, as positions in `classes`. The pool is shuffled."""

    classes: list[str]
    data_classes: list[str]
    pool: Samples
    initial: Array
    test: Samples
    note: str

    def fingerprint(self) -> str:
        parts = self.classes, self.pool.fingerprint(), self.test.fingerprint()
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    @cached_property
    def overlap(self) -> dict[str, str]:
        """For each test image with an exact copy in the pool, that copy."""
        tested = set(self.test.digests)
        copies = {
            digest: name for digest, name in zip(self.pool.digests, self.pool.ids, strict=True) if digest in tested
        }
        return {
            name: copies[each] for name, each in zip(self.test.ids, self.test.digests, strict=True) if each in copies
        }


def make_split(settings: Settings) -> Split:
    dataset = readers.read(settings.data)
    train, test = _train_and_test(dataset, settings)
    classes = _known_classes(dataset, train, settings)
    if settings.pool_size:
        train = train[stratified(train.labels, settings.pool_size, generator(settings.seed, "pool size"))]
    pool = train.labelled(to_known(train.labels, dataset.classes, classes))
    initial = _initial(pool, train.labels, classes, settings)
    if settings.unlabeled:
        extra = readers.read_unlabelled(settings.unlabeled, len(dataset.classes))
        extra.require_like(train, settings.unlabeled)
        labels = to_known(extra.labels, dataset.classes, classes)
        pool = pool.followed_by(replace(extra, ids=ADDED + extra.ids, labels=labels))
    is_initial = np.isin(np.arange(len(pool)), initial)
    order = generator(settings.seed, "shuffle").permutation(len(pool))
    if settings.unknown_share is not None:
        order = _thinned(order, pool.labels, is_initial, settings.unknown_share)
    test = test.labelled(to_known(test.labels, dataset.classes, classes))
    if not (test.labels >= 0).any():
        raise OsalError(f"{settings.data} has no test image of a known class")
    return Split(classes, dataset.classes, pool[order], np.flatnonzero(is_initial[order]), test, dataset.note)


def to_known(labels: Array, data_classes: list[str], known: list[str]) -> Array:
    """Renumber the data's labels by the known classes; every other class becomes unknown."""
    position = {name: index for index, name in enumerate(known)}
    table = np.array([position.get(name, UNKNOWN) for name in data_classes])
    return np.where(labels >= 0, table[labels.clip(0)], labels)


def _train_and_test(dataset: Dataset, settings: Settings) -> tuple[Samples, Samples]:
    train, test = dataset.train, dataset.test
    if not (train.labels >= 0).any():
        raise OsalError(f"{settings.data} has no labels: expected a folder for each class, or labels in a file")
    if test is not None and (test.labels == UNLABELLED).all():
        test = None
    for part in (train if settings.rounds else None, test):
        if part is not None and len(bare := part.ids[part.labels == UNLABELLED]):
            raise OsalError(
                f"{bare[0]} in {settings.data} has no label, or is in no class folder, so its answer is not known"
            )
    for purpose, wanted in (("test", test is None), ("validation", settings.eval == "validation")):
        if wanted:
            # One test set for all seeds, so that no seed's validation images are another's test images.
            rng = generator(settings.seed if purpose == "validation" else 0, purpose)
            labelled = np.flatnonzero(train.labels != UNLABELLED)
            held = labelled[stratified(train.labels[labelled], round(HELD_OUT_SHARE * len(labelled)), rng)]
            train, test = train[np.delete(np.arange(len(train)), held)], train[held]
    assert test is not None
    test.require_like(train, f"the test set of {settings.data}")
    return train, test


def _known_classes(dataset: Dataset, train: Samples, settings: Settings) -> list[str]:
    present = [dataset.classes[label] for label in np.unique(train.labels[train.labels >= 0])]
    usable = [name for name in present if name.lower() not in RESERVED_ANSWERS]
    if settings.known_classes:
        for name in settings.known_classes:
            if name.lower() in RESERVED_ANSWERS:
                raise OsalError(f"{name!r} is an answer, and cannot be a class name")
            if name not in usable:
                raise not_among("class", name, usable)
        return [name for name in usable if name in settings.known_classes]
    default = len(usable) if settings.initial == "all" else max(round(KNOWN_SHARE * len(usable)), min(2, len(usable)))
    count = settings.known or default
    if not 0 < count <= len(usable):
        raise OsalError(f"known = {count}, but {settings.data} has {len(usable)} classes")
    return [usable[index] for index in np.sort(generator(settings.seed, "classes").permutation(len(usable))[:count])]


def _initial(pool: Samples, data_labels: Array, classes: list[str], settings: Settings) -> Array:
    wanted = 1 if settings.initial == "all" else settings.initial
    order = generator(settings.seed, "initial").permutation(len(pool))
    members = [order[pool.labels[order] == label] for label in range(len(classes))]
    for name, rows in zip(classes, members, strict=True):
        if len(rows) < wanted:
            raise OsalError(f"initial = {settings.initial}, but class {name!r} has {len(rows)} images in the pool")
    if settings.initial == "all":
        return np.flatnonzero((pool.labels >= 0) | (data_labels == UNKNOWN))
    return np.concatenate([rows[:wanted] for rows in members])


def stratified(labels: Array, count: int, rng: Generator) -> Array:
    """`count` rows, in order, with each label's share kept."""
    quantile = np.empty(len(labels))
    for label in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == label))
        quantile[rows] = (np.arange(len(rows)) + 0.5) / len(rows)
    return np.sort(np.lexsort((rng.random(len(labels)), quantile))[:count])


def _thinned(order: Array, labels: Array, is_initial: Array, unknown_share: float) -> Array:
    """Leave out unknown images, or else known ones, until the unlabelled pool has this share of unknowns."""
    free = order[~is_initial[order]]
    known, unknown = free[labels[free] >= 0], free[labels[free] < 0]
    if unknown_share and not len(unknown):
        raise OsalError(f"unknown_share = {unknown_share}, but every image is of a known class")
    odds = unknown_share / (1 - unknown_share)
    enough = len(unknown) >= odds * len(known)
    surplus = unknown[round(odds * len(known)) :] if enough else known[round(len(unknown) / odds) :]
    kept: Array = order[~np.isin(order, surplus)]
    return kept
