"""Labels, arrays and random generators, as every part of osal understands them."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Generator = np.random.Generator

# A label is a class's position, or one of these.
UNKNOWN = -1  # none of the known classes
UNLABELLED = -2  # nobody has said
SKIPPED = -3  # asked about, and left open

RESERVED_ANSWERS = {"unknown": UNKNOWN, "skip": SKIPPED}


def label_numbers(classes: Sequence[str]) -> dict[str, int]:
    """The label for each answer."""
    return {name: label for label, name in enumerate(classes)} | RESERVED_ANSWERS


def label_names(classes: Sequence[str]) -> list[str]:
    """The answer for each class's position, and for UNKNOWN, which indexes the last."""
    return [*classes, "unknown"]


def generator(seed: int, *purpose: str | int) -> Generator:
    """The random stream for one purpose, independent of all others and of what ran before."""
    # Hashed, so that whoever is handed a stream is not handed the seed of the pool's shuffle.
    return np.random.default_rng(int.from_bytes(hashlib.sha256(repr((seed, *purpose)).encode()).digest()))


def read_only(array: Array) -> Array:
    """A view that cannot be written to. The array itself stays as it was."""
    view = array.view()
    view.flags.writeable = False
    return view
