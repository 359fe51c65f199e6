"""Progress bars and tables. Users' text is never read as markup."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from osal import registry
from osal.config import Settings
from osal.data.split import Split
from osal.errors import not_among
from osal.experiments.simulation import Observer, Result, Row
from osal.progress import tracked_by

console = Console(markup=False, highlight=False, emoji=False)

ROUND_HEADINGS = {
    **{"round": "Round", "queried": "Queried", "accuracy": "Accuracy", "precision": "Precision"},
    **{"recall": "Recall", "auroc": "AUROC", "fpr95": "FPR95", "seconds": "Seconds"},
}
METRIC_HEADINGS = {
    **{"fpr95": "FPR95", "auroc": "AUROC", "aupr_in": "AUPR\nin", "aupr_out": "AUPR\nout"},
    **{f"ccr_1e-{power}": f"CCR\n1e-{power}" for power in (4, 3, 2, 1)},
    "accuracy": "Acc.",
}


@contextmanager
def progress_bars() -> Iterator[None]:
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


class RoundPrinter(Observer):
    """Prints each round's line as it ends, so that a log file grows too."""

    def started(self, folder: Path, settings: Settings, split: Split) -> None:
        known_share = (split.pool.labels >= 0).mean()
        size = f" at {settings.image_size} px" if settings.image_size else ""
        say(f"Data    {settings.data}" + (f" ({split.note})" if split.note else ""))
        say(f"Pool    {len(split.pool):,} images, {known_share:.0%} of them in {len(split.classes)} known classes")
        say(f"Labels  {len(split.initial):,} at first, then {settings.rounds} rounds of {settings.budget}"
            f" chosen by {settings.strategy}")
        say(f"Model   {settings.encoder}{size}, learner {settings.learner}, detector {settings.detector}")
        say(f"Run     {folder}\n")

    def measured(self, row: Row) -> None:
        if row["round"] == 0:
            say("".join(f"{heading:>10}" for heading in ROUND_HEADINGS.values())[5:], style="bold")
        exact = {"round": row["round"], "queried": row["queried"], "seconds": f"{row['seconds']:.1f}"}
        say("".join(f"{exact[key] if key in exact else percent(row[key]):>10}" for key in ROUND_HEADINGS)[5:])


def say(text: str, style: str | None = None) -> None:
    console.print(text, style=style, soft_wrap=True)


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{100 * rate:.1f}"


def show_result(result: Result) -> None:
    show_metrics(result.metrics)
    say(f"Saved in {result.folder}")


def show_metrics(rows: list[Row]) -> None:
    table = _table("Set")
    for heading in METRIC_HEADINGS.values():
        table.add_column(heading, justify="right", no_wrap=True)
    for row in rows:
        table.add_row(row["dataset"], *(percent(row[key]) for key in METRIC_HEADINGS))
    say("\nSC-OOD metrics, in %")
    console.print(table)


def show_methods(wanted: str | None) -> None:
    if wanted:
        _describe(wanted)
        return
    for kind, names in registry.METHODS.items():
        table = _table(kind.capitalize(), "")
        table.columns[0].min_width = 16
        for name in names:
            table.add_row(name, registry.lookup(kind, name).summary())
        console.print(table, "")
    say("`osal list NAME` gives a method's formula, departures and options.")


def _describe(name: str) -> None:
    kinds = [kind for kind, names in registry.METHODS.items() if name in names]
    if not kinds:
        raise not_among("method", name, (name for names in registry.METHODS.values() for name in names))
    for kind in kinds:
        method = registry.lookup(kind, name)
        say(f"{name} ({kind})", style="bold")
        say(inspect.cleandoc(method.__doc__) + "\n")
        for option, field in method.model_fields.items():
            say(f"  {option}" + ("" if field.is_required() else f" = {field.default}"))


def _table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    return table
