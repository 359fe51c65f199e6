"""`osal report`: from finished runs to a folder of tables, figures and one page."""

from dataclasses import dataclass
from pathlib import Path

from osal.errors import OsalError
from osal.evaluation.scoring import Row
from osal.simulation import plots
from osal.simulation.oracle import COLUMNS
from osal.simulation.report import figures, page, tables
from osal.simulation.report.archive import Archive
from osal.simulation.report.pairing import by_condition, condition_of, require_same_conditions
from osal.simulation.report.ranking import Baseline, Ranking
from osal.simulation.report.record import Record
from osal.utils.files import numbered, require_empty, write_text
from osal.utils.tables import write_csv

PAGE = "report.html"
FIGURES = {"summary": figures.summary, "curves": figures.curves}


@dataclass(frozen=True)
class Report:
    """`rankings` has an item for each budget and known share, and `failures` a reason for each failed cell."""

    folder: Path
    rounds: list[Row]
    rankings: list[Ranking]
    failures: dict[str, str]


def report(
    *folders: str | Path, out: str | Path | None = None, target: float | None = None, reference: str | None = None
) -> Report:
    """Compare finished runs, or the cells of comparisons. Runs whose protocols differ are refused."""
    destination = Path(out) if out else numbered(Path("runs", "report"))
    if Archive(destination).exists or not (destination / PAGE).is_file():
        require_empty(destination)
    if not folders:
        raise OsalError("give at least one folder to report on")
    found = {str(folder): _records_in(Path(folder)) for folder in folders}
    require_same_conditions(found)
    records = [record for each in found.values() for record in each]
    baseline = Baseline.parse({"target": target, "reference": reference})
    baseline.require_among(record.label for record in records)
    return write_report(records, destination, baseline, {})


def write_report(records: list[Record], folder: Path, baseline: Baseline, failures: dict[str, str]) -> Report:
    sections = [Ranking(group, baseline) for group in by_condition(records)]
    distinct = {(*condition_of(each), each.settings.seed, each.label): each for each in records}
    rows = [row for record in distinct.values() for row in record.rounds]
    folder.mkdir(parents=True, exist_ok=True)
    write_csv(folder / "rounds.csv", COLUMNS, rows)
    rankings = [tables.summary(ranking) for ranking in sections]
    write_text(folder / "table.md", "\n".join(table.markdown() for table in rankings))
    write_text(folder / "table.tex", "% Needs \\usepackage{booktabs}\n" + "\n".join(each.latex() for each in rankings))

    styles = figures.styles_for(sections)
    drawn = [(each, {name: draw(each, styles) for name, draw in FIGURES.items()}) for each in sections]
    for ranking, pictures in drawn:
        for name, figure in pictures.items():
            for suffix in ("png", "pdf"):
                plots.save(figure, folder / f"{name}{_tag(ranking) * (len(sections) > 1)}.{suffix}")
    write_text(folder / PAGE, page.render(drawn, failures))
    return Report(folder, rows, sections, failures)


def _records_in(folder: Path) -> list[Record]:
    archive = Archive(folder)
    if not (records := archive.records() if archive.exists else [Record.of_run(folder)]):
        raise OsalError(f"{folder} has no finished cell")
    return records


def _tag(ranking: Ranking) -> str:
    budget, share = ranking.settings.budget, ranking.settings.unknown_share
    return f"-budget-{budget}" + ("" if share is None else f"-known-{1 - share:g}")
