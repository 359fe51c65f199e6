"""What is slow to work out, kept on disk. Losing any of it costs only time."""

import io
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from osal.conventions import Array
from osal.storage.database import select
from osal.utils.files import cache_folder

DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


@dataclass(frozen=True)
class Cache:
    """Bytes by key. What is damaged counts as missing, and what cannot be written is not kept."""

    name: str

    def get(self, keys: Sequence[bytes] | None) -> dict[bytes, bytes]:
        """The sound values that it has for these keys, or all of them."""
        found: dict[bytes, bytes] = {}
        with suppress(sqlite3.Error, OSError, TypeError), self._database() as database:
            for key, value, checksum in select(database, "kept", "key", keys):
                if zlib.crc32(value, zlib.crc32(key)) == checksum:
                    found[key] = value
        return found

    def put(self, values: Mapping[bytes, bytes]) -> None:
        """Keep each value under its key. A failure to write is passed over, as a cache can be made again."""
        rows = [(key, value, zlib.crc32(value, zlib.crc32(key))) for key, value in values.items()]
        with suppress(sqlite3.Error, OSError, OverflowError), self._database() as database, database:
            database.executemany("INSERT OR REPLACE INTO kept VALUES (?, ?, ?)", rows)

    def arrays(self, key: bytes, version: bytes, work: Callable[[], Sequence[Array]]) -> Sequence[Array]:
        """The work's result, unless this version of it is kept. It takes the place of any other."""
        kept = self.get([key]).get(key, b"")
        if kept.startswith(version):
            return list(np.load(io.BytesIO(kept.removeprefix(version))).values())
        arrays = work()
        packed = io.BytesIO()
        np.savez(packed, *arrays)
        self.put({key: version + packed.getvalue()})
        return arrays

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        path = cache_folder("kept") / f"{self.name}.db"
        try:
            with closing(sqlite3.connect(path, timeout=60)) as database:
                database.execute("PRAGMA synchronous = OFF")  # the checksums catch what a power cut breaks
                database.execute("CREATE TABLE IF NOT EXISTS kept (key BLOB PRIMARY KEY, value BLOB, checksum INTEGER)")
                yield database
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in DAMAGE:
                path.unlink(missing_ok=True)
            raise
