import ast
import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from osal.conventions import UNKNOWN, UNLABELLED, Array
from osal.data.readers import Reader
from osal.data.readers.arrays import MOST_CLASSES
from osal.data.samples import Dataset, Samples
from osal.errors import OsalError
from osal.utils.files import read_text

LINE = re.compile(r"(?P<path>.+?)\s+(?P<labels>\{.*\}|-?\d+)")
IMAGE_FOLDERS = ("images", "images_classic", "images_largescale")


@dataclass(frozen=True, eq=False)
class Listed:
    """One list. Its samples carry `sc_label`, which goes by content, or else `label`, which goes by source."""

    path: Path
    samples: Samples
    source_labels: Array
    content_labels: Array  # UNLABELLED where a line gives no sc_label
    lines: Array

    def require_classes(self, labels: Array, count: int) -> None:
        if len(beyond := np.flatnonzero(labels >= count)):
            where = f"{self.path}, line {self.lines[beyond[0]]}"
            raise OsalError(f"{where}: no class number {labels[beyond[0]]}; the data's run from 0 to {count - 1}")


class ImageList(Reader):
    """An SC-OOD or OpenOOD list of images; train_NAME.txt brings test_NAME.txt with it.

    A line holds a path, then a class number or a mapping with `label` and `sc_label`.
    """

    def accepts(self, source: str) -> bool:
        return Path(source).suffix.lower() == ".txt" and Path(source).is_file()

    def read(self, source: str) -> Dataset:
        path = Path(source)
        train = read_list(path)
        twin = path.with_name(path.name.replace("train_", "test_", 1))
        # A list of images from elsewhere, such as train_tin.txt, has no test set of its own classes.
        test = read_list(twin) if twin != path and twin.is_file() and train.source_labels.max() >= 0 else None
        parts = [train.samples, *([test.samples] if test else [])]
        classes = class_folders(parts) or [str(label) for label in range(max(part.labels.max() for part in parts) + 1)]
        return Dataset(train.samples, test.samples if test else None, classes)

    def read_all(self, source: str) -> Samples:
        return read_list(Path(source)).samples

    def read_unlabelled(self, source: str, n_classes: int) -> Samples:
        listed = read_list(Path(source))
        listed.require_classes(listed.content_labels, n_classes)
        return listed.samples.labelled(np.maximum(listed.content_labels, UNKNOWN))


def read_list(path: Path) -> Listed:
    """Read a list whole, or name the first line that is wrong."""
    lines = {number: line.strip() for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()}
    if not lines:
        raise OsalError(f"{path} lists no images")
    entries: dict[str, tuple[int, int, int]] = {}
    for number, line in lines.items():
        try:
            name, by_source, by_content = _parse(line)
        except (ValueError, SyntaxError, TypeError):
            expected = 'a relative path, then a number or {"label": N, "sc_label": N}'
            raise OsalError(f"{path}, line {number}: expected {expected}, found {line[:80]!r}") from None
        if name in entries:
            raise OsalError(f"{path}, line {number}: {name} is already on line {entries[name][0]}")
        entries[name] = (number, by_source, by_content)
    numbers, source_labels, content_labels = map(np.array, zip(*entries.values(), strict=True))
    labels = np.where(content_labels == UNLABELLED, source_labels, content_labels)
    samples = Samples.from_files(_image_root(path, next(iter(entries))), list(entries), labels.tolist())
    for number, file in zip(numbers, samples.items, strict=True):
        if not os.path.isfile(file):  # noqa: PTH113 (several times faster than Path on long lists)
            raise OsalError(f"{path}, line {number}: no image at {file}")
    return Listed(path, samples, source_labels, content_labels, numbers)


def _parse(line: str) -> tuple[str, int, int]:
    if not (match := LINE.fullmatch(line)) or Path(match["path"]).is_absolute():
        raise ValueError
    given = ast.literal_eval(match["labels"]) if match["labels"].startswith("{") else {"label": int(match["labels"])}
    labels = {key: given[key] for key in ("label", "sc_label") if key in given}
    if not labels or not all(type(label) is int and UNKNOWN <= label < MOST_CLASSES for label in labels.values()):
        raise ValueError
    return match["path"].replace("\\", "/"), labels.get("label", UNKNOWN), labels.get("sc_label", UNLABELLED)


def _image_root(path: Path, first_image: str) -> Path:
    """ROOT/images for a list in ROOT/imglist/benchmark_NAME, OpenOOD's counterparts, or the list's own folder."""
    root = path.absolute().parent.parent.parent
    places = [*(root / name for name in IMAGE_FOLDERS), path.absolute().parent]
    holding = (place for place in places if (place / first_image).is_file())
    return next(holding, next(place for place in places if place.is_dir()))


def class_folders(parts: list[Samples]) -> list[str]:
    """The folders that the classes' images lie in, if that is one each."""
    pairs = {
        (int(label), name.rpartition("/")[0].rpartition("/")[2])
        for part in parts
        for name, label in zip(part.ids, part.labels, strict=True)
        if label >= 0
    }
    count = max((label for label, _ in pairs), default=-1) + 1
    folders = [folder for _, folder in sorted(pairs)]
    one_each = len(dict(pairs)) == len(pairs) == len(set(folders)) == count and all(folders)
    return folders if one_each else []
