import ast
import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from osal.conventions import UNKNOWN, UNLABELLED, Array
from osal.data.readers import Reader
from osal.data.readers.arrays import MOST_CLASSES
from osal.data.readers.scan import IMAGE_SUFFIXES
from osal.data.readers.splits import files_beside, most_wanted
from osal.data.readers.table import all_in_table, from_tables
from osal.data.samples import Dataset, Samples
from osal.errors import OsalError, naming
from osal.utils.files import read_lines
from osal.utils.tables import Table

LINE = re.compile(r"(?P<path>.+?)\s+(?P<labels>\{.*\}|-?\d+)")
IMAGE_FOLDERS = ("images", "images_classic", "images_largescale")
LIST_FOLDERS = ("imglist", "benchmark_imglist")


@dataclass(frozen=True, eq=False)
class Listed:
    """One list. Its samples carry `sc_label`, which goes by content, or else `label`, which goes by source."""

    path: Path
    samples: Samples
    source_labels: Array
    content_labels: Array  # UNLABELLED where a line gives no sc_label
    lines: Array

    def require_images(self) -> None:
        """Refuse the list at the first line whose image is missing."""
        for number, file in zip(self.lines, self.samples.items, strict=True):
            if not os.path.isfile(file):  # noqa: PTH113 (several times faster than Path on long lists)
                raise OsalError(f"{self.path}, line {number}: no image at {file}")

    def require_classes(self, labels: Array, count: int) -> None:
        """Refuse the first line whose label is not among this many classes."""
        beyond = np.flatnonzero(labels >= count)
        if len(beyond):
            where = f"{self.path}, line {self.lines[beyond[0]]}"
            raise OsalError(f"{where}: no class number {labels[beyond[0]]}; the data's run from 0 to {count - 1}")


class ImageList(Reader):
    """An SC-OOD or OpenOOD list of images; train.txt brings test.txt with it, and train_NAME.txt test_NAME.txt.

    A line holds a path, then a class number or a mapping with `label` and `sc_label`. In a list of paths alone, an
    image's class is its folder.
    """

    def accepts(self, source: str) -> bool:
        return Path(source).suffix.lower() == ".txt" and Path(source).is_file()

    def is_benchmark(self, source: str) -> bool:
        return Path(source).parent.parent.name in LIST_FOLDERS

    def read(self, source: str) -> Dataset:
        path = Path(source)
        if _has_paths_alone(path):
            return from_tables(path, _as_table)
        train = read_list(path)
        # A list of images from elsewhere, such as train_tin.txt, has no test set of its own classes.
        beside = files_beside(path) if train.source_labels.max() >= 0 else []
        others = {file.stem: _samples_in(file) for file in beside}
        labelled = [name for name, part in others.items() if (part.labels >= 0).any()]
        test_name = most_wanted(labelled, "test") if labelled else ""
        test = others.pop(test_name, None)

        used = [train.samples] if test is None else [train.samples, test]
        classes = class_folders(used) or _numbers(used)
        unused_classes = _numbers([*used, *others.values()])[len(classes) :]
        return Dataset(train.samples, test, classes, "", path.stem, test_name, others, unused_classes)

    def read_all(self, source: str) -> Samples:
        return _samples_in(Path(source))

    def read_unlabelled(self, source: str, n_classes: int) -> Samples:
        if _has_paths_alone(Path(source)):
            samples = self.read_all(source)
            return samples.labelled(np.full(len(samples), UNKNOWN))
        listed = read_list(Path(source))
        listed.require_classes(listed.content_labels, n_classes)
        return listed.samples.labelled(np.maximum(listed.content_labels, UNKNOWN))


def read_list(path: Path) -> Listed:
    """Read a list whole, or name the first line that is wrong or has no image."""
    listed = parse_list(path)
    listed.require_images()
    return listed


def parse_list(path: Path) -> Listed:
    """Read a list without looking for each of its images."""
    entries: dict[str, tuple[int, int, int]] = {}
    for number, line in _lines(path).items():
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
    return Listed(path, samples, source_labels, content_labels, numbers)


def _lines(path: Path) -> dict[int, str]:
    lines = {number: line.strip() for number, line in read_lines(path).items()}
    if not lines:
        raise OsalError(f"{path} lists no images")
    return lines


def _has_paths_alone(path: Path) -> bool:
    return all(line.lower().endswith(IMAGE_SUFFIXES) for line in _lines(path).values())


def _as_table(path: Path) -> Table:
    rows = {f"line {number}": {"path": line, "label": _folder_of(line)} for number, line in _lines(path).items()}
    return Table(["path", "label"], rows)


def _samples_in(path: Path) -> Samples:
    if not _has_paths_alone(path):
        return read_list(path).samples
    with naming(path):
        return all_in_table(path, _as_table(path))


def _folder_of(image: str) -> str:
    return image.replace("\\", "/").rpartition("/")[0].rpartition("/")[2]


def _numbers(parts: list[Samples]) -> list[str]:
    return [str(label) for label in range(max(part.labels.max() for part in parts) + 1)]


def _parse(line: str) -> tuple[str, int, int]:
    match = LINE.fullmatch(line)
    if not match or Path(match["path"]).is_absolute():
        raise ValueError
    fields = ast.literal_eval(match["labels"]) if match["labels"].startswith("{") else {"label": int(match["labels"])}
    labels = {key: fields[key] for key in ("label", "sc_label") if key in fields}
    if not labels or not all(type(label) is int and UNKNOWN <= label < MOST_CLASSES for label in labels.values()):
        raise ValueError
    return match["path"].replace("\\", "/"), labels.get("label", UNKNOWN), labels.get("sc_label", UNLABELLED)


def _image_root(path: Path, first_image: str) -> Path:
    """ROOT/images for a list in ROOT/imglist/benchmark_NAME, OpenOOD's counterparts, or a folder near the list."""
    folder = path.absolute().parent
    benchmarks = [folder.parent.parent / name for name in IMAGE_FOLDERS]
    places = [*benchmarks, folder, folder / "images", folder / path.stem, folder.parent / "images"]
    holding = (place for place in places if (place / first_image).is_file())
    return next(holding, next(place for place in places if place.is_dir()))


def class_folders(parts: list[Samples]) -> list[str]:
    """The folders that the classes' images lie in, if that is one each."""
    pairs = {
        (int(label), _folder_of(name))
        for part in parts
        for name, label in zip(part.ids, part.labels, strict=True)
        if label >= 0
    }
    count = max((label for label, _ in pairs), default=-1) + 1
    folders = [folder for _, folder in sorted(pairs)]
    one_each = len(dict(pairs)) == len(pairs) == len(set(folders)) == count and all(folders)
    return folders if one_each else []
