"""One pass over the rows that gives the log loss, its gradient and, if asked, its Hessian."""

from typing import Any

import numpy as np

from clearfit.kernels.compile import inlined, kernel
from clearfit.kernels.linear.curvature import NO_CURVATURE, add_curvature, new_curvature
from clearfit.kernels.linear.tables import by_rank, table_of
from clearfit.kernels.linear.tiles import (
    arrange,
    project,
    pull_back,
    restore,
    start_scores,
    tile_rows,
    zero_sums,
)
from clearfit.kernels.softmax import softmax
from clearfit.kernels.vectors import (
    lane_numbers,
    lanes,
    load,
    load_as,
    pointer,
    splat,
    store,
    total,
)
from clearfit.maths.losses import LogLoss, SoftmaxLoss

_BINARY, _SOFTMAX = LogLoss(), SoftmaxLoss()
_UNWEIGHTED = np.zeros(0)
# Deep enough that the Hessian is not read and written more often than it is added to.
_HESSIAN_TILE = 64


@inlined
def _row_weights(weight: Any, first: int, left: int) -> Any:
    """One vector of weights, with zeros past the tile's end."""
    if len(weight):
        return load(weight, first, left)
    return np.where(lane_numbers(weight) < left, splat(weight, 1.0), 0.0)


@inlined
def _binary_link(rows: Any, first: int, count: int, scores: Any, h: Any, totals: Any) -> None:
    """Replaces the scores by weighted slopes, fills `h` with curvatures, and adds to `totals`."""
    codes, weights = rows
    mass = loss = pull = splat(scores, 0.0)
    for at in range(0, count, lanes(scores)):
        score, target = load(scores, at), load_as(scores, codes, first + at, count - at)
        weight = _row_weights(weights, first + at, count - at)
        slope = weight * _BINARY.gradient(score, target)
        store(scores, at, slope)
        store(h, at, weight * _BINARY.curvature(score, target))
        loss += weight * _BINARY.value(score, target)
        mass += weight
        pull += slope
    totals[0] += total(mass)
    totals[1] += total(loss)
    totals[2] += total(pull)


@inlined
def _softmax_link(rows: Any, first: int, count: int, scores: Any, h: Any, totals: Any) -> None:
    codes, weights = rows
    classes, tile = scores.shape
    mass = loss = splat(scores, 0.0)
    for at in range(0, count, lanes(scores)):
        code = load_as(scores, codes, first + at, count - at)
        weight = _row_weights(weights, first + at, count - at)
        shares = pointer(scores, at)
        own = load(shares, 0)
        for k in range(1, classes):
            own = np.where(code == k, load(shares, k * tile), own)
        loss += _SOFTMAX.value(own - softmax(shares, shares, classes, tile), weight)
        mass += weight
        pair = 0
        for k in range(classes):
            share = load(shares, k * tile)
            if len(h) > 1:
                store(h, pair * tile + at, weight * _SOFTMAX.curvature(share, 0.0))
                for other in range(1, classes - k):
                    coupling = -weight * share * load(shares, (k + other) * tile)
                    store(h, (pair + other) * tile + at, coupling)
                pair += classes - k
            target = np.where(code == k, splat(scores, 1.0), 0.0)
            slope = weight * _SOFTMAX.gradient(share, target)
            store(shares, k * tile, slope)
            totals[2 + k] += total(slope)
    totals[0] += total(mass)
    totals[1] += total(loss)


_link = by_rank(_binary_link, _softmax_link)


@kernel
def _sweep(
    table: Any, rows: Any, coef: Any, intercept: Any, every: int, space: Any, curvature: Any
) -> None:
    scores, h, scratch, sums, totals = space
    tile = scores.shape[1]
    for first in range(0, table.n_rows, tile * every):
        count = tile if first + tile < table.n_rows else table.n_rows - first
        start_scores(scores, intercept)
        project((table, coef))(table, first, count, coef, scores, scratch)
        _link(coef)(rows, first, count, scores, h, totals)
        pull_back((table, coef))(table, first, count, scores, sums, scratch)
        if len(curvature.blocks):
            add_curvature(table)(table, first, count, h, curvature)


def sampled_rows(n_rows: int, every: int) -> np.ndarray:
    """The positions of the rows that `log_loss_sums` reads."""
    positions = np.arange(0, n_rows, _HESSIAN_TILE * every)[:, None] + np.arange(_HESSIAN_TILE)
    return positions[positions < n_rows]


def log_loss_sums(
    rows: Any,
    coef: np.ndarray,
    intercept: np.ndarray,
    every: int = 1,
    columns: np.ndarray | None = None,
    shift: Any = None,
) -> tuple[np.ndarray, ...]:
    """Weighted sums over a block of `Rows`, whose y holds class numbers.

    They are: [the weights, the loss, the gradient in each intercept], the gradient in `coef`
    (outputs, columns) and, given `columns`, the Hessian's blocks for those, less `shift`.
    One output stands for two classes. With `every` = k, only every kth run of rows is read.
    """
    table, outputs = table_of(rows.X), len(coef)
    tile = tile_rows(table, outputs) if columns is None and every == 1 else _HESSIAN_TILE
    curvature, h_rows = NO_CURVATURE, 1
    if columns is not None:
        pairs = outputs * (outputs + 1) // 2
        curvature, blocks = new_curvature(table, columns, shift, pairs, tile)
        h_rows = pairs + 7
    arranged, scratch = arrange(table, coef, tile)
    sums, totals = zero_sums(arranged), np.zeros(2 + outputs)
    space = (np.empty((outputs, tile)), np.zeros((h_rows, tile)), scratch, sums, totals)
    labels = (rows.y, _UNWEIGHTED if rows.weight is None else rows.weight)
    _sweep(table, labels, arranged, intercept, every, space, curvature)
    gradient = restore(table, sums, outputs)
    return (totals, gradient) if columns is None else (totals, gradient, blocks)
