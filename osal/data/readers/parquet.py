import json
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from osal.conventions import UNLABELLED
from osal.data.images import Packed
from osal.data.readers import Reader
from osal.data.readers.arrays import embeddings_in, stacked
from osal.data.readers.named import cell_text, from_names, typed
from osal.data.readers.scan import IMAGE, PARQUET, scan, walk
from osal.data.readers.splits import SPLIT_COLUMNS, TEST_WORDS, files_beside, path_word, split_column, split_word
from osal.data.samples import Dataset, Samples
from osal.data.summary import PassedOver
from osal.errors import OsalError, naming, needs_extra
from osal.utils.tables import LABEL_COLUMNS, column_name

MOST_STRAYS = 10  # pictures that a repository may hold for its README


class Parquet(Reader):
    """A Parquet file of images or embeddings, or a folder of such files, as Hugging Face stores data sets.

    A column such as `split`, or else a file's path in the folder, says which split a row is in. The label is the
    column `label`, or the first ClassLabel.
    """

    def accepts(self, source: str) -> bool:
        path = Path(source)
        if not path.is_dir():
            return path.is_file() and path.suffix.lower() == ".parquet"
        found = defaultdict[str, list[str]](list)
        for kind, name in walk(path):
            found[kind].append(name)
            if len(found[IMAGE]) > MOST_STRAYS:
                return False
        if not found[IMAGE]:
            return bool(found[PARQUET])
        files = [path / name for name in found[PARQUET] if Path(name).stem != "metadata"]
        return sum(map(_content_rows, files)) > 2 * len(found[IMAGE])

    def read_all(self, source: str) -> Samples:
        return self.survey(source)[0]

    def survey(self, source: str) -> tuple[Samples, PassedOver]:
        shards, passed_over = _shards(Path(source))
        return _samples(source, shards), passed_over

    def read(self, source: str) -> Dataset:
        shards, passed_over = _shards(Path(source))
        names: list[str] = []
        splits: list[str] = []
        for shard in shards:
            with naming(shard.file):
                names += shard.labels()
                splits += shard.splits()
        samples = _samples(source, shards)
        with naming(source):
            return replace(from_names(samples, typed(names), splits), passed_over=passed_over)


@dataclass(frozen=True)
class Shard:
    """One file. Its name is its path in the source's folder, and is empty if the file is the source."""

    file: Path
    name: str
    table: Any
    content: str  # the column of images or embeddings
    class_names: dict[str, list[str]]  # for each column of Hugging Face's type ClassLabel

    @classmethod
    def read(cls, file: Path, name: str) -> "Shard":
        """Read a file whole, and find its column of images or embeddings."""
        pa = _pyarrow()
        with naming(file, pa.ArrowException, OSError, ValueError):
            table = pa.parquet.read_table(file, partitioning=None)
            content = _content_column(table.schema)
            if not content:
                raise OsalError(f"expected a column of images or embeddings, found {', '.join(table.column_names)}")
            metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
        features = metadata.get("info", {}).get("features", {})
        class_names = {column_name(column): each["names"] for column, each in features.items() if "names" in each}
        table = table.rename_columns([column_name(column) for column in table.column_names])
        return cls(file, name, table, column_name(content), class_names)

    def ids(self) -> list[str]:
        """Each row's number, after the shard's name and a slash if it has a name."""
        prefix = f"{self.name}/" if self.name else ""
        return [f"{prefix}{row}" for row in range(len(self.table))]

    def items(self) -> list[Any]:
        """Each row's embedding, packed image or image's path."""
        column = self._column(self.content)
        if not _pyarrow().types.is_struct(column.type):
            return list(column.to_numpy())
        return [self._image(row, cell or {}) for row, cell in enumerate(column.to_pylist())]

    def labels(self) -> list[str]:
        """Each row's class by name, or an empty text."""
        class_labels = [name for name in self.class_names if name not in SPLIT_COLUMNS]
        wanted = ("label", "class", "category", *class_labels, *LABEL_COLUMNS)
        column = next((name for name in wanted if name in self.table.column_names), None)
        return self._cells(column) if column else [""] * len(self.table)

    def splits(self) -> list[str]:
        """Each row's split. A test split that the file's path names goes before any column."""
        word = path_word(self.name)
        if word in TEST_WORDS:
            return [word] * len(self.table)
        return split_column(self.table.column_names, self._cells) or ["train"] * len(self.table)

    def _column(self, name: str) -> Any:
        return self.table.column(self.table.column_names.index(name))

    def _cells(self, column: str) -> list[str]:
        names = self.class_names.get(column)
        return [_cell(value, names) for value in self._column(column).to_pylist()]

    def _image(self, row: int, cell: dict[str, Any]) -> str | Packed:
        if cell.get("path") and not cell.get("bytes"):
            return str(self.file.parent / cell["path"])
        return Packed(f"{self.file}, row {row}", cell.get("bytes") or b"")


def _shards(path: Path) -> tuple[list[Shard], PassedOver]:
    if path.is_file():
        beside = [file.name for file in files_beside(path)]
        return [Shard.read(path, "")], {"splits in other files": beside} if beside else {}
    found = scan(path)
    configs = defaultdict[str, list[str]](list)
    for name in sorted(found.passed_over.pop(PARQUET), key=lambda name: "/" in name):
        folders = [folder for folder in name.split("/")[:-1] if folder != "data" and not split_word(folder)]
        configs["/".join(folders)].append(name)
    if "" not in configs and len(configs) > 1:
        raise OsalError(f"{path} holds several data sets, in {' and '.join(configs)}; give one of those folders")
    names = configs.pop(min(configs))
    others = {"pictures beside the Parquet files": found.images, "other configurations": list(configs)}
    passed_over = found.passed_over | {kind: names for kind, names in others.items() if names}
    return [Shard.read(path / name, name) for name in names], passed_over


def _samples(source: str, shards: list[Shard]) -> Samples:
    ids = [name for shard in shards for name in shard.ids()]
    with naming(source, ValueError, TypeError):
        items = [item for shard in shards for item in shard.items()]
        are_images = all(isinstance(item, str | Packed) for item in items)
        array = np.array(items, object) if are_images else embeddings_in(stacked(items), "the embeddings")
    return Samples(np.array(ids, object), array, np.full(len(ids), UNLABELLED))


def _pyarrow() -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise needs_extra("Parquet", "parquet") from None
    return pyarrow


def _content_column(schema: Any) -> str | None:
    pa = _pyarrow()
    images = [each.name for each in schema if pa.types.is_struct(each.type) and "bytes" in each.type.names]
    vectors = [each.name for each in schema if pa.types.is_floating(getattr(each.type, "value_type", pa.null()))]
    return next(iter(images + vectors), None)


def _content_rows(file: Path) -> int:
    pa = _pyarrow()
    with naming(file, pa.ArrowException, OSError):
        return pa.parquet.read_metadata(file).num_rows if _content_column(pa.parquet.read_schema(file)) else 0


def _cell(value: Any, names: list[str] | None) -> str:
    if value in (None, -1):  # Hugging Face's mark for a missing label
        return ""
    if not names:
        return cell_text(value)
    if not isinstance(value, int) or not 0 <= value < len(names):
        raise OsalError(f"{value} is not one class")
    return names[value]
