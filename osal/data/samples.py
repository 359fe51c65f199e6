"""What every reader returns."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from osal.conventions import Array
from osal.data.digests import digests_of
from osal.data.pixels import FULL_DEPTH, as_bytes, from_deep
from osal.errors import OsalError, naming
from osal.utils.blocks import blocks, joined


@dataclass(frozen=True, eq=False)
class Samples:
    """Images, each with a stable id and a label.

    An item is a file's path, a `Packed` file, uint8 or uint16 pixels (H x W, or H x W x 3) or an embedding.
    """

    ids: Array
    items: Array
    labels: Array

    @classmethod
    def from_rows(cls, items: Array, labels: Array) -> "Samples":
        return cls(np.arange(len(items)).astype(str).astype(object), items, labels.astype(np.int64))

    @classmethod
    def from_files(cls, root: Path, ids: list[str], labels: list[int]) -> "Samples":
        paths = [f"{root}/{name}" for name in ids]
        # A name that is not valid Unicode can be opened, but not stored.
        ids = [name.encode(errors="backslashreplace").decode() for name in ids]
        return cls(np.array(ids, dtype=object), np.array(paths, dtype=object), np.array(labels, dtype=np.int64))

    @property
    def embedded(self) -> bool:
        return self.items.ndim == 2

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Array | slice) -> "Samples":
        if isinstance(rows, slice):
            return Samples(self.ids[rows], self.items[rows], self.labels[rows])
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        items = joined((self.items[rows[block]] for block in blocks(len(rows), 1024)), len(rows))
        return Samples(self.ids[rows], items, self.labels[rows])

    def labelled(self, labels: Array) -> "Samples":
        return replace(self, labels=labels)

    def at_depth(self, bit_depth: int | None) -> "Samples":
        """The samples with a uint16 array of images scaled to uint8. Files are scaled as they are decoded."""
        if self.embedded or self.items.dtype != np.uint16:
            return self
        if bit_depth in (None, FULL_DEPTH):
            return replace(self, items=as_bytes(self.items))
        with naming("the array of images", ValueError):
            return replace(self, items=from_deep(self.items, bit_depth))

    def require_like(self, other: "Samples", name: str) -> None:
        """Refuse samples that the model made for `other` could not take."""
        if self._content != other._content:
            raise OsalError(f"{name} holds {self._content}, and the training data holds {other._content}")

    def followed_by(self, other: "Samples") -> "Samples":
        is_same_type = self.embedded or self.items.dtype == other.items.dtype  # or 8-bit images would count as deep
        if is_same_type and self.items.shape[1:] == other.items.shape[1:]:
            items = np.concatenate([self.items, other.items])
        else:
            items = np.fromiter([*self.items, *other.items], dtype=object)
        return Samples(np.concatenate([self.ids, other.ids]), items, np.concatenate([self.labels, other.labels]))

    @cached_property
    def digests(self) -> list[bytes]:
        return list(digests_of(self.items))

    def fingerprint(self) -> str:
        """Changes with any image, name or label."""
        parts = b"".join(self.at_depth(FULL_DEPTH).digests), repr(self.ids.tolist()).encode(), self.labels.tobytes()
        return hashlib.sha256(b"".join(parts)).hexdigest()

    @property
    def _content(self) -> str:
        return f"embeddings of width {self.items.shape[1]}" if self.embedded else "images"


@dataclass(frozen=True, eq=False)
class Dataset:
    train: Samples
    test: Samples | None
    classes: list[str]
    note: str = ""
