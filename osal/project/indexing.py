"""Keeping the catalogue in step with the user's images, which are only ever read."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
from filelock import FileLock, Timeout

from osal.conventions import Array, generator
from osal.data import readers
from osal.data.digests import digest_of
from osal.data.images import Item, open_image
from osal.data.samples import Samples
from osal.errors import Unreadable
from osal.models.embedder import BATCH
from osal.project.catalogue import File
from osal.project.folder import Project
from osal.utils.progress import track

T = TypeVar("T")
PATIENCE = 20  # seconds that a command spends on new images before it goes on with those that are ready


class Indexer:
    """Making one scans the source. If that is out of reach, the catalogue stays as it is."""

    def __init__(self, project: Project) -> None:
        self.project, self._embedded = project, project.catalogue.digests()
        source = project.source
        self.samples = _scan(source, project.folder) if source else Samples.from_files(Path(), [], [])
        self.samples = self.samples.at_depth(project.settings.bit_depth)
        self.rows = {name: row for row, name in enumerate(self.samples.ids)}
        self._stamps = [_stamp(item) for item in self.samples.items]
        if source:
            project.catalogue.mark_present(self.rows.keys())

    def waiting(self) -> Array:
        """The rows not yet taken in, in random order but for changed and moved files, which come first."""
        files = self.project.catalogue.files()
        done = {(file.id, file.stamp) for file in files.values() if file.digest or not self._has_healed(file)}
        stamps = {file.stamp for file in files.values()}
        order = generator(self.project.settings.seed, "intake").permutation(len(self.samples))
        rows = [row for row in order if (self.samples.ids[row], self._stamps[row]) not in done]
        rows.sort(key=lambda row: not (self.samples.ids[row] in files or self._stamps[row] in stamps))
        return np.array(rows, np.int64)

    def steps(self, *, wait: bool = False) -> Iterator[int]:
        """Take in a batch at a time, and yield how many images are left. If another process is at it, leave it."""
        if not len(self.waiting()):
            return  # without the lock, which a read-only project could not take
        with suppress(Timeout), FileLock(self.project.folder / ".indexer.lock", timeout=-1 if wait else 0):
            rows, self._embedded = self.waiting(), self.project.catalogue.digests()
            yield from self._take_all(rows)

    def finish(self) -> None:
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
        rows = np.intersect1d(self.waiting(), np.array([self.rows[name] for name in ids if name in self.rows], int))
        for _ in self._take_all(rows):
            pass

    def take(self, samples: Samples) -> list[bytes]:
        """Embed what is new among any images, and return their digests."""
        if len(new := np.flatnonzero([digest not in self._embedded for digest in samples.digests])):
            vectors = self.project.preprocessor.inputs(samples[new]).numpy()
            self.project.catalogue.add([], dict(zip((samples.digests[row] for row in new), vectors, strict=True)))
            self._embedded.update(samples.digests)
        return samples.digests

    def _take_all(self, rows: Array) -> Iterator[int]:
        size = 128 * BATCH if self.samples.embedded else BATCH
        for start in track(range(0, len(rows), size), f"Embedding {len(rows):,} images"):
            digests, problems = for_readable(self.samples[rows[start : start + size]], self.take)
            stamps = {self.samples.ids[row]: self._stamps[row] for row in rows[start : start + size]}
            files = [File(name, stamp, digests.get(name), problems.get(name)) for name, stamp in stamps.items()]
            self.project.catalogue.add(files, {})
            yield max(len(rows) - start - size, 0)

    def _has_healed(self, file: File) -> bool:
        """A file can become readable with its stamp unchanged, as when its permissions are mended."""
        with suppress(Unreadable, KeyError):
            return bool(open_image(self.samples.items[self.rows[file.id]], 1))
        return False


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


def _scan(source: str, project: Path) -> Samples:
    samples = readers.read_all(source)
    if not project.resolve().is_relative_to(root := Path(source).resolve()):
        return samples
    own = project.resolve().relative_to(root).as_posix() + "/"  # exports, in a project that lies among its images
    return samples[np.array([not name.startswith(own) for name in samples.ids])]


def _stamp(item: Item) -> str:
    if not isinstance(item, str):
        return digest_of(item).hex()
    with suppress(OSError):
        status = os.stat(item)  # noqa: PTH116 (several times faster than Path on long lists)
        return f"{status.st_size} {status.st_mtime_ns}"
    return ""
