from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from osal.conventions import UNLABELLED
from osal.data import readers
from osal.data.readers.layout import Folder, find_splits, has_splits_in_classes
from osal.data.readers.named import UNUSED, class_key, from_names
from osal.data.readers.scan import IMAGE_SUFFIXES, PARQUET, Scan, scan
from osal.data.readers.splits import files_beside, is_train, split_word
from osal.data.samples import Dataset, Samples
from osal.data.summary import PassedOver
from osal.errors import OsalError, naming
from osal.utils.tables import SUFFIXES, is_osal_table

Place = tuple[str, str, str]  # an image's path, class and split


class Folders(readers.Reader):
    """A folder for each class, at the top or in splits such as train/ and test/; also imagefolder and Tiny-ImageNet.

    Images in a folder named `unknown` belong to no class, and images outside any class folder are unlabelled. Labels
    in Hugging Face's metadata files, Roboflow's _classes.csv or val_annotations.txt go before the folders' names.
    """

    def accepts(self, source: str) -> bool:
        return Path(source).is_dir() or (Path(source).is_file() and source.lower().endswith(IMAGE_SUFFIXES))

    def read_all(self, source: str) -> Samples:
        return self.survey(source)[0]

    def survey(self, source: str) -> tuple[Samples, PassedOver]:
        path = Path(source)
        if path.is_file():
            return _unlabelled(path.parent, [path.name]), {}
        found = _scan(path)
        return _unlabelled(path, found.images), found.passed_over

    def read(self, source: str) -> Dataset:
        return self.read_expecting(source, ())

    def read_expecting(self, source: str, classes: Collection[str]) -> Dataset:
        root = Path(source)
        if root.is_file():
            return Dataset(self.read_all(source), None, [])
        found = _scan(root)
        if not found.images:
            return Dataset(_unlabelled(root, []), None, [], passed_over=found.passed_over)
        top = Folder.tree(root, found.images)
        keys = set(map(class_key, classes))
        with naming(source):
            splits = find_splits(top, keys)
            places = list(_in_splits(splits, found.images, keys) if splits else _unsplit(top, found.images, keys))
            paths, names, split_names = (list(column) for column in zip(*places, strict=True))
            dataset = from_names(_unlabelled(root, paths), names, split_names)
        dataset = _as_listed(root, dataset)
        return replace(dataset, passed_over=dataset.passed_over | found.passed_over)


def _scan(root: Path) -> Scan:
    found = scan(root)
    found.passed_over.pop(PARQUET, None)  # beside images, these hold labels or embeddings
    return found


def _unlabelled(root: Path, paths: list[str]) -> Samples:
    return Samples.from_files(root, paths, [UNLABELLED] * len(paths))


def _as_listed(root: Path, dataset: Dataset) -> Dataset:
    """The data set in a file such as train.csv, where that gives the labels or the test set that the folders do not."""
    if dataset.test is not None:
        return dataset
    has_classes = len(dataset.classes) > 1
    files = [file for file in root.glob("[Tt]rain*") if file.suffix in (*SUFFIXES, ".txt") and is_train(file.stem)]
    files = [file for file in sorted(files) if (files_beside(file) or not has_classes) and not is_osal_table(file)]
    if not files:
        return dataset
    if len(files) > 1:
        raise OsalError(f"either {files[0]} or {files[1].name} could list the training set; give one as the source")
    listed = readers.read(str(files[0]))
    return dataset if has_classes and listed.test is None else listed


def _unsplit(top: Folder, images: list[str], classes: Collection[str]) -> Iterator[Place]:
    """The images of a source that has no folder for each split, or has such folders within each class."""
    holder = top.holding_classes(classes) or top
    _require_labelled_images(holder, images)
    has_splits = has_splits_in_classes(holder)
    for image, name in zip(images, _classes_of(images, holder, classes), strict=True):
        inner = image.removeprefix(holder.prefix)
        if holder.labels and holder.labels.splits:
            yield image, name, holder.labels.splits.get(inner, "train")
        elif has_splits and inner.count("/") > 1:
            yield image, name, split_word(inner.split("/")[1]) or "train"
        else:
            yield image, name, "train"


def _in_splits(parent: Folder, images: list[str], classes: Collection[str]) -> Iterator[Place]:
    """The images of a source whose splits are the children of one folder."""
    members: dict[str, list[str]] = {name: [] for name in parent.children}
    for image in images:
        name, slash, _ = image.removeprefix(parent.prefix).partition("/")
        if image.startswith(parent.prefix) and slash:
            members[name].append(image)
        else:
            yield image, "", (f"{name}/" if slash else "./") + UNUSED
    trains = [folder for name, folder in parent.children.items() if is_train(name)]
    trained = {*classes, *(key for folder in trains for key in folder.class_keys())}
    labelled_above = {path.partition("/")[0] for path in parent.labels.classes} if parent.labels else set()
    if not labelled_above.isdisjoint(members):
        _require_labelled_images(parent, images)

    for name, folder in parent.children.items():
        if not split_word(name):
            yield from ((image, "", folder.prefix + UNUSED) for image in members[name])
            continue
        expected = classes if is_train(name) else trained
        holder = folder.holding_classes(expected) or folder
        _require_labelled_images(holder, members[name])
        if name in labelled_above and not holder.labels:
            holder = parent
        for image, label in zip(members[name], _classes_of(members[name], holder, expected), strict=True):
            yield image, label, folder.prefix


def _require_labelled_images(folder: Folder, images: list[str]) -> None:
    if folder.labels:
        absent = folder.labels.classes.keys() - {image.removeprefix(folder.prefix) for image in images}
        if absent:
            raise OsalError(f"the labels in {folder.path} name {min(absent)!r}, which is no image there")


def _classes_of(images: list[str], holder: Folder, classes: Collection[str]) -> list[str]:
    """Each image's class, by the holder's label file or else its class folders. An image outside them has none."""
    paths = [image.removeprefix(holder.prefix) if image.startswith(holder.prefix) else "" for image in images]
    if holder.labels:
        return [holder.labels.classes.get(path, "") for path in paths]
    class_folders = holder.class_folders(classes)
    names = (path.partition("/")[0] for path in paths)
    return [name if name in class_folders else "" for name in names]
