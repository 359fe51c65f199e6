"""From a labelled data set to an open-set problem: known classes, a pool, initial labels and a test set."""

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np

from osal.config import Settings
from osal.conventions import RESERVED_ANSWERS, UNKNOWN, UNLABELLED, Array, Generator, generator
from osal.data import readers
from osal.data.readable import sift
from osal.data.readers.named import class_key
from osal.data.samples import Dataset, Samples
from osal.data.summary import Summary
from osal.errors import OsalError, not_among

KNOWN_SHARE = 0.4
HELD_OUT_SHARE = 0.2
ADDED = "unlabeled:"  # starts the id of an image from the second source


@dataclass(frozen=True, eq=False)
class Split:
    """Labels here are the truth, as positions in `classes`. The pool is shuffled.

    `overlap` has, for each test image with an exact copy among the training images, that copy. With `separate_copies`
    the copy is not in the pool. `unreadable` has the problem with each image that was left out for one.
    """

    classes: list[str]
    data_classes: list[str]
    pool: Samples
    initial: Array
    test: Samples
    note: str
    summary: Summary = field(default_factory=Summary)
    overlap: dict[str, str] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)

    def fingerprint(self) -> str:
        """A hash of the classes, the pool and the test set, which tells whether the data has changed."""
        parts = self.classes, self.pool.fingerprint(), self.test.fingerprint()
        return hashlib.sha256(repr(parts).encode()).hexdigest()


@dataclass
class _Sieve:
    """Takes unreadable images and copies of test images out of samples, and keeps a list of both."""

    settings: Settings
    overlap: dict[str, str] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)

    def readable(self, samples: Samples, source: str) -> Samples:
        """The samples that can be decoded. A benchmark's are all kept."""
        if samples.items.dtype != object or readers.is_benchmark(source):
            return samples
        kept, problems = sift(samples)
        self.unreadable |= problems
        return kept

    def apart_from(self, test: Samples, samples: Samples) -> Samples:
        """Note the samples that are copies of test images, and leave them out if the settings say so."""
        shared = set(test.digests).intersection(samples.digests)
        if not shared:
            return samples
        is_copy = np.array([digest in shared for digest in samples.digests])
        copies = {samples.digests[row]: samples.ids[row] for row in np.flatnonzero(is_copy)}
        self.overlap |= {
            name: copies[each] for name, each in zip(test.ids, test.digests, strict=True) if each in shared
        }
        return samples.select(np.flatnonzero(~is_copy)) if self.settings.separate_copies else samples


def make_split(settings: Settings) -> Split:
    """Read the data and divide it as the settings say. The same seed gives the same split."""
    dataset = readers.read(settings.data)
    sieve = _Sieve(settings)
    train, tests = _train_and_tests(dataset, settings, sieve)
    classes = _known_classes(dataset, train, settings)
    if settings.pool_size:
        train = train[stratified(train.labels, settings.pool_size, generator(settings.seed, "pool size"))]
        train = sieve.readable(train, settings.data)
        tests = [sieve.readable(each, settings.data) for each in tests]
    test = tests[-1]
    if settings.separate_copies:
        if len(tests) > 1:  # nor may tuning see a test image
            test = sieve.apart_from(tests[0], test)
        for each in tests:
            train = sieve.apart_from(each, train)
        if not len(train):
            raise OsalError(f"every training image of {settings.data} is a copy of a test image")

    pool = train.labelled(to_known(train.labels, dataset.classes, classes))
    initial = _initial(pool, train.labels, classes, settings)
    if settings.unlabeled:
        extra = readers.read_unlabelled(settings.unlabeled, len(dataset.classes))
        extra.require_like(train, settings.unlabeled)
        extra = replace(extra, ids=ADDED + extra.ids, labels=to_known(extra.labels, dataset.classes, classes))
        extra = sieve.readable(extra, settings.unlabeled)
        if settings.separate_copies:
            for each in tests:
                extra = sieve.apart_from(each, extra)
        pool = pool.followed_by(extra)
    is_initial = np.isin(np.arange(len(pool)), initial)
    order = generator(settings.seed, "shuffle").permutation(len(pool))
    if settings.unknown_share is not None:
        order = _thinned(order, pool.labels, is_initial, settings.unknown_share)
    pool = pool.select(order)
    if not settings.separate_copies:
        sieve.apart_from(test, pool)

    test = test.labelled(to_known(test.labels, dataset.classes, classes))
    if not (test.labels >= 0).any():
        raise OsalError(f"{settings.data} has no test image of a known class")
    return Split(
        classes=classes,
        data_classes=dataset.classes,
        pool=pool,
        initial=np.flatnonzero(is_initial[order]),
        test=test,
        note=dataset.note,
        summary=dataset.summary(),
        overlap=sieve.overlap,
        unreadable=sieve.unreadable,
    )


def to_known(labels: Array, data_classes: list[str], known: list[str]) -> Array:
    """Renumber the data's labels by the known classes; every other class becomes unknown."""
    position = {name: index for index, name in enumerate(known)}
    table = np.array([position.get(name, UNKNOWN) for name in data_classes])
    return np.where(labels >= 0, table[labels.clip(0)], labels)


def _train_and_tests(dataset: Dataset, settings: Settings, sieve: _Sieve) -> tuple[Samples, list[Samples]]:
    """The training images; and the test set, followed by the validation set if the run is scored on one."""
    train = dataset.train
    tests = [] if dataset.test is None else [dataset.test]
    if not (train.labels >= 0).any():
        raise OsalError(f"{settings.data} has no labels: expected a folder for each class, or labels in a file")
    if not settings.pool_size:  # of a source that is sampled, only the sample is opened
        train = sieve.readable(train, settings.data)
        tests = [sieve.readable(each, settings.data) for each in tests]
    needing_labels = [train, *tests] if settings.rounds else tests
    for part in needing_labels:
        bare = part.ids[part.labels == UNLABELLED]
        if len(bare):
            raise OsalError(
                f"{bare[0]} in {settings.data} has no label, or is in no class folder, so its answer is not known"
            )
    if not tests:
        # One test set for all seeds, so that no seed's validation images are another's test images.
        train, test = _hold_out(train, generator(0, "test"), settings)
        tests.append(test)
    if settings.eval == "validation":
        train, validation = _hold_out(train, generator(settings.seed, "validation"), settings)
        tests.append(validation)
    tests[-1].require_like(train, f"the test set of {settings.data}")
    return train, tests


def _hold_out(samples: Samples, rng: Generator, settings: Settings) -> tuple[Samples, Samples]:
    """The rest, and a fifth of the labelled images. Copies count as one image, and go to the same side."""
    labelled = np.flatnonzero(samples.labels != UNLABELLED)
    first_copy = labelled
    # A source that is sampled is not hashed whole; its sample is cleared of test images instead.
    if settings.separate_copies and not settings.pool_size and len(set(samples.digests)) < len(samples):
        first_row: dict[bytes, int] = {}
        first_copy = np.array([first_row.setdefault(samples.digests[row], row) for row in labelled.tolist()])
    distinct = labelled[first_copy == labelled]
    chosen = distinct[stratified(samples.labels[distinct], round(HELD_OUT_SHARE * len(distinct)), rng)]
    held = labelled[np.isin(first_copy, chosen)]
    return samples.select(np.delete(np.arange(len(samples)), held)), samples.select(held)


def _known_classes(dataset: Dataset, train: Samples, settings: Settings) -> list[str]:
    present = [dataset.classes[label] for label in np.unique(train.labels[train.labels >= 0])]
    usable = [name for name in present if name.lower() not in RESERVED_ANSWERS]
    if settings.known_classes:
        spelt = {class_key(name): name for name in usable} | {name: name for name in usable}
        wanted = set()
        for name in settings.known_classes:
            if name.lower() in RESERVED_ANSWERS:
                raise OsalError(f"{name!r} is an answer, and cannot be a class name")
            match = name if name in spelt else class_key(name)
            if match not in spelt:
                raise not_among("class", name, usable)
            wanted.add(spelt[match])
        return [name for name in usable if name in wanted]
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
    known = free[labels[free] >= 0]
    unknown = free[labels[free] < 0]
    if unknown_share and not len(unknown):
        raise OsalError(f"unknown_share = {unknown_share}, but every image is of a known class")
    odds = unknown_share / (1 - unknown_share)
    enough = len(unknown) >= odds * len(known)
    surplus = unknown[round(odds * len(known)) :] if enough else known[round(len(unknown) / odds) :]
    kept: Array = order[~np.isin(order, surplus)]
    return kept
