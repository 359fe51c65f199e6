"""What `osal compare` and `osal report` print."""

from pathlib import Path

from osal.cli.display import percent, say, show_split
from osal.cli.terminal import console
from osal.config import Settings
from osal.data.split import Split
from osal.simulation.compare.cell import Cell
from osal.simulation.compare.comparing import CellObserver
from osal.simulation.report import tables
from osal.simulation.report.record import Record
from osal.simulation.report.reporting import PAGE, Report


class CellPrinter(CellObserver):
    """Prints a line for each cell as it ends."""

    def read(self, settings: Settings, split: Split) -> None:
        show_split(settings, split)
        if not settings.known_classes:
            say(f"That is seed {settings.seed}; each seed draws its own known classes.")

    def planned(self, folder: Path, total: int, missing: int) -> None:
        self.total = total
        self.done = total - missing
        say(f"{total} cells in {folder}: {self.done} up to date, {missing} to run")

    def finished(self, cell: Cell, outcome: Record | str) -> None:
        self.done += 1
        if isinstance(outcome, str):
            say(f"[{self.done}/{self.total}] {cell}: FAILED: {outcome}", style="red")
        else:
            last = outcome.rounds[-1]
            measures = f"open-set mAP {percent(last.get('open_map'))}, accuracy {percent(last['accuracy'])}"
            say(f"[{self.done}/{self.total}] {cell}: {measures}")


def show_report(report: Report) -> None:
    """Print each ranking with its caveats and its verdict, and what is missing from the report."""
    for ranking in report.rankings:
        table = tables.summary(ranking)
        _show_table(table)
        say(table.caption, style="dim")
        for caveat in table.caveats:
            say(caveat, style="yellow")
        say(ranking.verdict, style="bold")
    for cell, reason in report.failures.items():
        say(f"Failed: {cell}: {reason}", style="red")
    for label, reason in report.left_out.items():
        say(f"Not in this report: {label}: {reason}", style="yellow")
    say(f"\nSaved in {report.folder}; open {report.folder / PAGE}")


def _show_table(table: tables.ReportTable) -> None:
    """Columns that the terminal has no room for go into a further block, which repeats the names."""
    names, *columns = zip(table.headings, *table.rows, strict=True)
    name_width = max(map(len, names))
    first_column = [name.ljust(name_width) for name in names]
    blocks = [first_column]
    for column in columns:
        width = max(map(len, column)) + 2
        is_full = console.is_terminal and len(blocks[-1][0]) + width > console.width
        if is_full and blocks[-1] is not first_column:
            blocks.append(first_column)
        blocks[-1] = [line + cell.rjust(width) for line, cell in zip(blocks[-1], column, strict=True)]
    for heading, *lines in blocks:
        say(f"\n{heading}", style="bold")
        say("\n".join(lines))
