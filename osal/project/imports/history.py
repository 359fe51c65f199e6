"""A project's imports, and taking one back."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from osal.errors import OsalError
from osal.project.answers import AnswerLog
from osal.project.folder import ProjectFolder
from osal.storage.project_store import Event
from osal.utils.calls import public


@dataclass(frozen=True)
class PastImport:
    """One import in a project's history.

    Attributes:
        number: What `undo_import` knows it by. The first is 1.
        time: When it was made, or None for one from osal 0.2.0 or earlier.
        file: What was imported, or None for one from osal 0.2.0 or earlier.
        answers: The number of answers that it stored.
        is_taken_back: Whether it was undone.

    Example:
        ```python
        standing = [past.number for past in osal.list_imports("album") if not past.is_taken_back]
        ```
    """

    number: int
    time: datetime | None
    file: str | None
    answers: int
    is_taken_back: bool


@dataclass(frozen=True)
class Undone:
    """What became of the images that an import had answered.

    Attributes:
        past: The import.
        cleared: Those that have no answer any more.
        restored: Those that have their earlier answer again.
        kept: Those whose answer stays, as someone else gave it too, or gave a later one.

    Example:
        ```python
        undone = osal.undo_import("album")
        print(undone.past.file, undone.cleared)
        ```
    """

    past: PastImport
    cleared: int
    restored: int
    kept: int


@public
def list_imports(project: str | Path) -> list[PastImport]:
    """List a project's imports.

    Args:
        project: The project's folder.

    Returns:
        The imports, the oldest first, including those that were taken back.

    Example:
        >>> [each.file for each in osal.list_imports("album")]
        ['batch.csv']
    """
    return [past for past, _ in _imports(ProjectFolder(project).log())]


@public
def undo_import(project: str | Path, number: int | None = None) -> Undone:
    """Take an import back as a whole. Answers that were given or repeated later stand.

    Args:
        project: The project's folder.
        number: The import's number in `list_imports`. By default it is the last that was not taken back.

    Returns:
        The import, with the counts of what became of its answers.

    Example:
        >>> osal.undo_import("album").cleared
        24
    """
    with ProjectFolder(project).writing() as before:
        past, event = _chosen(_imports(before), number)
        after = before.take_back(event)
    keys = {before.history[place].key for place in before.stated_by([event])}
    changed = [key for key in keys if after.answer(key) != before.answer(key)]
    restored = sum(key in after.latest for key in changed)
    return Undone(past, len(changed) - restored, restored, len(keys) - len(changed))


def _imports(log: AnswerLog) -> list[tuple[PastImport, Event]]:
    counts = Counter(answer.event for answer in log.history)
    events = [event for event in log.events if event.kind == "import"]
    return [
        (PastImport(number, each.time, each.note.get("file"), counts[each.number], each.number in log.taken_back), each)
        for number, each in enumerate(events, 1)
    ]


def _chosen(imports: list[tuple[PastImport, Event]], number: int | None) -> tuple[PastImport, Event]:
    standing = {past.number: (past, event) for past, event in imports if not past.is_taken_back}
    if number is None and not standing:
        raise OsalError("the project has no import to take back")
    if number is None:
        return standing[max(standing)]
    if number in standing:
        return standing[number]
    if number in range(1, len(imports) + 1):
        raise OsalError(f"import {number} was taken back already; import its file again to have its answers")
    raise OsalError(f"the project has no import {number!r}; `osal import PROJECT --list` shows their numbers")
