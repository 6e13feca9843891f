"""Which columns a model relies on, and how, found by changing them and predicting again.

The work is bounded by budgets of rows and cells, so it does not grow with the table.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from clearfit.diagnosis.scoring import RMSE, row_losses
from clearfit.report.records import Effect, Importance

_SAMPLE_ROWS = 2000
_CELLS = 4_000_000  # changed rows times columns, for one question
_MEASURED_COLUMNS = 30
_SCREENING_GROUPS = 120
_EFFECT_ROWS = 120
_EFFECT_POINTS = 17
_EFFECT_LEVELS = 8
_ALL_CLASSES_UP_TO = 4
_LEADING_CLASSES = 3


@dataclass(frozen=True)
class Variable:
    """One input column. A text column's values are codes, and ``labels`` names each row's level."""

    name: str
    kind: str = "number"
    labels: Sequence[str] = ()


@dataclass(frozen=True)
class Probe:
    """A model and a sample of rows, as a matrix with one column for each variable.

    ``predict`` maps such a matrix to (rows, 1) predictions or (rows, classes) probabilities;
    a classifier that has no probabilities gives 1 to the class that it picks.
    """

    predict: Callable[[np.ndarray], np.ndarray]
    variables: Sequence[Variable]
    rows: np.ndarray
    classes: Sequence[str]
    metric: str  # "RMSE", "log loss" or "error rate"

    @property
    def width(self) -> int:
        """The numbers that one row takes, going in and coming out."""
        return len(self.variables) + len(self.classes)

    def repeat(self, count: int, times: int) -> np.ndarray:
        """The first ``count`` rows, ``times`` over, with each column contiguous."""
        return np.tile(self.rows[:count].T, times).T


def sample_positions(rows: int, columns: int, rng: np.random.Generator) -> np.ndarray:
    """The rows that a probe should hold, in random order."""
    most = min(_SAMPLE_ROWS, max(50, _CELLS // max(columns, 1)))
    return rng.choice(rows, min(rows, most), replace=False)


def measure_importance(probe: Probe, y: np.ndarray, rng: np.random.Generator) -> Importance:
    """Permutation importance. ``y`` holds the sampled rows' values or class positions."""
    base = probe.predict(probe.rows)
    columns = _leading_columns(probe, base, rng)
    budget = int(np.clip(_CELLS // (len(columns) * probe.width), 50, _SAMPLE_ROWS))
    count = min(len(y), budget)
    # A small sample is shuffled several times, so that the luck of one shuffle does not show.
    repeats = min(10, budget // count)
    outputs = _predict_shuffled(probe, np.repeat(columns, repeats)[:, None], count, rng)
    targets = y[:count, None] == np.arange(len(probe.classes)) if probe.classes else y[:count, None]
    before = row_losses(probe.metric, base[:count], targets)
    losses = np.array([row_losses(probe.metric, shuffled, targets) for shuffled in outputs])
    after = losses.reshape(-1, repeats, count).mean(axis=1)
    rises = (after - before).mean(axis=1)
    std_errors = (after - before).std(axis=1) / np.sqrt(count)
    if probe.metric == RMSE:
        # √a − √b = (a − b) / (√a + √b)
        roots = np.maximum(np.sqrt(after.mean(axis=1)) + np.sqrt(before.mean()), 1e-300)
        rises, std_errors = rises / roots, std_errors / roots
    order = np.argsort(-rises, kind="stable")
    names = [probe.variables[column].name for column in columns[order]]
    return Importance(
        probe.metric, names, rises[order], std_errors[order], count, len(probe.variables)
    )


def _predict_shuffled(
    probe: Probe, groups: Sequence[np.ndarray] | np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Outputs (groups, count, outputs), with each group of columns shuffled in turn."""
    outputs = []
    at_once = max(1, _CELLS // (count * probe.width))
    for start in range(0, len(groups), at_once):
        batch = groups[start : start + at_once]
        changed = probe.repeat(count, len(batch))
        for block, group in zip(np.split(changed, len(batch)), batch, strict=True):
            donors = rng.permutation(len(probe.rows))[:count]
            block[:, group] = probe.rows[np.ix_(donors, group)]
        outputs.append(probe.predict(changed))
    return np.concatenate(outputs).reshape(len(groups), count, -1)


def _leading_columns(probe: Probe, base: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Narrow a wide table down to the columns that move the output most.

    Shuffling every column in turn would cost the square of the width. Each round shuffles
    random groups of columns instead, and keeps the quarter of the groups that matter most.
    """
    columns = np.arange(len(probe.variables))
    while len(columns) > _MEASURED_COLUMNS:
        groups = np.array_split(rng.permutation(columns), min(len(columns), _SCREENING_GROUPS))
        count = min(len(base), int(np.clip(_CELLS // (len(groups) * probe.width), 8, 100)))
        moves = np.abs(_predict_shuffled(probe, groups, count, rng) - base[:count]).sum(axis=(1, 2))
        kept = np.argsort(-moves, kind="stable")[:_MEASURED_COLUMNS]
        columns = np.concatenate([groups[index] for index in kept])
    return np.sort(columns)


def measure_effects(probe: Probe, columns: Sequence[int]) -> list[Effect]:
    """Partial dependence on each of ``columns``. One with no value in the sample is left out."""
    grids = {j: _values_to_try(probe.variables[j], probe.rows[:, j]) for j in columns}
    grids = {column: grid for column, grid in grids.items() if len(grid)}
    if not grids:
        return []
    sizes = [len(grid) for grid in grids.values()]
    budget = int(np.clip(_CELLS // (sum(sizes) * probe.width), 10, _EFFECT_ROWS))
    count = min(len(probe.rows), budget)
    changed = probe.repeat(count, sum(sizes))
    starts = np.cumsum(sizes)[:-1]
    for block, (column, grid) in zip(np.split(changed, starts * count), grids.items(), strict=True):
        block[:, column] = np.repeat(grid, count)
    means = probe.predict(changed).reshape(sum(sizes), count, -1).mean(axis=1, dtype=float)
    return [
        _effect(probe, probe.variables[column], grid, outputs)
        for (column, grid), outputs in zip(grids.items(), np.split(means, starts), strict=True)
    ]


def _values_to_try(variable: Variable, values: np.ndarray) -> np.ndarray:
    if variable.kind == "text":
        return values[_commonest_levels(variable)]
    present = values[np.isfinite(values)]
    distinct = np.unique(present)
    # Hours of the day, at most: each may be a category of its own.
    if len(distinct) <= 24 and np.all(distinct == np.round(distinct)):
        return distinct
    shares = np.linspace(0.02, 0.98, _EFFECT_POINTS)
    grid = np.quantile(present, shares, method="nearest")
    if grid[0] == grid[-1]:
        grid = np.quantile(distinct, shares, method="nearest")
    if variable.kind == "number" and grid[0] < grid[-1]:
        # Finer than a plot can show, yet no row's exact value is kept.
        grid = np.round(grid, 2 - int(np.floor(np.log10(grid[-1] - grid[0]))))
    return np.unique(grid)


def _commonest_levels(variable: Variable) -> np.ndarray:
    """One row of each."""
    _, firsts, counts = np.unique(variable.labels, return_index=True, return_counts=True)
    return firsts[np.argsort(-counts, kind="stable")[:_EFFECT_LEVELS]]


def _effect(probe: Probe, variable: Variable, values: np.ndarray, outputs: np.ndarray) -> Effect:
    shown = np.arange(outputs.shape[1])
    if len(probe.classes) == 2:
        shown = shown[1:]
    elif len(probe.classes) > _ALL_CLASSES_UP_TO:
        shown = np.argsort(-np.ptp(outputs, axis=0), kind="stable")[:_LEADING_CLASSES]
    levels = []
    if variable.kind == "text":
        order = np.argsort(-outputs[:, shown[0]], kind="stable")
        levels = [variable.labels[row] for row in _commonest_levels(variable)[order].tolist()]
        values, outputs = np.arange(len(levels), dtype=float), outputs[order]
    classes = [probe.classes[index] for index in shown.tolist()] if probe.classes else []
    return Effect(variable.name, variable.kind, values, levels, outputs[:, shown], classes)
