"""Which folders of a source are its splits, which are its classes, and which only wrap those."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from osal.data.readers.metadata import Labels, read_labels
from osal.data.readers.named import class_key
from osal.data.readers.splits import ASIDES, ILLUSTRATIONS, affix, is_test, is_train, split_word
from osal.errors import OsalError

CONTAINERS = ("images", "image", "imgs", "img", "data", "jpg", "png")


@dataclass(eq=False)
class Folder:
    """A folder with images in it or below it."""

    path: Path
    prefix: str = ""  # the path from the source, with a slash at its end
    loose: int = 0
    total: int = 0
    children: dict[str, "Folder"] = field(default_factory=dict)

    @classmethod
    def tree(cls, root: Path, images: Iterable[str]) -> "Folder":
        """The root, with every folder on the way to these images and its counts."""
        top = cls(root)
        for path, count in Counter(name.rpartition("/")[0] for name in images).items():
            folder = top
            folder.total += count
            for name in filter(None, path.split("/")):
                if name not in folder.children:
                    folder.children[name] = cls(folder.path / name, f"{folder.prefix}{name}/")
                folder = folder.children[name]
                folder.total += count
            folder.loose += count
        return top

    @cached_property
    def labels(self) -> Labels | None:
        """What the folder's label files say, or None if it has none with labels."""
        return read_labels(self.path)

    def wrapped(self, classes: Collection[str]) -> "Folder | None":
        """The one folder that holds the data, where there is nothing else to speak of, and it is no class."""
        names = [name for name in self.children if name.lower() not in ILLUSTRATIONS]
        if len(names) != 1 or class_key(names[0]) in classes:
            return None
        child = self.children[names[0]]
        return child if child.total > self.total / 2 else None

    def holding_classes(self, classes: Collection[str] = ()) -> "Folder | None":
        """This folder or one that it wraps, whichever has a label file or several class folders."""
        if self.labels:
            return self
        child = self.wrapped(classes)
        inner = child.holding_classes(classes) if child else None
        if inner:
            return inner
        has_classes = len(self.children) > 1 or any(class_key(name) in classes for name in self.children)
        return self if has_classes and self.loose < self.total / 2 else None

    def class_folders(self, classes: Collection[str]) -> Collection[str]:
        """Its children, unless it has just one with a name such as `images`, which is no class."""
        if len(self.children) == 1:
            (name,) = self.children
            if class_key(name) not in classes and (name.lower() in CONTAINERS or split_word(name)):
                return ()
        return self.children.keys()

    def class_keys(self) -> set[str]:
        """The `class_key` of each class folder, here or in the folder below that holds the classes."""
        holder = self.holding_classes() or self
        return set(map(class_key, holder.class_folders(())))


def find_splits(folder: Folder, classes: Collection[str] = ()) -> Folder | None:
    """The folder whose children are the splits, if there is one. `classes` are keys of names that are no splits."""
    if _has_test_split(folder) or _has_training_split_only(folder, classes):
        return folder
    child = folder.wrapped(classes)
    if child:
        return find_splits(child, classes)
    if has_splits_in_classes(folder):
        return None
    nested = list(_nested_splits(folder))
    if len(nested) > 1:
        raise OsalError(f"it holds several data sets, in {nested[0].prefix} and {nested[1].prefix}; give one of them")
    if nested:
        return nested[0]
    _refuse_test_split_alone(folder)
    return None


def has_splits_in_classes(folder: Folder) -> bool:
    """Whether the layout is CLASS/train and CLASS/test."""
    children = folder.children.values()
    if len(children) < 2 or any(child.loose or not all(map(split_word, child.children)) for child in children):
        return False
    splits = [split for child in children for split in child.children.values()]
    return any(map(_has_test_split, children)) and not any(split.holding_classes() for split in splits)


def _has_test_split(folder: Folder) -> bool:
    """Whether it has a training and a test split. The classes `bullet_train` and `test_tube` are no such pair."""
    only_splits = all(split_word(name) or name.lower() in ASIDES for name in folder.children)
    tests = [name for name in folder.children if is_test(name)]
    for train in filter(is_train, folder.children):
        inside = folder.children[train]
        is_labelled = inside.holding_classes() or folder.labels
        for test in tests:
            are_alike = affix(train) == affix(test)
            if are_alike and (only_splits or is_labelled):
                return True
            if is_labelled and (only_splits or inside.class_keys() & folder.children[test].class_keys()):
                return True
    return False


def _has_training_split_only(folder: Folder, classes: Collection[str]) -> bool:
    """Whether train/ is a split, and not the class of things on rails."""
    names = [name for name in folder.children if is_train(name) and class_key(name) not in classes]
    plain = next((name for name in names if not affix(name)), None)
    if not plain:
        return False
    others = [name for name in folder.children if name not in names and name.lower() not in ASIDES]
    if not others:
        return True
    holder = folder.children[plain].holding_classes()
    if holder and not holder.labels:
        raise OsalError(
            f"{folder.prefix}{plain}/ could be the training split, or a class like {folder.prefix}{others[0]}/;"
            " give it as the source if it is the split, and rename it if it is a class"
        )
    return holder is not None


def _nested_splits(folder: Folder) -> Iterator[Folder]:
    for child in folder.children.values():
        trains = [each for name, each in child.children.items() if is_train(name)]
        is_alone = len(child.children) == 1 and trains and not affix(trains[0].path.name)
        if _has_test_split(child) or (is_alone and trains[0].holding_classes()):
            yield child
        else:
            yield from _nested_splits(child)


def _refuse_test_split_alone(folder: Folder) -> None:
    """Beside a folder with the same classes, test/ is a split, and the other must not be taken for a class."""
    for name in filter(is_test, folder.children):
        test = folder.children[name]
        for other in folder.children.values():
            if other is not test and len(test.class_keys() & other.class_keys()) > 1:
                raise OsalError(f"{test.prefix} looks like a split beside {other.prefix}, but no folder is named train")
