"""Coordinate descent on the quadratic model of a loss with one score per row, as in glmnet.

The model is g·Δ + Σ h·δ²/2 plus the penalty, for the loss's gradient g, a change Δ in the
coefficients, the change δ that it makes to each row's score, and the rows' weighted curvatures h.
X enters through the second term alone, so float32 is enough for it and for the vector h·δ.
"""

from typing import Any, NamedTuple

import numpy as np

from clearfit.kernels.compile import inlined, kernel, routine
from clearfit.kernels.cpu import aligned_zeros, padded
from clearfit.kernels.linear.coordinates import add_multiple, anderson_weights, dot
from clearfit.kernels.vectors import lanes, load, load_as, pointer, prefetch, splat, store, total
from clearfit.maths.penalties import Penalty

# The sweeps that an extrapolation combines, as Bertrand and Massias (2021) advise.
_MEMORY = 5
# How many entries ahead to ask memory for.
_AHEAD = 512


class Columns(NamedTuple):
    """Column j is the float32 `values` from starts[j] to stops[j], at these `rows`.

    Dense columns have no `rows`, and are padded with zeros to whole vectors.
    """

    values: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


class Expansion(NamedTuple):
    """The loss to second order about a point.

    `sums` has each column's gradient, Σ h·x and Σ h·x², for the rows' curvatures `h`, whose sum
    is `mass`.
    """

    columns: Columns
    h: np.ndarray
    mass: float
    sums: np.ndarray
    intercept_gradient: float


class Quadratic(NamedTuple):
    """The model with the intercept at its best, in units in which the mean of h is 1.

    For each column: its mean under h (0 without an intercept), and about that mean Σ h·x² and g.
    A column is settled once its shortest subgradient is within `allowed`.
    """

    centres: np.ndarray
    squares: np.ndarray
    gradient: np.ndarray
    l1: np.ndarray
    l2: np.ndarray
    allowed: np.ndarray


@kernel
def add_scores(columns: Columns, coef: np.ndarray, scores: np.ndarray) -> None:
    """scores += X·coef."""
    values, rows, starts, stops = columns
    out = pointer(scores, 0)
    for column in range(len(coef)):
        factor, start = coef[column], starts[column]
        if factor != 0 and len(rows):
            x, at = pointer(values, start), pointer(rows, start)
            for entry in range(stops[column] - start):
                out[at[entry]] += factor * x[entry]
        elif factor != 0:
            add_multiple(out, factor, pointer(values, start), len(scores))


@kernel
def measure_columns(columns: Columns, gradients: np.ndarray, h: np.ndarray, out: Any) -> None:
    """The rows of `out` get each column's Σ x·gradient, Σ x·h and Σ x²·h, in float64."""
    values, rows, starts, stops = columns
    for column in range(len(starts)):
        x, length = pointer(values, starts[column]), stops[column] - starts[column]
        pull = mass = squares = 0.0
        whole = 0 if len(rows) else length - length % lanes(h)
        if whole:
            pulls = masses = sums = more_pulls = more_masses = more_sums = splat(h, 0.0)
            following = pointer(values, starts[min(column + 1, len(starts) - 1)])
            for at in range(0, whole, lanes(h)):
                prefetch(following, at)
                z = load_as(h, x, at)
                weighted = z * load(h, at)
                # Two of each sum take turns, so that no addition waits for the one before.
                pulls, more_pulls = more_pulls, pulls + z * load(gradients, at)
                masses, more_masses = more_masses, masses + weighted
                sums, more_sums = more_sums, sums + weighted * z
            pull, mass = total(pulls + more_pulls), total(masses + more_masses)
            squares = total(sums + more_sums)
        places, g, curvatures = pointer(rows, starts[column]), pointer(gradients, 0), pointer(h, 0)
        for entry in range(whole, length):
            row = np.intp(places[entry]) if len(rows) else entry
            pull += x[entry] * g[row]
            mass += x[entry] * curvatures[row]
            squares += x[entry] * curvatures[row] * x[entry]
        out[0, column], out[1, column], out[2, column] = pull, mass, squares


@inlined
def _add_then_dot(bent: Any, h: np.ndarray, added: Any, factor: float, x: Any) -> float:
    """bent += factor·h·added, and then Σ bent·x. Memory brings x while the addition is made."""
    a = b = c = splat(h, 0.0)
    for at in range(0, len(h), lanes(h)):
        prefetch(x, at + _AHEAD)
        value = load(bent, at) + load(added, at) * factor * load(h, at)
        store(bent, at, value)
        # Three sums take turns, so that no addition waits for the one before.
        a, b, c = b, c, a + value * load(x, at)
    return np.float64(total(a + b + c))


@routine
def _sweep(
    columns: Columns, h: np.ndarray, model: Quadratic, with_zeros: bool, state: Any, moves: Any
) -> bool:
    """Minimise over each coefficient in turn. Says whether all were settled already."""
    values, rows, starts, stops = columns
    (coef, bent), width, curvatures, is_settled = state, len(starts), pointer(h, 0), True
    x, change = pointer(values, 0), 0.0
    for column in range(width):
        old, moves[column] = coef[column], 0.0
        if old == 0 and not with_zeros:
            continue
        former, x = x, pointer(values, starts[column])
        at, length = pointer(rows, starts[column]), stops[column] - starts[column]
        gradient = model.gradient[column] - model.centres[column] * coef[width]
        if len(rows):
            for entry in range(length):
                gradient += x[entry] * bent[at[entry]]
        else:
            # A dense column's change reaches `bent` only as the next one is read.
            gradient += (
                _add_then_dot(bent, h, former, change, x) if change else dot(x, bent, length)
            )
        rate, l2 = 1 / model.squares[column], model.l2[column]
        coef[column] = Penalty(model.l1[column], l2).prox(old - rate * gradient, rate)
        moves[column] = change = coef[column] - old
        is_settled &= not abs(change) * (model.squares[column] + l2) > model.allowed[column]
        coef[width] += change * model.centres[column] * len(h)
        if len(rows) and change:
            for entry in range(length):
                bent[at[entry]] += x[entry] * np.float32(change) * curvatures[at[entry]]
    if change and not len(rows):
        _add_then_dot(bent, h, x, change, x)
    return is_settled


@inlined
def _rise(h: np.ndarray, model: Quadratic, state: Any, trial: Any) -> float:
    """How much higher the model is at `trial`, summed from differences so that no digits cancel."""
    (coef, bent), (other, other_bent), width = state, trial, len(model.l1)
    sums = splat(h, 0.0)
    for at in range(0, len(h), lanes(h)):
        old, new = load(bent, at, len(h) - at), load(other_bent, at, len(h) - at)
        sums += (new - old) * ((new + old) / np.maximum(load(h, at, len(h) - at), 1e-30))
    rise = (total(sums) - (other[width] ** 2 - coef[width] ** 2) / len(h)) / 2
    for column in range(width):
        before, after = coef[column], other[column]
        smooth = model.gradient[column] + model.l2[column] * (after + before) / 2
        rise += smooth * (after - before) + model.l1[column] * (abs(after) - abs(before))
    return rise


@routine
def _minimise(
    columns: Columns,
    h: np.ndarray,
    model: Quadratic,
    most: int,
    coefs: np.ndarray,
    bents: np.ndarray,
    moves: np.ndarray,
    system: np.ndarray,
) -> int:
    """A state is the coefficients and then Σ h·δ, in `coefs`, and h·δ, in `bents`.

    Their last rows are the present state and a trial, and the others the ends of the last sweeps.
    """
    size, step, length = len(model.l1) + 1, coefs.shape[1], bents.shape[1]
    state = pointer(coefs, _MEMORY * step), pointer(bents, _MEMORY * length)
    trial = pointer(state[0], step), pointer(state[1], length)
    products, mix = pointer(system, _MEMORY**2), pointer(system, 2 * _MEMORY**2)
    for sweep in range(most):
        slot, count = sweep % _MEMORY, min(sweep + 1, _MEMORY)
        move = pointer(moves, slot * size)
        if _sweep(columns, h, model, sweep % _MEMORY < 2, state, move):
            return sweep + 1
        for at in range(size - 1):
            move[at] *= np.sqrt(model.squares[at])
        for at in range(size):
            coefs[slot, at], trial[0][at] = state[0][at], 0.0
        for at in range(length):
            bents[slot, at], trial[1][at] = state[1][at], 0.0
        for other in range(count):
            product = dot(move, pointer(moves, other * size), size - 1)
            products[slot * _MEMORY + other] = products[other * _MEMORY + slot] = product
        if count == 1:
            continue
        for at in range(count * count):
            system[at] = products[at // count * _MEMORY + at % count]
        anderson_weights(pointer(system, 0), count, mix)
        for other in range(count):
            add_multiple(trial[0], mix[other], pointer(coefs, other * step), size)
            add_multiple(trial[1], mix[other], pointer(bents, other * length), length)
        if sweep + 1 < most and _rise(h, model, state, trial) < 0:
            for at in range(size):
                state[0][at] = trial[0][at]
            for at in range(length):
                state[1][at] = trial[1][at]
    return most


def sweep_space(n_rows: int, width: int) -> tuple[np.ndarray, ...]:
    """Room for `newton_step` on up to `width` columns."""
    vectors = aligned_zeros((_MEMORY + 3) * padded(n_rows, np.float32), np.float32)
    numbers, vectors = np.empty((2 * _MEMORY + 8, width + 1)), vectors.reshape(_MEMORY + 3, -1)
    coefs, moves, terms = numbers[: _MEMORY + 2], numbers[_MEMORY + 2 : -6], numbers[-6:]
    return vectors[0, :n_rows], vectors[1:], coefs, moves, terms, np.empty(3 * _MEMORY**2)


@kernel
def newton_step(
    expansion: Expansion,
    start: np.ndarray,
    penalty: Any,
    allowed: np.ndarray,
    fit_intercept: bool,
    most: int,
    space: Any,
    out: np.ndarray,
) -> tuple[float, int]:
    """The best coefficients go to `out`. Gives the intercept's move, and the sweeps that it took.

    Sweeps end once no subgradient exceeds what is `allowed`, or after `most`. After each,
    Anderson's extrapolation of the last few is taken if it lowers the model.
    """
    (columns, h, mass, sums, pull), width = expansion, len(start)
    curvatures, bents, coefs, moves, terms, system = space
    model = Quadratic(
        terms[0][:width],
        terms[1][:width],
        terms[2][:width],
        terms[3][:width],
        terms[4][:width],
        terms[5][:width],
    )
    # Dividing by the mean curvature brings the model within float32's range.
    scale = len(h) / mass
    for at in range(width):
        model.centres[at] = centre = sums[1, at] * (fit_intercept / mass)
        # What is left of a column below this share is the rounding of float32.
        least = 1e-6 * sums[2, at] + 1e-100 * mass
        model.squares[at] = max(sums[2, at] - centre * sums[1, at], least) * scale
        model.gradient[at] = (sums[0, at] - centre * pull) * scale
        model.l1[at], model.l2[at] = penalty[0][at] * scale, penalty[1][at] * scale
        model.allowed[at], coefs[_MEMORY, at] = allowed[at] * scale, start[at]
    coefs[_MEMORY, width] = 0.0
    for row in range(len(h)):
        curvatures[row], bents[_MEMORY, row] = h[row] * scale, 0.0
    sweeps = _minimise(columns, curvatures, model, most, coefs, bents, moves, system)
    move = -pull * (fit_intercept / mass)
    for at in range(width):
        out[at] = coefs[_MEMORY, at]
        move -= model.centres[at] * (out[at] - start[at])
    return move, sweeps
