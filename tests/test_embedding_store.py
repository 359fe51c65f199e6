"""The one store of embeddings, over the cache and over a project's catalogue."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from osal.errors import OsalError
from osal.project.catalogue import Catalogue
from osal.storage.cache import Cache
from osal.storage.database import CATALOGUE, DATABASE, KEYS_AT_ONCE
from osal.storage.embeddings import EmbeddingStore


@pytest.fixture
def cached(tmp_path, monkeypatch):
    monkeypatch.setenv("OSAL_CACHE", str(tmp_path))
    return EmbeddingStore(Cache("some"))


@pytest.fixture
def catalogued(tmp_path):
    (tmp_path / DATABASE).touch()
    return Catalogue(tmp_path).embeddings


@pytest.mark.parametrize("kind", ["cached", "catalogued"])
def test_vectors_come_back_as_float32_in_the_order_in_which_they_were_added(kind, request):
    store = request.getfixturevalue(kind)
    rng = np.random.default_rng(0)
    vectors = rng.random((KEYS_AT_ONCE + 5, 3))
    keys = [rng.bytes(16) for _ in vectors]
    store.put(dict(zip(keys, vectors, strict=True)))
    assert list(store.get()) == keys
    assert not store.get([])
    found = store.get([b"absent", *keys])
    assert b"absent" not in found
    assert np.array_equal(found.stacked(keys[::-1]), vectors[::-1].astype(np.float32))
    assert np.array_equal(found[keys[7]], vectors[7].astype(np.float32))


def test_a_damaged_vector_in_the_cache_is_missing_and_can_be_put_again(cached, tmp_path):
    cached.put({b"a": np.ones(2), b"b": np.ones(2)})
    with closing(sqlite3.connect(tmp_path / "kept" / "some.db")) as database, database:
        database.execute("UPDATE kept SET value = ? WHERE key = ?", (bytes(8), b"a"))
    assert list(cached.get([b"a", b"b"])) == [b"b"]
    cached.put({b"a": np.ones(2)})
    assert cached.get([b"a"])[b"a"].tolist() == [1, 1]


def test_a_project_s_embeddings_that_cannot_be_written_are_an_error(catalogued, tmp_path):
    (tmp_path / CATALOGUE).write_bytes(b"no database" * 100)
    with pytest.raises(OsalError, match="cannot use"):
        catalogued.put({b"a": np.ones(2)})
