"""CSV, as osal writes it and as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Mapping
from pathlib import Path

import charset_normalizer

from osal.errors import OsalError, first_line
from osal.files import write_csv
from osal.labeling.exchange.entry import Entry
from osal.labeling.ledger import Issued, plain

HEADER = re.compile(r'^(.*[,;\t])?[" ]*id[" ]*([,;\t].*)?$', re.IGNORECASE | re.MULTILINE)
Rows = dict[str, dict[str, str]]


def write_batch(batch: Issued, paths: Mapping[str, str], out: Path) -> None:
    """The label is left empty, so that a suggestion cannot come back as an answer that nobody gave."""
    rows = (vars(each) | {"round": batch.round, "path": paths.get(each.id)} for each in batch.questions)
    write_csv(out, ("id", "label", "suggestion", "round", "path"), rows)


def read_table(path: Path) -> tuple[list[str], Rows]:
    """The column names, and the rows below them by their numbers in a spreadsheet."""
    decoded = charset_normalizer.from_path(path, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    text = io.StringIO(str(decoded or ""), newline=None).read()
    if not (found := HEADER.search(text)):
        raise OsalError("expected a header row with the columns id and label")
    try:
        delimiter = csv.Sniffer().sniff(found[0], ",;\t").delimiter
        names, *rows = csv.reader(io.StringIO(text[found.start() :]), delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise OsalError(f"expected the columns id and label: {first_line(error)}") from None
    header, numbered = list(map(plain, names)), list(enumerate(rows, text.count("\n", 0, found.start()) + 2))
    for name in ("id", "label"):
        if header.count(name) > 1:
            raise OsalError(f"two columns are named {name}")
    for number, cells in numbered:
        if "".join(cells[len(header) :]).strip():
            raise OsalError(f"row {number} has more cells than the header")
    return header, {f"row {number}": dict(zip(header, cells, strict=False)) for number, cells in numbered}


def entries(header: list[str], rows: Rows) -> list[Entry]:
    if "label" not in header:
        raise OsalError(f"expected the columns id and label, found {', '.join(header)}")
    return [
        Entry(
            where, row.get("id", ""), row["label"], round=int(row["round"]) if row.get("round", "").isdecimal() else 0
        )
        for where, row in rows.items()
        if row.get("label", "").strip()
    ]
