"""A hash of an image's content, which follows it when it is renamed."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from osal.conventions import Array
from osal.data.images import Item, Packed, open_file
from osal.storage.cache import Cache
from osal.utils.blocks import blocks
from osal.utils.progress import track

SETTLED = 2 * 10**9  # ns; some file systems' clocks are this coarse, so a newer file could change unseen


def digest_of(item: Item) -> bytes:
    """16 bytes that depend on a file's content, or on an array's shape and values."""
    if isinstance(item, str | Packed):
        with open_file(item) as file:
            return hashlib.file_digest(file, "sha256").digest()[:16]
    values = np.asarray(item)
    return hashlib.sha256(repr(values.shape).encode() + values.tobytes()).digest()[:16]


def digests_of(items: Array, digest: Callable[[Item], bytes] = digest_of) -> Iterator[bytes]:
    """A file is read only if it has changed since it was last hashed."""
    for block in track(blocks(len(items), 2048), "Reading images"):
        if items.dtype == object:
            yield from _of_files(items[block], digest)
        else:
            yield from _of_rows(items[block])


def _of_rows(rows: Array) -> list[bytes]:
    """What `digest_of` gives for each row, with less work for each."""
    shape = repr(rows.shape[1:]).encode()
    return [hashlib.sha256(shape + row.tobytes()).digest()[:16] for row in rows]


def _of_files(items: Array, digest: Callable[[Item], bytes]) -> list[bytes]:
    cache = Cache("digests")
    stamps = [stamp_of(item) if isinstance(item, str) else b"" for item in items]
    known = cache.get(stamps) if any(stamps) else {}
    digests = [known.get(stamp) or digest(item) for stamp, item in zip(stamps, items, strict=True)]
    new = {stamp: each for stamp, each in zip(stamps, digests, strict=True) if stamp and each and stamp not in known}
    if new:
        cache.put(new)
    return digests


def folder_digest(folder: Path) -> str:
    """A hash of the paths and the contents of all files below a folder."""
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        with path.open("rb") as file:
            digest.update(os.fsencode(path.relative_to(folder)) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:32]


def stamp_of(path: str) -> bytes:
    """Empty if it cannot be trusted. A program can set back a file's time of modification, but not that of change."""
    try:
        status = os.stat(path)  # noqa: PTH116 (several times faster than Path on long lists)
    except (OSError, ValueError):
        return b""
    facts = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    age = time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns)
    if age <= SETTLED:
        return b""
    return b"%d %d %d %d " % facts + os.fsencode(path)
