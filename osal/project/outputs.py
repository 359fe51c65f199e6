"""What each prediction and export said, so that an import can tell a person's changes from the model's labels."""

import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from osal.conventions import Array
from osal.project.answers import AnswerLog
from osal.project.folder import ProjectFolder
from osal.storage.database import is_writable
from osal.storage.project_store import StoredOutput

# The rows for the pool, for other images, or for answers on absent images; or exported copies, listed by digest.
Kind = Literal["pool", "other", "absent", "copies"]
SOURCES = ("person", "sure", "doubtful")
KEY_SIZE = 16
LABELS = np.dtype([("label", "<u4"), ("source", "u1"), ("confidence", "<f4"), ("score", "<f4")])


class Said(NamedTuple):
    """What an output said of one image."""

    key: bytes
    label: str
    source: str
    confidence: float
    score: float


@dataclass(frozen=True, eq=False)
class Output:
    """It was made when the log held so many `answers` and `renames`. `rows` has each id's position."""

    name: str
    kind: Kind
    answers: int
    renames: int
    rows: dict[str, int]
    keys: list[bytes]
    names: list[str]
    labels: Array

    def said(self, row: int) -> Said:
        """What the output said in the row at this position."""
        label, source, confidence, score = self.labels[row].item()
        return Said(self.keys[row], self.names[label], SOURCES[source], confidence, score)

    def model_rows(self) -> dict[bytes, int]:
        """The position of each key whose label was the model's."""
        rows = np.flatnonzero(self.labels["source"] != SOURCES.index("person"))
        return {self.keys[row]: row for row in rows.tolist()}


def remember(
    project: ProjectFolder, log: AnswerLog, kind: Kind, rows: Sequence[Mapping[str, Any]], keys: Sequence[bytes]
) -> str:
    """Keep a record of these rows, unless the project is read-only or has the same one. Returns the record's name."""
    names = [*log.classes, "unknown"]
    number_of = {name: number for number, name in enumerate(names)}
    values = [
        (number_of[row["label"]], SOURCES.index(row["source"]), row.get("confidence", 1), row.get("score", 0))
        for row in rows
    ]
    labels = np.array(values, LABELS).tobytes()
    listing = b"".join(keys) + json.dumps([row["id"] for row in rows]).encode()
    note = {"kind": kind, "names": names, "renames": len(log.renames)}
    name = hashlib.sha256(json.dumps(note).encode() + labels + listing).hexdigest()[:32]
    if is_writable(project.folder):
        note |= {"answers": len(log.history)}
        with project.store() as store:
            if not store.has_output(name):
                store.add_output(StoredOutput(name, note, zlib.compress(listing, 1), zlib.compress(labels, 1)))
    return name


def recall(project: ProjectFolder, *kinds: Kind) -> Iterator[Output]:
    """The records of these kinds, the newest first."""
    packed = b""
    with project.store() as store:
        for stored in store.outputs(*kinds):
            labels = np.frombuffer(zlib.decompress(stored.labels), LABELS)
            if stored.listing != packed:  # most often, the pool is that of the output before
                packed = stored.listing
                rows, keys = _unpacked(packed, len(labels))
            yield Output(stored.name, rows=rows, keys=keys, labels=labels, **stored.note)


def _unpacked(packed: bytes, count: int) -> tuple[dict[str, int], list[bytes]]:
    listing = zlib.decompress(packed)
    end = count * KEY_SIZE
    keys = [listing[start : start + KEY_SIZE] for start in range(0, end, KEY_SIZE)]
    return {name: row for row, name in enumerate(json.loads(listing[end:]))}, keys
