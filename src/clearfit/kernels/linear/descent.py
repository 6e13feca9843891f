"""Coordinate descent with Anderson extrapolation, for least squares with an elastic-net penalty.

With several tasks, the L1 term is on the length of each column's coefficients across the tasks.
Arrays of coefficients and correlations are (tasks, columns). A correlation is xᵀr for the
residual r: the negative gradient of SSE/2. The extrapolation follows Bertrand and Massias (2021).
"""

from typing import Any, NamedTuple

import numpy as np

from clearfit.kernels.compile import inlined, kernel, routine
from clearfit.kernels.linear.coordinates import add_multiple, anderson_weights, dot
from clearfit.kernels.vectors import pointer
from clearfit.maths.penalties import Penalty

GRAM, DENSE, SPARSE = range(3)
# Sweeps in a round; the extrapolation combines the steps between them.
SWEEPS = 6
# The rounding error of a correlation is taken to be this share of the size of its terms.
ROUNDING = 1e-13


class Store(NamedTuple):
    """The columns that descent works on, and so the state that it keeps for each task.

    GRAM: `values` is the Gram matrix and the state is the correlations. DENSE or SPARSE: `values`
    holds the columns and the state is the residual. Sparse columns are not centred: `centre` has
    their parts along the intercept, and one more entry of the state has the residual's.
    """

    kind: int
    values: np.ndarray
    indices: np.ndarray
    starts: np.ndarray
    centre: np.ndarray


class Sums(NamedTuple):
    """Per column, xᵀx and a bound on ‖x‖ for rounding errors; then YᵀX, and the sum of Y²."""

    squares: np.ndarray
    sizes: np.ndarray
    cross: np.ndarray
    target_squares: float


@inlined
def _correlation(columns: Any, state: Any, length: int, column: int) -> float:
    kind, values, indices, starts, centre = columns
    if kind == GRAM:
        return state[column]
    if kind == DENSE:
        return dot(pointer(values, column * length), state, length)
    correlation = -centre[column] * state[length]
    for entry in range(starts[column], starts[column + 1]):
        correlation += values[entry] * state[indices[entry]]
    return correlation


@inlined
def _move(columns: Any, state: Any, length: int, column: int, change: float) -> None:
    kind, values, indices, starts, centre = columns
    if kind == SPARSE:
        state[length] -= change * centre[column]
        for entry in range(starts[column], starts[column + 1]):
            state[indices[entry]] -= change * values[entry]
        return
    add_multiple(state, -change, pointer(values, column * length), length)


@routine
def _sweep(
    columns: Any,
    state: np.ndarray,
    squares: Any,
    l1: Any,
    l2: Any,
    positive: bool,
    with_zeros: bool,
    coef: np.ndarray,
    trial: Any,
) -> None:
    tasks, length = len(state), state.shape[1] - 1
    for column in range(coef.shape[1]):
        used = with_zeros
        for task in range(tasks):
            used |= coef[task, column] != 0
        if not used or squares[column] <= 0:
            continue
        step, size = 1 / squares[column], 0.0
        for task in range(tasks):
            correlation = _correlation(columns, pointer(state, task * (length + 1)), length, column)
            value = coef[task, column] + step * correlation
            trial[task] = value = 0.0 if positive and value < 0 else value
            size += value * value
        penalty = Penalty(l1[column], l2[column])
        shrink = 0.0
        if tasks > 1 and size > 0:
            shrink = penalty.prox(np.sqrt(size), step) / np.sqrt(size)
        for task in range(tasks):
            value = trial[task] * shrink if tasks > 1 else penalty.prox(trial[task], step)
            change = value - coef[task, column]
            if change != 0:
                coef[task, column] = value
                _move(columns, pointer(state, task * (length + 1)), length, column, change)


@routine
def _jump(
    columns: Any,
    state: np.ndarray,
    coef: np.ndarray,
    target: Any,
    with_zeros: bool,
    correlations: Any,
) -> None:
    """Move to the coefficients `target`, and give the correlations there."""
    length, width = state.shape[1] - 1, coef.shape[1]
    for task in range(len(state)):
        own = pointer(state, task * (length + 1))
        for column in range(width):
            change = target[task * width + column] - coef[task, column]
            if change != 0:
                coef[task, column] = target[task * width + column]
                _move(columns, own, length, column, change)
        for column in range(width):
            wanted = with_zeros or coef[task, column] != 0
            correlations[task * width + column] = (
                _correlation(columns, own, length, column) if wanted else 0.0
            )


@routine
def _extrapolate(
    past: np.ndarray, width: int, squares: Any, positive: bool, system: Any, out: Any
) -> None:
    """The mix of the past sweeps whose steps cancel best. Zeros stay, and signs do not cross."""
    size, count = past.shape[1], SWEEPS - 1
    for at in range(count * count):
        system[at] = 0.0
    mix = pointer(system, count * count)
    for at in range(size):
        if past[count, at] != 0:
            for a in range(count):
                step = (past[a + 1, at] - past[a, at]) * squares[at % width]
                for b in range(a, count):
                    system[a * count + b] += step * (past[b + 1, at] - past[b, at])
    anderson_weights(system, count, mix)
    for at in range(size):
        last, change = past[count, at], 0.0
        for a in range(count):
            change += mix[a] * (past[a + 1, at] - last)
        value = last + change
        crosses = last * value < 0 and (positive or size == width)
        out[at] = last if last == 0 or not np.isfinite(value) else 0.0 if crosses else value


@inlined
def _squared_length(values: Any, column: int, width: int, tasks: int) -> float:
    length = 0.0
    for task in range(tasks):
        length += values[task * width + column] * values[task * width + column]
    return length


@routine
def _gain(
    width: int,
    tasks: int,
    l1: Any,
    l2: Any,
    old: Any,
    new: Any,
    old_correlations: Any,
    new_correlations: Any,
) -> float:
    """How far the objective falls, summed from differences so that no digits cancel."""
    gain = 0.0
    for column in range(width):
        shrunk = 0.0
        for task in range(tasks):
            at = task * width + column
            gain += 0.5 * (new[at] - old[at]) * (old_correlations[at] + new_correlations[at])
            shrunk += (old[at] - new[at]) * (old[at] + new[at])
        if shrunk != 0:
            lengths = np.sqrt(_squared_length(old, column, width, tasks))
            lengths += np.sqrt(_squared_length(new, column, width, tasks))
            gain += shrunk * (l1[column] / lengths + 0.5 * l2[column])
    return gain


@kernel
def duality_gap(
    sums: Sums,
    l1: np.ndarray,
    l2: np.ndarray,
    positive: bool,
    coef: np.ndarray,
    correlations: np.ndarray,
) -> tuple[float, float]:
    """The objective, and a bound on its excess over the optimum as a share of it.

    Two dual points are tried: the residual as it is, which needs an L2 term wherever a correlation
    exceeds its L1 term, and the residual shrunk until none does.
    """
    tasks, width = coef.shape
    w, g, cross = pointer(coef, 0), pointer(correlations, 0), pointer(sums.cross, 0)
    errors, reach = sums.target_squares, np.sqrt(sums.target_squares)
    for at in range(tasks * width):
        if w[at] != 0:
            errors -= w[at] * (cross[at] + g[at])
            reach += abs(w[at]) * np.sqrt(sums.squares[at % width])
    errors = max(errors, 0.0)
    l1_term = l2_term = along = conjugate = blur = 0.0
    shrink = 1.0
    for column in range(width):
        if tasks == 1 and w[column] == 0 and abs(g[column]) <= l1[column]:
            continue
        length = steepness = pulled = 0.0
        for task in range(tasks):
            at = task * width + column
            correlation, net = g[at], g[at] - l2[column] * w[at]
            length += w[at] * w[at]
            along += w[at] * correlation
            steepness += 0.0 if positive and correlation < 0 else correlation * correlation
            pulled += 0.0 if positive and net < 0 else net * net
        noise = ROUNDING * sums.sizes[column] * reach
        bound = l1[column] + noise
        if length > 0:
            l1_term += l1[column] * np.sqrt(length)
            l2_term += l2[column] * length
            blur += noise * np.sqrt(length)
        if steepness > bound * bound:
            conjugate += (np.sqrt(steepness) - bound) ** 2 / (2 * l2[column])
        if pulled > bound * bound:
            shrink = min(shrink, bound / np.sqrt(pulled))
    plain = l1_term + l2_term / 2 - along + conjugate
    shrunk = (errors + l2_term) * (1 - shrink) ** 2 / 2 + l1_term - shrink * (along - l2_term)
    objective = (errors + l2_term) / 2 + l1_term
    gap = min(plain, shrunk) - blur
    return objective, gap / max(objective, ROUNDING * sums.target_squares) if gap > 0 else 0.0


_duality_gap = routine(duality_gap.py_func)


@kernel
def descend(
    held: Store,
    sums: Sums,
    l1: np.ndarray,
    l2: np.ndarray,
    positive: bool,
    tol: float,
    state: np.ndarray,
    coef: np.ndarray,
    correlations: np.ndarray,
    past: np.ndarray,
    scratch: np.ndarray,
    history: np.ndarray,
) -> int:
    """Run rounds until the gap is within `tol` or `history` is full; returns their number.

    `state` belongs to `coef`; both, and `correlations`, are updated. A row of `history` gets the
    objective and the gap. `past` is (SWEEPS, coef.size); `scratch` has SWEEPS² + 2·coef.size.
    """
    columns = (
        held.kind,
        pointer(held.values, 0),
        pointer(held.indices, 0),
        pointer(held.starts, 0),
        pointer(held.centre, 0),
    )
    (tasks, width), size = coef.shape, coef.size
    squares, l1s, l2s = pointer(sums.squares, 0), pointer(l1, 0), pointer(l2, 0)
    w, g, last = pointer(coef, 0), pointer(correlations, 0), pointer(past, (SWEEPS - 1) * size)
    leap, old_correlations = pointer(scratch, 0), pointer(scratch, size)
    system = pointer(scratch, 2 * size)
    for done in range(len(history)):
        for sweep in range(SWEEPS):
            _sweep(columns, state, squares, l1s, l2s, positive, sweep == 0, coef, leap)
            for at in range(size):
                past[sweep, at] = w[at]
        _extrapolate(past, width, squares, positive, system, leap)
        _jump(columns, state, coef, last, False, old_correlations)
        _jump(columns, state, coef, leap, True, g)
        if not _gain(width, tasks, l1s, l2s, last, leap, old_correlations, g) >= 0:
            _jump(columns, state, coef, last, True, g)
        history[done, 0], history[done, 1] = _duality_gap(
            sums, l1, l2, positive, coef, correlations
        )
        if history[done, 1] <= tol:
            return done + 1
    return len(history)


_descend = routine(descend.py_func)


@kernel
def descend_along(
    held: Store,
    sums: Sums,
    l1s: np.ndarray,
    l2s: np.ndarray,
    positive: bool,
    tol: float,
    work: Any,
    coefs: np.ndarray,
    histories: np.ndarray,
    rounds: np.ndarray,
) -> int:
    """`descend` for one row of penalties after another. Gives how many got within `tol`."""
    state, coef, correlations, past, scratch = work
    for fit in range(len(l1s)):
        l1, l2, history = l1s[fit], l2s[fit], histories[fit]
        rounds[fit] = _descend(
            held, sums, l1, l2, positive, tol, state, coef, correlations, past, scratch, history
        )
        if not history[rounds[fit] - 1, 1] <= tol:
            return fit
        for at in range(coef.size):
            pointer(coefs, fit * coef.size)[at] = pointer(coef, 0)[at]
    return len(l1s)
