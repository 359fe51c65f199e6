"""A project's classes, batches and answers. An answer is never changed or deleted; a later one overrules it."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from osal.conventions import RESERVED_ANSWERS
from osal.errors import OsalError, not_among
from osal.project.class_names import plain, valid_classes
from osal.storage.project_store import Event, ProjectStore
from osal.storage.store import Answer, Proposal

WITHDRAWN = ""
Route = Literal["page", "file"]


@dataclass(frozen=True)
class Question:
    """One image that a person is asked about.

    Attributes:
        id: The image's name when it was asked about.
        key: What the project knows the image by, also after its file is renamed or its metadata is edited.
        suggestion: The model's class or "unknown", if it has one.
    """

    id: str
    key: bytes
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
    """A batch that was handed out, as `osal.query` returns it.

    Attributes:
        questions: The images, each with its `id` and the model's `suggestion`, in the order in which to ask.
        round: The batch's number, from 1.
        route: "page" for the labelling page, or "file" for any other way.
        after: How many answers the project had stored when the batch was chosen.
        state: What the strategy remembers for the next batch.
        strata: For an audit, the groups that it was drawn from. Otherwise it is None.

    Example:
        ```python
        batch = osal.query("album", "next.csv", budget=8)
        ids = [question.id for question in batch.questions]
        ```
    """

    round: int = 0
    route: Route = "page"


class Rename(NamedTuple):
    """A class got another name, or was merged into another, after this many batches and answers."""

    batches: int
    old: str
    new: str
    answers: int


class AnswerLog:
    """A snapshot of the store. Answers belong to an image's key, so they follow it when it moves.

    `history` is every answer as it was given, and a place is a position in it. `latest` has the answer that stands for
    each key, under its class's present name, and `place` says where that is.
    """

    def __init__(self, store: ProjectStore) -> None:
        self._store = store
        facts = store.facts()
        self.history = store.answers()
        self.events = store.events("import", "undo")
        self.batches = [_issued(round, proposal) for round, proposal in store.proposals().items()]
        self.classes: list[str] = facts["classes"]
        self.added: dict[str, int] = facts.get("added", {})  # for a later class, how many answers came before it
        self.renames = [Rename(*each) for each in facts.get("renames", [])]
        self._recalled: int = facts.get("recalled", 0)
        self._renamed: dict[tuple[str, int], str] = {}
        self.taken_back = _taken_back(self.events)
        self.place = {self.history[place].key: place for place in self._counted_places()}
        last = map(self.answer_at, sorted(self.place.values()))
        self.latest = {answer.key: answer for answer in last if answer.answer != WITHDRAWN}
        self.audited = {key for batch in self.batches if batch.strata for key in self._audited_by(batch)}

    @property
    def version(self) -> tuple[object, ...]:
        """Its first part changes with the answers, and the rest with the batches and the classes."""
        return len(self.history) + len(self.events), len(self.batches), self._recalled, *self.classes

    def answer(self, key: bytes) -> str:
        """The answer that stands for an image, or `WITHDRAWN` if it has none."""
        return self.latest[key].answer if key in self.latest else WITHDRAWN

    def answer_at(self, place: int) -> Answer:
        """An answer from the history, under its class's present name."""
        stored = self.history[place]
        if not self.renames or stored.answer == WITHDRAWN:
            return stored
        earlier = bisect_right(self.renames, place, key=lambda rename: rename.answers)
        name = self.name_after(stored.answer, earlier)
        if name not in self._spellings.answers:  # format 1 did not always show when a class was renamed
            name = self.spelt(name)
        return stored if name == stored.answer else replace(stored, answer=name)

    def counts(self) -> dict[str, int]:
        """How many images have each class, "unknown" and "skip" as their answer."""
        counted = Counter(answer.answer for answer in self.latest.values())
        return {name: counted[name] for name in (*self.classes, *RESERVED_ANSWERS)}

    def unanswered(self, batch: Issued) -> list[Question]:
        """The questions that are still out."""
        asked = batch.questions if batch.round > self._recalled else []
        return [each for each in asked if each.key not in self.latest or self.place[each.key] < batch.after]

    def has_answers(self, batch: Issued) -> bool:
        """Whether any of its questions was answered after it was handed out."""
        return any(each.key in self.latest and self.place[each.key] >= batch.after for each in batch.questions)

    def out(self) -> dict[bytes, int]:
        """The round that each open question belongs to."""
        return {question.key: batch.round for batch in self.batches for question in self.unanswered(batch)}

    def meaning(self, text: str) -> str | None:
        """The answer that someone means by this text, which may be a former name, or escaped for a spreadsheet."""
        if text in self._spellings.answers:
            return text
        by_text = self._spellings.by_text
        return by_text.get(plain(text)) or by_text.get(plain(text).removeprefix("'"))

    def spelt(self, text: str) -> str:
        """As `meaning`, but text that is no answer is refused."""
        if answer := self.meaning(text):
            return answer
        raise not_among("class", text.strip(), [*self.classes, *RESERVED_ANSWERS])

    def name_after(self, name: str, renames: int) -> str:
        """What has become of the class that had this name after so many renames."""
        if (name, renames) not in self._renamed:
            present = name
            for rename in self.renames[renames:]:
                if present == rename.old:
                    present = rename.new
            self._renamed[name, renames] = present
        return self._renamed[name, renames]

    def name_now(self, batch: Issued, name: str) -> str:
        """What has become of a class that a batch mentions; its name may since have gone to another."""
        return self.name_after(name, sum(rename.batches < batch.round for rename in self.renames))

    def record(self, answers: Iterable[tuple[str, bytes, str]], kind: str, **note: Any) -> None:
        """Append (id, key, answer) triples as one event, each under the round of the last batch that asked for it."""
        rounds = {question.key: batch.round for batch in self.batches for question in batch.questions}
        event = self._store.add_event(kind, note)
        self._store.record(Answer(rounds.get(key, 0), name, key, text, kind, event) for name, key, text in answers)

    def take_back(self, event: Event) -> "AnswerLog":
        """Returns the log as it is without the event."""
        self._store.add_event("undo", {}, undoes=event.number)
        return AnswerLog(self._store)

    def stated_by(self, events: Iterable[Event]) -> set[int]:
        """The places of the answers that these events gave, or repeated."""
        events = list(events)
        numbers = {event.number for event in events}
        return {place for place, answer in enumerate(self.history) if answer.event in numbers} | _repeated_by(events)

    def imports(self) -> list[Event]:
        """Those that were not taken back."""
        return [event for event in self.events if event.kind == "import" and event.number not in self.taken_back]

    def issue(self, batch: Batch, route: Route) -> Issued | None:
        """Hand out a batch, less what was answered or handed out while it was being chosen."""
        taken = self.out().keys() | {key for key in self.latest if self.place[key] >= batch.after}
        asked = [question for question in batch.questions if question.key not in taken]
        if not asked:
            return None
        round = len(self.batches) + 1
        notes = {
            "route": route,
            "after": batch.after,
            "strata": batch.strata,
            "digests": [each.key.hex() for each in asked],  # the stored name for keys
            "suggestions": [each.suggestion for each in asked],
        }
        proposal = Proposal([each.id for each in asked], batch.state, notes)
        self._store.propose(round, proposal)
        return _issued(round, proposal)

    def recall(self) -> None:
        """Let what is still out be proposed again. Its answers are welcome all the same."""
        self._store.note(recalled=len(self.batches))

    def relocate(self, source: Mapping[str, str]) -> None:
        """Record where the project's images are."""
        self._store.note(source=source)

    def add_class(self, name: str) -> None:
        """Add a class after the others, and note how many answers were given without it."""
        classes = valid_classes([*self.classes, name])
        self.added[classes[-1]] = len(self.history)
        self._set_classes(classes, {"add": classes[-1]})

    def rename(self, old: str, new: str) -> None:
        """Give a class another name, which its answers follow."""
        old = self._class(old)
        renamed = valid_classes([new if name == old else name for name in self.classes])
        self._relabel(old, renamed[self.classes.index(old)], renamed)

    def merge(self, old: str, into: str) -> None:
        """Merging into "unknown" drops a class."""
        old = self._class(old)
        into = self.spelt(into)
        if into in (old, "skip"):
            raise OsalError(f"cannot merge {old!r} into {into!r}")
        self._relabel(old, into, valid_classes([name for name in self.classes if name != old]))

    @cached_property
    def _spellings(self) -> "_Spellings":
        answers = {*self.classes, *RESERVED_ANSWERS}
        former = {plain(each.old): self.name_after(each.old, index) for index, each in enumerate(self.renames)}
        return _Spellings(answers, former | {plain(name): name for name in answers})

    def _counted_places(self) -> Iterator[int]:
        """All but those of events that were taken back, unless an import that stands has said the same."""
        if not self.taken_back:
            yield from range(len(self.history))
            return
        repeated = _repeated_by(self.imports())
        counts: dict[bytes, bool] = {}
        for place, answer in enumerate(self.history):
            # Format 1 wrote an answer again when its class was renamed. That copy stands and falls with the answer.
            if answer.source != "edit":
                counts[answer.key] = answer.event not in self.taken_back
            if counts[answer.key] or place in repeated:
                yield place

    def _audited_by(self, batch: Issued) -> list[bytes]:
        """Of an audit that was recalled, only what was answered for it."""
        keys = [question.key for question in batch.questions]
        if batch.round > self._recalled:
            return keys
        return [key for key in keys if key in self.latest and self.latest[key].round == batch.round]

    def _class(self, text: str) -> str:
        names = {plain(name): name for name in self.classes}
        if plain(text) not in names:
            raise not_among("class", text, self.classes)
        return names[plain(text)]

    def _relabel(self, old: str, new: str, classes: list[str]) -> None:
        self.renames.append(Rename(len(self.batches), old, new, len(self.history)))
        added = {new if name == old else name: place for name, place in self.added.items()}
        self.added = {name: place for name, place in added.items() if name in classes}
        self._set_classes(classes, {"old": old, "new": new})

    def _set_classes(self, classes: list[str], change: Mapping[str, str]) -> None:
        self.classes = classes
        self._renamed.clear()
        vars(self).pop("_spellings", None)
        self._store.add_event("edit", change)
        self._store.note(classes=classes, renames=self.renames, added=self.added)


class _Spellings(NamedTuple):
    """The valid answers, and the answer for the plain form of each present or former name."""

    answers: Set[str]
    by_text: Mapping[str, str]


def as_ranges(places: Iterable[int]) -> list[list[int]]:
    """Places as [start, stop) pairs. A growing file repeats long runs of them, which an import notes as `repeats`."""
    ranges: list[list[int]] = []
    for place in sorted(places):
        if ranges and ranges[-1][1] == place:
            ranges[-1][1] += 1
        else:
            ranges.append([place, place + 1])
    return ranges


def _repeated_by(events: Iterable[Event]) -> set[int]:
    return {place for event in events for start, stop in event.note.get("repeats", ()) for place in range(start, stop)}


def _taken_back(events: list[Event]) -> set[int]:
    numbers: set[int] = set()
    for event in reversed(events):
        if event.undoes and event.number not in numbers:
            numbers.add(event.undoes)
    return numbers


def _issued(round: int, proposal: Proposal) -> Issued:
    notes: Mapping[str, Any] = proposal.notes
    questions = map(Question, proposal.ids, map(bytes.fromhex, notes["digests"]), notes["suggestions"])
    return Issued(list(questions), notes["after"], proposal.state, notes["strata"], round, notes["route"])
