"""Other tools' files."""

import json
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from osal.errors import OsalError, naming
from osal.project.exchange import cvat, label_studio, table
from osal.project.exchange.entry import Entry
from osal.utils.files import read_text
from osal.utils.tables import SUFFIXES, read_table


def read_entries(path: Path) -> list[Entry]:
    """The answers in a file, as written there."""
    suffix = path.suffix.lower()
    try:
        with naming(path, ValueError, OverflowError, ElementTree.ParseError, zipfile.BadZipFile, RecursionError):
            if suffix in (*SUFFIXES, ".txt"):
                found = read_table(path, table.IMAGE_COLUMNS)
                return label_studio.from_flat(found.rows) if "annotation_id" in found.header else table.entries(found)
            if suffix == ".json":
                return label_studio.from_json(json.loads(read_text(path)))
            if suffix in (".xml", ".zip"):
                return cvat.entries(path)
    except (KeyError, TypeError, AttributeError):
        raise OsalError(f"{path} is not laid out as Label Studio's or CVAT's exports are") from None
    raise OsalError(f"cannot read {path}: expected .csv, Label Studio's .json, CVAT's .xml or .zip, or class folders")
