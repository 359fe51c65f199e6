"""Pictures of results. They use no global pyplot state, and need no display."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from osal.conventions import Array
from osal.evaluation.metrics import roc_curve
from osal.evaluation.reliability import calibration_error, reliability, top_probability
from osal.evaluation.scoring import Scored
from osal.utils.files import replacing

Paired = Mapping[str, Mapping[str, Scored]]  # by detector, then by set

CURVES = {
    "open_map": "Open-set mAP",
    "accuracy": "Accuracy on known classes",
    "precision": "Query precision",
    "recall": "Recall of knowns",
    "auroc": "AUROC",
    "fpr95": "FPR95 (lower is better)",
}


def draw_curves(rounds: list[dict[str, Any]]) -> Figure:
    """A run's measures against the labels that it bought."""
    figure, panels = new_figure(2, len(CURVES) // 2)
    first = rounds[0]
    figure.suptitle(literal(f"{first['strategy']}, {first['learner']} learner, {first['detector']} detector"))
    for panel, (column, title) in zip(panels, CURVES.items(), strict=True):
        values = np.array([row.get(column) for row in rounds], float)  # older runs have no open_map
        panel.plot([row["queried"] for row in rounds], 100 * values, marker="o", markersize=4)
        panel.set(title=title, xlabel="Labels bought", ylabel="%")
        if column == "precision":
            panel.axhline(100 * first["known_share"], color="grey", linestyle="--", label="known share of the pool")
            panel.set_ylim(0, 102)
            panel.legend(frameon=False, fontsize="small")
        if panel is not panels[0]:
            panel.sharex(panels[0])
    return figure


def draw_histograms(paired: Paired, thresholds: Mapping[str, float | None]) -> Figure:
    """A row for each detector and a column for each set."""
    figure, panels = new_figure(len(paired), len(next(iter(paired.values()))))
    cells = [(detector, name, scored) for detector, sets in paired.items() for name, scored in sets.items()]
    for panel, (detector, name, scored) in zip(panels, cells, strict=True):
        low, high = np.quantile(scored.scores, [0.001, 0.999])  # a few far scores would squeeze the rest
        edges = np.linspace(low, max(high, low + 1e-9 * max(abs(low), 1)), 50)
        for side, label in zip(scored.sides, ("known", "unknown"), strict=True):
            if len(side):
                shares = np.histogram(side.clip(low, high), edges)[0] / len(side)
                panel.stairs(100 * shares, edges, fill=True, alpha=0.55, label=label)
        threshold = thresholds[detector]
        if threshold is not None:
            panel.axvline(threshold, color="black", linestyle="--", linewidth=1, label="threshold")
        panel.set(title=literal(name), xlabel=literal(detector), ylabel="% of images")
        panel.locator_params(axis="x", nbins=4)
    panels[0].legend(frameon=False, fontsize="small")
    return figure


def draw_roc_curves(paired: Paired) -> Figure:
    """A panel for each set, with a curve for each detector."""
    names = list(next(iter(paired.values())))
    figure, panels = new_figure(1, len(names), legend_width=2.2)
    for panel, name in zip(panels, names, strict=True):
        for index, (detector, sets) in enumerate(paired.items()):
            known, unknown = sets[name].sides
            curve = roc_curve(known, unknown) if len(unknown) else (unknown, unknown)
            panel.plot(*curve, label=literal(detector), linewidth=1.2, linestyle=("-", "--", ":")[index // 10 % 3])
        panel.axhline(0.95, color="grey", linewidth=0.6)
        panel.set(title=literal(name), xlabel="Unknowns accepted", xlim=(0, 1), ylim=(0, 1.01))
    panels[0].set_ylabel("Knowns accepted")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False, fontsize="small")
    return figure


def draw_reliability(logits: Array, labels: Array, temperature: float) -> Figure:
    """Accuracy against predicted probability on known test images; a dot's area shows how many it stands for."""
    figure, (panel,) = new_figure(1, 1)
    is_right = logits.argmax(1) == labels
    panel.plot([0, 1], [0, 1], color="grey", linewidth=0.6)
    for name, scaling in {"as trained": 1.0, "calibrated": temperature}.items():
        probability = top_probability(logits, scaling)
        mean_probability, accuracy, share = reliability(probability, is_right)
        label = f"{name}: T = {scaling:.2f}, ECE {calibration_error(probability, is_right):.1%}"
        panel.plot(mean_probability, accuracy, linewidth=1, label=label)
        panel.scatter(mean_probability, accuracy, 4 + 200 * share, clip_on=False)
    panel.set(title="Reliability", xlabel="Probability of the class", ylabel="Accuracy", xlim=(0, 1.02), ylim=(0, 1.02))
    figure.legend(loc="outside lower center", frameon=False, fontsize="small")
    return figure


def new_figure(rows: int, columns: int, legend_width: float = 0) -> tuple[Figure, list[Axes]]:
    """An empty figure in osal's style, and its panels row by row."""
    figure = Figure((max(3.2 * columns, 4.5) + legend_width, 2.9 * rows + 0.4), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    return figure, panels


def literal(text: str) -> str:
    """Keep matplotlib from reading a user's name as mathematics."""
    return text.replace("$", r"\$")


def save(figure: Figure, path: Path) -> None:
    """Write the figure in the format of the path's suffix."""
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130)
