"""SAG and SAGA for the log loss: steps along the mean of each row's last seen gradient.

A sparse row moves only its own columns. There it applies the mean gradient and the penalty
1/frequency times over, which comes to the same on average (Pedregosa, Leblond and Lacoste-Julien,
2017).
"""

from typing import Any

import numpy as np

from clearfit.kernels.compile import inlined, kernel
from clearfit.kernels.linear.single_rows import (
    LOOK_AHEAD,
    fetch_row,
    for_each_entry,
    read,
    row_dot,
    write,
)
from clearfit.kernels.vectors import pointer
from clearfit.maths.losses import LogLoss, SoftmaxLoss
from clearfit.maths.penalties import Penalty

# The rows of `columns`. STRIDE is GAIN over the column's frequency.
CENTRE, GAIN, STRIDE, L1, L2 = range(5)
_BINARY, _SOFTMAX = LogLoss(), SoftmaxLoss()


@inlined
def _update(z: Any, at: int, state: Any) -> None:
    coef, mean, columns, wide, fresh, kept = state
    stride, average = read(columns, STRIDE * wide + at, z), read(mean, at, z)
    moved = read(coef, at, z) - z * read(columns, GAIN * wide + at, z) * fresh - stride * average
    penalty = Penalty(read(columns, L1 * wide + at, z), read(columns, L2 * wide + at, z))
    write(coef, at, penalty.prox(moved, stride))
    write(mean, at, average + z * kept)


_update_row = for_each_entry(_update)


@inlined
def _to_gradients(scores: Any, code: int) -> None:
    if len(scores) == 1:
        scores[0] = _BINARY.gradient(scores[0], code)
        return
    peak, mass = scores[0], 0.0
    for k in range(len(scores)):
        peak = max(peak, scores[k])
    for k in range(len(scores)):
        scores[k] = np.exp(scores[k] - peak)
        mass += scores[k]
    for k in range(len(scores)):
        scores[k] = _SOFTMAX.gradient(scores[k] / mass, 1.0 if k == code else 0.0)


@kernel
def average_gradient_rows(
    table: Any, visits: Any, fresh_share: float, bias_gain: float, columns: np.ndarray, state: Any
) -> None:
    """One step per visit. A row's change of gradient counts in full (SAGA), or as 1/rows (SAG).

    `visits` holds the rows' places in the table and in `memory`, their classes and their weights.
    `vectors` is (2, outputs, columns) and `biases` (2, outputs): values, then mean gradients.
    """
    places, rows, codes, weights = visits
    vectors, biases, memory, scores = state
    _, outputs, wide = vectors.shape
    centre = pointer(columns, 0)
    for visit in range(len(places)):
        if visit + LOOK_AHEAD < len(places):
            fetch_row(table)(table, places[visit + LOOK_AHEAD])
        place, row = places[visit], rows[visit]
        for k in range(outputs):
            coef = pointer(vectors, k * wide)
            scores[k] = row_dot(table)(table, place, centre, coef, coef)[0] + biases[0, k]
        _to_gradients(scores, codes[visit])
        for k in range(outputs):
            gradient = scores[k] * weights[visit]
            change, memory[row, k] = gradient - memory[row, k], gradient
            coef, mean = pointer(vectors, k * wide), pointer(vectors, (outputs + k) * wide)
            fresh, kept = change * fresh_share, change / len(memory)
            _update_row(table)(table, place, centre, (coef, mean, centre, wide, fresh, kept))
            biases[0, k] -= bias_gain * (fresh + biases[1, k])
            biases[1, k] += kept
