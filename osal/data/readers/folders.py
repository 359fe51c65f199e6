import json
import os
import re
from pathlib import Path

from osal.conventions import UNLABELLED
from osal.data.images import HEIC
from osal.data.readers import Reader
from osal.data.readers.named import TEST_SPLITS, from_names
from osal.data.readers.table import labels_by_path
from osal.data.samples import Dataset, Samples
from osal.errors import OsalError, naming
from osal.utils.files import read_text
from osal.utils.tables import LABEL_COLUMNS, Table, read_table

IMAGE_SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
    *HEIC,  # also without the extra: a phone's photos must not go missing unnoticed
)


class Folders(Reader):
    """A folder for each class, at the top or under train/ with test/ or val/; also imagefolder and Tiny-ImageNet.

    Images in a folder named `unknown` belong to no class, and images outside any class folder are unlabelled. Where
    a split holds Hugging Face's metadata.csv or metadata.jsonl with labels, or val_annotations.txt, that names them.
    """

    def accepts(self, source: str) -> bool:
        return Path(source).is_dir() or (Path(source).is_file() and source.lower().endswith(IMAGE_SUFFIXES))

    def read_all(self, source: str) -> Samples:
        path = Path(source)
        root, names = (path, image_names(path)) if path.is_dir() else (path.parent, [path.name])
        return Samples.from_files(root, names, [UNLABELLED] * len(names))

    def read(self, source: str) -> Dataset:
        root = Path(source)
        if root.is_file():
            return Dataset(self.read_all(source), None, [])
        folders = {child.name.lower(): f"{child.name}/" for child in _visible(root) if _is_folder(child)}
        if (root / "wnids.txt").is_file():  # Tiny-ImageNet's test/images has no labels
            folders.pop("test", None)
        if not _has_splits(root, folders):
            folders = {"train": ""}
        parts = {split: _class_of_each(root, folders[split]) for split in ("train", *TEST_SPLITS) if split in folders}
        ids, names = ([each for part in parts.values() for each in side(part)] for side in (dict.keys, dict.values))
        splits = [split for split, part in parts.items() for _ in part]
        return from_names(Samples.from_files(root, ids, [UNLABELLED] * len(ids)), names, splits)


def _has_splits(root: Path, folders: dict[str, str]) -> bool:
    """Whether train/ is a split, and not the class of things on rails."""
    return "train" in folders and (
        folders.keys() <= {"train", *TEST_SPLITS} or any(map(_is_folder, _visible(root / folders["train"])))
    )


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    children = (child for child in os.scandir(folder) if not child.name.startswith((".", "__MACOSX")))
    return sorted(children, key=lambda child: child.name)


def image_names(folder: Path, above: frozenset[Path] = frozenset()) -> list[str]:
    """The relative paths of all images below a folder, in order. Links are followed, but not in circles."""
    real, names = folder.resolve(), list[str]()
    for child in [] if any(each.is_relative_to(real) for each in above) else _visible(folder):
        if _is_folder(child):
            names += [f"{child.name}/{name}" for name in image_names(folder / child.name, above | {real})]
        elif child.name.lower().endswith(IMAGE_SUFFIXES):
            names.append(child.name)
    return names


def _is_folder(child: os.DirEntry[str]) -> bool:
    return Path(child).is_dir() if child.is_symlink() else child.is_dir()  # the latter raises for a link to itself


def _class_of_each(root: Path, split: str) -> dict[str, str]:
    names = image_names(root / split, frozenset({root.resolve()} if split else ()))
    if (listed := _listed_classes(root / split)) is None:
        return {split + name: name.partition("/")[0] if "/" in name else "" for name in names}
    if absent := listed.keys() - set(names):
        raise OsalError(f"the labels in {root / split} name {min(absent)!r}, which is no image there")
    return {split + name: listed.get(name, "") for name in names}


def _listed_classes(folder: Path) -> dict[str, str] | None:
    for name in ("metadata.csv", "metadata.jsonl", "val_annotations.txt"):
        if not (path := folder / name).is_file():
            continue
        with naming(path, ValueError, AttributeError):
            lines = {
                f"line {number}": line for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip()
            }
            if path.suffix == ".txt":
                return {f"images/{image}": label for image, label, *_ in (line.split("\t") for line in lines.values())}
            if path.suffix == ".jsonl":
                table = _from_json(lines)
            elif re.search("file[_ ]name", read_text(path), re.IGNORECASE):
                table = read_table(path, ["file_name"])
            else:
                continue
            if table.find(["file_name"]) and table.find(LABEL_COLUMNS):
                return labels_by_path(table)
    return None


def _from_json(lines: dict[str, str]) -> Table:
    records = {where: json.loads(line, parse_int=str) for where, line in lines.items()}
    header = list({key: None for record in records.values() for key in record})
    return Table(header, {where: {key: str(each.get(key) or "") for key in header} for where, each in records.items()})
