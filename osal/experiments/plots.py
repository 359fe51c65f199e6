"""Pictures of results. They use no global pyplot state, and need no display."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from osal.files import replacing

CURVES = {
    "accuracy": "Accuracy on known classes",
    "precision": "Query precision",
    "recall": "Recall of knowns",
    "auroc": "AUROC",
    "fpr95": "FPR95 (lower is better)",
}


def draw_curves(rounds: list[dict[str, Any]], path: Path) -> None:
    figure, panels = _panels(1, len(CURVES))
    first = rounds[0]
    figure.suptitle(_literal(f"{first['strategy']}, {first['learner']} learner, {first['detector']} detector"))
    for panel, (column, title) in zip(panels, CURVES.items(), strict=True):
        values = np.array([row[column] for row in rounds], float)
        panel.plot([row["queried"] for row in rounds], 100 * values, marker="o", markersize=4)
        panel.set(title=title, xlabel="Labels bought")
        if column == "precision":
            panel.axhline(100 * first["known_share"], color="grey", linestyle="--", label="known share of the pool")
            panel.set_ylim(0, 102)
            panel.legend(frameon=False, fontsize="small")
        if panel is not panels[0]:
            panel.sharex(panels[0])
    panels[0].set_ylabel("%")
    _save(figure, path)


def _panels(rows: int, columns: int) -> tuple[Figure, list[Axes]]:
    figure = Figure((max(3.2 * columns, 4.5), 2.9 * rows + 0.4), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    return figure, panels


def _literal(text: str) -> str:
    """Keep matplotlib from reading a user's name as mathematics."""
    return text.replace("$", r"\$")


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130)
