"""report.html: one file that needs nothing else."""

import base64
import io
from collections import Counter
from pathlib import PurePath
from typing import Any

import jinja2
from matplotlib.figure import Figure

from osal.simulation.report import tables
from osal.simulation.report.pairing import FREE
from osal.simulation.report.ranking import ENOUGH_SEEDS, Contender, Ranking

COMMON_ANSWERS = 6


def render(
    sections: list[tuple[Ranking, dict[str, Figure]]], failures: dict[str, str], left_out: dict[str, str]
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("osal.simulation.report", ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"data_uri": _data_uri, "common_answers": _common_answers}
    first = sections[0][0]
    return environment.get_template("report.html.jinja").render(
        sections=sections,
        failures=failures,
        left_out=left_out,
        tables=tables,
        protocol=_protocol(first),
        enough_seeds=ENOUGH_SEEDS,
    )


def _protocol(ranking: Ranking) -> dict[str, Any]:
    settings, records = ranking.settings, [record for entry in ranking.entries for record in entry.records]
    shown = settings.model_dump(exclude=FREE - {"known", "known_classes"} | {"training", "holdout"}, exclude_none=True)
    # A report is passed around, so it names no folder.
    sources = {name: getattr(settings, name) for name in ("data", "unlabeled", "benchmark", "encoder", "aux_encoder")}
    return {
        **{name: PurePath(source).name for name, source in sources.items() if source},
        **{name: ", ".join(value) if isinstance(value, list) else value for name, value in shown.items()},
        "training": ", ".join(f"{name} {value}" for name, value in settings.training),
        "seeds": ", ".join(map(str, ranking.seeds)),
        "hardware": "; ".join(sorted({f"{each.hardware}, threads: {each.settings.threads}" for each in records})),
        "versions": ", ".join(
            sorted({f"{name} {number}" for each in records for name, number in each.versions.items()})
        ),
    }


def _common_answers(entry: Contender) -> list[tuple[str, int]]:
    answers = Counter(answer for batch in entry.records[0].answers[1:] for answer in batch.values())
    return answers.most_common(COMMON_ANSWERS)


def _data_uri(figure: Figure) -> str:
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
