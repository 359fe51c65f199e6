"""A comparison's figures: two for print, and their panels one by one for the page."""

import itertools
import textwrap
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from osal.simulation.plots import CURVES, literal, new_figure
from osal.simulation.report.ranking import Contender, Ranking
from osal.simulation.report.statistics import half_width

COLUMNS = ("open_map", "accuracy", "precision", "recall", "auroc")
TEST_COLUMNS = ("open_map", "accuracy", "auroc")
COLOURS = [colormaps["tab10"](index) for index in range(10) if index != 7]  # grey is for the limits
LINE_OF_MARKER = {"o": "-", "s": "--", "^": "-.", "D": "-"}
MOST_BANDS = 6
PANEL_WIDTH = 4.4  # inches; its text is still legible across a phone

Styles = dict[str, dict[str, Any]]


def styles_for(rankings: list[Ranking]) -> Styles:
    """Each label's look, which is the same in every figure of a report."""
    styles: Styles = {}
    if rankings[0].reference.settings.strategy.name == "random":
        styles[rankings[0].reference.label] = {"color": "black", "marker": "."}
    looks = itertools.cycle(itertools.product(LINE_OF_MARKER, COLOURS))
    for entry in itertools.chain.from_iterable(ranking.entries for ranking in rankings):
        if entry.label in styles:
            continue
        if entry.is_limit:
            line = ":" if entry.has_curve else (0, (6, 3))
            styles[entry.label] = {"color": "grey", "linestyle": line, "linewidth": 1.4}
        else:
            marker, colour = next(looks)
            styles[entry.label] = {"color": colour, "marker": marker, "linestyle": LINE_OF_MARKER[marker]}
    return styles


def summary(ranking: Ranking, styles: Styles) -> Figure:
    """The ranking's metric against labels, beside each strategy's paired gain, which serves as the legend."""
    figure, (left, right) = new_figure(1, 2)
    figure.set_size_inches(10.5, _height_for_gains(ranking))
    _draw_curves(left, ranking, ranking.metric, styles, first_round=1)
    if ranking.limits:
        limits = left.get_lines()[len(ranking.ranked) :]
        left.legend(handles=limits, frameon=False, fontsize="small", loc="lower right")
    _draw_gains(right, ranking, styles)
    figure.suptitle(f"{ranking.title}; seeds: {len(ranking.seeds)}", fontsize="medium")
    return figure


def curves(ranking: Ranking, styles: Styles) -> Figure:
    """The four other measures against labels."""
    figure, panels = new_figure(2, 2)
    figure.set_size_inches(10.5, 7.2)
    for panel, column in zip(panels, _other_columns(ranking), strict=True):
        _draw_curves(panel, ranking, column, styles)
    figure.legend(handles=panels[0].get_lines(), loc="outside right center", frameon=False, fontsize="small")
    return figure


def summary_panels(ranking: Ranking, styles: Styles) -> dict[str, Figure]:
    """The panels of `summary`, by their descriptions."""
    height = _height_for_gains(ranking)
    curve = _curve_panel(ranking, ranking.metric, styles, height, first_round=1)
    gains, (panel,) = new_figure(1, 1)
    gains.set_size_inches(PANEL_WIDTH, height)
    _draw_gains(panel, ranking, styles)
    return {f"{CURVES[ranking.metric]} against labels bought": curve, "Each strategy's gain": gains}


def curve_panels(ranking: Ranking, styles: Styles) -> dict[str, Figure]:
    """The panels of `curves`, by their descriptions."""
    return {
        f"{CURVES[column]} against labels bought": _curve_panel(ranking, column, styles, height=3.1)
        for column in _other_columns(ranking)
    }


def _other_columns(ranking: Ranking) -> list[str]:
    """If runs lack `open_map`, the accuracy takes its panel, here with round 0."""
    left_out = "open_map" if ranking.without_open_map else ranking.metric
    return [column for column in COLUMNS if column != left_out]


def _curve_panel(ranking: Ranking, column: str, styles: Styles, height: float, first_round: int = 0) -> Figure:
    """Its margins are fixed, which keeps the page's panels in line and is twice as fast as measuring the text."""
    figure, (panel,) = new_figure(1, 1)
    figure.set_size_inches(PANEL_WIDTH, height)
    figure.set_layout_engine(None)
    figure.subplots_adjust(left=0.16, right=0.96, bottom=0.5 / height, top=1 - 0.3 / height)
    _draw_curves(panel, ranking, column, styles, first_round)
    return figure


def _height_for_gains(ranking: Ranking) -> float:
    return max(3.6, 1.2 + 0.21 * len(ranking.entries))


def _draw_gains(panel: Axes, ranking: Ranking, styles: Styles) -> None:
    shown = [entry for entry in ranking.entries if entry.has_curve]
    for row, entry in enumerate(shown):
        gain = ranking.gain(entry)
        look: dict[str, Any] = {"marker": "x"} | styles[entry.label] | {"linestyle": "none"}
        panel.errorbar(100 * gain.mean, row, xerr=100 * gain.half_width, markersize=5, elinewidth=1.2, **look)
    panel.axvline(0, color="black", linewidth=0.8)
    panel.set_yticks(range(len(shown)), [_folded(entry.marked_name) for entry in shown], fontsize="small")
    panel.set_ylim(len(shown) - 0.4, -0.6)
    panel.set_title(f"Gain over {_folded(ranking.reference.name)}")
    panel.set_xlabel(f"Points of mean {ranking.metric_name},\nwith simultaneous 95% intervals")


def _folded(name: str) -> str:
    """A name with many options would leave no room for the plot."""
    return literal(textwrap.fill(name, 24))


def _draw_curves(panel: Axes, ranking: Ranking, column: str, styles: Styles, first_round: int = 0) -> None:
    """Many bands would hide each other, so only the best strategies and the reference have one."""
    banded = [*ranking.ranked[: MOST_BANDS - 1], ranking.reference]
    rounds = slice(min(first_round, ranking.settings.rounds), None)
    for entry in ranking.entries:
        has_band = entry in banded
        style: dict[str, Any] = {"label": literal(entry.marked_name), "linewidth": 1.7 if has_band else 1}
        style |= styles[entry.label]
        if entry.has_curve:
            _draw_curve(panel, entry, column, style, rounds, has_band)
        elif column in TEST_COLUMNS and not np.isnan(entry.last(column)).any():
            panel.axhline(100 * entry.last(column).mean(), **style)
    panel.set(title=CURVES[column], xlabel="Labels bought", ylabel="%")


def _draw_curve(
    panel: Axes, entry: Contender, column: str, style: dict[str, Any], rounds: slice, has_band: bool
) -> None:
    labels = entry.curves("queried").mean(0)[rounds]
    values = 100 * entry.curves(column)[:, rounds]
    mean = values.mean(0)
    panel.plot(labels, mean, markersize=3, zorder=3 if has_band else 2, **style)
    if has_band:
        spread = half_width(values)
        low = (mean - spread).clip(min=0)
        high = (mean + spread).clip(max=100)
        panel.fill_between(labels, low, high, color=style["color"], alpha=0.1, linewidth=0)
