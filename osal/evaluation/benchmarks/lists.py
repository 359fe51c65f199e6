"""SC-OOD's and OpenOOD's folders of lists."""

from pathlib import Path

import numpy as np

from osal.conventions import UNKNOWN, UNLABELLED
from osal.data.readers.lists import Listed, class_folders, parse_list, read_list
from osal.errors import OsalError
from osal.evaluation.benchmarks.base import Benchmark, Classes

SCOOD_SETS = ("texture", "svhn", "cifar10", "cifar100", "tin", "lsun", "places365")
FOREIGN_SETS = (*SCOOD_SETS, "mnist", "fashionmnist", "notmnist")  # numbers in their lists are their own classes


def read_lists(folder: Path, classes: Classes) -> Benchmark:
    """In `benchmark_NAME`, or OpenOOD's `NAME`, the known test set is test_NAME.txt."""
    known_name = folder.name.removeprefix("benchmark_")
    found = {path.stem.removeprefix("test_"): path for path in folder.glob("test_*.txt")}
    if known_name not in found:
        raise OsalError(f"{folder / f'test_{known_name}.txt'} is missing: it lists the benchmark's known test set")
    if len(found) == 1:
        raise OsalError(f"{folder} has no test_NAME.txt besides the known test set's")
    if "mean" in found:
        raise OsalError(f"{found['mean']}: a set cannot be called mean, which is a row of the results")
    known = read_list(found.pop(known_name))
    _require_same_classes(known, classes)
    sets = {known_name: known.samples}
    # OpenOOD repeats lists with grouped labels for one detector, and with the validation images put back.
    repeats = [
        name for name in sorted(found) if name.endswith(("_mos", "_full")) and _base(name) in {*found, known_name}
    ]
    shifted = []
    for name in [*(name for name in SCOOD_SETS if name in found), *sorted(found.keys() - SCOOD_SETS)]:
        if name in repeats:
            continue
        listed = parse_list(found[name])
        if name not in FOREIGN_SETS and _shows_known_classes(listed, classes):
            shifted.append(name)
            continue
        listed.require_images()
        listed.require_classes(listed.content_labels, len(classes.data))
        # A line without an sc_label is OpenOOD's, whose OOD sets hold no known image.
        sets[name] = listed.samples.labelled(np.maximum(listed.content_labels, UNKNOWN))

    notes = []
    if repeats:
        notes.append(f"Left out as repeats of other lists: {_files(repeats)}.")
    if shifted:
        notes.append(f"Left out because every line has a known class, where an OOD set has -1: {_files(shifted)}.")
    if len(sets) == 1:
        raise OsalError(f"{folder} has no OOD set. {' '.join(notes)}")
    absent = [name for name in SCOOD_SETS if name not in sets]
    if folder.name in ("benchmark_cifar10", "benchmark_cifar100") and absent:
        notes.append(f"Missing from {folder.name}: {_files(absent)}.")
    return Benchmark(sets, " ".join(notes))


def _base(name: str) -> str:
    return name.rpartition("_")[0]


def _files(names: list[str]) -> str:
    return ", ".join(f"test_{name}.txt" for name in names)


def _shows_known_classes(listed: Listed, classes: Classes) -> bool:
    """Whether it is a list such as OpenOOD's cifar10c: the known classes under a shift, and so no OOD set."""
    labels = listed.source_labels
    has_content_labels = (listed.content_labels != UNLABELLED).any()
    return bool(not has_content_labels and labels.min() >= 0 and labels.max() < len(classes.data))


def _require_same_classes(known: Listed, classes: Classes) -> None:
    """Numbers in a list mean nothing if the benchmark was made for other classes than the run's data has."""
    labels = known.samples.labels
    known.require_classes(labels, len(classes.data))
    for name in classes.known:
        if classes.data.index(name) not in labels:
            raise OsalError(f"{known.path} has no image of the class {name!r} (number {classes.data.index(name)})")
    folders = class_folders([known.samples])
    for label, folder in enumerate(folders):
        if folder != classes.data[label] and folder in classes.data:
            where = f"{known.path}, line {known.lines[labels == label][0]}"
            raise OsalError(f"{where}: class {label} is {folder!r} here, and {classes.data[label]!r} in the run's data")
