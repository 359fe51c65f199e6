"""Connections to SQLite whose errors are one line."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from osal.errors import OsalError

DATABASE = "osal.db"
CATALOGUE = "images.db"
KEYS_AT_ONCE = 900  # older builds of SQLite take 999 parameters


@contextmanager
def connected(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection that is closed afterwards. SQLite's errors in the body become an `OsalError`."""
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            yield database
    except sqlite3.DatabaseError as error:
        hint = "; the disk may be full" if "I/O" in str(error) else ""
        raise OsalError(f"cannot use {path}: {error}{hint}") from None


def select(database: sqlite3.Connection, table: str, column: str, keys: Sequence[bytes] | None) -> Iterator[Any]:
    """The rows that have one of these keys in the column, or all rows in the order in which they were added."""
    if keys is None:
        yield from database.execute(f"SELECT * FROM {table} ORDER BY rowid")
        return
    for start in range(0, len(keys), KEYS_AT_ONCE):
        some = keys[start : start + KEYS_AT_ONCE]
        yield from database.execute(f"SELECT * FROM {table} WHERE {column} IN ({placeholders(len(some))})", some)


def placeholders(count: int) -> str:
    """The question marks for so many parameters of a query, such as `?,?,?`."""
    return ",".join("?" * count)


def is_writable(folder: Path) -> bool:
    """Whether the store in this folder can be changed. SQLite needs the folder too, for its journal."""
    return os.access(folder, os.W_OK) and os.access(folder / DATABASE, os.W_OK)
