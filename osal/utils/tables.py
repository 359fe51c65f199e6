"""CSV, as osal writes it and as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from osal.errors import OsalError, first_line
from osal.utils.files import read_text, replacing
from osal.utils.outputs import is_output_table

if TYPE_CHECKING:
    from pandas import DataFrame

SUFFIXES = (".csv", ".tsv")
PATH_COLUMNS = ("file_name", "path", "filepath", "file_path", "image_path", "filename", "file", "image")
LABEL_COLUMNS = ("label", "class", "category", "labels", "class_name", "label_name")
MARKS = {"0": False, "0.0": False, "1": True, "1.0": True}


@dataclass(frozen=True)
class Table:
    """Names are in lower case, with _ for a space. Rows go by their numbers in a spreadsheet; none is empty."""

    header: list[str]
    rows: dict[str, dict[str, str]]
    titles: dict[str, str] = field(default_factory=dict)  # each name as the file spells it

    def find(self, names: Sequence[str]) -> str | None:
        """The first of these columns that it has."""
        name = next((name for name in names if name in self.header), None)
        if name and self.header.count(name) > 1:
            raise OsalError(f"two columns are named {name}")
        return name

    def column(self, names: Sequence[str]) -> list[str]:
        """The cells under the first of these names; empty ones if it has none."""
        name = self.find(names)
        return [row[name].strip() if name else "" for row in self.rows.values()]

    def one_hot_labels(self, besides: Sequence[str] = ("id", "split", *PATH_COLUMNS)) -> list[str] | None:
        """Each row's class, where the columns `besides` these are classes that hold 0 or 1, as in Roboflow's files.

        A row without a 1 has an empty label. The result is None for a table of another form.
        """
        columns = {name: self.column([name]) for name in self.header if name and name not in besides}
        fewest_marks = min((sum(cell in MARKS for cell in cells) for cells in columns.values()), default=0)
        if len(columns) < 2 or fewest_marks <= len(self.rows) / 2:
            return None
        columns.pop("unlabeled", None)  # Roboflow's column for images without a class
        labels = []
        for row, where in enumerate(self.rows):
            for name, cells in columns.items():
                if cells[row] not in MARKS:
                    raise OsalError(f"{where} has {cells[row]!r} under {name}, where 0 or 1 is expected")
            marked = [self.titles.get(name, name) for name, cells in columns.items() if MARKS[cells[row]]]
            if len(marked) > 1:
                raise OsalError(f"{where} is both {marked[0]!r} and {marked[1]!r}, but an image has one class")
            labels.append(marked[0] if marked else "")
        return labels


def column_name(title: str) -> str:
    """A column's title in lower case, with _ between its words."""
    return "_".join(title.lower().split())


def read_table(path: Path, names: Sequence[str]) -> Table:
    """The header is the first row with a cell that is one of `names`; a title may stand above it."""
    text = read_text(path)
    cell = "|".join(names).replace("_", "[_ ]")
    found = re.search(rf'^(.*[,;\t])?[" ]*({cell})[" ]*([,;\t].*)?$', text, re.IGNORECASE | re.MULTILINE)
    if not found:
        raise OsalError(f"expected a header row with a column named {' or '.join(names[:2])}")
    try:
        beside = (found[1] or "")[-1:] + (found[3] or "")[:1]
        delimiter = csv.Sniffer().sniff(found[0], beside).delimiter if beside else "\t"
        lines = text[found.start() :]
        first, *rows = csv.reader(io.StringIO(lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    except csv.Error as error:
        raise OsalError(f"cannot read it as a table; is a quotation mark unpaired? ({first_line(error)})") from None
    titles = [title.strip() for title in first]
    header = [column_name(title) for title in titles]
    filled = {}
    for number, cells in enumerate(rows, text.count("\n", 0, found.start()) + 2):
        if "".join(cells[len(header) :]).strip():
            raise OsalError(f"row {number} has more cells than the header")
        if "".join(cells).strip():
            filled[f"row {number}"] = dict(zip(header, cells + [""] * len(header), strict=False))
    return Table(header, filled, dict(zip(header, titles, strict=True)))


def is_osal_table(path: Path) -> bool:
    """Whether a file, under any extension, holds osal's predictions or one of its batches."""
    try:
        return is_output_table(read_table(path, ["id"]).header)
    except OsalError:
        return False


def data_frame(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> "DataFrame":
    """A DataFrame with exactly these columns, also where there are no rows."""
    import pandas  # slow to import, and no command needs it

    return pandas.DataFrame(list(rows), columns=list(columns))


def write_csv(
    path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]], *, for_spreadsheet: bool = True
) -> None:
    """Write UTF-8, whole or not at all. For a spreadsheet, text that looks like a formula is escaped."""
    written = _as_text if for_spreadsheet else lambda cell: cell
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([written(row.get(column)) for column in columns] for row in rows)


def _as_text(cell: object) -> object:
    """Keep a spreadsheet from running a file or class name as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
