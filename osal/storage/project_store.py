"""The tables that only a project uses."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from osal.storage.database import placeholders
from osal.storage.embeddings import DurableTable, EmbeddingStore
from osal.storage.store import Store


@dataclass(frozen=True)
class Event:
    """One act of a person: an "import", a save on the "page", an "edit" of the classes, or an "undo".

    An undo takes back the event that `undoes` names, and undoing an undo brings that event back. Events from format 1
    have no `time`.
    """

    number: int
    kind: str
    time: datetime | None
    author: str
    note: dict[str, Any]
    undoes: int | None


@dataclass(frozen=True)
class StoredOutput:
    """A prediction or an export. `listing` names its images, and is stored once for all outputs that share it."""

    name: str
    note: dict[str, Any]
    listing: bytes
    labels: bytes


class ProjectStore(Store):
    """A file has a digest, which any edit changes. The image that it shows has a key, to which answers belong."""

    def add_event(self, kind: str, note: Mapping[str, Any], *, author: str = "", undoes: int | None = None) -> int:
        """Note an event at the present time, and return its number."""
        time = datetime.now(UTC).isoformat(timespec="seconds")
        statement = "INSERT INTO events (kind, time, author, note, undoes) VALUES (?, ?, ?, ?, ?)"
        with self.transaction():
            cursor = self._database.execute(statement, (kind, time, author, json.dumps(note), undoes))
        assert cursor.lastrowid
        return cursor.lastrowid

    def events(self, *kinds: str) -> list[Event]:
        """The events of these kinds, the oldest first."""
        statement = f"SELECT * FROM events WHERE kind IN ({placeholders(len(kinds))}) ORDER BY number"
        return [
            Event(number, kind, datetime.fromisoformat(time) if time else None, author, json.loads(note), undoes)
            for number, kind, time, author, note, undoes in self._database.execute(statement, kinds)
        ]

    def picture(self, digest: bytes) -> tuple[bytes | None, bytes | None]:
        """The picture and the key of a file that was met before. One from format 1 may have a key alone."""
        row = self._database.execute("SELECT picture, key FROM pictures WHERE digest = ?", (digest,)).fetchone()
        return row or (None, None)

    def keys_showing(self, picture: bytes) -> list[bytes]:
        """The keys of the files that show the picture with this hash, sorted."""
        rows = self._database.execute("SELECT DISTINCT key FROM pictures WHERE picture = ? ORDER BY key", (picture,))
        return [key for (key,) in rows]

    def add_picture(self, digest: bytes, picture: bytes, key: bytes) -> None:
        """Record the hash of the picture, and the key, of the file with this digest."""
        with self.transaction():
            self._database.execute("INSERT OR REPLACE INTO pictures VALUES (?, ?, ?)", (digest, picture, key))

    def aliases(self) -> dict[bytes, bytes]:
        """The key for each digest that is not its own key."""
        return dict(self._database.execute("SELECT digest, key FROM pictures WHERE digest != key"))

    def former_names(self) -> list[tuple[str, bytes]]:
        """Each id that has gone to another image, with the key of an image that had it before."""
        return self._database.execute("SELECT id, key FROM former_names").fetchall()

    def add_former_names(self, names: Iterable[tuple[str, bytes]]) -> None:
        """Record pairs of an id and the key that it once stood for. Known pairs are passed over."""
        with self.transaction():
            self._database.executemany("INSERT OR IGNORE INTO former_names VALUES (?, ?)", names)

    @property
    def embeddings(self) -> EmbeddingStore:
        """Those of the answered images, by key."""
        return EmbeddingStore(DurableTable("embeddings", "key", lambda: nullcontext(self._database), self.transaction))

    def lacking_embeddings(self) -> set[bytes]:
        """The keys that have an answer and no embedding here."""
        rows = self._database.execute("SELECT digest FROM answers WHERE digest NOT IN (SELECT key FROM embeddings)")
        return {key for (key,) in rows}

    def outputs(self, *kinds: str) -> Iterator[StoredOutput]:
        """The newest first, one at a time."""
        rows = self._database.execute("SELECT name, note FROM outputs ORDER BY rowid DESC").fetchall()
        statement = "SELECT content, labels FROM outputs JOIN listings ON hash = listing WHERE name = ?"
        for name, text in rows:
            note = json.loads(text)
            if note["kind"] in kinds:
                yield StoredOutput(name, note, *self._database.execute(statement, (name,)).fetchone())

    def has_output(self, name: str) -> bool:
        """Whether a prediction or an export is recorded under this name."""
        return bool(self._database.execute("SELECT 1 FROM outputs WHERE name = ?", (name,)).fetchone())

    def add_output(self, output: StoredOutput) -> None:
        """Keep an output, unless one with its name is there."""
        listing = hashlib.sha256(output.listing).digest()
        row = output.name, json.dumps(output.note), listing, output.labels
        with self.transaction():
            self._database.execute("INSERT OR IGNORE INTO listings VALUES (?, ?)", (listing, output.listing))
            self._database.execute("INSERT OR IGNORE INTO outputs VALUES (?, ?, ?, ?)", row)
