"""The work behind the page: embedding what is left, and keeping the next batch ready."""

import io
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache

from osal.data.digests import digest_of
from osal.data.images import open_image
from osal.errors import OsalError, describe
from osal.labeling.batches import next_batch
from osal.labeling.intake import Intake
from osal.labeling.ledger import Batch, Issued, Ledger
from osal.labeling.pool import ProjectPool
from osal.labeling.project import Project

THUMBNAIL, LARGE = 320, 1600
FIRST_IMAGES = 500  # a choice among fewer would be little better than chance
RESCAN_SECONDS = 15
FRESH_SECONDS = 0.6


@dataclass(frozen=True)
class Prepared:
    batch: Batch
    ledger: Ledger
    pool: ProjectPool
    seconds: float


class Desk:
    """One thread does all the long work, by turns, since two would fight over the cores."""

    def __init__(self, project: Project, size: int) -> None:
        project.require_source()
        self.project, self.size, self.intake = project, size, Intake(project)
        self.waiting, self.seconds_left, self.problem = len(self.intake.waiting()), 0.0, ""
        self.pool: ProjectPool | None = None
        self._prepared: Prepared | None = None
        self._progress, self._wake, self._stop = threading.Condition(), threading.Event(), threading.Event()
        self._embedding, self._scanned, self._pace = (
            self.intake.steps(),
            time.monotonic(),
            (time.monotonic(), self.waiting),
        )
        self._pool_is_whole = False
        self.thumbnail = lru_cache(1024)(lambda digest: self.picture(digest, THUMBNAIL))

    @contextmanager
    def working(self) -> Iterator[None]:
        thread = threading.Thread(target=self._work, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stop.set()
            self.wake()
            thread.join()

    def wake(self) -> None:
        self._wake.set()

    def batch(self) -> Issued | None:
        """The page's unfinished batch, or else a new one, which is empty at the end. None means "not yet"."""
        self.wake()
        if unfinished := self.unfinished(self.project.ledger()):
            return unfinished
        with self._progress:
            version = self.project.ledger().version
            if not self._prepared or self._prepared.seconds < FRESH_SECONDS:
                self._progress.wait_for(
                    lambda: self._prepared and self._prepared.ledger.version == version, FRESH_SECONDS
                )
            prepared = self._prepared
        with self.project.writing() as ledger:
            # Answers that came since do no harm, but another batch or other classes do.
            if not prepared or prepared.ledger.version[1:] != ledger.version[1:]:
                return None
            issued = self.unfinished(ledger) or ledger.issue(prepared.batch, "page")
        self.wake()
        is_over = not self.waiting and prepared.ledger.version == ledger.version and self._pool_is_whole
        return issued or (Issued([], 0, {}) if is_over else None)

    def picture(self, digest: bytes, side: int) -> bytes:
        """A JPEG of one of the project's images, if its file still holds that image."""
        pool, intake = self.pool, self.intake
        row = intake.rows.get(pool.ids[pool.positions[digest]]) if pool and digest in pool.positions else None
        if row is None or digest_of(item := intake.samples.items[row]) != digest:
            raise OsalError("the project has no such image")
        image, encoded = open_image(item, side), io.BytesIO()
        image.thumbnail((side, side))
        image.save(encoded, "JPEG", quality=88)
        return encoded.getvalue()

    def unfinished(self, ledger: Ledger, *, audit: bool = False) -> Issued | None:
        """The page's oldest batch of this kind that has an open image whose file is still there."""
        own = (batch for batch in ledger.batches if batch.route == "page" and bool(batch.strata) == audit)
        pool = self.pool
        return next((each for each in own if pool and any(pool.shows(q.digest) for q in ledger.unanswered(each))), None)

    def _work(self) -> None:
        while not self._stop.is_set():
            self._wake.clear()
            try:
                self._prepare()
                is_busy, self.problem = self._embed(), ""
            except Exception as error:  # shown on the page, and tried again: answers can still be saved
                is_busy, self.problem = False, describe(error)
            if not is_busy:
                self._wake.wait(1)

    def _embed(self) -> bool:
        """Take in one batch, unless another process is at it or none is left."""
        left = next(self._embedding, None)
        if left is None:
            if time.monotonic() > self._scanned + RESCAN_SECONDS:
                self.project.require_source()
                intake = Intake(self.project)
                self._pool_is_whole &= intake.rows.keys() == self.intake.rows.keys() and not len(intake.waiting())
                self.intake, self._scanned = intake, time.monotonic()
            elif not self.waiting:
                return False
            self._embedding = self.intake.steps()
        self.waiting, (since, then) = len(self.intake.waiting()) if left is None else left, self._pace
        if self.waiting < then:
            self.seconds_left = self.waiting * (time.monotonic() - since) / (then - self.waiting)
        else:
            self._pace = time.monotonic(), self.waiting
        return left is not None

    def _prepare(self) -> None:
        ledger, ready = self.project.ledger(), len(self.intake.samples) - self.waiting
        if self.waiting and ready < FIRST_IMAGES:
            return
        pool = self.pool
        has_grown = not self._pool_is_whole and (not self.waiting or not pool or ready > 1.25 * len(pool.files))
        strangers = ledger.latest.keys() - pool.positions.keys() if pool else None
        if not pool or has_grown or (strangers and strangers & self.project.catalogue.digests()):
            self._pool_is_whole, pool = not self.waiting, ProjectPool(self.project, ledger)
            self.pool = self.pool or pool
        if self._prepared and self._prepared.pool is pool and self._prepared.ledger.version == ledger.version:
            return
        started = time.monotonic()
        prepared = Prepared(next_batch(pool, ledger, self.size), ledger, pool, time.monotonic() - started)
        with self._progress:
            self.pool, self._prepared = pool, prepared
            self._progress.notify_all()
        for question in prepared.batch.questions:
            if not self._wake.is_set():
                with suppress(OsalError):
                    self.thumbnail(question.digest)
