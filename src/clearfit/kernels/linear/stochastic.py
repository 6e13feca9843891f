"""Stochastic gradient descent over some rows, for one output.

The coefficients are held as scale·v, so that shrinking them all costs one multiplication. The sum
of their past values, for averaging, is held as mass·v − lag, which a row changes only in its own
columns. The L1 term is applied in the cumulative form of Tsuruoka, Tsujii and Ananiadou (2009):
a coefficient is owed all the shrinking that it has not yet had.
"""

from typing import Any, NamedTuple

import numpy as np

from clearfit.kernels.compile import inlined, kernel
from clearfit.kernels.linear.single_rows import (
    LOOK_AHEAD,
    fetch_columns,
    fetch_row,
    for_each_entry,
    read,
    row_dot,
    write,
)
from clearfit.kernels.vectors import lanes, load, pointer, store
from clearfit.maths.losses import LogLoss, SquaredError
from clearfit.maths.margin_losses import (
    EpsilonInsensitive,
    Hinge,
    Huber,
    SquaredEpsilonInsensitive,
    SquaredHinge,
)
from clearfit.maths.penalties import Penalty

LOSSES = (
    "squared_error",
    "hinge",
    "perceptron",
    "log_loss",
    "squared_hinge",
    "modified_huber",
    "huber",
    "epsilon_insensitive",
    "squared_epsilon_insensitive",
)
PLAIN, CAPPED, PASSIVE_1, PASSIVE_2 = range(4)
# The rows of `columns`, which all outputs share, and of each output's `vectors` and `numbers`.
CENTRE, GAIN, DECAY, THRESHOLD = range(4)
COEF, LAG, RECEIVED = range(3)
BIAS, SCALE, MASS, BIAS_SUM, OWED, LOSS, UPDATES = range(7)

_SQUARED, _LOG, _HINGE, _PERCEPTRON = SquaredError(), LogLoss(), Hinge(1.0), Hinge(0.0)
_SQUARED_HINGE, _MODIFIED_HUBER = SquaredHinge(), SquaredHinge(2.0)
_L1 = Penalty(1.0, 0.0)
# Lets a rate that starts too high, but decays, come back from the brink.
_STEEPEST = 1e12


class StepRule(NamedTuple):
    """How to step. `shrink` is the L2 strength where it is the same for every column.

    `reach` is the most that a CAPPED step may move the row's own score, per unit of gradient.
    Unless columns are `penalised` one by one, a row with no gradient leaves them alone.
    """

    loss: int
    epsilon: float
    kind: int
    reach: float
    l1: float
    shrink: float
    penalised: bool
    fit_intercept: bool


@inlined
def _value_and_gradient(loss: int, epsilon: float, score: float, y: float) -> tuple[float, float]:
    if loss == 0:
        return _SQUARED.value(score, y), _SQUARED.gradient(score, y)
    if loss <= 2:
        hinge = _HINGE if loss == 1 else _PERCEPTRON
        return hinge.value(score, y), hinge.gradient(score, y)
    if loss == 3:
        return _LOG.value(score, 0.5 + 0.5 * y), _LOG.gradient(score, 0.5 + 0.5 * y)
    if loss <= 5:
        squared = _SQUARED_HINGE if loss == 4 else _MODIFIED_HUBER
        return squared.value(score, y), squared.gradient(score, y)
    if loss == 6:
        return Huber(epsilon).value(score, y), Huber(epsilon).gradient(score, y)
    if loss == 7:
        tube = EpsilonInsensitive(epsilon)
        return tube.value(score, y), tube.gradient(score, y)
    squared_tube = SquaredEpsilonInsensitive(epsilon)
    return squared_tube.value(score, y), squared_tube.gradient(score, y)


@kernel
def total_loss(
    rule: StepRule, scores: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> float:
    added = 0.0
    for row in range(len(scores)):
        value, _ = _value_and_gradient(rule.loss, rule.epsilon, scores[row], targets[row])
        added += value * (weights[row] if len(weights) else 1.0)
    return added


@kernel
def loss_gradients(
    rule: StepRule, scores: np.ndarray, targets: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(scores)):
        _, out[row] = _value_and_gradient(rule.loss, rule.epsilon, scores[row], targets[row])


@inlined
def _stepped(z: Any, at: int, state: Any) -> Any:
    coef, _, _, gain, decay, _, push, rate, _, _, _ = state
    old = read(coef, at, z)
    return old - old * read(decay, at, z) * rate + z * read(gain, at, z) * push


@inlined
def _add(z: Any, at: int, state: Any) -> None:
    coef, push = state
    write(coef, at, read(coef, at, z) + z * push)


@inlined
def _step(z: Any, at: int, state: Any) -> None:
    write(state[0], at, _stepped(z, at, state))


@inlined
def _update(z: Any, at: int, state: Any) -> None:
    coef, lag, received, _, _, threshold, _, _, owed, scale, mass = state
    old, new = read(coef, at, z), _stepped(z, at, state)
    if owed > 0:
        had = read(received, at, z)
        shrunk = _L1.prox(new, (read(threshold, at, z) * owed + np.sign(new) * had) * (1 / scale))
        write(received, at, had + (shrunk - new) * scale)
        new = shrunk
    if mass > 0:
        write(lag, at, read(lag, at, z) + (new - old) * mass)
    write(coef, at, new)


# Without an L1 term or an average, the loop has no branches and keeps all it needs in registers.
_add_row, _step_row, _update_row = map(for_each_entry, (_add, _step, _update))


@inlined
def _fold_in(vectors: Any, scale: float, mass: float) -> None:
    """Rewrite the state so that it holds with a scale of 1 and a mass of 0."""
    coef, lag = pointer(vectors, 0), pointer(vectors, LAG * vectors.shape[1])
    for at in range(0, vectors.shape[1], lanes(coef)):
        store(lag, at, load(lag, at) - load(coef, at) * mass)
        store(coef, at, load(coef, at) * scale)


@kernel
def learn_rows(
    table: Any,
    visits: Any,
    rates: np.ndarray,
    unaveraged: float,
    rule: StepRule,
    columns: np.ndarray,
    vectors: np.ndarray,
    numbers: np.ndarray,
) -> None:
    """One step per visit; the first `unaveraged` are left out of the average.

    `visits` holds the rows' places in the table, their targets, and their weights if any. A score
    that is not finite makes the sum of the losses NaN.
    """
    places, targets, weights = visits
    wide = vectors.shape[1]
    centre, gain = pointer(columns, 0), pointer(columns, GAIN * wide)
    decay, threshold = pointer(columns, DECAY * wide), pointer(columns, THRESHOLD * wide)
    coef, lag = pointer(vectors, 0), pointer(vectors, LAG * wide)
    arrays = (coef, lag, pointer(vectors, RECEIVED * wide), gain, decay, threshold)
    bias, scale, mass, owed = numbers[BIAS], numbers[SCALE], numbers[MASS], numbers[OWED]
    by_column = rule.kind == CAPPED or rule.penalised
    for visit in range(len(places)):
        if visit + 2 * LOOK_AHEAD < len(places):
            fetch_row(table)(table, places[visit + LOOK_AHEAD])
            later = places[visit + 2 * LOOK_AHEAD]
            fetch_columns(table)(table, places[visit + 1], later, (coef,))
            if by_column:
                fetch_columns(table)(table, places[visit + 1], later, (gain, decay))
        rate, weight = rates[visit], weights[visit] if len(weights) else 1.0
        if rule.kind == PLAIN:
            # It has no use for the size of its row, which the compiler then leaves out.
            score, size = row_dot(table)(table, places[visit], centre, coef, coef)[0], 0.0
        else:
            score, size = row_dot(table)(table, places[visit], centre, coef, gain)
        score = scale * score + bias
        value, gradient = _value_and_gradient(rule.loss, rule.epsilon, score, targets[visit])
        numbers[LOSS] += weight * value + 0.0 * score
        step = rate * weight
        if rule.kind == CAPPED:
            step = min(step, rule.reach / (size + rule.fit_intercept))
        elif rule.kind == PASSIVE_1:
            step = weight * min(rate, value / size) if size > 0 else 0.0
        elif rule.kind == PASSIVE_2:
            step = weight * value / (size + 0.5 / rate)
        push = -step * max(min(gradient, _STEEPEST), -_STEEPEST)
        numbers[UPDATES] += push != 0
        scale *= max(0.0, 1 - rate * rule.shrink)
        if scale < 1e-4:
            _fold_in(vectors, scale, mass)
            scale, mass = 1.0, 0.0
        owed += rate * rule.l1
        if push != 0 or rule.penalised:
            state = (*arrays, push * (1 / scale), rate, owed, scale, mass)
            if owed > 0 or mass > 0:
                _update_row(table)(table, places[visit], centre, state)
            elif by_column:
                _step_row(table)(table, places[visit], centre, state)
            else:
                _add_row(table)(table, places[visit], centre, (coef, push * (1 / scale)))
        if rule.fit_intercept:
            bias += push
        if visit >= unaveraged:
            mass += scale
            numbers[BIAS_SUM] += bias
    numbers[BIAS], numbers[SCALE], numbers[MASS], numbers[OWED] = bias, scale, mass, owed
