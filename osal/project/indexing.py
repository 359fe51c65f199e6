"""Keeping the catalogue in step with the user's images, which are only ever read."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
from filelock import FileLock, Timeout

from osal.conventions import Array, generator
from osal.data import readers
from osal.data.digests import digest_of, stamp_of
from osal.data.identity import picture_digest
from osal.data.images import Item, Packed, open_file, open_image
from osal.data.samples import Samples
from osal.data.summary import Summary
from osal.errors import Unreadable
from osal.models.embedder import BATCH
from osal.project.catalogue import File
from osal.project.folder import ProjectFolder
from osal.storage.database import is_writable
from osal.utils.blocks import blocks
from osal.utils.progress import track

T = TypeVar("T")
PATIENCE = 20  # seconds that a command spends on new images before it goes on with those that are ready
FILES_AT_ONCE = 256


class Indexer:
    """Making one scans the source, and hashes the files that may have changed or moved.

    If the source is out of reach, the catalogue stays as it is.
    """

    def __init__(self, project: ProjectFolder) -> None:
        self.project = project
        source = project.source
        if source:
            samples, self.summary = readers.survey(source)
        else:
            samples = Samples.from_files(Path(), [], [])
            self.summary = Summary()
        self.samples = samples.at_depth(project.settings.bit_depth)
        self.rows = {name: row for row, name in enumerate(self.samples.ids)}
        self._stamps = [_stamp(item) for item in self.samples.items]
        self._embedded = project.catalogue.digests()
        self._files = project.catalogue.files()
        if source:
            self._follow_changes()

    def waiting(self) -> Array:
        """The rows not yet embedded, in random order but for changed and moved files, which come first."""
        self._embedded = self.project.catalogue.digests()
        self._files = self.project.catalogue.files()
        return self._waiting()

    def paths(self) -> dict[str, str]:
        """The file of each image that has one, by id."""
        items = zip(self.samples.ids, self.samples.items, strict=True)
        return {name: item for name, item in items if isinstance(item, str)}

    def steps(self, *, wait: bool = False) -> Iterator[int]:
        """Take in a batch at a time, and yield how many images are left. If another process is at it, leave it."""
        if not len(self._waiting()):
            return
        lock = FileLock(self.project.folder / ".indexer.lock", timeout=-1 if wait else 0)
        with suppress(Timeout), lock if is_writable(self.project.folder) else nullcontext():
            yield from self._take_all(self.waiting())

    def finish(self) -> None:
        """Take all the remaining steps, and return when they are done."""
        for _ in self.steps(wait=True):
            pass

    def catch_up(self) -> int:
        """Take in what a short wait allows, and return how many images are left."""
        deadline = time.monotonic() + PATIENCE
        for _ in self.steps():
            if time.monotonic() > deadline:
                break
        return len(self.waiting())

    def take_first(self, ids: Collection[str]) -> None:
        """Index these images ahead of the rest. Ids that are done, or not in the source, are passed over."""
        rows = sorted(self.rows[name] for name in ids if name in self.rows and not self._is_done(name))
        for _ in self._take_all(np.array(rows, np.int64)):
            pass

    def take_examples(self, samples: Samples) -> tuple[dict[str, bytes], dict[str, str]]:
        """Embed any images. By id: the key of each readable one, and the problem with each other one."""
        digests: dict[str, bytes] = {}
        problems: dict[str, str] = {}
        for block in track(blocks(len(samples), self._step), f"Embedding {len(samples):,} images"):
            found, failed = for_readable(samples[block], self._embed)
            digests |= found
            problems |= failed
        problems |= self._give_keys(digests, dict(zip(samples.ids, samples.items, strict=True)), {})
        ids = [name for name in digests if name not in problems]
        return dict(zip(ids, self.project.keys.of([digests[name] for name in ids]), strict=True)), problems

    @property
    def _step(self) -> int:
        return 128 * BATCH if self.samples.embedded else BATCH

    def _waiting(self) -> Array:
        """As the catalogue stood when it was last read."""
        ids = self.samples.ids.tolist()
        is_done = np.array([self._is_done(name) for name in ids], bool)
        order = generator(self.project.settings.seed, "shuffle").permutation(len(ids))
        rows = sorted(order[~is_done[order]].tolist(), key=lambda row: ids[row] not in self._files)
        return np.array(rows, np.int64)

    def _follow_changes(self) -> None:
        """Afterwards no name stands for an image that has left it, and every moved image is found again."""
        files = self._files
        has_lost_some = any(file.present and name not in self.rows for name, file in files.items())
        rows = []
        for name, row in self.rows.items():
            if name not in files:
                is_suspect = has_lost_some
            else:
                is_suspect = not self._stamps[row] or self._stamps[row] != files[name].stamp
            if is_suspect:
                rows.append(row)
        if rows:
            self._enter(np.array(rows), lambda samples: samples.digests)
            self.project.keep_embeddings()
        self.project.catalogue.mark_present(self.rows.keys(), files)

    def _take_all(self, rows: Array) -> Iterator[int]:
        if not len(rows):
            return
        for block in track(blocks(len(rows), self._step), f"Embedding {len(rows):,} images"):
            self._enter(rows[block], self._embed)
            left = max(len(rows) - block.stop, 0)
            if not left:
                self.project.keep_embeddings()
            yield left

    def _enter(self, rows: Array, work: Callable[[Samples], list[bytes]]) -> None:
        """Catalogue these rows under the digests that the work gives."""
        digests: dict[str, bytes] = {}
        problems: dict[str, str] = {}
        parts = blocks(len(rows), max(self._step, FILES_AT_ONCE))
        steps = track(parts, f"Checking {len(rows):,} images") if len(rows) > self._step else parts
        for block in steps:
            found, failed = for_readable(self.samples[rows[block]], work)
            digests |= found
            problems |= failed
        ids = self.samples.ids[rows]
        catalogued = [self._files[name] for name in ids if name in self._files]
        earlier = self._keys({file.id: file.digest for file in catalogued if file.digest})
        if self.samples.items.dtype == object:
            problems |= self._give_keys(digests, dict(zip(ids, self.samples.items[rows], strict=True)), earlier)
        digests = {name: digest for name, digest in digests.items() if name not in problems}
        present = self._keys({name: digests[name] for name in earlier if name in digests})
        former = [(name, key) for name, key in earlier.items() if present.get(name) != key]
        if former and is_writable(self.project.folder):
            with self.project.store() as store:
                store.add_former_names(former)
        files = [File(name, self._stamps[self.rows[name]], digests.get(name), problems.get(name)) for name in ids]
        self.project.catalogue.add_files([file for file in files if file != self._files.get(file.id)])
        self._files |= {file.id: file for file in files}

    def _keys(self, digests: Mapping[str, bytes]) -> dict[str, bytes]:
        return dict(zip(digests, self.project.keys.of(list(digests.values())), strict=True)) if digests else {}

    def _embed(self, samples: Samples) -> list[bytes]:
        """Embed what is new, and return the digests of all."""
        new = np.flatnonzero([digest not in self._embedded for digest in samples.digests])
        if len(new):
            vectors = self.project.recipe.preprocessor.inputs(samples[new]).numpy()
            digests = [samples.digests[row] for row in new]
            self.project.catalogue.require_width(vectors.shape[1])
            self.project.catalogue.embeddings.put(dict(zip(digests, vectors, strict=True)))
            self._embedded.update(samples.digests)
        return samples.digests

    def _give_keys(
        self, digests: Mapping[str, bytes], items: Mapping[str, Item], earlier: Mapping[str, bytes]
    ) -> dict[str, str]:
        """Read the picture of each file that is new to the project. Returns the problems, by id."""
        # An array has no metadata, so its digest is its key.
        names = {digest: name for name, digest in digests.items() if isinstance(items[name], str | Packed)}
        lacking = self.project.keys.lacking_pictures(list(names)) if names else []
        problems: dict[bytes, str] = {}
        parts = blocks(len(lacking), FILES_AT_ONCE) if lacking else []
        steps = track(parts, f"Reading {len(lacking):,} images") if len(parts) > 1 else parts
        for block in steps:
            pictures = {}
            for digest in lacking[block]:
                try:
                    pictures[digest] = picture_of(items[names[digest]], digest)
                except Unreadable as error:
                    problems[digest] = error.reason
            self.project.keys.add(pictures, {digest: earlier.get(names[digest]) for digest in pictures})
        return {name: problems[digest] for name, digest in digests.items() if digest in problems}

    def _is_done(self, name: str) -> bool:
        file = self._files.get(name)
        if not file:
            return False
        if file.digest:
            return file.digest in self._embedded
        # A file can become readable with its stamp unchanged, as when a decoder is installed.
        with suppress(Unreadable):
            open_image(self.samples.items[self.rows[name]], 1)
            return False
        return True


def picture_of(item: Item, digest: bytes) -> bytes:
    """The picture's digest, for a file whose bytes have this one."""
    if not isinstance(item, str | Packed):
        return digest
    with open_file(item) as file:
        content = file.read()
    if digest_of(Packed("", content)) != digest:
        raise Unreadable(str(item), "it changed while it was being read")
    return picture_digest(content)


def for_readable(samples: Samples, work: Callable[[Samples], Iterable[T]]) -> tuple[dict[str, T], dict[str, str]]:
    """By id: the work's result for each readable image, and the problem with each other one."""
    problems: dict[str, str] = {}
    while len(samples):
        try:
            return dict(zip(samples.ids, work(samples), strict=True)), problems
        except Unreadable as error:
            is_bad = samples.items.astype(str) == error.path
            problems |= dict.fromkeys(samples.ids[is_bad], error.reason)
            samples = samples[~is_bad]
    return {}, problems


def _stamp(item: Item) -> bytes:
    return stamp_of(item) if isinstance(item, str) else digest_of(item)
