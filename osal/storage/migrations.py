"""The store's tables, and the step from each format to the next. A new store takes the same steps as an old one."""

import itertools
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from osal.errors import OsalError
from osal.storage.database import CATALOGUE, DATABASE, connected, is_writable

FORMAT = 2
FORMAT_1 = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE proposals (round INTEGER PRIMARY KEY, ids TEXT NOT NULL, state TEXT NOT NULL, notes TEXT NOT NULL)",
    """CREATE TABLE answers (
        sequence INTEGER PRIMARY KEY, round INTEGER NOT NULL, id TEXT NOT NULL, digest BLOB NOT NULL,
        answer TEXT NOT NULL, source TEXT NOT NULL
    )""",
    "CREATE TABLE metrics (round INTEGER PRIMARY KEY, value TEXT NOT NULL)",
)
FORMAT_2 = (
    "ALTER TABLE answers ADD COLUMN event INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE answers ADD COLUMN role TEXT NOT NULL DEFAULT ''",
)
FORMAT_2_PROJECT = (
    """CREATE TABLE events (
        number INTEGER PRIMARY KEY, kind TEXT NOT NULL, time TEXT, author TEXT NOT NULL DEFAULT '',
        note TEXT NOT NULL DEFAULT '{}', undoes INTEGER
    )""",
    "CREATE TABLE pictures (digest BLOB PRIMARY KEY, picture BLOB, key BLOB NOT NULL) WITHOUT ROWID",
    "CREATE INDEX by_picture ON pictures (picture)",
    "CREATE TABLE former_names (id TEXT, key BLOB, PRIMARY KEY (id, key)) WITHOUT ROWID",
    "CREATE TABLE embeddings (key BLOB NOT NULL UNIQUE, vector BLOB NOT NULL)",
    "CREATE TABLE listings (hash BLOB NOT NULL UNIQUE, content BLOB NOT NULL)",
    "CREATE TABLE outputs (name TEXT NOT NULL UNIQUE, note TEXT NOT NULL, listing BLOB NOT NULL, labels BLOB NOT NULL)",
)
# Format 1 was written before these settings existed, and behaved as these values do.
FORMAT_1_SETTINGS = {"separate_copies": False, "bit_depth": 16}
FORMAT_1_PROJECT_SETTINGS = {"threshold": "f1", "spot_checks": 0.25, "defer_duplicates": True}


def create_tables(database: sqlite3.Connection, *, for_project: bool = False) -> None:
    """Give an empty database the tables of the current format."""
    with database:
        database.execute("BEGIN")
        for statement in (*FORMAT_1, *FORMAT_2, *(FORMAT_2_PROJECT if for_project else ())):
            database.execute(statement)
        database.execute(f"PRAGMA user_version = {FORMAT}")


@contextmanager
def migrated(folder: Path) -> Iterator[sqlite3.Connection]:
    """A folder's database in the current format. One that cannot be written is migrated in memory, for reading."""
    with connected(folder / DATABASE) as database:
        version = _format_of(database)
        if not 1 <= version <= FORMAT:
            raise OsalError(f"{folder} has format {version}, and this version of osal reads formats up to {FORMAT}")
        if version == FORMAT:
            yield database
        elif is_writable(folder):
            _migrate(database, folder)
            yield database
        else:
            with closing(sqlite3.connect(":memory:")) as copy:
                database.backup(copy)
                _migrate(copy, folder)
                copy.execute("PRAGMA query_only = ON")  # or an answer would be accepted, and lost
                yield copy


def _format_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _migrate(database: sqlite3.Connection, folder: Path) -> None:
    with database:
        database.execute("BEGIN IMMEDIATE")
        if _format_of(database) == 1:  # another process may have been first
            _to_format_2(database, folder)
            database.execute("PRAGMA user_version = 2")


def _to_format_2(database: sqlite3.Connection, folder: Path) -> None:
    for statement in FORMAT_2:
        database.execute(statement)
    facts = {name: json.loads(value) for name, value in database.execute("SELECT name, value FROM facts")}
    if "settings" in facts:
        facts["settings"] |= FORMAT_1_SETTINGS
    if facts.get("kind") == "project":
        for statement in FORMAT_2_PROJECT:
            database.execute(statement)
        facts["settings"] |= FORMAT_1_PROJECT_SETTINGS
        facts["sorted_pool"] = True  # its images stand in the order of their keys, on which its model depends
        facts["renames"] = _placed_renames(database, facts.get("renames", []))
        _group_into_events(database)
        embedded = _keep_embeddings(database, folder / CATALOGUE)
        if facts["settings"]["encoder"] != "embeddings":
            _keep_keys(database, embedded)
    rows = [(name, json.dumps(value)) for name, value in facts.items()]
    database.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", rows)


def _group_into_events(database: sqlite3.Connection) -> None:
    """Format 1 did not say where one import ended and the next began, so neighbours become one event."""
    answers = database.execute("SELECT sequence, source FROM answers ORDER BY sequence").fetchall()
    for source, group in itertools.groupby(answers, key=lambda row: row[1]):
        sequences = [sequence for sequence, _ in group]
        event = database.execute("INSERT INTO events (kind) VALUES (?)", (source,)).lastrowid
        bounds = sequences[0], sequences[-1]
        database.execute("UPDATE answers SET event = ? WHERE sequence BETWEEN ? AND ?", (event, *bounds))


def _placed_renames(database: sqlite3.Connection, renames: list[list[Any]]) -> list[list[Any]]:
    """Add to each rename the number of answers before it. Format 1 shows that by the answers that it rewrote."""
    rewritten: dict[tuple[str, str], list[int]] = {}
    previous: dict[bytes, str] = {}
    answers = database.execute("SELECT digest, answer, source FROM answers ORDER BY sequence")
    for place, (digest, answer, source) in enumerate(answers):
        if source == "edit":
            rewritten.setdefault((previous[digest], answer), []).append(place)
        previous[digest] = answer
    placed = []
    start = 0
    for batches, old, new in renames:
        start = min((place for place in rewritten.get((old, new), []) if place >= start), default=start)
        placed.append([batches, old, new, start])
    return placed


def _keep_embeddings(database: sqlite3.Connection, catalogue: Path) -> list[bytes]:
    """Copy the embeddings of answered images from the catalogue, and return the digests of all that it holds."""
    if not catalogue.is_file() or not catalogue.stat().st_size:
        return []
    answered = database.execute("SELECT DISTINCT digest FROM answers").fetchall()
    with connected(catalogue) as images:
        if not images.execute("SELECT 1 FROM sqlite_master WHERE name = 'vectors'").fetchone():
            return []
        rows = [row for key in answered for row in images.execute("SELECT * FROM vectors WHERE digest = ?", key)]
        embedded = [digest for (digest,) in images.execute("SELECT digest FROM vectors")]
    database.executemany("INSERT INTO embeddings VALUES (?, ?)", rows)
    return embedded


def _keep_keys(database: sqlite3.Connection, embedded: list[bytes]) -> None:
    """Each file that was met stays an image of its own. Its picture is filled in when the file is next read."""
    digests = set(embedded)
    digests.update(digest for (digest,) in database.execute("SELECT digest FROM answers"))
    for (notes,) in database.execute("SELECT notes FROM proposals"):
        digests.update(map(bytes.fromhex, json.loads(notes)["digests"]))
    database.executemany("INSERT INTO pictures VALUES (?, NULL, ?)", ((each, each) for each in sorted(digests)))
