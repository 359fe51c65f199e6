"""A comparison's figures."""

import itertools
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from osal.simulation.plots import CURVES, literal, new_figure
from osal.simulation.report.ranking import Contender, Ranking
from osal.simulation.report.statistics import half_width

COLUMNS = ("accuracy", "precision", "recall", "auroc")
COLOURS = [colormaps["tab10"](index) for index in range(10) if index != 7]  # grey is for the limits
MOST_BANDS = 6

Styles = dict[str, dict[str, Any]]


def styles_for(sections: list[Ranking]) -> Styles:
    """A strategy looks the same in every figure of a report."""
    styles: Styles = {"random": {"color": "black", "marker": "."}}
    looks = itertools.cycle(itertools.product(zip("os^D", ("-", "--", "-.", "-"), strict=True), COLOURS))
    for entry in (entry for ranking in sections for entry in ranking.entries if entry.label not in styles):
        if entry.is_limit:
            styles[entry.label] = {"color": "grey", "linestyle": ":" if entry.has_curve else (0, (6, 3))}
        else:
            (marker, line), colour = next(looks)
            styles[entry.label] = {"color": colour, "marker": marker, "linestyle": line}
    return styles


def summary(ranking: Ranking, styles: Styles) -> Figure:
    """The main figure: accuracy against labels, beside each strategy's paired gain, which serves as the legend."""
    figure, (curves, gains) = new_figure(1, 2)
    shown = [entry for entry in ranking.entries if entry.has_curve]
    figure.set_size_inches(10.5, max(3.8, 1.2 + 0.21 * len(shown)))
    _draw_curves(curves, ranking, "accuracy", styles, first_round=1)
    curves.set_ylabel("%")
    if ranking.limits:
        curves.legend(
            handles=curves.get_lines()[len(ranking.ranked) :], frameon=False, fontsize="small", loc="lower right"
        )
    for row, entry in enumerate(shown):
        gain = ranking.gain(entry)
        look: dict[str, Any] = {"marker": "x"} | styles[entry.label] | {"linestyle": "none"}
        gains.errorbar(100 * gain.mean, row, xerr=100 * gain.half_width, markersize=5, elinewidth=1.2, **look)
    gains.axvline(0, color="black", linewidth=0.8)
    gains.set_yticks(range(len(shown)), [literal(entry.name) for entry in shown], fontsize="small")
    title = literal(f"Mean accuracy less {ranking.reference.label}'s")
    gains.set(title=title, xlabel="Points, with simultaneous 95% intervals", ylim=(len(shown) - 0.4, -0.6))
    figure.suptitle(f"{ranking.title}; seeds: {len(ranking.seeds)}", fontsize="medium")
    return figure


def curves(ranking: Ranking, styles: Styles) -> Figure:
    figure, panels = new_figure(2, 2)
    figure.set_size_inches(10.5, 7.2)
    for panel, column in zip(panels, COLUMNS, strict=True):
        _draw_curves(panel, ranking, column, styles)
    for panel in panels[::2]:
        panel.set_ylabel("%")
    lines = panels[0].get_lines()
    names = [literal(entry.name) for entry in ranking.entries]
    figure.legend(lines, names, loc="outside right center", frameon=False, fontsize="small")
    return figure


def _draw_curves(panel: Axes, ranking: Ranking, column: str, styles: Styles, first_round: int = 0) -> None:
    """Many bands would hide each other, so only the best strategies and the reference have one."""
    banded = [*ranking.ranked[: MOST_BANDS - 1], ranking.reference]
    for entry in ranking.entries:
        style: dict[str, Any] = styles[entry.label] | {"label": entry.name, "linewidth": 1.7 if entry in banded else 1}
        if entry.has_curve:
            _draw_curve(panel, entry, column, style, slice(min(first_round, ranking.settings.rounds), None), banded)
        elif column in ("accuracy", "auroc") and not np.isnan(level := entry.curves(column)[:, -1].mean()):
            panel.axhline(100 * level, **style)
    panel.set(title=CURVES[column], xlabel="Labels bought")


def _draw_curve(
    panel: Axes, entry: Contender, column: str, style: dict[str, Any], rounds: slice, banded: list[Contender]
) -> None:
    labels, values = entry.curves("queried").mean(0)[rounds], 100 * entry.curves(column)[:, rounds]
    mean, spread = values.mean(0), half_width(values)
    panel.plot(labels, mean, markersize=3, zorder=3 if entry in banded else 2, **style)
    if entry in banded:
        low, high = (mean - spread).clip(0), (mean + spread).clip(max=100)
        panel.fill_between(labels, low, high, color=style["color"], alpha=0.1, linewidth=0)
