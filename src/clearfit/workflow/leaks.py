"""Find the few columns that reproduce the target exactly."""

import shlex
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from clearfit.errors import InputError
from clearfit.tables.encode.learn import MOST_CODES
from clearfit.workflow.job import Rows

_SAMPLE_ROWS = 2000
# An exact fit with this many rows to spare is no coincidence.
_SPARE_ROWS = 8
_FEW_COLUMNS = 5
# A plain total, such as that of twelve months, is a leak at any plausible length.
_LONGEST_SUM = 24
# Relative to the target's spread: what float32 may lose, and the most that rounding may excuse.
_FLOAT_ERROR, _ROUNDING_ERROR = 2e-6, 1e-3


class Leak(NamedTuple):
    columns: list[str]
    how: str


def stop_on_leak(rows: Rows, columns: list[str], target: str, kept: Collection[str]) -> None:
    """Raise if some of `columns` give the target away, unless the user kept all of them."""
    for leak in _find_leaks(rows, columns):
        undecided = [name for name in leak.columns if name not in kept]
        if undecided and len(leak.columns) < len(columns):
            raise InputError(_message(leak, undecided, target))


def _message(leak: Leak, undecided: list[str], target: str) -> str:
    def options(flag: str) -> str:
        return shlex.join(word for name in undecided for word in (flag, name))

    verb, them = ("gives", "it") if len(leak.columns) == 1 else ("give", "them")
    return (
        f"{' and '.join(map(repr, leak.columns))} {verb} away the target {target!r} exactly "
        f"({leak.how}): a leak, whose perfect score would say nothing about new rows.\n"
        f"Leave {them} out with {options('--drop')}\n"
        f"or, if you will really know {them} when you predict, say {options('--keep')}"
    )


def _find_leaks(rows: Rows, columns: list[str]) -> Iterator[Leak]:
    """Search a sample of the rows, and confirm each suspect on all of them."""
    sample = rows.sample(_SAMPLE_ROWS, seed=0)
    for name in columns:
        if _is_relabelling(sample, name) and _is_relabelling(rows, name):
            yield Leak([name], "a relabelling")

    # Two levels, such as yes and no, are as good as 0 and 1.
    numeric = [name for name in columns if len(rows.table[name].levels) <= 2]
    for how, logs in (("a sum or a rescaling", False), ("a product or a ratio", True)):
        while numeric and (found := _search(*_numbers(sample, numeric, logs), logs)):
            suspects = [numeric[index] for index in sorted(found)]
            if _exact_weights(*_numbers(rows, suspects, logs), logs) is not None:
                yield Leak(suspects, how)
            numeric = [name for name in numeric if name not in suspects]


def _numbers(rows: Rows, names: list[str], logs: bool) -> tuple[np.ndarray, np.ndarray]:
    """The named columns and the target, or their logarithms. NaN marks what is unusable."""
    both = np.array([*(_floats(rows, name) for name in names), rows.y]).T
    if logs:
        both = np.log(np.where(both > 0, both, np.nan))
    return both[:, :-1], both[:, -1]


def _floats(rows: Rows, name: str) -> np.ndarray:
    column = rows.table[name]
    values = column.values[rows.index]
    return np.where(values < 0, np.nan, values) if column.kind == "text" else values


def _is_relabelling(rows: Rows, name: str) -> bool:
    """Whether values and targets pair off one to one, wherever the column is filled in."""
    values = _floats(rows, name)
    filled = ~np.isnan(values)
    y = rows.y[filled]
    _, first, level = np.unique(values[filled], return_index=True, return_inverse=True)
    levels = len(first)
    repeated = len(y) >= max(2 * levels, levels + _SPARE_ROWS, len(rows) / 2)
    if not (repeated and 1 < levels == len(np.unique(y[first])) and (y[first][level] == y).all()):
        return False
    # Where each subject has several rows, any two fine measurements of it pair off.
    are_measurements = levels > MOST_CODES and rows.table[name].kind != "text"
    is_ordered = len(np.unique(np.sign(np.diff(y[first])))) == 1
    return is_ordered or not (are_measurements and y.dtype.kind == "f")


def _search(X: np.ndarray, y: np.ndarray, logs: bool) -> list[int]:
    """The columns of a short exact formula for `y`, or none."""
    X, y = X[np.isfinite(y)], y[np.isfinite(y)]
    if len(y) <= _SPARE_ROWS:
        return []
    chosen: list[int] = []
    for column in _most_telling_columns(X, y):
        chosen.append(column)
        if (weights := _exact_weights(X[:, chosen], y, logs)) is not None:
            break
    else:
        return []
    # A greedy search picks up bystanders on its way.
    for column in list(chosen):
        others = [other for other in chosen if other != column]
        if others and (fewer := _exact_weights(X[:, others], y, logs)) is not None:
            chosen, weights = others, fewer
    is_total = np.allclose(np.abs(weights), abs(weights[0]), rtol=1e-2, atol=0)
    return chosen if len(chosen) <= _FEW_COLUMNS or is_total else []


def _standardised(values: np.ndarray) -> np.ndarray:
    """Columns with mean 0 and largest size 1, and 0 for a gap."""
    known = np.isfinite(values)
    mean = np.where(known, values, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    centred = np.where(known, values - mean, 0)
    return centred / np.maximum(np.abs(centred).max(axis=0), np.finfo(np.float64).tiny)


def _most_telling_columns(X: np.ndarray, y: np.ndarray) -> Iterator[int]:
    """Forward selection: next comes the column that explains most of what is left of `y`."""
    mostly_known = np.isfinite(X).mean(axis=0) >= 0.5
    X, left = _standardised(X) * mostly_known, _standardised(y)
    squares = np.einsum("ij,ij->j", X, X)
    spent = 1e-12 * squares
    basis = np.empty((len(y), 0))
    for _ in range(min(_LONGEST_SUM, len(y) - _SPARE_ROWS)):
        gains = (left @ X) ** 2 / np.where(squares > spent, squares, np.inf)
        best = int(gains.argmax())
        if gains[best] == 0:
            return
        yield best
        direction = X[:, best] - basis @ (X[:, best] @ basis)
        direction /= np.linalg.norm(direction)
        basis = np.column_stack([basis, direction])
        left = left - direction * (direction @ left)
        squares -= (direction @ X) ** 2
        squares[best] = 0


def _exact_weights(X: np.ndarray, y: np.ndarray, logs: bool) -> np.ndarray | None:
    """Weights that give `y` on every complete row, but for a constant and rounding; or None."""
    complete = np.isfinite(X).all(axis=1) & np.isfinite(y)
    if complete.sum() < max(X.shape[1] + _SPARE_ROWS, len(y) / 2):
        return None
    X, y = X[complete], y[complete]
    centred, y_centred = X - X.mean(axis=0), y - y.mean()
    spread, units = np.abs(y_centred).mean(), np.abs(centred).max(axis=0)
    if y.min() == y.max() or not units.all():
        return None
    weights = np.linalg.lstsq(centred / units, y_centred)[0] / units
    errors = np.abs(y_centred - centred @ weights)
    if errors.mean() > _ROUNDING_ERROR * spread:
        return None
    rounding = _last_place(y, logs) + sum(
        abs(weight) * _last_place(column, logs) for weight, column in zip(weights, X.T, strict=True)
    )
    # An error of a twentieth of the spread is a real difference, however coarse the digits.
    allowed = _FLOAT_ERROR * (spread + np.abs(y_centred)) + np.minimum(rounding, 0.05 * spread)
    return weights if (errors <= allowed).all() else None


def _last_place(values: np.ndarray, logs: bool) -> np.ndarray | float:
    """The unit of the last decimal that the numbers were written with, on the scale searched."""
    written = np.exp(values) if logs else values
    for decimals in range(8):
        shifted = written * 10.0**decimals
        if np.allclose(shifted, shifted.round(), rtol=1e-13, atol=1e-6):
            return 10.0**-decimals / (written if logs else 1.0)
    return 0.0
