"""Connections to SQLite whose errors are one line."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from osal.errors import OsalError

DATABASE = "osal.db"
CATALOGUE = "images.db"


@contextmanager
def connected(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            yield database
    except sqlite3.DatabaseError as error:
        hint = "; the disk may be full" if "I/O" in str(error) else ""
        raise OsalError(f"cannot use {path}: {error}{hint}") from None


def is_writable(folder: Path) -> bool:
    """Whether the store in this folder can be changed. SQLite needs the folder too, for its journal."""
    return os.access(folder, os.W_OK) and os.access(folder / DATABASE, os.W_OK)
