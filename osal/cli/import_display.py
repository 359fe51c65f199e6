"""What `osal import` prints. Listing and undoing need none of the slow imports that the other displays have."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from osal.project.imports.history import PastImport, Undone

if TYPE_CHECKING:
    from osal.project.imports.applying import Imported


def show_imported(done: "Imported", project: Path) -> None:
    """What an import stored and left out, and how to take it back."""
    print(f"{done.new:,} new answers, {done.unchanged:,} known already; {done.out:,} images are still out")
    if done.overruled:
        print(f"{done.overruled:,} rows disagree with stored answers, which stand; --overwrite replaces those")
    if done.untouched:
        print(f"{done.untouched:,} labels are as osal wrote them, and were not taken as answers")
    if done.passed_over:
        print("Passed over:", ", ".join(f"{name} ({count:,})" for name, count in done.passed_over.items()))
    if done.number:
        print(f"`osal import {shlex.quote(str(project))} --undo {done.number}` takes this import back")


def show_imports(imports: list[PastImport]) -> None:
    """A line for each import."""
    if not imports:
        print("Nothing has been imported")
    for each in imports:
        time = f"{each.time.astimezone():%Y-%m-%d %H:%M}" if each.time else ""
        state = " (taken back)" if each.is_taken_back else ""
        print(f"{each.number:>3}  {time:16}  {each.answers:>7,} answers  {_origin(each)}{state}")


def show_undone(undone: Undone) -> None:
    """Print which import was taken back, and what became of its answers."""
    print(f"Took back import {undone.past.number}, from {_origin(undone.past)}")
    print(f"{undone.cleared:,} answers are cleared, {undone.restored:,} earlier ones are back, {undone.kept:,} stay")


def _origin(past: PastImport) -> str:
    return past.file or "one or more files, with an earlier release"
