"""The work behind the page: embedding what is left, and keeping the next batch ready."""

import io
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache

from osal.data.digests import digest_of
from osal.data.images import Item, open_image
from osal.errors import OsalError, describe
from osal.project.answers import AnswerLog, Batch, Issued
from osal.project.batches import next_batch
from osal.project.folder import ProjectFolder
from osal.project.indexing import Indexer, picture_of
from osal.project.pool import ProjectPool

THUMBNAIL = 320
LARGE = 1600
FIRST_IMAGES = 500  # a choice among fewer would be little better than chance
RESCAN_SECONDS = 15
FRESH_SECONDS = 0.6


@dataclass(frozen=True)
class Prepared:
    """A batch that is ready, with the log and the pool that it was chosen from and the time that it took."""

    batch: Batch
    log: AnswerLog
    pool: ProjectPool
    seconds: float


class BatchWorker:
    """One thread does all the long work, by turns, since two would fight over the cores."""

    def __init__(self, project: ProjectFolder, size: int) -> None:
        project.require_source()
        self.project = project
        self.size = size
        self.indexer = Indexer(project)
        self.waiting = len(self.indexer.waiting())
        self.seconds_left = 0.0
        self.problem = ""
        self.pool: ProjectPool | None = None
        self._prepared: Prepared | None = None
        self._progress = threading.Condition()
        self._wake = threading.Event()
        self._stop = threading.Event()
        self._embedding = self.indexer.steps()
        self._scanned = time.monotonic()
        self._pace = time.monotonic(), self.waiting
        self._pool_is_whole = False
        self.thumbnail = lru_cache(1024)(lambda key: self.picture(key, THUMBNAIL))

    @contextmanager
    def working(self) -> Iterator[None]:
        """Run the worker's thread for as long as the body does."""
        thread = threading.Thread(target=self._work, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stop.set()
            self.wake()
            thread.join()

    def wake(self) -> None:
        """Have the worker look for work at once. This does not wait for it."""
        self._wake.set()

    def batch(self) -> Issued | None:
        """The page's unfinished batch, or else a new one, which is empty at the end. None means "not yet"."""
        self.wake()
        if unfinished := self.unfinished(self.project.log()):
            return unfinished
        with self._progress:
            version = self.project.log().version
            if not self._prepared or self._prepared.seconds < FRESH_SECONDS:
                self._progress.wait_for(lambda: self._prepared and self._prepared.log.version == version, FRESH_SECONDS)
            prepared = self._prepared
        with self.project.writing() as log:
            # Answers that came since do no harm, but another batch or other classes do.
            if not prepared or prepared.log.version[1:] != log.version[1:]:
                return None
            issued = self.unfinished(log) or log.issue(prepared.batch, "page")
        self.wake()
        is_over = not self.waiting and prepared.log.version == log.version and self._pool_is_whole
        return issued or (Issued([], 0, {}) if is_over else None)

    def picture(self, key: bytes, side: int) -> bytes:
        """A JPEG of one of the project's images, if its file still holds that image."""
        image = open_image(self._item_showing(key), side)
        encoded = io.BytesIO()
        image.thumbnail((side, side))
        image.save(encoded, "JPEG", quality=88)
        return encoded.getvalue()

    def unfinished(self, log: AnswerLog, *, audit: bool = False) -> Issued | None:
        """The page's oldest batch of this kind that has an open image whose file is still there."""
        pool = self.pool
        if not pool:
            return None
        for batch in log.batches:
            is_own = batch.route == "page" and bool(batch.strata) == audit
            if is_own and any(pool.shows(question.key) for question in log.unanswered(batch)):
                return batch
        return None

    def _item_showing(self, key: bytes) -> Item:
        pool = self.pool
        indexer = self.indexer
        row = indexer.rows.get(pool.ids[pool.positions[key]]) if pool and key in pool.positions else None
        if row is not None:
            item: Item = indexer.samples.items[row]
            digest = digest_of(item)
            if digest == key or key in self.project.keys.showing(picture_of(item, digest)):
                return item
        raise OsalError("the project has no such image")

    def _work(self) -> None:
        while not self._stop.is_set():
            self._wake.clear()
            try:
                self._prepare()
                is_busy = self._embed()
                self.problem = ""
            except Exception as error:  # shown on the page, and tried again: answers can still be saved
                is_busy = False
                self.problem = describe(error)
            if not is_busy:
                self._wake.wait(1)

    def _embed(self) -> bool:
        """Take in one batch, unless another process is at it or none is left."""
        left = next(self._embedding, None)
        if left is None:
            if time.monotonic() > self._scanned + RESCAN_SECONDS:
                self._rescan()
            elif not self.waiting:
                return False
            self._embedding = self.indexer.steps()
        self.waiting = len(self.indexer.waiting()) if left is None else left
        since, then = self._pace
        if self.waiting < then:
            self.seconds_left = self.waiting * (time.monotonic() - since) / (then - self.waiting)
        else:
            self._pace = time.monotonic(), self.waiting
        return left is not None

    def _rescan(self) -> None:
        self.project.require_source()
        self.indexer = Indexer(self.project)
        self._scanned = time.monotonic()
        if len(self.indexer.waiting()) or not self.pool or self.pool.ready != self.project.ready():
            self._pool_is_whole = False
            self.thumbnail.cache_clear()  # a photo may have been turned

    def _has_new_examples(self, pool: ProjectPool, log: AnswerLog) -> bool:
        with self.project.store() as store:
            return bool(store.embeddings.get(list(log.latest.keys() - pool.positions.keys())))

    def _prepare(self) -> None:
        log = self.project.log()
        ready = len(self.indexer.samples) - self.waiting
        if self.waiting and ready < FIRST_IMAGES:
            return
        pool = self.pool
        has_grown = not self._pool_is_whole and (not self.waiting or not pool or ready > 1.25 * len(pool.files))
        if not pool or has_grown or self._has_new_examples(pool, log):
            self._pool_is_whole = not self.waiting
            pool = ProjectPool(self.project, log)
            self.pool = self.pool or pool
        if self._prepared and self._prepared.pool is pool and self._prepared.log.version == log.version:
            return
        started = time.monotonic()
        prepared = Prepared(next_batch(pool, log, self.size), log, pool, time.monotonic() - started)
        with self._progress:
            self.pool = pool
            self._prepared = prepared
            self._progress.notify_all()
        for question in prepared.batch.questions:
            if not self._wake.is_set():
                with suppress(OsalError):
                    self.thumbnail(question.key)
