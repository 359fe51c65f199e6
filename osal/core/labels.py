"""Labels as a caller gives them in Python: names or whole numbers, "unknown", "skip" and None."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from osal.conventions import RESERVED_ANSWERS, UNKNOWN, UNLABELLED, Array, label_numbers
from osal.data.readers.named import class_key
from osal.errors import InvalidData, brief, not_among

Label = str | int | None


def plain_labels(labels: Any, what: str = "labels") -> list[Label]:
    """Python's own strings and integers, with None for a missing label, from any sequence, array or Series."""
    has_items = isinstance(labels, Iterable) or hasattr(labels, "__array__")
    if not has_items or isinstance(labels, str | bytes | Mapping | set):
        raise InvalidData(f"{what} = {brief(labels)}: expected a list or an array")
    if hasattr(labels, "isna"):  # pandas has several kinds of missing value
        labels = labels.astype(object).where(labels.notna(), None)
    array = np.asarray(labels if hasattr(labels, "__array__") else list(labels), dtype=object)
    if array.shape[1:] not in ((), (1,)):
        raise InvalidData(f"{what} must hold one label for each image, and has the shape {array.shape}")
    return [_plain(label) for label in array.ravel()]


def are_numbers(labels: Iterable[Label]) -> bool:
    """Whether no label is given as text, but for "skip", which has no number."""
    return not any(isinstance(label, str) and _name(label) != "skip" for label in labels)


def classes_among(labels: list[Label]) -> list[str]:
    """The names of the classes that these labels mention, in order."""
    names = {_name(label) for label in set(labels) if label is not None} - RESERVED_ANSWERS.keys()
    if "nan" in names:
        raise InvalidData("a label is the text 'nan', which NumPy makes of a missing value; give None in its place")
    _require_distinct(names)
    return sorted(names, key=int if are_numbers(labels) else str)


def class_names(classes: list[Label]) -> list[str]:
    """The given classes as text, if each is a class and none stands twice."""
    names = [_name(label) for label in classes if label is not None]
    if not names or len(names) < len(classes):
        raise InvalidData(f"classes = {brief(classes)}: expected at least one class, and no empty name")
    reserved = RESERVED_ANSWERS.keys() & names
    if reserved:
        raise InvalidData(f"{min(reserved)!r} is an answer, and cannot be a class name")
    if len(set(names)) < len(names):
        raise InvalidData(f"classes = {brief(classes)}: it holds a name twice")
    _require_distinct(names)
    return names


def label_codes(labels: list[Label], classes: list[str]) -> Array:
    """For each label a class's position, UNKNOWN, SKIPPED or UNLABELLED."""
    numbers = label_numbers(classes)
    codes: dict[Label, int] = {None: UNLABELLED}
    for label in dict.fromkeys(labels).keys() - {None}:
        if _name(label) not in numbers:
            raise InvalidData(not_among("class", _name(label), numbers))
        codes[label] = numbers[_name(label)]
    return np.array([codes[label] for label in labels], np.int64)


def label_values(classes: list[str], *, numeric: bool) -> Array:
    """What a caller gets back for each class's position, and last for UNKNOWN."""
    if numeric:
        return np.array([*map(int, classes), UNKNOWN])
    return np.array([*classes, "unknown"])


def _require_distinct(names: Iterable[str]) -> None:
    """Two spellings of one name could be a slip or two classes."""
    spellings = {answer: answer for answer in RESERVED_ANSWERS}
    for name in sorted(names):
        other = spellings.setdefault(class_key(name), name)
        if other != name:
            raise InvalidData(f"{other!a} and {name!a} differ only in case, spaces or encoding; spell them alike")


def _plain(label: Any) -> Label:
    if isinstance(label, np.generic):
        label = label.item()
    if label is None or (isinstance(label, float) and math.isnan(label)):
        return None
    if isinstance(label, str):
        return label or None
    if isinstance(label, Real) and float(label).is_integer():
        return int(float(label))
    # The wording is what scikit-learn's checks look for.
    raise InvalidData(f"Unknown label type: {brief(label)} is neither a name nor a whole number")


def _name(label: Label) -> str:
    text = str(label)
    if text == str(UNKNOWN):
        return "unknown"
    return text.lower() if text.lower() in RESERVED_ANSWERS else text
