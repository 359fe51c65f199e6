import posixpath
from collections.abc import Callable
from pathlib import Path

import numpy as np

from osal.conventions import UNLABELLED
from osal.data.readers import Reader
from osal.data.readers.locating import locate
from osal.data.readers.named import from_names, typed
from osal.data.readers.splits import FLAG_COLUMNS, SPLIT_COLUMNS, files_beside, is_test, split_column
from osal.data.samples import Dataset, Samples
from osal.errors import OsalError, naming
from osal.utils.outputs import PREDICTION_COLUMNS
from osal.utils.tables import LABEL_COLUMNS, PATH_COLUMNS, SUFFIXES, Table, read_table

IMAGE_COLUMNS = (*PATH_COLUMNS, "image_id", "image_name", "img_name", "id_code", "id")


class PathTable(Reader):
    """A CSV file with the columns `path` and `label`, and optionally `split`; train.csv brings test.csv with it.

    Paths start from the file's folder, or from a folder below it. As on Kaggle, an `id` without an extension may stand
    for the path. As in Roboflow's files, a column of 0 and 1 for each class may stand for the label.
    """

    def accepts(self, source: str) -> bool:
        return source.lower().endswith(SUFFIXES) and Path(source).is_file()

    def read(self, source: str) -> Dataset:
        return from_tables(Path(source), lambda file: read_table(file, IMAGE_COLUMNS))

    def read_all(self, source: str) -> Samples:
        with naming(source):
            return all_in_table(Path(source), read_table(Path(source), IMAGE_COLUMNS))


def from_tables(path: Path, read: Callable[[Path], Table]) -> Dataset:
    """The data set in a table, with the test splits in the files beside it unless it names splits itself."""
    with naming(path):
        table = read(path)
        if PREDICTION_COLUMNS.issubset(table.header):
            raise OsalError("it holds osal's predictions, which are no labels")
        own_splits = splits_in(table)
        splits = own_splits or ["train"] * len(table.rows)
        paths = _located(path, table, own_splits)
        names = _labels_in(table)
    test_files = [] if own_splits else files_beside(path)
    for file in test_files:
        with naming(file):
            table = read(file)
            splits += [file.stem] * len(table.rows)
            paths += _located(file, table, None)
            names += _labels_in(table)
    with naming(path):
        return from_names(_samples(path.parent, paths), typed(names), splits)


def all_in_table(path: Path, table: Table) -> Samples:
    """Every image that a table names, without labels."""
    try:
        splits = splits_in(table)
    except OsalError:  # here the splits only help to find the images
        splits = None
    return _samples(path.parent, _located(path, table, splits))


def paths_in(table: Table) -> list[str]:
    """Each row's path, with forward slashes. A missing or repeated one is refused."""
    rows: dict[str, str] = {}
    for where, cell in zip(table.rows, table.column(IMAGE_COLUMNS), strict=True):
        if not cell:
            raise OsalError(f"{where} has no path")
        first = rows.setdefault(posixpath.normpath(cell.replace("\\", "/")), where)
        if first != where:
            raise OsalError(f"{where}: {cell} is already in {first}")
    return list(rows)


def splits_in(table: Table) -> list[str] | None:
    """Each row's split, or None if no column gives it."""
    return split_column(table.header, lambda name: table.column([name]))


def _labels_in(table: Table) -> list[str]:
    if table.find(LABEL_COLUMNS):
        return table.column(LABEL_COLUMNS)
    besides = (*IMAGE_COLUMNS, *SPLIT_COLUMNS, *FLAG_COLUMNS)
    others = [name for name in table.header if name and name not in besides]
    if len(others) == 1 and not table.find(PATH_COLUMNS):  # Kaggle's `id,breed`
        return table.column(others)
    return table.one_hot_labels(besides) or [""] * len(table.rows)


def _located(path: Path, table: Table, splits: list[str] | None) -> list[str]:
    of_file = path.stem if is_test(path.stem) else "train"
    return locate(path.parent, paths_in(table), splits or [of_file] * len(table.rows))


def _samples(folder: Path, ids: list[str]) -> Samples:
    paths = [str(folder / name) for name in ids]
    return Samples(np.array(ids, object), np.array(paths, object), np.full(len(ids), UNLABELLED))
