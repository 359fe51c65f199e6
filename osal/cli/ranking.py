"""What `osal compare` and `osal report` print."""

from pathlib import Path

from osal.cli.display import percent, say, show_split
from osal.config import Settings
from osal.data.split import Split
from osal.simulation.compare.cell import Cell
from osal.simulation.compare.comparing import CellObserver
from osal.simulation.report import tables
from osal.simulation.report.record import Record
from osal.simulation.report.reporting import PAGE, Report


class CellPrinter(CellObserver):
    def read(self, settings: Settings, split: Split) -> None:
        show_split(settings, split)
        if not settings.known_classes:
            say(f"That is seed {settings.seed}; each seed draws its own known classes.")

    def planned(self, folder: Path, total: int, missing: int) -> None:
        self.done, self.total = total - missing, total
        say(f"{total} cells in {folder}: {self.done} up to date, {missing} to run")

    def finished(self, cell: Cell, outcome: Record | str) -> None:
        self.done += 1
        if isinstance(outcome, str):
            say(f"[{self.done}/{self.total}] {cell}: FAILED: {outcome}", style="red")
        else:
            say(f"[{self.done}/{self.total}] {cell}: accuracy {percent(outcome.rounds[-1]['accuracy'])}")


def show_report(report: Report) -> None:
    for ranking in report.rankings:
        table = tables.summary(ranking)
        widths = [max(map(len, column)) for column in zip(table.headings, *table.rows, strict=True)]
        say("")
        for name, *cells in (table.headings, *table.rows):
            line = name.ljust(widths[0]) + "".join(map(str.rjust, cells, (width + 2 for width in widths[1:])))
            say(line, style="bold" if name == table.headings[0] else None)
        say(table.caption, style="dim")
        say(ranking.verdict, style="bold")
    for cell, reason in report.failures.items():
        say(f"Failed: {cell}: {reason}", style="red")
    for label, reason in report.left_out.items():
        say(f"Not in this report: {label}: {reason}", style="yellow")
    say(f"\nSaved in {report.folder}; open {report.folder / PAGE}")
