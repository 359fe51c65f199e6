"""What the page can ask of a project."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, NonNegativeInt
from torch import Tensor

from osal.config import Options
from osal.data import readers
from osal.errors import OsalError, Unreadable
from osal.project.answers import AnswerLog, Issued, Question
from osal.project.audit import draw_audit, require_whole
from osal.project.batches import most_like
from osal.project.model import ProjectModel
from osal.project.pool import ProjectPool
from osal.project.status import suspects
from osal.project.web.worker import BatchWorker

Json = dict[str, Any]
Key = Annotated[bytes, BeforeValidator(lambda text: bytes.fromhex(str(text)))]


class Submitted(Options):
    """`was` is the answer that the page showed, so that no tab overrules another unawares."""

    key: Key
    answer: str
    was: str


class Answers(Options):
    """A request to save these answers: all of them, or none."""

    answers: list[Submitted]


class Review(Options):
    """A request for earlier answers: all, those with this `answer`, or the `suspect` ones."""

    answer: str = ""
    suspect: bool = False
    offset: NonNegativeInt = 0


class Like(Options):
    """A request for the images that look like this one."""

    key: Key


class NewClass(Options):
    """A request to add a class."""

    name: str


class Api:
    """Each public method takes a request's JSON, and returns the reply's."""

    def __init__(self, worker: BatchWorker) -> None:
        self.worker = worker
        self.project = worker.project

    def state(self, _: Json) -> Json:
        """The counts of answers, and how far the embedding has come."""
        worker = self.worker
        log = self.project.log()
        return {
            "project": self.project.folder.resolve().name,
            "counts": list(log.counts().items()),
            "images": len(worker.indexer.samples),
            "waiting": worker.waiting,
            "seconds_left": worker.seconds_left,
            "problem": worker.problem,
        }

    def batch(self, _: Json) -> Json:
        """The batch for the page. Its `items` are None while it is being prepared."""
        issued = self.worker.batch()
        return self._issued(issued) if issued else {"items": None}

    def audit(self, _: Json) -> Json:
        """The page's unfinished audit, or else a new one."""
        log = self.project.log()
        issued = self.worker.unfinished(log, audit=True)
        if not issued:
            require_whole(self.worker.waiting)
            drawn = draw_audit(ProjectModel(ProjectPool(self.project, log), log))
            with self.project.writing() as log:
                issued = log.issue(drawn, "page")
        return self._issued(issued) if issued else {"items": []}

    def answer(self, request: Json) -> Json:
        """Save answers, unless one of their images was answered otherwise in the meantime."""
        submitted = Answers.parse(request).answers
        pool = self._pool
        with self.project.writing() as log:
            names = {key: each.id for key, each in log.latest.items()}
            names |= {question.key: question.id for batch in log.batches for question in batch.questions}
            triples = []
            for each in submitted:
                name = pool.ids[pool.positions[each.key]] if each.key in pool.positions else names.get(each.key)
                answer = each.answer and log.spelt(each.answer)
                was = each.was and log.spelt(each.was)
                if name is None:
                    raise OsalError("the project has no such image")
                now = log.answer(each.key)
                if now not in (was, answer):
                    change = f"answered {now!r}" if now else "cleared"
                    raise OsalError(f"{name} was {change} elsewhere in the meantime")
                triples.append((name, each.key, answer))
            log.record(triples, "page")
        self.worker.wake()
        return self.state({})

    def review(self, request: Json) -> Json:
        """Earlier answers, the newest first; or those that look wrong, the least likely first."""
        wanted = Review.parse(request)
        log = self.project.log()
        pool = self._pool
        if wanted.suspect:
            position = {name: row for row, name in enumerate(pool.ids)}
            rows = [position[suspect.id] for suspect in suspects(ProjectModel(pool, log))]
        else:
            answer = wanted.answer and log.spelt(wanted.answer)
            rows = pool.rows(key for key, each in reversed(log.latest.items()) if answer in ("", each.answer)).tolist()
        shown = [pool.question(row) for row in rows if pool.is_present[row]][wanted.offset :]
        return {"items": _items(shown[: self.worker.size], log), "more": len(shown) > self.worker.size}

    def like(self, request: Json) -> Json:
        """The unasked images that are nearest to one of the project's."""
        key = Like.parse(request).key
        pool = self._pool
        if key not in pool.positions:
            raise OsalError("the project has no such image")
        return self._most_like(pool.images.inputs[pool.positions[key]])

    def like_photo(self, content: bytes) -> Json:
        """The unasked images that are nearest to an uploaded photo."""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "example.jpg").write_bytes(content)
            try:
                return self._most_like(self.project.recipe.preprocessor.inputs(readers.read_all(folder))[0])
            except Unreadable as error:
                raise OsalError(f"cannot read that photo: {error.reason}") from None

    def add_class(self, request: Json) -> Json:
        """Add the class with the request's `name`, and answer with the project's new state."""
        with self.project.writing() as log:
            log.add_class(NewClass.parse(request).name)
        return self.state({})

    @property
    def _pool(self) -> ProjectPool:
        if not self.worker.pool:
            raise OsalError("the first images are still being embedded")
        return self.worker.pool

    def _most_like(self, embedding: Tensor) -> Json:
        log = self.project.log()
        return {"items": _items(most_like(self._pool, log, embedding, self.worker.size), log)}

    def _issued(self, batch: Issued) -> Json:
        log = self.project.log()
        shown = [each for each in batch.questions if self._pool.shows(each.key)]
        # An image that is asked about again is open, though it has an answer.
        still_out = {question.key for question in log.unanswered(batch)}
        items = _items(shown, log)
        for question, item in zip(shown, items, strict=True):
            item["suggestion"] = question.suggestion and log.name_now(batch, question.suggestion)
            item["open"] = question.key in still_out
        return {"round": batch.round, "audit": bool(batch.strata), "items": items}


def _items(questions: Iterable[Question], log: AnswerLog) -> list[Json]:
    return [
        {
            "key": each.key.hex(),
            "id": each.id,
            "answer": log.answer(each.key),
            "open": each.key not in log.latest,
        }
        for each in questions
    ]
