"""Other tools' files."""

import json
import re
import zipfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from osal.errors import OsalError, naming
from osal.project.exchange import cvat, label_studio_exports, table
from osal.project.exchange.entry import Entry
from osal.utils.files import read_text
from osal.utils.tables import SUFFIXES, column_name, read_table


def read_entries(path: Path, *, image_column: str | None = None, label_column: str | None = None) -> list[Entry]:
    """The answers in a file, as written there. Several classes for one image give several entries.

    Args:
        path: A table, an export of Label Studio, or one of CVAT.
        image_column: The column that names the image, or that key of a Label Studio task's data.
        label_column: The column that holds the answer, or that control of Label Studio's labelling config.
    """
    suffix = path.suffix.lower()
    try:
        with naming(path, ValueError, OverflowError, ElementTree.ParseError, zipfile.BadZipFile, RecursionError):
            if suffix in (*SUFFIXES, ".txt"):
                return _from_table(path, image_column, label_column)
            if suffix == ".json":
                return label_studio_exports.from_json(_json_in(path), image_column, label_column)
            if suffix in (".xml", ".zip"):
                return cvat.entries(path, image_column, label_column)
    except (KeyError, TypeError, AttributeError):
        raise OsalError(f"{path} is not laid out as Label Studio's or CVAT's exports are") from None
    raise OsalError(f"cannot read {path}: expected .csv, Label Studio's .json, CVAT's .xml or .zip, or class folders")


def _json_in(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise OsalError(f"it is not valid JSON, at line {error.lineno}, column {error.colno}") from None


def _from_table(path: Path, image_column: str | None, label_column: str | None) -> list[Entry]:
    named = [re.escape(column_name(title)) for title in (image_column, label_column) if title]
    found = read_table(path, [*table.IMAGE_COLUMNS, "annotation_id", *named])
    if label_studio_exports.is_flat_export(found.header):
        return label_studio_exports.from_flat(found.rows, image_column, label_column)
    return table.entries(found, image_column, label_column)
