"""Finding the images that a table names, where it leaves out their folder or their extension."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from osal.data.readers.scan import scan
from osal.data.readers.splits import TRAIN_WORDS, path_word
from osal.errors import OsalError

Matches = dict[str, list[str]]  # the images that a name could mean, by the folder that it would start from


def locate(folder: Path, names: Sequence[str], splits: Sequence[str]) -> list[str]:
    """Each name's path from the folder. A name that fits no image stays as it is."""
    if any(os.path.isfile(f"{folder}/{name}") or os.path.isabs(name) for name in names):  # noqa: PTH113, PTH117
        return list(names)
    matches = _matches(folder, set(names))
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for name, split in zip(names, splits, strict=True):
        counts[split].update(matches[name].keys())
    homes = {split: _home(counts[split], split) for split in counts}
    return [_path(name, matches[name], homes[split]) for name, split in zip(names, splits, strict=True)]


def _matches(folder: Path, names: set[str]) -> dict[str, Matches]:
    matches: dict[str, Matches] = {name: {} for name in names}
    with suppress(OSError):
        for image in scan(folder).images:
            parts = image.split("/")
            for depth in range(len(parts)):
                tail = "/".join(parts[depth:])
                for name in names.intersection((tail, tail.rpartition(".")[0])):
                    matches[name].setdefault("/".join(parts[:depth]), []).append(image)
    return matches


def _home(counts: Counter[str], split: str) -> list[str]:
    """The folders that fit a split's names best. One that is named after the split goes before all others."""
    named = {folder: count for folder, count in counts.items() if _side(folder) == _side(split)}
    candidates = named or counts
    most = max(candidates.values(), default=0)
    return [folder for folder, count in candidates.items() if count == most]


def _side(path: str) -> str:
    word = path_word(path)
    return "train" if word in TRAIN_WORDS else word[:3]  # val, valid and validation are one


def _path(name: str, matches: Matches, homes: list[str]) -> str:
    images = [image for folder in homes for image in matches.get(folder, ())]
    if not images:
        # The images may be spread over folders, but an image of another split is not the one that is missing.
        sides = set(map(_side, homes))
        images = [image for folder, found in matches.items() if _side(folder) in sides for image in found]
    if len(images) > 1:
        raise OsalError(f"{name} could be {images[0]} or {images[1]}; give whole paths")
    return images[0] if images else name
