"""`osal report`: from finished runs to a folder of tables, figures and one page."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from osal.errors import OsalError
from osal.evaluation.scoring import Row
from osal.simulation import plots
from osal.simulation.oracle import COLUMNS
from osal.simulation.report import figures, page, tables
from osal.simulation.report.archive import Archive
from osal.simulation.report.pairing import by_condition, condition_of, require_same_conditions
from osal.simulation.report.ranking import Criteria, Ranking
from osal.simulation.report.record import Record
from osal.utils import outputs
from osal.utils.calls import public
from osal.utils.files import numbered, require_empty, write_text
from osal.utils.tables import data_frame, write_csv

if TYPE_CHECKING:
    from pandas import DataFrame

PAGE = "report.html"
FIGURES = {"summary": figures.summary, "curves": figures.curves}


@dataclass(frozen=True)
class Report:
    """What `compare` and `report` return.

    Attributes:
        folder: Where report.html and the other files are.
        rounds: The rows of rounds.csv: every round of every strategy and seed.
        rankings: One for each budget and known share, with its `verdict`.
        failures: The reason for each cell that failed.
        left_out: The reason for each of the folder's earlier strategies that is not in this report.
        figures: The matplotlib figures "summary" and "curves", under the names of their files.

    Example:
        >>> report = osal.report("runs/first", out="report")
        >>> list(report.figures)
        ['summary', 'curves']
    """

    folder: Path
    rounds: list[Row] = field(repr=False)
    rankings: list[Ranking] = field(repr=False)
    failures: dict[str, str]
    left_out: dict[str, str]
    figures: dict[str, Figure] = field(repr=False, compare=False)

    @cached_property
    def tables(self) -> dict[str, "DataFrame"]:
        """The DataFrames "ranking", best first and with rates as fractions, and "rounds"."""
        rows = [row for ranking in self.rankings for row in ranking.rows()]
        return {"ranking": data_frame(list(rows[0]), rows), "rounds": data_frame(COLUMNS, self.rounds)}


@public
def report(
    *folders: str | Path,
    out: str | Path | None = None,
    metric: str | None = None,
    target: float | None = None,
    reference: str | None = None,
) -> Report:
    """Rank finished runs, or the cells of comparisons, on the seeds that they share.

    Runs whose protocols differ are refused.

    Args:
        *folders: The folders of runs or of comparisons.
        out: A new folder, or that of an earlier report. By default one under `runs/`.
        metric: "open_map" or "accuracy", to rank by. By default "open_map", unless a stored run lacks it.
        target: The value of `metric` to count labels for; without `metric` it is an accuracy. By default the
            reference's last value of the ranking's metric.
        reference: The strategy that gains are measured from, with or without its learner. By default `random`.

    Returns:
        The report, with its tables and figures.

    Example:
        >>> osal.report("runs/first").rankings[0].verdict
        'There is no second strategy to compare with.'
    """
    destination = Path(out) if out else numbered(Path("runs", "report"))
    if Archive(destination).exists:
        require_empty(destination)
    outputs.require_free(destination, "report")
    if not folders:
        raise OsalError("give at least one folder to report on")
    found = {str(folder): _records_in(Path(folder)) for folder in folders}
    require_same_conditions(found)
    records = [record for each in found.values() for record in each]
    criteria = Criteria.parse({"metric": metric, "target": target, "reference": reference})
    criteria.require_reference_among([record.settings for record in records])
    return write_report(records, destination, criteria, {}, {})


def write_report(
    records: list[Record], folder: Path, criteria: Criteria, failures: dict[str, str], left_out: dict[str, str]
) -> Report:
    """Rank the records, and write the tables, the figures and the page into the folder."""
    rankings = [Ranking(group, criteria) for group in by_condition(records)]
    distinct = {(*condition_of(each), each.settings.seed, each.label): each for each in records}
    rows = [row for record in distinct.values() for row in record.rounds]
    outputs.claim(folder, "report")
    write_csv(folder / "rounds.csv", COLUMNS, rows)
    summaries = [tables.summary(ranking) for ranking in rankings]
    write_text(folder / "table.md", "\n".join(table.markdown() for table in summaries))
    write_text(folder / "table.tex", "% Needs \\usepackage{booktabs}\n" + "\n".join(each.latex() for each in summaries))

    styles = figures.styles_for(rankings)
    named: dict[str, Figure] = {}
    for ranking in rankings:
        tag = _tag(ranking) if len(rankings) > 1 else ""
        named |= {name + tag: draw(ranking, styles) for name, draw in FIGURES.items()}
    for name, figure in named.items():
        plots.save(figure, folder / f"{name}.png")
        figure.set_layout_engine(None)  # laying it out again would take as long as drawing it
        plots.save(figure, folder / f"{name}.pdf")
    write_text(folder / PAGE, page.render(rankings, styles, failures, left_out))
    return Report(folder, rows, rankings, failures, left_out, named)


def _records_in(folder: Path) -> list[Record]:
    archive = Archive(folder)
    records = list(archive.reported().values()) if archive.exists else [Record.of_run(folder)]
    if not records:
        raise OsalError(f"{folder} has no finished cell")
    return records


def _tag(ranking: Ranking) -> str:
    tag = f"-budget-{ranking.settings.budget}"
    unknown_share = ranking.settings.unknown_share
    return tag if unknown_share is None else f"{tag}-known-{1 - unknown_share:g}"
