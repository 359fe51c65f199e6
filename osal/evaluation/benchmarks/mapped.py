"""A benchmark made from class folders and a YAML file that maps them to known classes."""

from pathlib import Path
from typing import Any

from osal.conventions import UNKNOWN
from osal.data.readable import sift
from osal.data.readers.named import class_key
from osal.data.readers.scan import scan
from osal.data.samples import Samples
from osal.errors import OsalError, not_among
from osal.evaluation.benchmarks.base import Benchmark, Classes
from osal.utils.files import read_yaml


def read_mapped(path: Path, classes: Classes) -> Benchmark:
    """The benchmark that a YAML file describes, with the data's labels."""
    file = _MapFile(path, classes)
    content = file.mapping(read_yaml(path), None, "key", ["known", "sets"])
    if not content.get("known") or not content.get("sets"):
        raise OsalError(f"{path} needs `known`, the folder of known test images, and `sets`")
    keys = {key: key for key in content}
    sets = {"known": file.read_set(keys["known"], content["known"])}
    if not (classes.to_known(sets["known"].labels) >= 0).any():
        raise file.error(keys["known"], "no folder in it is named after, or mapped to, a known class")
    for name, description in file.mapping(content["sets"], keys["sets"]).items():
        if name in ("known", "mean"):
            raise file.error(name, f"a set cannot be called {name}")
        sets[str(name)] = file.read_set(name, description)
    left_out = "; ".join(f"{image} ({problem})" for image, problem in file.unreadable.items())
    return Benchmark(sets, f"Left out as unreadable: {left_out}." if left_out else "")


class _MapFile:
    """Reads the parts of a benchmark's YAML file, and names the line of whatever is wrong."""

    def __init__(self, path: Path, classes: Classes) -> None:
        self.path = path
        self.label_of = {name: label for label, name in enumerate(classes.data)} | {"unknown": UNKNOWN}
        self.label_of_key = {class_key(name): label for name, label in self.label_of.items()}
        self.unreadable: dict[str, str] = {}

    def read_set(self, name: str, description: Any) -> Samples:
        """An image has the class given for it, else for its folder, else the one its folder is named after."""
        description = {"folder": description} if isinstance(description, str) else description
        description = self.mapping(description, name, "key", ["folder", "classes", "images"])
        if not isinstance(description.get("folder"), str):
            raise self.error(name, f"{name} needs a folder")
        root = self.path.parent / Path(description["folder"]).expanduser()
        images = scan(root).images if root.is_dir() else []
        if not images:
            raise self.error(description["folder"], f"no images in {root}")
        folder_of = {image: image.partition("/")[0] for image in images}
        folders = list(dict.fromkeys(folder_of.values()))
        by_folder = self._labels(self.mapping(description.get("classes", {}), name, "folder", folders))
        by_image = self._labels(self.mapping(description.get("images", {}), name, "image", images))
        by_name = {folder: self.label_of_key.get(class_key(folder), UNKNOWN) for folder in folders}
        by_folder = by_name | self.label_of | by_folder
        labels = [by_image.get(image, by_folder[folder]) for image, folder in folder_of.items()]
        samples, problems = sift(Samples.from_files(root, images, labels))
        for image in by_image:
            if image in problems:
                raise self.error(image, f"cannot read the image {root / image}: {problems[image]}")
        self.unreadable |= {str(root / image): problem for image, problem in problems.items()}
        return samples

    def mapping(self, value: Any, owner: str | None, what: str = "", valid: list[str] | None = None) -> dict[str, Any]:
        """The value under the key `owner`, if it is a mapping whose keys are all valid."""
        if not isinstance(value, dict):
            raise self.error(owner, f"expected `name: value` lines under {owner}")
        allowed = set(value if valid is None else valid)
        for key in value:
            if key not in allowed:
                raise self.error(key, not_among(what, key, valid or []))
        return value

    def error(self, at: str | None, problem: object) -> OsalError:
        return OsalError(f"{self.path}, line {getattr(at, 'line', 1)}: {problem}")

    def _labels(self, mapping: dict[str, Any]) -> dict[str, int]:
        for key, name in mapping.items():
            if str(name) not in self.label_of:
                raise self.error(key, not_among("class", str(name), self.label_of))
        return {key: self.label_of[name] for key, name in mapping.items()}
