"""`osal compare`: run the cells that are missing or stale, then report on all."""

from pathlib import Path
from typing import Unpack

from osal.config import Settings
from osal.data.split import Split
from osal.errors import OsalError
from osal.models.devices import pick_device
from osal.simulation.compare import cluster, workers
from osal.simulation.compare.cell import Cell, Played
from osal.simulation.compare.earlier import sort_out
from osal.simulation.compare.grid import cells_by_split, load_grid
from osal.simulation.keywords import CompareKeywords, as_text
from osal.simulation.plan import Plan
from osal.simulation.report.archive import Archive
from osal.simulation.report.ranking import Criteria
from osal.simulation.report.record import Record, label_of
from osal.simulation.report.reporting import Report, write_report
from osal.utils.calls import public


class CellObserver:
    """Is told what happens in a comparison as it happens. This one does nothing; override its methods."""

    def read(self, settings: Settings, split: Split) -> None:
        """The data has been read, and this is the first seed's split of it."""

    def planned(self, folder: Path, total: int, missing: int) -> None:
        """So many of all the cells have to be run."""

    def finished(self, cell: Cell, outcome: Record | str) -> None:
        """A cell has ended with this record, or failed for this reason."""


@public
def compare(
    config: str | Path | None = None,
    *,
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    metric: str | None = None,
    target: float | None = None,
    reference: str | None = None,
    observer: CellObserver | None = None,
    **options: Unpack[CompareKeywords],
) -> Report:
    """Run strategies on shared splits and seeds, and write a report with paired statistics.

    With the folder of an earlier comparison as `out`, nothing is done twice: more strategies, seeds or rounds are
    added to it, and its other strategies stay in the report.

    Args:
        config: A YAML file of settings, or the name of a paper's protocol.
        out: A new folder, or an earlier comparison's. By default one under `runs/` that is named after the data.
        jobs: How many local processes. By default one a core, up to 8, or one with a GPU.
        scheduler: The address of a Dask scheduler that runs the cells.
        metric: "open_map" or "accuracy", to rank by. By default "open_map", unless a stored run lacks it.
        target: The value of `metric` to count labels for; without `metric` it is an accuracy. By default the
            reference's last value of the ranking's metric.
        reference: The strategy that gains are measured from, with or without its learner. By default `random`.
        observer: Is told of each cell as it ends.
        **options: The settings and the grid.

    Returns:
        The report, with its tables and figures.

    Example:
        >>> report = osal.compare(data="pool.npz", strategies="margin,random", seeds=2, rounds=1, jobs=1, limits=False)
        >>> sorted(report.tables["ranking"]["strategy"])
        ['margin', 'random']
    """
    if jobs is not None and (jobs < 1 or scheduler):
        raise OsalError(f"jobs = {jobs}: it must be at least 1, and does not go with a scheduler")
    observer = observer or CellObserver()
    grid, entrants = load_grid(config, as_text(options))
    archive = Archive(Path(out or Path("runs", f"{Path(entrants[0].data).stem}-comparison")))
    archive.require_usable()
    criteria = Criteria.parse({"metric": metric, "target": target, "reference": reference})

    cells: list[Cell] = []
    for plan, sharing in cells_by_split(grid, entrants):
        if not cells:
            compared: list[Cell | Record] = [*sharing, *_earlier(archive, sharing).values()]
            criteria.require_reference_among([each.settings for each in compared])
            observer.read(plan.settings, plan.split)
        cells += sharing
        if not all(archive.has(cell.key) for cell in sharing):
            _embed(plan, scheduler)

    with archive.writing():
        keys = [cell.key for cell in cells]
        earlier = _earlier(archive, cells)
        archive.write_manifest(keys, earlier)
        failures = _play_missing(cells, archive, observer, jobs, scheduler)
        records = list(archive.load(keys).values())
        kept, left_out = sort_out(earlier, records)
        archive.write_manifest([*keys, *kept], [key for key in earlier if key not in kept])
        return write_report([*records, *kept.values()], archive.folder, criteria, failures, left_out)


def _earlier(archive: Archive, cells: list[Cell]) -> dict[str, Record]:
    """The finished cells of strategies that these cells do not have."""
    labels = {label_of(cell.settings) for cell in cells}
    records = archive.reported() | archive.others() if archive.exists else {}
    return {key: record for key, record in records.items() if record.label not in labels}


def _embed(plan: Plan, scheduler: str | None) -> None:
    """Once, into the cache, before many cells would each do it."""
    if scheduler:
        cluster.embed(plan, scheduler)
    else:
        for position, samples in plan.to_embed():
            plan.preprocessors[position].inputs(samples)


def _play_missing(
    cells: list[Cell], archive: Archive, observer: CellObserver, jobs: int | None, scheduler: str | None
) -> dict[str, str]:
    """Returns the reason for each cell that failed."""
    missing = [cell for cell in cells if not archive.has(cell.key)]
    observer.planned(archive.folder, len(cells), len(missing))
    if not missing:
        return {}
    failures = {}
    work = ((cell, archive.checkpoint(cell.lineage, cell.settings.rounds)) for cell in missing)
    for cell, outcome in _outcomes(work, missing[0], jobs, scheduler):
        if isinstance(outcome, Played):
            archive.add_checkpoint(cell.lineage, cell.settings.rounds, outcome.checkpoint)
            archive.add(cell.key, outcome.record)
            observer.finished(cell, outcome.record)
        else:
            failures[str(cell)] = outcome
            observer.finished(cell, outcome)
    if len(failures) == len(cells):
        name, reason = failures.popitem()
        raise OsalError(f"every cell failed; {name}: {reason}")
    return failures


def _outcomes(work: workers.Work, first: Cell, jobs: int | None, scheduler: str | None) -> workers.Outcomes:
    if scheduler:
        return cluster.play_all(work, scheduler)
    if jobs is None:
        is_cpu = pick_device(first.settings.device).type == "cpu"
        jobs = workers.default_jobs(first.settings.threads or 1) if is_cpu else 1
    return workers.in_local_processes(work, jobs) if jobs > 1 else workers.in_this_process(work)
