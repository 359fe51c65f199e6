"""report.html: one file that needs nothing else."""

import base64
import io
from collections import Counter
from pathlib import PurePath
from typing import Any

import jinja2
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from osal.simulation.report import figures, tables
from osal.simulation.report.pairing import FREE, grouped
from osal.simulation.report.ranking import ENOUGH_SEEDS, MODEL_SETTINGS, Contender, Ranking
from osal.simulation.report.record import Record

COMMON_ANSWERS = 6
SOURCES = ("data", "unlabeled", "benchmark", "encoder", "aux_encoder")
MARKER_SIGNS = {".": "•", "o": "●", "s": "■", "^": "▲", "D": "◆"}


def render(rankings: list[Ranking], styles: figures.Styles, failures: dict[str, str], left_out: dict[str, str]) -> str:
    """The page's HTML, with its figures and pictures inside it."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("osal.simulation.report", ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"data_uri": _data_uri, "common_answers": _common_answers, "hex": to_hex}
    return environment.get_template("report.html.jinja").render(
        rankings=rankings,
        styles=styles,
        failures=failures,
        left_out=left_out,
        tables=tables,
        figures=figures,
        marker_signs=MARKER_SIGNS,
        protocol=_protocol(rankings),
        enough_seeds=ENOUGH_SEEDS,
    )


def _protocol(rankings: list[Ranking]) -> dict[str, Any]:
    first = rankings[0]
    settings = first.settings
    records = [record for ranking in rankings for entry in ranking.entries for record in entry.records]
    shown = settings.model_dump(exclude=(FREE - {"known"}) | {"training", "holdout"}, exclude_none=True)
    sources = settings.model_dump(include=set(SOURCES))
    hardware = {f"{record.hardware}, threads: {record.settings.threads}" for record in records}
    versions = {f"{name} {number}" for record in records for name, number in record.versions.items()}
    return {
        # A report is passed around, so it names no folder.
        **{name: PurePath(sources[name]).name for name in SOURCES if sources[name]},
        **_known_classes(records),
        **{name: ", ".join(first.entries_by(name)) for name in MODEL_SETTINGS},
        **shown,
        "training": ", ".join(f"{name} {value}" for name, value in settings.training),
        "seeds": ", ".join(map(str, first.seeds)),
        "hardware": "; ".join(sorted(hardware)),
        "versions": ", ".join(sorted(versions)),
    }


def _known_classes(records: list[Record]) -> dict[str, str]:
    """One line if all seeds share them, or else one for each seed."""
    by_seed = {}
    for seed, runs in sorted(grouped(records, lambda record: record.settings.seed).items()):
        stored = (run.classes or run.settings.known_classes for run in runs)
        by_seed[seed] = ", ".join(next(filter(None, stored), ["not stored by the release that made these runs"]))
    if len(set(by_seed.values())) == 1:
        return {"known classes": by_seed.popitem()[1]}
    return {f"known classes, seed {seed}": classes for seed, classes in by_seed.items()}


def _common_answers(entry: Contender) -> list[tuple[str, int]]:
    answers = Counter(answer for batch in entry.records[0].answers[1:] for answer in batch.values())
    return answers.most_common(COMMON_ANSWERS)


def _data_uri(figure: Figure) -> str:
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg", transparent=True, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
