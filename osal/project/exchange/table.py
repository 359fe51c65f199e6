"""Batches and answers as CSV."""

from collections.abc import Mapping
from pathlib import Path

from osal.errors import OsalError
from osal.project.answers import Issued
from osal.project.exchange.entry import Entry
from osal.utils.tables import LABEL_COLUMNS, PATH_COLUMNS, Table, write_csv

IMAGE_COLUMNS = ("id", *PATH_COLUMNS)


def write_batch(batch: Issued, paths: Mapping[str, str], out: Path) -> None:
    """The label is left empty, so that a suggestion cannot come back as an answer that nobody gave."""
    rows = (vars(each) | {"round": batch.round, "path": paths.get(each.id)} for each in batch.questions)
    write_csv(out, ("id", "label", "suggestion", "round", "path"), rows)


def entries(table: Table) -> list[Entry]:
    image, label = table.find(IMAGE_COLUMNS), table.find(LABEL_COLUMNS)
    if not (image and label):
        raise OsalError(f"expected the columns id and label, found {', '.join(table.header)}")
    return [
        Entry(where, row[image], row[label], image == "id", int(round) if round.isdecimal() else 0)
        for (where, row), round in zip(table.rows.items(), table.column(["round"]), strict=True)
        if row[label].strip()
    ]
