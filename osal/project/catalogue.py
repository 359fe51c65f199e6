"""Which files a project has met, and their embeddings. It holds no answer, and grows back if it is deleted."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from osal.conventions import Array
from osal.errors import OsalError
from osal.storage.store import connected

DATABASE = "images.db"
SCHEMA = """
CREATE TABLE IF NOT EXISTS files (id TEXT PRIMARY KEY, stamp TEXT, digest BLOB, problem TEXT, present INTEGER);
CREATE TABLE IF NOT EXISTS vectors (digest BLOB NOT NULL UNIQUE, vector BLOB NOT NULL);
"""


class File(NamedTuple):
    """It has a digest or a problem. `stamp` changes when its content may have."""

    id: str
    stamp: str
    digest: bytes | None
    problem: str | None = None
    present: bool = True


@dataclass(frozen=True)
class Catalogue:
    folder: Path

    def files(self) -> dict[str, File]:
        """Also those that are gone, as a batch that is out may know an image by its old name."""
        with self._database() as database:
            return {row[0]: File._make(row) for row in database.execute("SELECT * FROM files ORDER BY id")}

    def digests(self) -> set[bytes]:
        with self._database() as database:
            return {digest for (digest,) in database.execute("SELECT digest FROM vectors")}

    def vectors(self, digests: list[bytes]) -> Array:
        with self._database() as database:
            vectors = dict(database.execute("SELECT digest, vector FROM vectors"))
        return np.frombuffer(bytearray().join(vectors[digest] for digest in digests), "<f4").reshape(len(digests), -1)

    def add(self, files: Iterable[File], vectors: Mapping[bytes, Array]) -> None:
        with self._database() as database:
            (stored,) = database.execute("SELECT length(vector) / 4 FROM vectors").fetchone() or (None,)
            if stored and (others := {len(vector) for vector in vectors.values()} - {stored}):
                raise OsalError(f"{self.folder} holds embeddings of width {stored}, not {others.pop()}")
            rows = ((digest, vector.astype("<f4").tobytes()) for digest, vector in vectors.items())
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
            database.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)", files)

    def mark_present(self, ids: Set[str]) -> None:
        changes = [(name in ids, name) for name, file in self.files().items() if file.present != (name in ids)]
        with self._database() as database:
            database.executemany("UPDATE files SET present = ? WHERE id = ?", changes)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with connected(self.folder / DATABASE) as database, database:
            database.executescript(SCHEMA)
            yield database
