"""The console and its progress bars, which need none of the slow imports that the displays have."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from osal.utils.progress import tracked_by

console = Console(markup=False, highlight=False, emoji=False)


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show a bar for each long loop in the body, if the output is a terminal."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)

    def track(steps: Sequence[Any], description: str) -> Iterator[Any]:
        task = progress.add_task(description, total=len(steps))
        try:
            yield from progress.track(steps, task_id=task)
        finally:
            progress.remove_task(task)

    # A bar for a handful of steps would only flicker.
    with progress, tracked_by(lambda steps, description: track(steps, description) if len(steps) > 20 else steps):
        yield
