"""What a source was found to hold, as plain data for whoever shows it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

MOST_FOLDERS = 30

PassedOver = dict[str, list[str]]  # the names of files and folders that were not read, by their kind


@dataclass(frozen=True)
class Part:
    """One split of a source, under the source's own name for it."""

    name: str
    use: Literal["training", "test", "unused"]
    images: int


@dataclass(frozen=True)
class Summary:
    """What a source holds.

    Attributes:
        splits: Its splits, each with its `name`, its `use` and its number of `images`.
        classes: The number of images of each class.
        folders: The number of images below each folder, for a source whose labels are not read.
        passed_over: The names of the files and folders that were not read, by their kind.
    """

    splits: list[Part] = field(default_factory=list)
    classes: dict[str, int] = field(default_factory=dict)
    folders: dict[str, int] = field(default_factory=dict)
    passed_over: PassedOver = field(default_factory=dict)


def count_by_folder(ids: Iterable[str]) -> dict[str, int]:
    """The images below each folder, at the deepest level that has few enough folders to take in."""
    leaves = Counter(name.rpartition("/")[0] for name in ids)
    for depth in (3, 2, 1):
        counts = Counter[str]()
        for folder, count in leaves.items():
            counts["/".join(folder.split("/")[:depth]) or "."] += count
        if len(counts) <= MOST_FOLDERS:
            break
    return dict(counts)
