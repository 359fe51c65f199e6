import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from osal.conventions import UNLABELLED
from osal.data.images import Packed
from osal.data.readers import Reader
from osal.data.readers.arrays import embeddings_in, stacked
from osal.data.readers.folders import image_names
from osal.data.readers.named import TEST_SPLITS, from_names, typed
from osal.data.samples import Dataset, Samples
from osal.errors import OsalError, naming, needs_extra
from osal.utils.tables import LABEL_COLUMNS

Row = tuple[str, Any, str, str]  # id, image or embedding, class and split


class Parquet(Reader):
    """A Parquet file of images or embeddings, or a folder of such files, as Hugging Face stores data sets.

    In a folder, a file's path says which split it holds. The label is the column `label`, or the first ClassLabel.
    """

    def accepts(self, source: str) -> bool:
        return bool(_files(Path(source))) and not (Path(source).is_dir() and image_names(Path(source)))

    def read_all(self, source: str) -> Samples:
        return self._read(Path(source))[0]

    def read(self, source: str) -> Dataset:
        return from_names(*self._read(Path(source)))

    def _read(self, path: Path) -> tuple[Samples, list[str], list[str]]:
        rows = [row for file in _files(path) for row in _rows(file, file.relative_to(path).as_posix())]
        ids, items, names, splits = ([row[column] for row in rows] for column in range(4))
        with naming(path, ValueError, TypeError):
            is_images = all(isinstance(item, str | Packed) for item in items)
            array = np.array(items, object) if is_images else embeddings_in(stacked(items), "the embeddings")
            return Samples(np.array(ids, object), array, np.full(len(ids), UNLABELLED)), typed(names), splits


def _files(path: Path) -> list[Path]:
    # Where Hugging Face puts them; a search at any depth would walk every folder of images twice.
    folders = [path, *(child for child in path.glob("[!.]*") if child.name in ("data", "train", *TEST_SPLITS))]
    found = [path] if path.is_file() else [file for folder in folders for file in sorted(folder.glob("[!.]*.parquet"))]
    return [file for file in found if file.suffix.lower() == ".parquet"]


def _rows(file: Path, name: str) -> Iterator[Row]:
    try:
        import pyarrow as pa
        from pyarrow import parquet
    except ImportError:
        raise needs_extra("Parquet", "parquet") from None
    with naming(file, pa.ArrowException, OSError, ValueError):
        table = parquet.read_table(file, partitioning=None)
        metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
        features = metadata.get("info", {}).get("features", {})
        classes = {column: each["names"] for column, each in features.items() if "names" in each}
        images = [each.name for each in table.schema if pa.types.is_struct(each.type) and "bytes" in each.type.names]
        vectors = [
            each.name for each in table.schema if pa.types.is_floating(getattr(each.type, "value_type", pa.null()))
        ]
        if not (content := [*images, *vectors]):
            raise OsalError(f"expected a column of images or embeddings, found {', '.join(table.column_names)}")
        column = next((each for each in (*LABEL_COLUMNS, *classes) if each in table.column_names), None)
        labels = table[column].to_pylist() if column else [None] * len(table)
        items = table[content[0]].to_pylist() if images else table[content[0]].to_numpy()
        split = next((word for word in re.split(r"[^a-z]+", name.lower()) if word in TEST_SPLITS), "train")
        for row, (item, label) in enumerate(zip(items, labels, strict=True)):
            if images:
                item = item or {}
                is_path = not item.get("bytes") and item.get("path")
                item = (
                    str(file.parent / item["path"])
                    if is_path
                    else Packed(f"{file}, row {row}", item.get("bytes") or b"")
                )
            yield str(row) if name == "." else f"{name}/{row}", item, _class(label, classes.get(column)), split


def _class(label: Any, names: list[str] | None) -> str:
    if label in (None, -1):  # Hugging Face's mark for a missing label
        return ""
    if isinstance(label, list | dict) or (names and not 0 <= label < len(names)):
        raise OsalError(f"{label} is not one class")
    return names[label] if names else str(label).strip()
