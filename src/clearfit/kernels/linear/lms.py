"""The least-mean-squares rule on small batches of rows."""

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
from clearfit.kernels.vectors import lanes, load, pointer, store
from clearfit.maths.losses import SquaredError
from clearfit.maths.penalties import Penalty

_LOSS = SquaredError()


@inlined
def _add(z: Any, at: int, state: Any) -> None:
    coef, push = state
    write(coef, at, read(coef, at, z) + z * push)


_add_row = for_each_entry(_add)


@kernel
def lms_batches(
    table: Any,
    places: np.ndarray,
    targets: np.ndarray,
    rates: np.ndarray,
    gradients: np.ndarray,
    per_row: Penalty,
    vectors: np.ndarray,
    intercept: np.ndarray,
) -> None:
    """One update per rate, each on as many rows as `gradients` has room for.

    `vectors` holds the coefficients and then zeros. `intercept` is empty if there is none.
    """
    coef, zeros = pointer(vectors, 0), pointer(vectors, vectors.shape[1])
    for batch in range(len(rates)):
        first, rate = batch * len(gradients), rates[batch]
        count = min(len(gradients), len(places) - first)
        for visit in range(first, first + count):
            if visit + LOOK_AHEAD < len(places):
                fetch_row(table)(table, places[visit + LOOK_AHEAD])
            score = row_dot(table)(table, places[visit], zeros, coef, zeros)[0]
            score += intercept[0] if len(intercept) else 0.0
            gradients[visit - first] = _LOSS.gradient(score, targets[visit])
        if per_row.l2 > 0:
            for at in range(0, vectors.shape[1], lanes(coef)):
                store(coef, at, load(coef, at) * (1 - rate * count * per_row.l2))
        for visit in range(first, first + count):
            push = -rate * gradients[visit - first]
            _add_row(table)(table, places[visit], zeros, (coef, push))
            if len(intercept):
                intercept[0] += push
        if per_row.l1 > 0:
            for at in range(0, vectors.shape[1], lanes(coef)):
                store(coef, at, Penalty(per_row.l1, 0.0).prox(load(coef, at), rate * count))
