"""Fits at one strength after another, by proximal Newton steps on float32 columns.

On a small table a fit takes some microseconds, so Python must not come between two of them.
A model is its coefficients, and then its intercept.
"""

from typing import Any, NamedTuple

import numpy as np

from clearfit.kernels.compile import inlined, kernel, routine
from clearfit.kernels.cpu import aligned_zeros, padded
from clearfit.kernels.glm.coordinates import (
    Columns,
    Expansion,
    add_scores,
    measure_columns,
    newton_step,
    sweep_space,
)
from clearfit.kernels.glm.sums import (
    CURVATURE,
    INTERCEPTS,
    LOSS,
    Family,
    derive_rows,
    encoded_rows,
)
from clearfit.maths.penalties import Penalty

# A quadratic model is solved until its subgradients have fallen to this share, about its own error.
_FORCING = 0.01
# Later moves in a sweep disturb the columns before them, so sweeps aim this much lower.
_MARGIN = 0.8
_MOST_HALVINGS = 10
# A trend is followed for as long as it has held, or else this far in the logarithm.
_SHORT_STEP = 0.4
# The rows of the room for numbers that belong to rows, and of that for the columns'.
_GRADIENTS, _H = range(2)
_COEF, _TRIAL, _L1, _L2, _ALLOWED, _URGE, _SUMS = range(7)
_ORDER, _STARTS, _STOPS, _IS_EAGER = range(4)

_add_scores, _measure_columns = routine(add_scores.py_func), routine(measure_columns.py_func)
_newton_step = routine(newton_step.py_func)


class Limits(NamedTuple):
    """A fit ends once no subgradient exceeds `aim` of its L1 term, or of `least_price`'s.

    It gives up after `steps`, or after `sweeps` on one set of columns.
    """

    aim: float
    least_price: float
    steps: int
    sweeps: int
    fit_intercept: bool


@inlined
def _part(columns: Columns, places: np.ndarray, first: int, last: int) -> Columns:
    starts, stops = places[_STARTS][first:last], places[_STOPS][first:last]
    return Columns(columns.values, columns.rows, starts, stops)


@routine
def _objective(task: Any, coef: np.ndarray, intercept: float, space: Any) -> float:
    """For coefficients of the first places. It leaves the rows' derivatives and their totals."""
    (columns, labels, family, _), (by_row, by_column, places, totals, _) = task, space
    scores = by_row[_GRADIENTS][: len(labels[0])]
    for row in range(len(scores)):
        scores[row] = intercept
    _add_scores(_part(columns, places, 0, len(coef)), coef, scores)
    derive_rows(labels, family, by_row[:_H], by_row[_H:], totals)
    value = totals[LOSS]
    for at in range(len(coef)):
        value += Penalty(by_column[_L1, at], by_column[_L2, at]).value(coef[at])
    return value


@routine
def _urges(task: Any, first: int, last: int, space: Any) -> bool:
    """Measures the columns in these places. Says whether a gradient exceeds its L1 term."""
    (columns, labels, _, _), (by_row, by_column, places, _, _) = task, space
    sums, n_rows, presses = by_column[_SUMS:], len(labels[0]), False
    part = _part(columns, places, first, last)
    _measure_columns(part, by_row[_GRADIENTS][:n_rows], by_row[_H][:n_rows], sums)
    for at in range(first, last):
        urge = abs(sums[0, at - first]) / by_column[_L1, at]
        by_column[_URGE, places[_ORDER, at]] = urge
        presses |= not urge <= 1
    return presses


@routine
def _line_up(task: Any, strength: float, model: np.ndarray, space: Any) -> int:
    """Puts the columns that are eager, or have been, before the others. Gives their number."""
    (columns, _, _, prices), (_, by_column, places, _, _) = task, space
    count = 0
    for column in range(len(model) - 1):
        is_eager = model[column] != 0 or not by_column[_URGE, column] < 1
        places[_IS_EAGER, column] |= is_eager
        count += places[_IS_EAGER, column]
    front, back = 0, count
    for column in range(len(model) - 1):
        is_in = places[_IS_EAGER, column]
        at = front if is_in else back
        front, back = front + is_in, back + 1 - is_in
        places[_ORDER, at], by_column[_COEF, at] = column, model[column]
        places[_STARTS, at], places[_STOPS, at] = columns.starts[column], columns.stops[column]
        by_column[_L1, at] = strength * prices[0, column]
        by_column[_L2, at] = strength * prices[1, column]
    return count


@inlined
def _worst(by_column: np.ndarray, width: int, aim: float, least: float, value: float) -> float:
    """The largest subgradient as a multiple of what is allowed, which this notes down."""
    worst = 0.0
    for at in range(width):
        coef, l1, l2 = by_column[_COEF, at], by_column[_L1, at], by_column[_L2, at]
        gradient = by_column[_SUMS, at] + Penalty(l1, l2).gradient(coef)
        # Under an L2 term the gap follows the subgradient's square.
        allowed = max(aim * max(l1, 10 * np.sqrt(l2 * value / width)), least)
        share = (abs(gradient) - l1 * (coef == 0)) / allowed
        by_column[_ALLOWED, at], worst = allowed, max(worst, share)
    return worst


@routine
def _descend(
    task: Any,
    limits: Limits,
    strength: float,
    width: int,
    model: np.ndarray,
    values: np.ndarray,
    done: int,
    space: Any,
) -> int:
    """Newton steps on the first `width` places. Gives the number of `values` then, or 0."""
    (columns, labels, _, _), (by_row, by_column, places, totals, sweeping) = task, space
    part, n_rows, sweeps = _part(columns, places, 0, width), len(labels[0]), limits.sweeps
    coef, trial, allowed = by_column[_COEF][:width], by_column[_TRIAL][:width], by_column[_ALLOWED]
    penalty = by_column[_L1][:width], by_column[_L2][:width]
    least = limits.aim * strength * limits.least_price
    value = _objective(task, coef, model[-1], space)
    while done < limits.steps and sweeps > 0:
        values[done], done = value, done + 1
        _urges(task, 0, width, space)
        worst = _worst(by_column, width, limits.aim, least, value)
        if worst <= 1 and limits.fit_intercept * abs(totals[INTERCEPTS]) <= least:
            return done
        for at in range(width):
            allowed[at] *= max(_FORCING * worst, _MARGIN)
        h, sums = by_row[_H][:n_rows], by_column[_SUMS:]
        expansion = Expansion(part, h, totals[CURVATURE], sums, totals[INTERCEPTS])
        move, used = _newton_step(
            expansion, coef, penalty, allowed, limits.fit_intercept, sweeps, sweeping, trial
        )
        sweeps -= used
        ceiling, halvings = value * (1 + 1e-12), 0
        value = _objective(task, trial, model[-1] + move, space)
        while not value <= ceiling:
            if halvings == _MOST_HALVINGS:
                return 0
            for at in range(width):
                trial[at] = (trial[at] + coef[at]) / 2
            move, halvings = move / 2, halvings + 1
            value = _objective(task, trial, model[-1] + move, space)
        model[-1] += move
        for at in range(width):
            model[places[_ORDER, at]] = coef[at] = trial[at]
    return 0


@inlined
def _extrapolate(strengths: np.ndarray, models: np.ndarray) -> None:
    """The third model from two: straight on in the strength's logarithm, but not through zero."""
    last, step = np.log(strengths[0] / strengths[1]), np.log(strengths[1] / strengths[2])
    share = min(step, max(last, _SHORT_STEP)) / last if last > 1e-3 else 0.0
    for at in range(models.shape[1]):
        ahead = models[1, at] + share * (models[1, at] - models[0, at])
        models[2, at] = ahead if ahead * models[1, at] > 0 or at == models.shape[1] - 1 else 0.0


@kernel
def _fit_strengths(
    task: Any,
    limits: Limits,
    strengths: np.ndarray,
    n_drafts: int,
    models: np.ndarray,
    values: np.ndarray,
    steps: np.ndarray,
    space: Any,
) -> int:
    (_, by_column, places, _, _), width = space, models.shape[1] - 1
    for fit in range(len(steps)):
        strength, model = strengths[2 + fit], models[2 + fit]
        if fit >= n_drafts:
            _extrapolate(strengths[fit:], models[fit:])
        for column in range(width):
            # Tibshirani's strong rule: a gradient is taken to grow as fast as the strength falls.
            ratio = strengths[fit + 1] / strength
            by_column[_URGE, column] = (by_column[_URGE, column] + 1) * ratio - 1
            places[_IS_EAGER, column] = 0
        presses = True
        while presses:
            count = _line_up(task, strength, model, space)
            steps[fit] = _descend(
                task, limits, strength, count, model, values[fit], steps[fit], space
            )
            if not steps[fit]:
                return fit
            presses = _urges(task, count, width, space)
    return len(steps)


def fit_strengths(
    columns: Columns,
    rows: Any,
    family: Family,
    prices: np.ndarray,
    limits: Limits,
    strengths: np.ndarray,
    models: np.ndarray,
    n_drafts: int,
    urges: np.ndarray,
) -> list[np.ndarray]:
    """Fills in `models`, and gives each one's objective after every step, until one fails.

    The first two of the strengths and models are earlier fits, and the next `n_drafts` start
    from their own rows. `prices` has the L1 and the L2 terms for a strength of 1. `urges` has the
    gradients at the second, as shares of their L1 terms.
    """
    count = len(strengths) - 2
    n_rows, width = len(rows.y), len(columns.starts)
    by_row = aligned_zeros(2 * padded(n_rows, np.float64), np.float64).reshape(2, -1)
    by_column, places = np.zeros((_SUMS + 3, width)), np.zeros((4, width), np.intp)
    by_column[_URGE] = urges
    space = by_row, by_column, places, np.zeros(INTERCEPTS + 1), sweep_space(n_rows, width)
    values, steps = np.empty((count, limits.steps)), np.zeros(count, np.intp)
    task = columns, *encoded_rows(rows, family), prices
    count = _fit_strengths(task, limits, strengths, n_drafts, models, values, steps, space)
    return [values[fit, :done] for fit, done in enumerate(steps[:count].tolist())]
