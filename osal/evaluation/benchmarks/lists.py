"""SC-OOD's and OpenOOD's folders of lists."""

from pathlib import Path

import numpy as np

from osal.conventions import UNKNOWN
from osal.data.readers.lists import Listed, class_folders, read_list
from osal.errors import OsalError
from osal.evaluation.benchmarks.base import Benchmark, Classes

SCOOD_SETS = ("texture", "svhn", "cifar10", "cifar100", "tin", "lsun", "places365")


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
    for name in [*(name for name in SCOOD_SETS if name in found), *sorted(found.keys() - SCOOD_SETS)]:
        listed = read_list(found[name])
        listed.require_classes(listed.content_labels, len(classes.data))
        # A line without an sc_label is OpenOOD's, whose other sets hold no known image.
        sets[name] = listed.samples.labelled(np.maximum(listed.content_labels, UNKNOWN))
    absent = [f"test_{name}.txt" for name in SCOOD_SETS if name not in sets]
    is_partial = folder.name in ("benchmark_cifar10", "benchmark_cifar100") and absent
    return Benchmark(sets, f"Missing from {folder.name}: {', '.join(absent)}." if is_partial else "")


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
