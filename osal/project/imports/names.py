"""Which image a name in a file means. Over time, one name can have meant several."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from osal.errors import OsalError
from osal.project.exchange.entry import Entry
from osal.project.exchange.matching import Matcher
from osal.project.imports.draft import Draft, Statement, Target


def add_named(draft: Draft, entries: Sequence[Entry], *, are_tags: bool = False) -> None:
    """State the answers of entries that know their images by name."""
    answers = draft.answers(entries, are_tags=are_tags)
    answered = [(entry, answer) for entry, answer in zip(entries, answers, strict=True) if answer]
    if not answered:
        return
    project = draft.project
    asked = {question.id for batch in draft.log.batches for question in batch.questions}
    matcher = Matcher({*asked, *draft.indexer.rows, *project.catalogue.files()}, Path(project.settings.data).name)
    matches = [matcher.find(entry) or [entry.image.strip()] for entry, _ in answered]
    draft.indexer.take_first({name for names in matches for name in names})
    meanings = Meanings(draft)
    for (entry, answer), names in zip(answered, matches, strict=True):
        try:
            draft.statements.append(Statement(entry, answer, meanings.target(entry, answer, names)))
        except OsalError as error:
            draft.complain(entry, str(error))


class Meanings:
    """The keys that each id has stood for: in the source, in a batch, or in an answer."""

    def __init__(self, draft: Draft) -> None:
        self._log = log = draft.log
        self._remedies = draft.options.remedies
        self._files = draft.project.catalogue.files()
        self._asked = {(batch.round, each.id): each.key for batch in log.batches for each in batch.questions}
        with draft.project.store() as store:
            aliases = store.aliases()
            former = store.former_names()
        last = [(file, aliases.get(file.digest, file.digest)) for file in self._files.values() if file.digest]
        if draft.options.current_names:
            pairs = [(file.id, key) for file, key in last if file.present]
        else:
            pairs = [(file.id, key) for file, key in last] + former
            pairs += [(name, key) for (_, name), key in self._asked.items()]
            pairs += [(answer.id, answer.key) for answer in log.history]
        self._keys = defaultdict[str, set[bytes]](set)
        for name, key in pairs:
            self._keys[name].add(key)

    def target(self, entry: Entry, answer: str, names: list[str]) -> Target:
        """The one image that the entry can mean, among those that have had these ids."""
        in_batch = {self._asked[entry.round, name]: name for name in names if (entry.round, name) in self._asked}
        meant = in_batch or {key: name for name in names for key in self._keys[name]}
        if not meant:
            problem = self._files[names[0]].problem if names[0] in self._files else None
            raise OsalError(
                f"{names[0]} is unreadable ({problem})" if problem else f"{entry.image!r} is no image of this project"
            )
        if len(meant) == 1:
            key, name = meant.popitem()
            return Target(name, key)
        first, *others = sorted(set(meant.values()))
        if others:
            raise OsalError(f"{entry.image!r} could be {first} or {others[0]}")
        still_open = [key for key in meant if (first, key) in self._open]
        # A row that was imported before, for the image that had the name then, is no answer to the open question.
        if len(still_open) == 1 and self._imported[first, answer] <= set(still_open):
            return Target(first, still_open[0])
        raise OsalError(f"{first} has been the name of {len(meant)} different images ({self._remedies.reused_name})")

    @cached_property
    def _open(self) -> set[tuple[str, bytes]]:
        return {(each.id, each.key) for batch in self._log.batches for each in self._log.unanswered(batch)}

    @cached_property
    def _imported(self) -> defaultdict[tuple[str, str], set[bytes]]:
        """The keys that imports have given each answer to under each id, also if they were taken back."""
        keys = defaultdict[tuple[str, str], set[bytes]](set)
        for place in self._log.stated_by(self._log.events):
            stated = self._log.answer_at(place)
            keys[stated.id, stated.answer].add(stated.key)
        return keys
