"""What an import's statements change in the store. They go in whole, or not at all."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from osal.project.answers import WITHDRAWN, AnswerLog, as_ranges
from osal.project.imports.draft import Draft, Statement

# What a statement does to the stored answer.
Effect = Literal["new", "unchanged", "overruled", "conflict"]


@dataclass(frozen=True)
class Imported:
    """What an import did.

    Attributes:
        new: The answers that were stored.
        unchanged: Those that agree with the stored ones.
        out: The images in batches that still await an answer.
        overruled: Those that disagree with stored answers which stand: rows that were corrected since an earlier
            import, and skips of answered images.
        untouched: The rows of osal's own output that nobody changed, and that are no answers.
        passed_over: How many entries were left out for each ignored label or side tag, and as named rows.
        number: What `undo_import` knows the import by, or None if it left no trace.

    Example:
        ```python
        imported = osal.import_answers("album", "batch.csv")
        print(imported.new, imported.passed_over)
        ```
    """

    new: int
    unchanged: int
    out: int
    overruled: int
    untouched: int
    passed_over: dict[str, int]
    number: int | None


def apply(draft: Draft) -> Imported:
    """Store what is new in a draft, in one transaction. Any problem or conflict refuses the whole draft."""
    with draft.project.writing() as log:
        # A class may have been renamed while the file was being read.
        renames = len(draft.log.renames)
        statements = draft.statements
        if len(log.renames) > renames:
            statements = [replace(each, answer=log.name_after(each.answer, renames)) for each in statements]
        by_effect = _by_effect(_agreed(statements, draft), log, draft.options.overwrite)
        for each in by_effect["conflict"]:
            stored = log.answer(each.target.key)
            remedy = draft.options.remedies.contradiction
            problem = f"{each.target.id} is {each.answer!r}, but was answered {stored!r} ({remedy})"
            draft.complain(each.entry, problem)
        draft.require_sound()
        number = _record(log, draft.name, by_effect["new"], by_effect["unchanged"])
    return Imported(
        new=len(by_effect["new"]),
        unchanged=len(by_effect["unchanged"]),
        out=len(log.out().keys() - {each.target.key for each in by_effect["new"]}),
        overruled=len(by_effect["overruled"]),
        untouched=draft.untouched,
        passed_over=dict(draft.passed_over),
        number=number,
    )


def _agreed(statements: list[Statement], draft: Draft) -> Iterable[Statement]:
    """One statement an image. A later batch's overrules an earlier one's, and any answer overrules a skip."""
    agreed: dict[bytes, Statement] = {}
    for each in sorted(statements, key=lambda statement: statement.entry.round):
        other = agreed.setdefault(each.target.key, each)
        if other.answer == "skip" or (other.entry.round < each.entry.round and each.answer != "skip"):
            agreed[each.target.key] = each
        elif each.answer not in (other.answer, "skip"):
            problem = f"{each.target.id} is {each.answer!r}, but {other.entry.where} says {other.answer!r}"
            draft.complain(each.entry, problem)
    return agreed.values()


def _by_effect(statements: Iterable[Statement], log: AnswerLog, overwrite: bool) -> dict[Effect, list[Statement]]:
    imported_at = {}
    for place in sorted(log.stated_by(log.imports())):
        stated = log.answer_at(place)
        imported_at[stated.key, stated.answer] = place
    out = log.out()
    by_effect: dict[Effect, list[Statement]] = {"new": [], "unchanged": [], "overruled": [], "conflict": []}
    for each in statements:
        is_old = imported_at.get((each.target.key, each.answer), -1) >= each.target.log_length
        by_effect[_effect(each, log, out.get(each.target.key), is_old, overwrite)].append(each)
    return by_effect


def _effect(statement: Statement, log: AnswerLog, asked_in: int | None, is_old: bool, overwrite: bool) -> Effect:
    """`asked_in` is the round of the image's open question. An old row is one that was imported before."""
    target = statement.target
    stored = log.answer(target.key)
    # An old row that is still in a growing file does not answer a question that was asked anew.
    if asked_in and (not is_old or (stored and statement.entry.round >= asked_in)):
        return "new"
    if statement.answer == stored:
        return "unchanged"
    if overwrite:
        return "new"
    if is_old:
        return "overruled"
    if stored in (WITHDRAWN, "skip"):
        return "new"
    if stored == target.shown or log.place[target.key] < target.log_length:  # the person corrected this very answer
        return "new"
    return "overruled" if statement.answer == "skip" else "conflict"


def _record(log: AnswerLog, name: str, new: list[Statement], unchanged: list[Statement]) -> int | None:
    """Store the import, and return its number. What it repeats is noted, to stand if the first word is taken back."""
    repeated = {log.place[each.target.key] for each in unchanged}
    if not new and repeated <= log.stated_by(event for event in log.imports() if event.note.get("file") == name):
        return None
    answers = [(each.target.id, each.target.key, each.answer) for each in new]
    log.record(answers, "import", file=name, repeats=as_ranges(repeated))
    return 1 + sum(event.kind == "import" for event in log.events)
