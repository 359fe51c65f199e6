"""Batches and answers as CSV."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from osal.errors import OsalError
from osal.project.answers import Issued
from osal.project.exchange.columns import chosen
from osal.project.exchange.entry import Entry
from osal.project.exchange.remedies import FOR_FILES, Remedies
from osal.utils.tables import LABEL_COLUMNS, PATH_COLUMNS, Table, write_csv

BATCH_COLUMNS = ("id", "label", "suggestion", "round", "path")
IMAGE_COLUMNS = ("id", *PATH_COLUMNS, "image_id", "image_name")


def batch_rows(batch: Issued, paths: Mapping[str, str]) -> Iterator[dict[str, object]]:
    """The label is left empty, so that a suggestion cannot come back as an answer that nobody gave."""
    for each in batch.questions:
        yield {"id": each.id, "suggestion": each.suggestion, "round": batch.round, "path": paths.get(each.id)}


def write_batch(batch: Issued, paths: Mapping[str, str], out: Path) -> None:
    """Write the batch as CSV, with empty labels. `paths` has the file for each id."""
    write_csv(out, BATCH_COLUMNS, batch_rows(batch, paths))


def entries(
    table: Table, image_column: str | None, label_column: str | None, remedies: Remedies = FOR_FILES
) -> list[Entry]:
    """An entry for each row that has a label."""
    image = table.find([chosen(image_column, table.header)] if image_column else IMAGE_COLUMNS)
    if image is None:
        raise OsalError(f"expected the column id, found {', '.join(table.header)}; {remedies.no_image_column}")
    labels = _labels(table, image, label_column, remedies)
    rounds = table.column(["round"])
    paths = table.column([] if image_column else PATH_COLUMNS)
    found = []
    for (where, row), label, number, path in zip(table.rows.items(), labels, rounds, paths, strict=True):
        if label:
            entry = Entry(
                where, row[image], label, round=int(number) if number.isdecimal() else 0, cells=row, path=path
            )
            found.append(entry if image == "id" else entry.at(row[image]))
    return found


def _labels(table: Table, image: str, label_column: str | None, remedies: Remedies) -> list[str]:
    if label_column:
        return table.column([chosen(label_column, table.header)])
    if table.find(LABEL_COLUMNS):
        return table.column(LABEL_COLUMNS)
    labels = table.one_hot_labels(besides=(image, "split", *IMAGE_COLUMNS))
    if labels is None:
        found = ", ".join(table.header)
        raise OsalError(f"expected the columns id and label, found {found}; {remedies.no_label_column}")
    return labels
