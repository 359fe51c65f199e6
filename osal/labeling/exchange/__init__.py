"""Other tools' files."""

import json
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from osal.errors import OsalError, first_line
from osal.labeling.exchange import cvat, label_studio, table
from osal.labeling.exchange.entry import Entry


def read_entries(path: Path) -> list[Entry]:
    """The answers in a file, as written there."""
    suffix = path.suffix.lower()
    try:
        if suffix in (".csv", ".tsv", ".txt"):
            header, rows = table.read_table(path)
            return label_studio.from_flat(rows) if "annotation_id" in header else table.entries(header, rows)
        if suffix == ".json":
            return label_studio.from_json(json.loads(path.read_bytes()))
        if suffix in (".xml", ".zip"):
            return cvat.entries(path)
    except (OsalError, ValueError, ElementTree.ParseError, zipfile.BadZipFile, RecursionError) as error:
        raise OsalError(f"{path}: {first_line(error)}") from None
    except (KeyError, TypeError, AttributeError):
        raise OsalError(f"{path} is not laid out as Label Studio's or CVAT's exports are") from None
    raise OsalError(f"cannot read {path}: expected .csv, Label Studio's .json, CVAT's .xml or .zip, or class folders")
