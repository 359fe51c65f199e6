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
from osal.labeling.audit import draw_audit, require_whole
from osal.labeling.batches import most_like
from osal.labeling.desk import Desk
from osal.labeling.ledger import Issued, Ledger, Question
from osal.labeling.pool import ProjectPool
from osal.labeling.status import suspects
from osal.labeling.verdicts import Judge

Json = dict[str, Any]
Key = Annotated[bytes, BeforeValidator(lambda text: bytes.fromhex(str(text)))]


class Given(Options):
    """`was` is the answer that the page showed, so that no tab overrules another unawares."""

    key: Key
    answer: str
    was: str


class Answers(Options):
    answers: list[Given]


class Review(Options):
    answer: str = ""
    suspect: bool = False
    offset: NonNegativeInt = 0


class Like(Options):
    key: Key


class NewClass(Options):
    name: str


class Api:
    """Each public method takes a request's JSON, and returns the reply's."""

    def __init__(self, desk: Desk) -> None:
        self.desk, self.project = desk, desk.project

    def state(self, _: Json) -> Json:
        desk, ledger = self.desk, self.project.ledger()
        return {
            "project": self.project.folder.resolve().name,
            "counts": list(ledger.counts().items()),
            "images": len(desk.intake.samples),
            "waiting": desk.waiting,
            "seconds_left": desk.seconds_left,
            "problem": desk.problem,
        }

    def batch(self, _: Json) -> Json:
        issued = self.desk.batch()
        return self._issued(issued) if issued else {"items": None}

    def audit(self, _: Json) -> Json:
        ledger = self.project.ledger()
        if not (issued := self.desk.unfinished(ledger, audit=True)):
            require_whole(self.desk.waiting)
            drawn = draw_audit(Judge(ProjectPool(self.project, ledger), ledger))
            with self.project.writing() as ledger:
                issued = ledger.issue(drawn, "page")
        return self._issued(issued) if issued else {"items": []}

    def answer(self, request: Json) -> Json:
        given, pool = Answers.parse(request).answers, self._pool
        with self.project.writing() as ledger:
            names = {digest: each.id for digest, each in ledger.latest.items()}
            names |= {question.digest: question.id for batch in ledger.batches for question in batch.questions}
            triples = []
            for each in given:
                name = pool.ids[pool.positions[each.key]] if each.key in pool.positions else names.get(each.key)
                answer, was = (text and ledger.spelt(text) for text in (each.answer, each.was))
                if name is None:
                    raise OsalError("the project has no such image")
                if (now := ledger.answer(each.key)) not in (was, answer):
                    raise OsalError(f"{name} was {f'answered {now!r}' if now else 'cleared'} elsewhere in the meantime")
                triples.append((name, each.key, answer))
            ledger.record(triples, "page")
        self.desk.wake()
        return self.state({})

    def review(self, request: Json) -> Json:
        """Earlier answers, the newest first; or those that look wrong, the least likely first."""
        wanted, ledger, pool = Review.parse(request), self.project.ledger(), self._pool
        if wanted.suspect:
            position = {name: row for row, name in enumerate(pool.ids)}
            rows = [position[suspect.id] for suspect in suspects(Judge(pool, ledger))]
        else:
            answer = wanted.answer and ledger.spelt(wanted.answer)
            rows = pool.rows(
                key for key, each in reversed(ledger.latest.items()) if answer in ("", each.answer)
            ).tolist()
        shown = [pool.question(row) for row in rows if pool.is_present[row]][wanted.offset :]
        return {"items": _items(shown[: self.desk.size], ledger), "more": len(shown) > self.desk.size}

    def like(self, request: Json) -> Json:
        key, pool = Like.parse(request).key, self._pool
        if key not in pool.positions:
            raise OsalError("the project has no such image")
        return self._most_like(pool.inputs[pool.positions[key]])

    def like_photo(self, content: bytes) -> Json:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "example.jpg").write_bytes(content)
            try:
                return self._most_like(self.project.frontend.inputs(readers.read_all(folder))[0])
            except Unreadable as error:
                raise OsalError(f"cannot read that photo: {error.reason}") from None

    def add_class(self, request: Json) -> Json:
        with self.project.writing() as ledger:
            ledger.add_class(NewClass.parse(request).name)
        return self.state({})

    @property
    def _pool(self) -> ProjectPool:
        if not self.desk.pool:
            raise OsalError("the first images are still being embedded")
        return self.desk.pool

    def _most_like(self, embedding: Tensor) -> Json:
        ledger = self.project.ledger()
        return {"items": _items(most_like(self._pool, ledger, embedding, self.desk.size), ledger)}

    def _issued(self, batch: Issued) -> Json:
        ledger, shown = self.project.ledger(), [each for each in batch.questions if self._pool.shows(each.digest)]
        # An image that is asked about again is open, though it has an answer.
        still_out = {question.digest for question in ledger.unanswered(batch)}
        items = [
            item
            | {
                "suggestion": each.suggestion and ledger.name_now(batch, each.suggestion),
                "open": each.digest in still_out,
            }
            for each, item in zip(shown, _items(shown, ledger), strict=True)
        ]
        return {"round": batch.round, "audit": bool(batch.strata), "items": items}


def _items(questions: Iterable[Question], ledger: Ledger) -> list[Json]:
    return [
        {
            "key": each.digest.hex(),
            "id": each.id,
            "answer": ledger.answer(each.digest),
            "open": each.digest not in ledger.latest,
        }
        for each in questions
    ]
