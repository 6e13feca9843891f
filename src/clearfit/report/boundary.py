"""A model's predictions over the plane of two columns, on a Matplotlib axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from clearfit.errors import InputError
from clearfit.report.axes import add_legend, label
from clearfit.report.charts import PALETTE
from clearfit.report.probing import Probe

_SIDE = 200
_CELLS = 4_000_000
_MARKERS = "o^sDvP"


def draw_boundary(
    probe: Probe, pair: Sequence[int], y: np.ndarray | None, target: str, ax: Axes
) -> None:
    """Columns outside ``pair`` are held at their median, or their commonest level."""
    points = probe.rows[:, pair]
    if any(probe.variables[j].kind == "text" for j in pair) or np.isnan(points).all(axis=0).any():
        raise InputError("A decision boundary needs two columns of numbers.")
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.1 * (high - low), 1.0)
    side = int(np.clip(np.sqrt(_CELLS / probe.width), 30, _SIDE))
    across, up = np.linspace(low - margin, high + margin, side).T
    rows = np.tile(_typical_row(probe), (side * side, 1))
    rows[:, pair] = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    outputs = probe.predict(rows).reshape(side, side, -1)
    if probe.classes:
        _draw_classes(probe.classes, (across, up), outputs, points, y, ax)
    else:
        _draw_surface((across, up), outputs[..., 0], points, y, ax)
    title = "Decision boundary" if probe.classes else f"Predicted {target}"
    title += "\n(other columns at typical values)" * (len(probe.variables) > 2)
    label(ax, title, *(probe.variables[j].name for j in pair))


def _typical_row(probe: Probe) -> list[float]:
    row = []
    for variable, values in zip(probe.variables, probe.rows.T, strict=True):
        present = values[~np.isnan(values)]
        if variable.kind == "text":
            row.append(float(np.bincount(present.astype(int)).argmax()))
        else:
            row.append(float(np.median(present)) if len(present) else np.nan)
    return row


def _draw_classes(
    classes: Sequence[str],
    plane: tuple[np.ndarray, np.ndarray],
    chances: np.ndarray,
    points: np.ndarray,
    y: np.ndarray | None,
    ax: Axes,
) -> None:
    colours: Any = PALETTE
    if len(classes) > len(PALETTE):
        colours = colormaps["turbo"](np.linspace(0.05, 0.95, len(classes)))
    picked, (second, best) = chances.argmax(axis=2), np.sort(chances, axis=2)[..., -2:].T
    entries = []
    for index, (name, colour) in enumerate(zip(classes, colours, strict=False)):
        # The lead over the nearest rival crosses zero on the boundary, between grid points.
        lead = chances[..., index] - np.where(picked == index, second.T, best.T)
        if lead.max() > 0:
            shades = [(colour, alpha) for alpha in (0.08, 0.14, 0.2, 0.26)]
            ax.contourf(*plane, lead, [0, 0.25, 0.5, 0.75, 1.001], colors=shades)
        if lead.min() < 0 < lead.max():
            ax.contour(*plane, lead, [0], colors="#39424e", linewidths=1)
        own = points[:0] if y is None else points[y == index]
        marker = _MARKERS[index % len(_MARKERS)]
        dots = ax.scatter(
            own[:, 0], own[:, 1], s=26, color=colour, marker=marker, edgecolor="w", lw=0.5, zorder=3
        )
        entries.append((dots, name))
    add_legend(ax, entries)


def _draw_surface(
    plane: tuple[np.ndarray, np.ndarray],
    values: np.ndarray,
    points: np.ndarray,
    y: np.ndarray | None,
    ax: Axes,
) -> None:
    both = values.ravel() if y is None else np.concatenate([values.ravel(), y])
    shading: dict[str, Any] = {"cmap": "viridis", "norm": Normalize(both.min(), both.max())}
    ax.figure.colorbar(ax.contourf(*plane, values, 14, **shading), ax=ax)
    if y is not None:
        ax.scatter(points[:, 0], points[:, 1], c=y, s=26, edgecolor="w", lw=0.5, **shading)
