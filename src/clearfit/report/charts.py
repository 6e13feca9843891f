"""What a chart shows, with no word on how it is drawn.

Each plot is described once, in these terms. The page draws a description as HTML and SVG, since
importing Matplotlib takes longer than all the rest of a report; ``clearfit.plot`` draws the same
description on an axis.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

Numbers = Sequence[float] | np.ndarray

# Distinct under the common kinds of colour blindness, and legible on white and on black.
PALETTE = ("#2b6fd4", "#e07b1a", "#15987a", "#c4559b", "#7d62cf", "#a68a00")
BLUE, ORANGE = PALETTE[:2]
GREY = "#8b94a1"


@dataclass(frozen=True)
class Axis:
    """``unit`` is "number", "whole", "share" (shown as a percentage) or "date" (epoch seconds)."""

    label: str = ""
    unit: str = "number"
    log: bool = False
    limits: tuple[float, float] | None = None


@dataclass(frozen=True)
class Line:
    """A curve, with a band from ``low`` to ``high`` if they are given."""

    x: Numbers
    y: Numbers
    label: str = ""
    colour: str = BLUE
    low: Numbers | None = None
    high: Numbers | None = None
    dashed: bool = False
    dotted: bool = False  # with a dot at each point


@dataclass(frozen=True)
class Dots:
    """Points, each as dark as its ``strength``, from 0 to 1."""

    x: Numbers
    y: Numbers
    strength: np.ndarray
    colour: str = BLUE


@dataclass(frozen=True)
class Histogram:
    edges: np.ndarray
    heights: np.ndarray
    colour: str = BLUE


@dataclass(frozen=True)
class Rule:
    """A dashed line across the whole plot."""

    at: float
    label: str = ""
    vertical: bool = False


Mark = Line | Dots | Histogram | Rule


@dataclass(frozen=True)
class Plot:
    """Marks on two numeric axes."""

    title: str
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    caption: str = ""


@dataclass(frozen=True)
class Series:
    """One value for each row of a ``Ranking``, with an interval if ``low`` is given."""

    values: Numbers
    label: str = ""
    colour: str | Sequence[str] = BLUE  # or one for each row
    low: Numbers | None = None
    high: Numbers | None = None

    def colour_of(self, row: int) -> str:
        return self.colour if isinstance(self.colour, str) else self.colour[row]


@dataclass(frozen=True)
class Ranking:
    """Named rows along one numeric axis: bars from zero, or dots. ``texts`` stand beside them."""

    title: str
    names: Sequence[str]
    x: Axis
    series: Sequence[Series]
    texts: Sequence[str] = field(default_factory=list)
    bars: bool = True
    caption: str = ""


@dataclass(frozen=True)
class Grid:
    """A table of shaded cells. ``shades`` run from -1 (orange) through 0 (blank) to 1 (blue)."""

    title: str
    row_label: str
    rows: Sequence[str]
    column_label: str
    columns: Sequence[str]
    shades: np.ndarray
    texts: Sequence[Sequence[str]]
    caption: str = ""


Chart = Plot | Ranking | Grid
