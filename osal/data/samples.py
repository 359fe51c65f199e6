"""What every reader returns."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from osal.conventions import UNKNOWN, UNLABELLED, Array
from osal.data.digests import digests_of
from osal.data.pixels import FULL_DEPTH, as_bytes, from_deep
from osal.data.summary import Part, PassedOver, Summary
from osal.errors import OsalError, naming
from osal.utils.blocks import blocks, joined


def storable_ids(names: Array | list[str]) -> Array:
    """A name that is not valid Unicode can be opened, but not stored."""
    return np.array([name.encode(errors="backslashreplace").decode() for name in names], dtype=object)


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
        """Samples whose ids are their row numbers, as text."""
        return cls(np.arange(len(items)).astype(str).astype(object), items, labels.astype(np.int64))

    @classmethod
    def from_files(cls, root: Path, ids: list[str], labels: list[int]) -> "Samples":
        """Samples for files whose ids are their paths from the root."""
        paths = [f"{root}/{name}" for name in ids]
        return cls(storable_ids(ids), np.array(paths, dtype=object), np.array(labels, dtype=np.int64))

    @property
    def embedded(self) -> bool:
        """Whether the items are embeddings, N x width, and not images."""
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
        """The same samples with these labels. Digests that are known already are kept."""
        return replace(self, labels=labels).hashed(self._known_digests)

    def select(self, rows: Array) -> "Samples":
        """These rows, with their digests if those are known. Plain indexing looks at the files afresh."""
        if np.array_equal(rows, np.arange(len(self))):
            return self
        known = self._known_digests
        return self[rows].hashed(known and [known[row] for row in rows.tolist()])

    def hashed(self, digests: list[bytes] | None) -> "Samples":
        """The same samples, which need not work out these digests again."""
        samples = replace(self)
        if digests is not None:
            vars(samples)["digests"] = digests  # where cached_property keeps it
        return samples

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
        """These samples and then the others, which may be images of another size or kind."""
        is_same_type = self.embedded or self.items.dtype == other.items.dtype  # or 8-bit images would count as deep
        if is_same_type and self.items.shape[1:] == other.items.shape[1:]:
            items = np.concatenate([self.items, other.items])
        else:
            items = np.fromiter([*self.items, *other.items], dtype=object)
        both = Samples(np.concatenate([self.ids, other.ids]), items, np.concatenate([self.labels, other.labels]))
        if self._known_digests and other._known_digests and self.items.dtype == other.items.dtype:
            return both.hashed(self.digests + other.digests)
        return both

    @cached_property
    def digests(self) -> list[bytes]:
        """A hash of each item's content, computed once."""
        return list(digests_of(self.items))

    def fingerprint(self) -> str:
        """Changes with any image, name or label."""
        parts = b"".join(self.at_depth(FULL_DEPTH).digests), repr(self.ids.tolist()).encode(), self.labels.tobytes()
        return hashlib.sha256(b"".join(parts)).hexdigest()

    @property
    def _known_digests(self) -> list[bytes] | None:
        return vars(self).get("digests")

    @property
    def _content(self) -> str:
        return f"embeddings of width {self.items.shape[1]}" if self.embedded else "images"


@dataclass(frozen=True, eq=False)
class Dataset:
    """A source's splits. Labels are positions in `classes`; those of `unused` splits go on into `unused_classes`."""

    train: Samples
    test: Samples | None
    classes: list[str]
    note: str = ""
    train_name: str = "train"
    test_name: str = "test"
    unused: dict[str, Samples] = field(default_factory=dict)
    unused_classes: list[str] = field(default_factory=list)
    passed_over: PassedOver = field(default_factory=dict)

    def everything(self) -> Samples:
        """The images of every split. Where ids repeat, as rows' numbers do, a split's name goes before them."""
        others = self.unused if self.test is None else {self.test_name: self.test} | self.unused
        samples = self.train
        for name, part in others.items():
            is_apart = set(part.ids).isdisjoint(samples.ids)
            samples = samples.followed_by(part if is_apart else replace(part, ids=f"{name}/" + part.ids))
        return samples

    def summary(self) -> Summary:
        """The classes' counts are over the training and test splits."""
        splits = [Part(self.train_name, "training", len(self.train))]
        labels = self.train.labels
        if self.test is not None:
            splits.append(Part(self.test_name, "test", len(self.test)))
            labels = np.concatenate([labels, self.test.labels])
        splits += [Part(name, "unused", len(part)) for name, part in self.unused.items()]
        counts = np.bincount(labels[labels >= 0], minlength=len(self.classes))
        classes = dict(zip(self.classes, counts.tolist(), strict=True))
        for name, label in (("(unknown)", UNKNOWN), ("(no label)", UNLABELLED)):
            if label in labels:
                classes[name] = int((labels == label).sum())
        return Summary(splits, classes, passed_over=self.passed_over)
