"""Partial dependence: the mean output when every row is given the same value v in one column.

    effect(v) = c·mean over all rows of f(x) + mean over some rows of [f(x with v) − c·f(x)]

Subtracting f(x), a control variate, takes out most of the luck of the sample; c is its regression
coefficient, which is near 0 where the column itself decides the output. The rest shrinks because
the rows are drawn evenly along the column itself (systematic sampling).
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from clearfit.report.probing import CELLS, Probe, Variable
from clearfit.report.records import Effect

# The predictions spent on one column, and the rows that scout for the values worth showing.
_PREDICTIONS, _FEWEST_ROWS, _SCOUTS = 3000, 10, 6
_MOST_POINTS, _MOST_LEVELS, _SCOUTED_LEVELS = 28, 16, 200
# Where there are many levels, one with fewer rows may be somebody's name, and says little.
_ROWS_OF_A_LEVEL = 5
# A bend under this share of a curve's height is a pixel or two.
_INVISIBLE = 0.01
_ALL_CLASSES_UP_TO, _LEADING_CLASSES = 4, 3


def measure_effects(
    probe: Probe, columns: Sequence[int], weights: np.ndarray | None = None
) -> list[Effect]:
    """The effect of each of `columns`. One with no value in the probe's rows is left out."""
    weights = np.ones(len(probe.rows)) if weights is None else weights
    base = probe.predict(probe.rows)
    present = [column for column in columns if np.isfinite(probe.rows[:, column]).any()]
    shares = weights / weights.sum()
    return probe.run([partial(_effect, probe, column, base, shares) for column in present])


def _effect(probe: Probe, column: int, base: np.ndarray, shares: np.ndarray) -> Effect:
    variable, cells = probe.variables[column], probe.rows[:, column]
    order = np.lexsort([base[:, -1], cells])

    def evenly(count: int) -> np.ndarray:
        return order[np.searchsorted(shares[order].cumsum(), (np.arange(count) + 0.5) / count)]

    def changes(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(values, rows, outputs)."""
        changed = np.tile(probe.rows[rows].T, len(values)).T
        changed[:, column] = np.repeat(values, len(rows))
        return probe.predict(changed).reshape(len(values), len(rows), -1) - base[rows]

    scouts = evenly(int(np.clip(CELLS // (_SCOUTED_LEVELS * probe.width), 1, _SCOUTS)))
    levels: list[str] = []
    if variable.kind == "text":
        labels = variable.labels(cells)
        firsts, level_count = _commonest_levels(labels)
        scouted = changes(cells[firsts], scouts).mean(axis=1)
        firsts = firsts[_telling_levels(scouted[:, _shown(probe, scouted)[0]])]
        values, levels = cells[firsts], [labels[row] for row in firsts.tolist()]
    else:
        grid, deciles = _grid(variable, cells[np.isfinite(cells)])
        scouted = changes(grid, scouts).mean(axis=1)
        values, level_count = grid[_bends(grid, scouted, deciles)], 0

    count = max(min(_PREDICTIONS, CELLS // probe.width) // len(values), _FEWEST_ROWS)
    if count >= len(cells):
        count, change = len(cells), shares @ changes(values, np.arange(len(cells)))
        errors = np.zeros_like(change)
    else:
        by_row = changes(values, rows := evenly(count))
        control = base[rows] - shares @ base
        steps = np.diff(control, axis=0)
        squares = (steps**2).sum(axis=0) + np.finfo(float).tiny
        unused = (-(np.diff(by_row, axis=1) * steps).sum(axis=1) / squares).clip(0, 1)  # 1 − c
        by_row = by_row + unused[:, None] * control
        # The variance of a systematic sample's mean, by successive differences.
        change = by_row.mean(axis=1)
        errors = np.sqrt(np.mean(np.diff(by_row, axis=1) ** 2, axis=1) / (2 * count))
    mean = shares @ base
    if probe.population > len(cells):
        left_out = 1 - len(cells) / probe.population
        errors = np.sqrt(errors**2 + left_out * shares**2 @ (base - mean) ** 2)
    outputs = mean + change
    if probe.classes:
        outputs = outputs.clip(0, 1)

    shown = _shown(probe, outputs)
    outputs, errors = outputs[:, shown], errors[:, shown]
    if levels:
        ranked = np.argsort(-outputs[:, 0], kind="stable")
        levels, outputs, errors = [levels[at] for at in ranked], outputs[ranked], errors[ranked]
        values = np.arange(len(levels), dtype=float)
    classes = [probe.classes[index] for index in shown] if probe.classes else []
    return Effect(
        variable.name, variable.kind, values, levels, outputs, classes, errors, count, level_count
    )


def _shown(probe: Probe, outputs: np.ndarray) -> list[int]:
    """The outputs to draw: the positive class of two, and of many those that move most."""
    if len(probe.classes) == 2:
        return [probe.objective.positive]
    if len(probe.classes) > _ALL_CLASSES_UP_TO:
        return np.argsort(-np.ptp(outputs, axis=0), kind="stable")[:_LEADING_CLASSES].tolist()
    return list(range(outputs.shape[1]))


def _commonest_levels(labels: Sequence[str]) -> tuple[np.ndarray, int]:
    """One row of each level that is worth trying, commonest first, and the number of all levels."""
    _, firsts, counts = np.unique(np.array(labels, object), return_index=True, return_counts=True)
    most = np.clip(np.sum(counts >= _ROWS_OF_A_LEVEL), _MOST_LEVELS, _SCOUTED_LEVELS)
    return firsts[np.argsort(-counts, kind="stable")[:most]], len(counts)


def _telling_levels(outputs: np.ndarray) -> np.ndarray:
    """Of levels that come commonest first: the highest, the lowest, and then the commonest."""
    ranked, ends = np.argsort(outputs, kind="stable"), _MOST_LEVELS // 3
    wanted = [*ranked[:ends], *ranked[-ends:], *range(len(outputs))]
    return np.array(list(dict.fromkeys(wanted))[:_MOST_LEVELS])


def _grid(variable: Variable, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fine steps along a column, and the positions among them that are always shown.

    Quantiles of the distinct values cover the range of a column that is mostly one value.
    """
    distinct = np.unique(cells)
    is_whole = bool(np.all(distinct == np.round(distinct)))
    # Hours of the day, at most: each may be a category of its own.
    if is_whole and len(distinct) <= 24:
        return distinct, np.arange(len(distinct))
    shares = np.linspace(0.02, 0.98, 49)
    by_row, by_value = (np.quantile(x, shares, method="nearest") for x in (cells, distinct))
    low, high = min(by_row[0], by_value[0]), max(by_row[-1], by_value[-1])
    grid = np.concatenate([by_row, by_value, np.linspace(low, high, 25)])
    if variable.kind == "number" and low < high:
        # Finer than a plot can show, yet no row's exact value is kept.
        decimals = 2 - int(np.floor(np.log10(high - low)))
        grid = np.round(grid, min(decimals, 0) if is_whole else decimals)
    grid, position = np.unique(grid, return_inverse=True)
    return grid, np.unique([0, *position[: len(shares) : 6], len(grid) - 1])


def _bends(grid: np.ndarray, outputs: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Add the points furthest from the line through those `kept`, as Douglas and Peucker do."""
    while len(kept) < _MOST_POINTS:
        misses = np.max([abs(y - np.interp(grid, grid[kept], y[kept])) for y in outputs.T], axis=0)
        if misses.max() <= _INVISIBLE * np.ptp(outputs):
            break
        kept = np.union1d(kept, misses.argmax())
    return kept
