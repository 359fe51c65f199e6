"""Files that label the images in their folder: Hugging Face's, Roboflow's and Tiny-ImageNet's."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from osal.data.readers.named import cell_text, typed
from osal.data.readers.splits import FLAG_COLUMNS, SPLIT_COLUMNS
from osal.data.readers.table import paths_in, splits_in
from osal.errors import OsalError, naming, needs_extra
from osal.utils.files import read_lines, read_text
from osal.utils.tables import LABEL_COLUMNS, PATH_COLUMNS, Table, column_name, read_table

NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet", "_classes.csv", "val_annotations.txt")
WANTED_COLUMNS = {"file_name", *LABEL_COLUMNS, *SPLIT_COLUMNS, *FLAG_COLUMNS}


@dataclass(frozen=True)
class Labels:
    """The class and perhaps the split of each image, by its path from the label file's folder."""

    classes: dict[str, str]
    splits: dict[str, str]


def read_labels(folder: Path) -> Labels | None:
    """What the folder's label files say, if it has any with labels in them."""
    found = {}
    for path in filter(Path.is_file, map(folder.joinpath, NAMES)):
        with naming(path, ValueError, AttributeError):
            labels = _read(path)
        if labels:
            found[path.name] = labels
    if not found:
        return None
    first, *others = found
    for other in others:
        if found[other] != found[first]:
            raise OsalError(f"{folder / first} and {other} disagree on the labels; remove one")
    return found[first]


def _read(path: Path) -> Labels | None:
    if path.name == "val_annotations.txt":
        rows = (line.split("\t") for line in read_lines(path).values())
        return Labels({f"images/{image}": label for image, label, *_ in rows}, {})
    if path.name == "_classes.csv":
        table = read_table(path, PATH_COLUMNS)
        names = table.one_hot_labels()
        if names is None:
            raise OsalError("expected a column for each class, with 0 or 1 in every cell")
    else:
        table = _metadata(path)
        if not (table.find(["file_name"]) and table.find(LABEL_COLUMNS)):
            return None
        names = table.column(LABEL_COLUMNS)
    paths = paths_in(table)
    return Labels(dict(zip(paths, typed(names), strict=True)), dict(zip(paths, splits_in(table) or (), strict=False)))


def _metadata(path: Path) -> Table:
    if path.suffix == ".jsonl":
        lines = {f"line {number}": line for number, line in read_lines(path).items()}
        return _from_records({where: _json_record(line, where) for where, line in lines.items()})
    if path.suffix == ".parquet":
        return _from_records({f"row {row}": record for row, record in enumerate(_parquet_records(path))})
    if re.search("file[_ ]name", read_text(path), re.IGNORECASE):
        return read_table(path, ["file_name"])
    return Table([], {})


def _json_record(line: str, where: str) -> dict[str, object]:
    with naming(where, ValueError, TypeError):
        return dict(json.loads(line, parse_int=str))


def _parquet_records(path: Path) -> list[dict[str, object]]:
    try:
        from pyarrow import parquet
    except ImportError:
        raise needs_extra("Parquet", "parquet") from None
    columns = [name for name in parquet.read_schema(path).names if column_name(name) in WANTED_COLUMNS]
    return list(parquet.read_table(path, columns=columns, partitioning=None).to_pylist())


def _from_records(records: Mapping[str, Mapping[str, object]]) -> Table:
    keys = dict.fromkeys(key for record in records.values() for key in record)
    header = [name for name in dict.fromkeys(map(column_name, keys)) if name in WANTED_COLUMNS]
    rows = {}
    for where, record in records.items():
        values = {column_name(key): value for key, value in record.items()}
        with naming(where):
            rows[where] = {name: cell_text(values.get(name)) for name in header}
    return Table(header, rows)
