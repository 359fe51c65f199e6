"""Which files a project has met, and their embeddings. It holds no answer, and grows back if it is deleted."""

import shutil
import sqlite3
import tempfile
from collections.abc import Collection, Iterator, Mapping, Set
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from osal.errors import OsalError
from osal.storage.database import CATALOGUE, connected, is_writable
from osal.storage.embeddings import DurableTable, EmbeddingStore

SCHEMA = """
CREATE TABLE IF NOT EXISTS files (id TEXT PRIMARY KEY, stamp TEXT, digest BLOB, problem TEXT, present INTEGER);
CREATE TABLE IF NOT EXISTS vectors (digest BLOB NOT NULL UNIQUE, vector BLOB NOT NULL);
"""


class File(NamedTuple):
    """It has a digest or a problem. `stamp` changes when its content may have, and is empty if it cannot be trusted."""

    id: str
    stamp: bytes
    digest: bytes | None
    problem: str | None = None
    present: bool = True


class Catalogue:
    """That of a read-only project goes on in a temporary copy as soon as something has to be written."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder / CATALOGUE
        self._scratch: tempfile.TemporaryDirectory[str] | None = None

    def files(self) -> dict[str, File]:
        """Also those that are gone, as a batch that is out may know an image by its old name."""
        with self._database() as database:
            return {row[0]: File._make(row) for row in database.execute("SELECT * FROM files ORDER BY id")}

    def embedded(self) -> list[tuple[str, bytes]]:
        """The id and the digest of each file that is there and embedded, in order."""
        statement = "SELECT id, digest FROM files WHERE present AND digest IN (SELECT digest FROM vectors) ORDER BY id"
        with self._database() as database:
            return database.execute(statement).fetchall()

    def unreadable(self) -> dict[str, str]:
        """The problem with each file that is there and has one."""
        with self._database() as database:
            return dict(database.execute("SELECT id, problem FROM files WHERE present AND problem != '' ORDER BY id"))

    def digests(self) -> set[bytes]:
        """The digests of the images whose embeddings are stored."""
        with self._database() as database:
            return {digest for (digest,) in database.execute("SELECT digest FROM vectors")}

    @property
    def embeddings(self) -> EmbeddingStore:
        """Those of the files, by digest."""
        return EmbeddingStore(DurableTable("vectors", "digest", self._database, partial(self._database, writing=True)))

    def require_width(self, width: int) -> None:
        """Refuse embeddings that could not stand beside those that it holds."""
        with self._database() as database:
            row = database.execute("SELECT length(vector) / 4 FROM vectors").fetchone()
        if row and row[0] != width:
            raise OsalError(f"{self.folder} holds embeddings of width {row[0]}, not {width}")

    def add_files(self, files: Collection[File]) -> None:
        """Store these files, each in place of an earlier one with its id."""
        if files:
            with self._database(writing=True) as database:
                database.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)", files)

    def mark_present(self, ids: Set[str], files: Mapping[str, File]) -> None:
        """Note that of these files, the ones with these ids are there and the others have gone."""
        changes = [(name in ids, name) for name, file in files.items() if file.present != (name in ids)]
        if changes:
            with self._database(writing=True) as database:
                database.executemany("UPDATE files SET present = ? WHERE id = ?", changes)

    @contextmanager
    def _database(self, *, writing: bool = False) -> Iterator[sqlite3.Connection]:
        if not self._scratch and (writing or not self._path.exists()) and not is_writable(self.folder):
            self._scratch = tempfile.TemporaryDirectory(prefix="osal-")
            copy = Path(self._scratch.name, CATALOGUE)
            if self._path.exists():
                shutil.copyfile(self._path, copy)
            self._path = copy
        with connected(self._path) as database, database:
            database.executescript(SCHEMA)
            yield database
