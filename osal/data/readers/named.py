"""Data sets whose labels are names: from folders, tables and label files."""

import math
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from osal.conventions import UNKNOWN, UNLABELLED
from osal.data.readers.splits import TEST_WORDS, TRAIN_WORDS, most_wanted, path_word
from osal.data.samples import Dataset, Samples
from osal.errors import OsalError

NO_CLASS = {"": UNLABELLED, "unknown": UNKNOWN}
INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
DECIMAL = re.compile(r"-?\d+(\.\d+(e[+-]?\d+)?|,0)", re.IGNORECASE)
UNUSED = " (other images)"


def from_names(samples: Samples, names: Sequence[str], splits: Sequence[str] | None = None) -> Dataset:
    """A data set from each image's class and split, both by name. Without splits, all images are for training."""
    splits = splits or ["train"] * len(names)
    spelt_in: dict[str, set[str]] = defaultdict(set)
    for split, name in dict.fromkeys(zip(splits, names, strict=True)):
        spelt_in[split].add(name)
    train = _training_split(spelt_in)
    class_of = _one_spelling(train, spelt_in)
    classes_in = {split: {class_of[name] for name in found} - NO_CLASS.keys() for split, found in spelt_in.items()}
    test = _test_split(train, classes_in)

    # Training classes come first, so that a class found only in the test set shifts no position.
    classes = sorted(classes_in[train])
    classes += sorted(classes_in.get(test or train, set()).difference(classes))
    unused_classes = sorted(set(class_of.values()).difference(classes, NO_CLASS))
    label_of = NO_CLASS | {name: label for label, name in enumerate(classes + unused_classes)}
    labelled = samples.labelled(np.array([label_of[class_of[name]] for name in names], np.int64))
    if len(spelt_in) == 1:
        return Dataset(labelled, None, classes, train_name=train)
    split_of = np.array(splits, object)
    parts = {split: labelled[split_of == split] for split in spelt_in}
    return Dataset(
        train=parts.pop(train),
        test=parts.pop(test) if test else None,
        classes=classes,
        train_name=train,
        test_name=test or "test",
        unused=parts,
        unused_classes=unused_classes,
    )


def _training_split(splits: Mapping[str, set[str]]) -> str:
    if not splits:
        raise OsalError("it holds no images")
    candidates = [split for split in splits if _word(split) in TRAIN_WORDS]
    if not candidates:
        raise OsalError(f"it has no training split, only {', '.join(splits)}")
    return most_wanted(candidates, "training")


def _test_split(train: str, classes_in: Mapping[str, set[str]]) -> str | None:
    """A split that is all in one folder of no class, such as test/images, has no labels, and is no test set."""
    tests = [split for split in classes_in if _word(split) in TEST_WORDS]
    sharing = [split for split in tests if classes_in[split] & classes_in[train]]
    candidates = sharing or [split for split in tests if len(classes_in[split]) > 1]
    return most_wanted(candidates, "test") if candidates else None


def _word(split: str) -> str:
    return "" if split.endswith(UNUSED) else path_word(split)


def _one_spelling(train: str, spelt_in: Mapping[str, set[str]]) -> dict[str, str]:
    """The class for each spelling of a name. A class is spelt as in the training split, and as plainly as it is."""
    class_of = {}
    chosen = {"": "", "-1": "unknown"}
    for split in sorted(spelt_in, key=lambda split: split != train):
        spellings: dict[str, str] = {}
        for name in sorted(spelt_in[split], key=lambda name: (name != plain(name), name)):
            key = class_key(name)
            other = spellings.setdefault(key, name)
            # Side by side, `Cat` and `cat` could be a slip or two classes.
            if plain(other) != plain(name):
                raise OsalError(f"the classes {other!r} and {name!r} differ only in case; spell them alike, or apart")
            class_of[name] = chosen.setdefault(key, name)
    return class_of


def plain(name: str) -> str:
    """A name without the differences that nobody sees or means: in accents' encoding, in spaces, or as 1.0 for 1."""
    text = unicodedata.normalize("NFC", INVISIBLE.sub("", name))
    text = " ".join(text.replace("\N{MINUS SIGN}", "-").split())
    if DECIMAL.fullmatch(text):
        number = float(text.replace(",", "."))
        if number.is_integer():
            return str(int(number))
    return text


def class_key(name: str) -> str:
    """What all spellings of a class share. Single letters keep their case, since `a` and `A` are two characters."""
    text = plain(name)
    return text.casefold() if len(text) > 1 else text


def name_of(label: object, classes: Sequence[str] = ()) -> str:
    """The name for a label from an array, which may be a position in `classes`. A missing one has an empty name."""
    if label is None or (isinstance(label, float) and math.isnan(label)):
        return ""
    if isinstance(label, str | bytes):
        return os.fsdecode(label)
    if not isinstance(label, int | float) or label % 1:
        raise OsalError(f"the label {label} is no class")
    return str(classes[int(label)] if 0 <= label < len(classes) else int(label))


def cell_text(value: object) -> str:
    """A value from JSON or Parquet as a CSV file would hold it. A list of one class is that class."""
    if isinstance(value, list) and len(value) <= 1:
        value = value[0] if value else None
    if isinstance(value, list | dict):
        raise OsalError(f"{value} is not one class")
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return (os.fsdecode(value) if isinstance(value, bytes) else str(value)).strip()


def typed(names: Sequence[str]) -> list[str]:
    """Names as they stand in cells, where `Unknown` and -1 mean unknown, and `nan` among numbers is a gap."""
    keys = {name: class_key(name) for name in set(names)}
    meanings = {"unknown": "unknown", "-1": "unknown"}
    if _are_numbers(key for key in keys.values() if key not in ("", "nan", "unknown")):
        meanings["nan"] = ""
    meant = {name: meanings.get(key, name) for name, key in keys.items()}
    return [meant[name] for name in names]


def _are_numbers(keys: Iterable[str]) -> bool:
    return all(key.removeprefix("-").isdecimal() for key in keys)
