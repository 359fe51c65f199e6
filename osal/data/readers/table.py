import posixpath
from pathlib import Path

import numpy as np

from osal.conventions import UNLABELLED
from osal.data.readers import Reader
from osal.data.readers.named import from_names, typed
from osal.data.samples import Dataset, Samples
from osal.errors import OsalError, naming
from osal.utils.tables import LABEL_COLUMNS, PATH_COLUMNS, SUFFIXES, Table, read_table


class PathTable(Reader):
    """A CSV file with the columns `path` and `label`, and optionally `split`. Paths start from the file's folder."""

    def accepts(self, source: str) -> bool:
        return source.lower().endswith(SUFFIXES) and Path(source).is_file()

    def read(self, source: str) -> Dataset:
        with naming(source):
            table = read_table(Path(source), PATH_COLUMNS)
            labels = labels_by_path(table)
            return from_names(_samples(source, list(labels)), list(labels.values()), table.column(["split"]))

    def read_all(self, source: str) -> Samples:
        with naming(source):
            return _samples(source, list(labels_by_path(read_table(Path(source), PATH_COLUMNS))))


def labels_by_path(table: Table) -> dict[str, str]:
    rows: dict[str, str] = {}
    for where, cell in zip(table.rows, table.column(PATH_COLUMNS), strict=True):
        if not cell:
            raise OsalError(f"{where} has no path")
        if (first := rows.setdefault(posixpath.normpath(cell.replace("\\", "/")), where)) != where:
            raise OsalError(f"{where}: {cell} is already in {first}")
    return dict(zip(rows, typed(table.column(LABEL_COLUMNS)), strict=True))


def _samples(source: str, ids: list[str]) -> Samples:
    paths = [str(Path(source).parent / name) for name in ids]
    return Samples(np.array(ids, object), np.array(paths, object), np.full(len(ids), UNLABELLED))
