"""Draw a chart description on a Matplotlib axis."""

from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array
from matplotlib.ticker import MaxNLocator, PercentFormatter

from clearfit.diagnosis.display import printable
from clearfit.report.charts import (
    BLUE,
    GREY,
    ORANGE,
    Axis,
    Chart,
    Dots,
    Grid,
    Histogram,
    Line,
    Mark,
    Plot,
    Ranking,
    Rule,
)
from clearfit.report.scales import Scale, plot_scales, ranking_scale

# Otherwise Matplotlib reads whatever stands between two dollar signs as a formula.
_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_SHADES = LinearSegmentedColormap.from_list("shades", [ORANGE, "white", BLUE])
_LONGEST_NAME = 40


def axis_or_new(ax: Axes | None, height: float = 4.0) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]


def draw(chart: Chart, ax: Axes | None) -> Axes:
    match chart:
        case Plot():
            ax = axis_or_new(ax)
            _draw_plot(chart, ax)
        case Ranking():
            ax = axis_or_new(ax, 1.4 + 0.28 * len(chart.names))
            _draw_ranking(chart, ax)
        case Grid():
            ax = axis_or_new(ax, max(4.0, 1.2 + 0.2 * len(chart.rows)))
            _draw_grid(chart, ax)
    return ax


def label(ax: Axes, title: str, across: str, up: str) -> None:
    ax.set_title(_wrapped(title, 60), fontsize="medium", weight="bold", **_AS_TEXT)
    ax.set_xlabel(_wrapped(across, 70), **_AS_TEXT)
    ax.set_ylabel(_wrapped(up, 45), **_AS_TEXT)


def add_legend(ax: Axes, entries: list[tuple[Any, str]]) -> None:
    named = [(artist, name) for artist, name in entries if name]
    if named:
        # The names are set afterwards, since a legend skips those that start with an underscore.
        legend = ax.legend(
            [artist for artist, _ in named],
            ["-"] * len(named),
            fontsize="small",
            ncols=1 + (len(named) - 1) // 10,
        )
        for text, (_, name) in zip(legend.get_texts(), named, strict=True):
            text.set(text=_short(name), **_AS_TEXT)


def _wrapped(text: str, width: int) -> str:
    return "\n".join(fill(line, width) for line in printable(text).splitlines())


def _short(name: str) -> str:
    name = printable(name).replace("\n", " ")
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def _apply_scale(ax: Axes, side: str, axis: Axis, scale: Scale) -> None:
    """Matplotlib keeps charge of limits and ticks where it can, so plots overlay and zoom."""
    ruler = ax.xaxis if side == "x" else ax.yaxis
    if axis.log:
        ax.set(**{f"{side}scale": "log"})
    elif axis.unit == "whole":
        ruler.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    elif axis.unit == "share":
        ruler.set_major_formatter(PercentFormatter(1.0))
    elif axis.unit == "date":
        ruler.set_ticks(scale.ticks, scale.labels)
    if axis.limits:
        ax.set(**{f"{side}lim": (scale.low, scale.high)})


def _draw_plot(plot: Plot, ax: Axes) -> None:
    entries = [(_draw_mark(mark, ax), getattr(mark, "label", "")) for mark in plot.marks]
    for side, axis, scale in zip("xy", (plot.x, plot.y), plot_scales(plot), strict=True):
        _apply_scale(ax, side, axis, scale)
    ax.grid(axis="y", alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    label(ax, plot.title, plot.x.label, plot.y.label)
    add_legend(ax, entries)


def _draw_mark(mark: Mark, ax: Axes) -> Artist:
    match mark:
        case Rule():
            rule = ax.axvline if mark.vertical else ax.axhline
            return rule(mark.at, color=GREY, linestyle="--", linewidth=1)
        case Histogram():
            return ax.stairs(mark.heights, mark.edges, fill=True, color=mark.colour, alpha=0.8)
        case Dots():
            colours = to_rgba_array([mark.colour] * len(mark.strength), mark.strength)
            return ax.scatter(mark.x, mark.y, s=20, c=colours, linewidths=0)
        case Line():
            if mark.low is not None and mark.high is not None:
                ax.fill_between(mark.x, mark.low, mark.high, color=mark.colour, alpha=0.16, lw=0)
            style = ("--" if mark.dashed else "-") + ("o" * (mark.dotted or len(mark.x) == 1))
            return ax.plot(mark.x, mark.y, style, color=mark.colour, markersize=4)[0]


def _draw_ranking(ranking: Ranking, ax: Axes) -> None:
    rows = np.arange(len(ranking.names))
    entries = []
    for series in ranking.series:
        colours = [series.colour_of(row) for row in range(len(rows))]
        if series.low is not None and series.high is not None:
            ax.hlines(rows, series.low, series.high, color="#39424e", linewidth=1, zorder=2)
        if ranking.bars:
            artist: Any = ax.barh(rows, series.values, height=0.65, color=colours)
        else:
            artist = ax.scatter(series.values, rows, c=colours, zorder=3)
        entries.append((artist, series.label))
    for row, text in enumerate(ranking.texts):
        beside = ax.get_yaxis_transform()
        ax.text(1.02, row, text, transform=beside, va="center", fontsize="small", **_AS_TEXT)
    _apply_scale(ax, "x", ranking.x, ranking_scale(ranking))
    ax.set_yticks(rows, [_short(name) for name in ranking.names], **_AS_TEXT)
    ax.set_ylim(max(len(rows), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x", alpha=0.25)
    ax.set_axisbelow(True)
    ax.spines[["top", "right", "left"]].set_visible(False)
    label(ax, ranking.title, ranking.x.label, "")
    add_legend(ax, entries)


def _draw_grid(grid: Grid, ax: Axes) -> None:
    ax.imshow(grid.shades, cmap=_SHADES, vmin=-1, vmax=1, aspect="auto")
    longest = max(len(text) for row in grid.texts for text in row)
    size = min(10.0, 480 / (len(grid.columns) * max(longest, 1)))
    if size >= 4:
        for (row, column), shade in np.ndenumerate(grid.shades):
            if text := grid.texts[row][column]:
                colour = "white" if shade > 0.65 else "black"
                ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=size)
    columns = [_short(name) for name in grid.columns]
    turn = 90 if len(columns) * max(map(len, columns)) > 55 else 0
    ax.set_xticks(range(len(columns)), columns, rotation=turn, **_AS_TEXT)
    ax.set_yticks(range(len(grid.rows)), [_short(name) for name in grid.rows], **_AS_TEXT)
    ax.tick_params(length=0)
    label(ax, grid.title, grid.column_label, grid.row_label)
