"""How folders, files and columns name the splits of a data set."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from pathlib import Path

from osal.errors import OsalError
from osal.utils.tables import SUFFIXES, is_osal_table

TRAIN_WORDS = ("train", "training", "trainval")
TEST_WORDS = ("test", "testing", "eval", "evaluation", "val", "valid", "validation", "dev")  # the most wanted first
WORD = re.compile(f"({'|'.join(TRAIN_WORDS + TEST_WORDS)})(?:set|data|dataset|images|list)?")
ILLUSTRATIONS = ("assets", "docs")  # a repository's pictures for its README
# What stands beside the splits of a data set, and is neither of them.
ASIDES = ("unlabeled", "unlabelled", "extra", "pool", "pred", "predict", "holdout", *ILLUSTRATIONS)
SPLIT_COLUMNS = ("split", "subset", "set", "partition", "usage", "phase", "dataset", "data_set", "data_split")
FLAG_COLUMNS = {  # the splits for false and for true
    "is_train": ("test", "train"),
    "is_training": ("test", "train"),
    "is_test": ("train", "test"),
    "is_val": ("train", "val"),
}
FLAGS = {"0": 0, "false": 0, "1": 1, "true": 1}


@lru_cache(maxsize=4096)
def split_word(name: str) -> str:
    """The word that makes a name a split's, as `train` in `seg_train` or `TrainSet`. It is empty if there is none."""
    matches = (WORD.fullmatch(word.lower()) for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))
    return next((match[1] for match in matches if match), "")


def is_train(name: str) -> bool:
    """Whether the name is a word for the training split."""
    return split_word(name) in TRAIN_WORDS


def is_test(name: str) -> bool:
    """Whether the name is a word for a split that can serve as the test set."""
    return split_word(name) in TEST_WORDS


def affix(name: str) -> str:
    """What a split's name shares with those of the other splits: `seg_` for `seg_train`."""
    return name.lower().replace(split_word(name), "", 1)


def path_word(path: str) -> str:
    """The split's word in the innermost part of a path that has one."""
    return next(filter(None, map(split_word, reversed(path.split("/")))), "")


def files_beside(path: Path) -> list[Path]:
    """The files that go with a training split's, as test.txt and val.txt do with train.txt."""
    if not is_train(path.stem):
        return []
    files = (file for file in path.parent.glob(f"*{path.suffix}") if is_test(file.stem))
    alike = sorted(file for file in files if affix(file.stem) == affix(path.stem) and file.is_file())
    return [file for file in alike if not (file.suffix in SUFFIXES and is_osal_table(file))]


def most_wanted(names: Collection[str], purpose: str) -> str:
    """The split to use among several of one kind. A plain name goes before one with more to it."""

    def rank(name: str) -> tuple[bool, int]:
        own = name.rstrip("/").rpartition("/")[2]
        return bool(affix(own)), (TRAIN_WORDS + TEST_WORDS).index(path_word(name))

    first, *others = sorted(sorted(names), key=rank)
    if others and rank(others[0]) == rank(first):
        raise OsalError(f"either {first} or {others[0]} could be the {purpose} set; name the right one plainly")
    return first


def split_column(header: Collection[str], cells_of: Callable[[str], Sequence[str]]) -> list[str] | None:
    """Each row's split, if a column gives it. An empty cell is a training row."""
    columns: dict[str, list[str]] = {}
    for name in SPLIT_COLUMNS:
        if name not in header:
            continue
        cells = [cell.strip() for cell in cells_of(name)]
        # The other names also serve other ends, so their cells must speak of splits.
        if name == "split" or any(map(split_word, set(cells))):
            columns[name] = _checked(cells)
    for name in sorted(FLAG_COLUMNS.keys() & header):
        flags = [cell.strip().lower() for cell in cells_of(name)]
        if set(flags) <= FLAGS.keys():
            columns[name] = [FLAG_COLUMNS[name][FLAGS[flag]] for flag in flags]
    if not columns:
        return None
    first, *others = columns
    for other in others:
        if list(map(is_train, columns[other])) != list(map(is_train, columns[first])):
            raise OsalError(f"the columns {first} and {other} disagree on the splits; remove one")
    return columns[first]


def _checked(cells: list[str]) -> list[str]:
    names = {cell: _split_name(cell) for cell in sorted(set(cells))}
    return [names[cell] for cell in cells]


def _split_name(cell: str) -> str:
    """One name for all the ways in which a split may be typed."""
    word = split_word(cell.lower())
    if word and not any(map(str.isalnum, affix(cell.lower()))):
        return word.removesuffix("ing")
    if word or cell.lower() in ASIDES:
        return cell.lower()
    if split_word(cell):  # only its capitals part the words
        return cell
    if cell:
        raise OsalError(f"no split named {cell.lower()!r}; choose from train, {', '.join(TEST_WORDS)}")
    return "train"
