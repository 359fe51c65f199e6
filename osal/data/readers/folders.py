import os
from pathlib import Path

from osal.conventions import UNKNOWN, UNLABELLED
from osal.data.readers import Reader
from osal.data.samples import Dataset, Samples

IMAGE_SUFFIXES = {
    *(".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
    *(".heic", ".heif"),  # Pillow cannot read these, and a phone's photos must not go missing unnoticed
}
TEST_FOLDERS = ("test", "val", "valid", "validation")


class Folders(Reader):
    """A folder for each class, at the top or under train/ with test/ or val/.

    Images in a folder named `unknown` belong to no class, and images outside any class folder are unlabelled.
    """

    def accepts(self, source: str) -> bool:
        return Path(source).is_dir() or (Path(source).is_file() and Path(source).suffix.lower() in IMAGE_SUFFIXES)

    def read_all(self, source: str) -> Samples:
        path = Path(source)
        root, names = (path, image_names(path)) if path.is_dir() else (path.parent, [path.name])
        return Samples.from_files(root, names, [UNLABELLED] * len(names))

    def read(self, source: str) -> Dataset:
        root = Path(source)
        if root.is_file():
            return Dataset(self.read_all(source), None, [])
        folders = {child.name.lower(): child.name for child in _visible(root) if child.is_dir()}
        if "train" not in folders or not self._has_splits(root, folders):
            parts = [_class_of_each(root, "")]
        else:
            tests = (_class_of_each(root, f"{folders[name]}/") for name in TEST_FOLDERS if name in folders)
            labelled = next((part for part in tests if any(part.values())), None)
            parts = [_class_of_each(root, f"{folders['train']}/"), *([labelled] if labelled else [])]
        # Training classes come first, so that a class found only in the test set shifts no position.
        found = dict.fromkeys(name for part in parts for name in sorted(set(part.values())))
        classes = [name for name in found if name not in ("", "unknown")]
        label = {"": UNLABELLED, "unknown": UNKNOWN} | {name: index for index, name in enumerate(classes)}
        train, *test = (Samples.from_files(root, list(part), [label[name] for name in part.values()]) for part in parts)
        return Dataset(train, test[0] if test else None, classes)

    @staticmethod
    def _has_splits(root: Path, folders: dict[str, str]) -> bool:
        """Whether train/ is a split, and not the class of things on rails."""
        return folders.keys() <= {"train", *TEST_FOLDERS} or any(
            child.is_dir() for child in _visible(root / folders["train"])
        )


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    children = (child for child in os.scandir(folder) if not child.name.startswith((".", "__MACOSX")))
    return sorted(children, key=lambda child: child.name)


def image_names(folder: Path, above: frozenset[Path] = frozenset()) -> list[str]:
    """The relative paths of all images below a folder, in order. Links are followed, but not in circles."""
    if (real := folder.resolve()) in above:
        return []
    names = []
    for child in _visible(folder):
        if child.is_dir():
            names += [f"{child.name}/{name}" for name in image_names(folder / child.name, above | {real})]
        elif Path(child.name).suffix.lower() in IMAGE_SUFFIXES:
            names.append(child.name)
    return names


def _class_of_each(root: Path, split: str) -> dict[str, str]:
    return {split + name: name.partition("/")[0] if "/" in name else "" for name in image_names(root / split)}
