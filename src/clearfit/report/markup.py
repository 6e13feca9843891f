"""Draw a chart description as HTML.

Text is ordinary HTML and positions are percentages, so a chart fits any width with no script
and its labels keep their size. This module works out the geometry; ``templates/charts.html``
writes it, and escapes every name.
"""

from dataclasses import dataclass

import numpy as np

from clearfit.report.charts import Dots, Histogram, Line, Mark, Numbers, Rule
from clearfit.report.scales import Scale

_SIDE = 1000  # of the square that the SVG stretches over the plot
_SHADES = 8


@dataclass(frozen=True)
class Shape:
    """One SVG path. ``style`` names a class of the style sheet."""

    style: str
    path: str
    colour: str = ""
    opacity: float = 1.0


def shapes(mark: Mark, x: Scale, y: Scale) -> list[Shape]:
    def points(across: Numbers, up: Numbers) -> list[str]:
        placed = np.column_stack([x.place(across), 1 - y.place(up)])
        placed = np.clip(placed[~np.isnan(placed).any(axis=1)], -9, 9) * _SIDE
        return [f"{a:.0f} {b:.0f}" for a, b in placed.tolist()]

    match mark:
        case Rule(vertical=True):
            return [Shape("rule", _joined(points([mark.at] * 2, [y.low, y.high])))]
        case Rule():
            return [Shape("rule", _joined(points([x.low, x.high], [mark.at] * 2)))]
        case Histogram():
            gap = 0.06 * (mark.edges[1] - mark.edges[0])
            sides = zip(mark.edges[:-1] + gap, mark.edges[1:] - gap, mark.heights, strict=True)
            bars = [_joined(points([a, a, b, b], [0, top, top, 0])) for a, b, top in sides]
            return [Shape("area", "".join(bars), mark.colour, 0.8)]
        case Dots():
            across, up = np.asarray(mark.x), np.asarray(mark.y)
            shades = np.ceil(mark.strength * _SHADES) / _SHADES
            return [
                Shape("dots", _dots(points(across[same], up[same])), mark.colour, shade)
                for shade in np.unique(shades)
                for same in [shades == shade]
            ]
        case Line():
            curve = points(mark.x, mark.y)
            drawn = [Shape("dashed" if mark.dashed else "line", _joined(curve), mark.colour)]
            if mark.low is not None and mark.high is not None:
                outline = points(mark.x, mark.high) + points(mark.x, mark.low)[::-1]
                drawn.insert(0, Shape("area", _joined(outline), mark.colour, 0.16))
            if mark.dotted or len(curve) == 1:
                drawn.append(Shape("dots", _dots(curve), mark.colour))
            return drawn


def _joined(points: list[str]) -> str:
    return "M" + "L".join(points) if points else ""


def _dots(points: list[str]) -> str:
    # A stroke of almost no length with round ends stays a circle when the SVG is stretched.
    return "".join(f"M{point}h.01" for point in points)


def position(scale: Scale, value: float) -> str:
    """Where a value lies along an axis, as a CSS percentage."""
    return f"{_share(scale, value):.2%}"


def span(scale: Scale, start: float, end: float) -> str:
    """The CSS that stretches a box between two values."""
    left, right = sorted([_share(scale, start), _share(scale, end)])
    return f"left:{left:.2%};width:{right - left:.2%}"


def _share(scale: Scale, value: float) -> float:
    share = float(scale.place(value))
    return min(share, 1.0) if share > 0 else 0.0
