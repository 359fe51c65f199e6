"""`osal compare`: run the cells that are missing or stale, then report on all."""

from pathlib import Path
from typing import Any

from osal.errors import OsalError
from osal.models.devices import pick_device
from osal.simulation.compare import cluster, workers
from osal.simulation.compare.cell import Cell
from osal.simulation.compare.grid import cells_by_split, load_grid
from osal.simulation.objects import named
from osal.simulation.plan import Plan
from osal.simulation.report.archive import Archive
from osal.simulation.report.ranking import Baseline
from osal.simulation.report.record import Record, label_of
from osal.simulation.report.reporting import Report, write_report


class CellObserver:
    """Told what happens as it happens. This one says nothing."""

    def planned(self, folder: Path, total: int, missing: int) -> None: ...

    def finished(self, cell: Cell, outcome: Record | str) -> None: ...


def compare(
    config: str | Path | None = None,
    *,
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    target: float | None = None,
    reference: str | None = None,
    observer: CellObserver | None = None,
    **options: Any,
) -> Report:
    """`options` are settings, and the grid: `strategies`, `seeds`, `budgets`, `known_shares` and `limits`."""
    if jobs is not None and (jobs < 1 or scheduler):
        raise OsalError(f"jobs = {jobs}: it must be at least 1, and does not go with a scheduler")
    (grid, entries), observer = load_grid(config, named(options)), observer or CellObserver()
    baseline = Baseline.parse({"target": target, "reference": reference})
    baseline.require_among(map(label_of, entries))
    archive = Archive(Path(out or Path("runs", f"{Path(entries[0].data).stem}-comparison")))
    archive.require_usable()

    cells: list[Cell] = []
    for plan, sharing in cells_by_split(grid, entries):
        cells += sharing
        if not all(archive.has(cell.key) for cell in sharing):
            _embed(plan, scheduler)
    with archive.writing([cell.key for cell in cells]):
        missing, failures = [cell for cell in cells if not archive.has(cell.key)], {}
        observer.planned(archive.folder, len(cells), len(missing))
        for cell, outcome in _outcomes(missing, jobs, scheduler) if missing else ():
            if isinstance(outcome, Record):
                archive.add(cell.key, outcome)
            else:
                failures[str(cell)] = outcome
            observer.finished(cell, outcome)
        if len(failures) == len(cells):
            raise OsalError("every cell failed; {}: {}".format(*failures.popitem()))
        return write_report(archive.records(), archive.folder, baseline, failures)


def _embed(plan: Plan, scheduler: str | None) -> None:
    """Once, into the cache, before many cells would each do it."""
    if scheduler:
        cluster.embed(plan, scheduler)
    else:
        for position, samples in plan.to_embed():
            plan.preprocessors[position].inputs(samples)


def _outcomes(cells: list[Cell], jobs: int | None, scheduler: str | None) -> workers.Outcomes:
    if scheduler:
        return cluster.play_all(cells, scheduler)
    settings = cells[0].settings
    jobs = jobs or (workers.default_jobs(settings.threads or 1) if pick_device(settings.device).type == "cpu" else 1)
    return workers.in_local_processes(cells, jobs) if jobs > 1 else workers.in_this_process(cells)
