"""A project's classes, batches and answers. An answer is never changed or deleted; a later one overrules it."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from osal.conventions import RESERVED_ANSWERS
from osal.errors import OsalError, not_among
from osal.storage.store import Answer, Proposal, Store

WITHDRAWN = ""
Route = Literal["page", "file"]


@dataclass(frozen=True)
class Question:
    id: str
    digest: bytes
    suggestion: str | None = None


@dataclass(frozen=True)
class Batch:
    """It was chosen when the log held `after` answers. `state` is the strategy's, and `strata` are an audit's."""

    questions: list[Question]
    after: int
    state: dict[str, Any]
    strata: list[dict[str, Any]] | None = None


@dataclass(frozen=True)
class Issued(Batch):
    round: int = 0
    route: Route = "page"


class AnswerLog:
    """A snapshot of the store. Answers belong to an image's content, so they follow it when it moves."""

    def __init__(self, store: Store) -> None:
        self._store, self.history, facts = store, store.answers(), store.facts()
        self.classes: list[str] = facts["classes"]
        self.added: dict[str, int] = facts.get("added", {})  # for a later class, how many answers came before it
        self._renames: list[tuple[int, str, str]] = facts.get("renames", [])  # batches so far, old name, new name
        self._recalled: int = facts.get("recalled", 0)
        self.batches = [_issued(round, proposal) for round, proposal in store.proposals().items()]
        self.place = {answer.digest: place for place, answer in enumerate(self.history)}
        last = (self.history[place] for place in sorted(self.place.values()))
        self.latest = {answer.digest: answer for answer in last if answer.answer != WITHDRAWN}
        self.audited = {digest for batch in self.batches if batch.strata for digest in self._audited_by(batch)}

    @property
    def version(self) -> tuple[object, ...]:
        return len(self.history), len(self.batches), self._recalled, *self.classes

    def answer(self, digest: bytes) -> str:
        return self.latest[digest].answer if digest in self.latest else WITHDRAWN

    def counts(self) -> dict[str, int]:
        counted = Counter(answer.answer for answer in self.latest.values())
        return {name: counted[name] for name in (*self.classes, *RESERVED_ANSWERS)}

    def unanswered(self, batch: Issued) -> list[Question]:
        """The questions that are still out."""
        asked = batch.questions if batch.round > self._recalled else []
        return [each for each in asked if each.digest not in self.latest or self.place[each.digest] < batch.after]

    def out(self) -> dict[bytes, int]:
        """The round that each open question belongs to."""
        return {question.digest: batch.round for batch in self.batches for question in self.unanswered(batch)}

    def spelt(self, text: str) -> str:
        """The answer that someone means by this text, which may be a former name, or escaped for a spreadsheet."""
        former = {
            plain(old): self._renamed(new, self._renames[at + 1 :]) for at, (_, old, new) in enumerate(self._renames)
        }
        names = former | {plain(name): name for name in (*self.classes, *RESERVED_ANSWERS)}
        if not (answer := names.get(plain(text)) or names.get(plain(text).removeprefix("'"))):
            raise not_among("class", text.strip(), [*self.classes, *RESERVED_ANSWERS])
        return answer

    def name_now(self, batch: Issued, name: str) -> str:
        """What has become of a class that a batch mentions; its name may since have gone to another."""
        return self._renamed(name, [each for each in self._renames if each[0] >= batch.round])

    def record(self, answers: Iterable[tuple[str, bytes, str]], source: str) -> None:
        """Append (id, digest, answer) triples, each under the round of the last batch that asked about it."""
        rounds = {question.digest: batch.round for batch in self.batches for question in batch.questions}
        self._store.record(Answer(rounds.get(digest, 0), name, digest, text, source) for name, digest, text in answers)

    def issue(self, batch: Batch, route: Route) -> Issued | None:
        """Hand out a batch, less what was answered or handed out while it was being chosen."""
        taken = self.out().keys() | {digest for digest in self.latest if self.place[digest] >= batch.after}
        if not (asked := [question for question in batch.questions if question.digest not in taken]):
            return None
        round = len(self.batches) + 1
        notes: dict[str, Any] = {"route": route, "after": batch.after, "strata": batch.strata}
        notes |= {"digests": [each.digest.hex() for each in asked], "suggestions": [each.suggestion for each in asked]}
        self._store.propose(round, proposal := Proposal([each.id for each in asked], batch.state, notes))
        return _issued(round, proposal)

    def recall(self) -> None:
        """Let what is still out be proposed again. Its answers are welcome all the same."""
        self._store.note(recalled=len(self.batches))

    def relocate(self, source: Mapping[str, str]) -> None:
        self._store.note(source=source)

    def add_class(self, name: str) -> None:
        *_, name = self.classes = valid_classes([*self.classes, name])
        self.added[name] = len(self.history)
        self._store.note(classes=self.classes, added=self.added)

    def rename(self, old: str, new: str) -> None:
        old = self._class(old)
        renamed = valid_classes([new if name == old else name for name in self.classes])
        self._relabel(old, renamed[self.classes.index(old)], renamed)

    def merge(self, old: str, into: str) -> None:
        """Merging into "unknown" drops a class."""
        old, into = self._class(old), self.spelt(into)
        if into in (old, "skip"):
            raise OsalError(f"cannot merge {old!r} into {into!r}")
        self._relabel(old, into, valid_classes([name for name in self.classes if name != old]))

    def _audited_by(self, batch: Issued) -> list[bytes]:
        """Of an audit that was recalled, only what was answered for it."""
        digests = [question.digest for question in batch.questions]
        if batch.round > self._recalled:
            return digests
        return [digest for digest in digests if digest in self.latest and self.latest[digest].round == batch.round]

    @staticmethod
    def _renamed(name: str, renames: list[tuple[int, str, str]]) -> str:
        for _, old, new in renames:
            name = new if name == old else name
        return name

    def _class(self, text: str) -> str:
        names = {plain(name): name for name in self.classes}
        if plain(text) not in names:
            raise not_among("class", text, self.classes)
        return names[plain(text)]

    def _relabel(self, old: str, new: str, classes: list[str]) -> None:
        changed = [replace(each, answer=new, source="edit") for each in self.latest.values() if each.answer == old]
        self._store.record(changed)
        self.latest |= {each.digest: each for each in changed}
        self._renames.append((len(self.batches), old, new))
        added = {new if name == old else name: place for name, place in self.added.items()}
        self.classes, self.added = classes, {name: place for name, place in added.items() if name in classes}
        self._store.note(classes=classes, renames=self._renames, added=self.added)


def plain(text: str) -> str:
    """Without what nobody means by a name: letter case, stray spaces, and the way an accent is encoded."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def valid_classes(names: Iterable[str]) -> list[str]:
    classes = [" ".join(name.split()) for name in names]
    if not classes:
        raise OsalError("a project needs at least one class")
    for index, name in enumerate(classes):
        if plain(name) in RESERVED_ANSWERS:
            raise OsalError(f"{name!r} is an answer, and cannot be a class name")
        if not 0 < len(name) <= 80 or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
            raise OsalError(f"a class name must be 1 to 80 printable characters, not {name[:90]!r}")
        if plain(name) in map(plain, classes[:index]):
            raise OsalError(f"there would be two classes named {name!r}")
    return classes


def _issued(round: int, proposal: Proposal) -> Issued:
    notes: Mapping[str, Any] = proposal.notes
    questions = map(Question, proposal.ids, map(bytes.fromhex, notes["digests"]), notes["suggestions"])
    return Issued(list(questions), notes["after"], proposal.state, notes["strata"], round, notes["route"])
