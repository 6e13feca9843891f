"""Scores and class probabilities of a linear model, in one pass over the rows."""

from typing import Any

import numpy as np

from clearfit.kernels.compile import inlined, kernel
from clearfit.kernels.linear.tables import by_rank, table_of
from clearfit.kernels.linear.tiles import arrange, project, start_scores, tile_rows
from clearfit.kernels.softmax import softmax
from clearfit.kernels.threads import map_parts
from clearfit.kernels.vectors import lanes, load, pointer, store
from clearfit.maths.activations import Sigmoid

_SIGMOID = Sigmoid()
_ENTRIES_PER_PART = 1 << 19


@inlined
def _two_shares(scores: Any, at: int) -> None:
    score = load(scores, at)
    store(scores, at, _SIGMOID.value(-score))
    store(scores, scores.shape[1] + at, _SIGMOID.value(score))


@inlined
def _several_shares(scores: Any, at: int) -> None:
    softmax(pointer(scores, at), pointer(scores, at), len(scores), scores.shape[1])


_shares = by_rank(_two_shares, _several_shares)


@kernel
def _predict(
    table: Any, start: int, end: int, coef: Any, intercept: Any, shares: bool, space: Any, out: Any
) -> bool:
    scores, scratch = space
    width, tile = scores.shape
    check = 0.0
    for first in range(start, end, tile):
        count = tile if first + tile < end else end - first
        start_scores(scores, intercept)
        project((table, coef))(table, first, count, coef, scores, scratch)
        for row in range(count):
            check += 0.0 * scores[0, row]
        if shares:
            for at in range(0, count, lanes(scores)):
                _shares(coef)(scores, at)
        for column in range(width):
            source, target = pointer(scores, column * tile), pointer(out, first * width + column)
            for row in range(count):
                target[row * width] = source[row]
    return check == 0.0


@kernel
def predict_few_sparse(
    values: Any, indices: Any, starts: Any, coef: np.ndarray, intercept: np.ndarray, out: np.ndarray
) -> bool:
    """`predict_rows` for one output and a CSR matrix's own arrays, which takes no preparing."""
    check = 0.0
    for row in range(len(out)):
        score = 0.0
        for entry in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            score += values[entry] * coef[0, np.uintp(indices[entry])]
        out[row, 0] = score + intercept[0]
        check += 0.0 * out[row, 0]
    return check == 0.0


def predict_rows(
    X: Any, coef: np.ndarray, intercept: np.ndarray, shares: bool = False
) -> tuple[np.ndarray, bool]:
    """``X @ coef.T + intercept``, and whether it is finite, as it is not if X holds NaN.

    With `shares`, the result is the class probabilities instead; one output stands for two
    classes. `coef` (outputs, columns) and `intercept` are C-ordered float64.
    """
    table, outputs = table_of(X), len(coef)
    n_rows = table.n_rows
    out = np.empty((n_rows, 2 if shares and outputs == 1 else outputs))
    tile = 8 if n_rows <= 8 else tile_rows(table, outputs)

    def run(start: int, end: int) -> bool:
        arranged, scratch = arrange(table, coef, tile)
        space = (np.empty((out.shape[1], tile)), scratch)
        return _predict(table, start, end, arranged, intercept, shares, space, out)

    entry_cost = 1 if isinstance(X, np.ndarray) else 4
    parts = min(8, (entry_cost * X.size + 8 * out.size) // _ENTRIES_PER_PART)
    if parts < 2:
        return out, run(0, n_rows)
    size = -(-n_rows // parts)
    starts = range(0, n_rows, size)
    return out, all(map_parts(lambda start: run(start, min(start + size, n_rows)), starts))
