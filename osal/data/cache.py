"""Embeddings on disk, by image content, so that no image is embedded twice."""

import hashlib
import sqlite3
from collections.abc import Callable
from contextlib import closing

import numpy as np

from osal.conventions import Array
from osal.data.samples import Samples
from osal.errors import OsalError
from osal.files import cache_folder
from osal.progress import track

BATCH = 32


def cached_embeddings(samples: Samples, recipe: str, embed: Callable[[Samples], Array]) -> Array:
    """Embed what the cache lacks. `recipe` names the weights and the preprocessing.

    Each batch is committed as it is done, so an interrupted pass goes on where it stopped.
    """
    path = cache_folder("embeddings") / f"{hashlib.sha256(recipe.encode()).hexdigest()[:32]}.db"
    try:
        with closing(sqlite3.connect(path, timeout=60)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS embeddings (digest BLOB PRIMARY KEY, vector BLOB NOT NULL)")
            return _fill(cache, samples, embed)
    except sqlite3.DatabaseError as error:
        raise OsalError(f"cannot use the embedding cache {path} ({error}); it is safe to delete") from None


def _fill(cache: sqlite3.Connection, samples: Samples, embed: Callable[[Samples], Array]) -> Array:
    row_of = {digest: row for row, digest in enumerate(samples.digests)}
    query = "SELECT digest, vector FROM embeddings WHERE digest = ?"
    vectors = dict(found for digest in row_of for found in cache.execute(query, (digest,)))
    missing = np.array([row for digest, row in row_of.items() if digest not in vectors])
    for start in track(range(0, len(missing), BATCH), f"Embedding {len(missing):,} images"):
        rows = missing[start : start + BATCH]
        embedded = embed(samples[rows]).astype("<f4")
        fresh = {samples.digests[row]: vector.tobytes() for row, vector in zip(rows, embedded, strict=True)}
        with cache:
            cache.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?)", fresh.items())
        vectors |= fresh
    joined = bytearray().join(vectors[digest] for digest in samples.digests)
    return np.frombuffer(joined, "<f4").reshape(len(samples), -1)
