"""Data sets whose labels are names: from folders, tables and label files."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from osal.conventions import UNKNOWN, UNLABELLED
from osal.data.samples import Dataset, Samples
from osal.errors import OsalError

TEST_SPLITS = ("test", "val", "valid", "validation")
NO_CLASS = {"": UNLABELLED, "unknown": UNKNOWN}


def from_names(samples: Samples, names: Sequence[str], splits: Sequence[str]) -> Dataset:
    """Each image has its class's name and its split's; the first split in TEST_SPLITS with labels is the test set."""
    name_of, split_of = np.array(names, object), np.array([split.lower() or "train" for split in splits], object)
    if stray := set(split_of) - {"train", *TEST_SPLITS}:
        raise OsalError(f"no split named {min(stray)!r}; choose from train, {', '.join(TEST_SPLITS)}")
    tests = [split_of == split for split in TEST_SPLITS if any(name_of[split_of == split])]
    parts = [split_of == "train", *tests[:1]]
    # Training classes come first, so that a class found only in the test set shifts no position.
    found = dict.fromkeys(name for part in parts for name in sorted(set(name_of[part])))
    classes = [name for name in found if name not in NO_CLASS]
    label_of = NO_CLASS | {name: label for label, name in enumerate(classes)}
    labelled = replace(samples, labels=np.array([label_of.get(name, UNLABELLED) for name in names], np.int64))
    return Dataset(labelled[parts[0]], labelled[parts[1]] if tests else None, classes)


def name_of(label: object, classes: Sequence[str] = ()) -> str:
    """The name for a label from an array, which may be a position in `classes`. A missing one has an empty name."""
    if label is None or (isinstance(label, float) and math.isnan(label)):
        return ""
    if isinstance(label, str | bytes):
        return os.fsdecode(label)
    if not isinstance(label, int | float) or label % 1:
        raise OsalError(f"the label {label} is no class")
    return str(classes[int(label)] if 0 <= label < len(classes) else int(label))


def typed(names: Sequence[str]) -> list[str]:
    """Names as people type them into cells, where `Cat` is more likely a slip than a class beside `cat`."""
    names = ["unknown" if name.lower() in ("unknown", "-1") else name for name in names]
    spellings: dict[str, str] = {}
    for name in dict.fromkeys(names):
        if len(name) > 1 and (other := spellings.setdefault(name.casefold(), name)) != name:
            raise OsalError(f"the classes {other!r} and {name!r} differ only in case; spell them alike, or apart")
    return names
