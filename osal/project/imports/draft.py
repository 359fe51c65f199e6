"""An import while it is being read: its options, what it states so far, its problems, and what it passed over."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from osal.conventions import RESERVED_ANSWERS
from osal.errors import OsalError, not_among
from osal.project.answers import WITHDRAWN
from osal.project.class_names import looks_misspelt, plain
from osal.project.exchange.entry import Entry
from osal.project.exchange.remedies import FOR_FILES, Remedies
from osal.project.folder import ProjectFolder
from osal.project.indexing import Indexer

SHOWN_PROBLEMS = 10


@dataclass(frozen=True)
class ImportOptions:
    """`import_answers` explains each but `remedies`, the advice that a refusal gives."""

    overwrite: bool = False
    checked: bool = False
    current_names: bool = False
    image_column: str | None = None
    label_column: str | None = None
    map: Mapping[str, str] = field(default_factory=dict)
    ignore: Sequence[str] = ()
    ignore_rows: Sequence[str | int] = ()
    remedies: Remedies = FOR_FILES


@dataclass(frozen=True)
class Target:
    """The image that a row is about.

    A row that was changed in osal's own output `is_correction`. The person then had the log's first `log_length`
    answers before them, and `shown` is the answer that the row held, if it was a person's.
    """

    id: str
    key: bytes
    is_correction: bool = False
    log_length: int = 0
    shown: str = WITHDRAWN


@dataclass(frozen=True)
class Statement:
    """A person's word on an image. `answer` is a class, "unknown" or "skip"."""

    entry: Entry
    answer: str
    target: Target


class Draft:
    """What an import has read so far. Nothing of it is stored until it is applied."""

    def __init__(self, project: ProjectFolder, name: str, options: ImportOptions) -> None:
        self.project = project
        self.name = name
        self.options = options
        self.indexer = Indexer(project)
        self.log = project.log()
        self.statements: list[Statement] = []
        self.untouched = 0
        self.is_from_tool = False  # a labelling tool's export, where a person submitted each answer
        self.passed_over = Counter[str]()
        self._problems: list[str] = []
        self._map = {plain(old): self.log.spelt(new) for old, new in options.map.items()}
        self._ignored = {plain(name) for name in options.ignore}
        self._ignored_rows = {str(row).strip() for row in options.ignore_rows}
        self._met_rows: set[str] = set()
        self._misspelt: dict[str, bool] = {}

    def refusal(self, cause: str) -> OsalError:
        """The error that refuses the whole import, for the caller to raise."""
        return OsalError(f"nothing of {self.name} was imported: {cause}")

    def complain(self, entry: Entry, problem: str) -> None:
        """Note a problem with an entry. `require_sound` reports the problems together."""
        self._problems.append(f"{entry.where}: {problem}")

    def require_sound(self) -> None:
        """Refuse the import if any row has a problem, or if a row that was to be ignored is not there."""
        unmet = self._ignored_rows - self._met_rows
        if unmet:
            raise self.refusal(f"--ignore-row names {min(unmet)!r}, which is no row or image with an answer there")
        if not self._problems:
            return
        shown = self._problems[:SHOWN_PROBLEMS]
        if len(self._problems) > SHOWN_PROBLEMS:
            shown.append(f"and {len(self._problems) - SHOWN_PROBLEMS:,} more")
        raise self.refusal(f"{'; '.join(shown)}. {self.options.remedies.faulty_row}")

    def without_ignored_rows(self, entries: Sequence[Entry]) -> list[Entry]:
        """The entries that `ignore_rows` does not name. The others are counted as passed over."""
        if not self._ignored_rows:
            return list(entries)
        kept = []
        for entry in entries:
            names = {entry.where, *re.findall(r" (\d+)$", entry.where)}
            if not entry.image.strip().isdecimal():  # a bare number is always a row's
                names.add(entry.image.strip())
            if met := names & self._ignored_rows:
                self._met_rows |= met
                self.passed_over["named rows"] += 1
            else:
                kept.append(entry)
        return kept

    def meaning(self, text: str) -> str | None:
        """The answer for a label of the file, if there is one."""
        mapped = self._map.get(plain(text)) if self._map else None
        return mapped or self.log.meaning(text)

    def answers(self, entries: Sequence[Entry], *, are_tags: bool = False) -> list[str | None]:
        """Each entry's answer, or None if it is passed over or has a problem. Tags may be more than classes."""
        is_ignored = [bool(self._ignored) and plain(entry.answer) in self._ignored for entry in entries]
        answers = [
            None if ignored else self.meaning(entry.answer) for entry, ignored in zip(entries, is_ignored, strict=True)
        ]
        with_class = {
            (entry.where, entry.image)
            for entry, answer in zip(entries, answers, strict=True)
            if are_tags and answer not in (None, "skip")
        }
        for entry, answer, ignored in zip(entries, answers, is_ignored, strict=True):
            if answer:
                continue
            is_side_tag = (entry.where, entry.image) in with_class and not self._looks_misspelt(entry.answer)
            if ignored or is_side_tag:
                self.passed_over[repr(entry.answer.strip())] += 1
            else:
                self._complain_of_class(entry)
        return answers

    def state(self, found: Iterable[tuple[Entry, Target]]) -> None:
        """Add a statement for each of these entries that has a valid answer."""
        pairs = list(found)
        answers = self.answers([entry for entry, _ in pairs])
        for (entry, target), answer in zip(pairs, answers, strict=True):
            if answer:
                self.statements.append(Statement(entry, answer, target))

    def _looks_misspelt(self, text: str) -> bool:
        if text not in self._misspelt:
            self._misspelt[text] = looks_misspelt(text, [*self.log.classes, *RESERVED_ANSWERS])
        return self._misspelt[text]

    def _complain_of_class(self, entry: Entry) -> None:
        if len(self._problems) >= SHOWN_PROBLEMS:  # it is only counted, and finding the nearest name is slow
            self.complain(entry, "no such class")
            return
        error = not_among("class", entry.answer.strip(), [*self.log.classes, *RESERVED_ANSWERS])
        self.complain(entry, f"{error} ({self.options.remedies.no_such_class})")
