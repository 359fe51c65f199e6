"""Embeddings on disk, by the digest or the key of their image. The cache and projects both keep them through this."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from sqlite3 import Connection

import numpy as np

from osal.conventions import Array
from osal.storage.cache import Cache
from osal.storage.database import select

FLOAT32 = np.dtype("<f4")


class Vectors(Mapping[bytes, Array]):
    """Embeddings by key. They stay bytes until they are asked for, as an array for each would slow a large pool."""

    def __init__(self, packed: dict[bytes, bytes]) -> None:
        self._packed = packed

    def __getitem__(self, key: bytes) -> Array:
        return np.frombuffer(self._packed[key], FLOAT32)

    def __contains__(self, key: object) -> bool:
        return key in self._packed

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._packed)

    def __len__(self) -> int:
        return len(self._packed)

    def update(self, vectors: Mapping[bytes, Array]) -> None:
        """Add these vectors, in memory only."""
        self._packed.update(_packed(vectors))

    def stacked(self, keys: Sequence[bytes]) -> Array:
        """A new N x D array, with a row for each of these keys."""
        content = bytearray().join([self._packed[key] for key in keys])
        return np.frombuffer(content, FLOAT32).reshape(len(keys), -1)


@dataclass(frozen=True)
class DurableTable:
    """Bytes by key in a project's database. Unlike in a `Cache`, what cannot be read or written is an error."""

    name: str
    key_column: str
    reading: Callable[[], AbstractContextManager[Connection]]
    writing: Callable[[], AbstractContextManager[Connection]]

    def get(self, keys: Sequence[bytes] | None) -> dict[bytes, bytes]:
        """The values that it has for these keys, or all in the order in which they were added."""
        with self.reading() as database:
            return dict(select(database, self.name, self.key_column, keys))

    def put(self, values: Mapping[bytes, bytes]) -> None:
        """A key that is there already keeps its value, and its place in the order."""
        with self.writing() as database:
            database.executemany(f"INSERT OR IGNORE INTO {self.name} VALUES (?, ?)", values.items())


@dataclass(frozen=True)
class EmbeddingStore:
    """A float32 vector for each key. The table decides whether damage or a full disk is an error, or costs time."""

    table: Cache | DurableTable

    def get(self, keys: Sequence[bytes] | None = None) -> Vectors:
        """The vectors that it has for these keys, or all in the order in which they were added."""
        return Vectors(self.table.get(keys))

    def put(self, vectors: Mapping[bytes, Array]) -> None:
        """Keep all of these vectors, or none."""
        self.table.put(_packed(vectors))


def _packed(vectors: Mapping[bytes, Array]) -> dict[bytes, bytes]:
    return {key: np.asarray(vector, FLOAT32).tobytes() for key, vector in vectors.items()}
