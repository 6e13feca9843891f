"""The moments of an encoded table, which is all that least squares needs, without building it."""

from functools import partial, reduce
from operator import iadd

import numpy as np

from clearfit.kernels.cpu import aligned_zeros, padded
from clearfit.kernels.level_sums import add_level_sums
from clearfit.kernels.linear.gram import gram
from clearfit.kernels.threads import map_parts
from clearfit.solvers.moments import Moments
from clearfit.tables.encode.encoder import Encoder, require_matrix_fits, selection
from clearfit.tables.table import Rows, Table

_PART_ROWS = 2**16


def encoded_moments(encoder: Encoder, table: Table, y: np.ndarray, rows: Rows = None) -> Moments:
    """The moments of ``encoder.transform(table, rows)`` and ``y``, which has those rows alone.

    The time grows with the number of columns, and not with the number of levels.
    """
    require_matrix_fits(encoder.width, encoder.width, np.float64)
    rows, count = selection(table, rows)
    targets = np.asarray(y, np.float64).reshape(count, -1)
    target_mean = targets.mean(axis=0)
    # Each part has its own square of sums, which must stay small beside its rows.
    size = max(_PART_ROWS, encoder.width**2 // 4)
    parts = [slice(start, start + size) for start in range(0, count, size)]
    of_part = partial(_products, encoder, table, rows, targets - target_mean)
    products = reduce(iadd, map_parts(of_part, parts))
    width = encoder.width
    mean = products[-1, :-1] / count
    centred = products[:-1, :-1] - np.outer(products[-1, :-1], mean)
    squares = np.maximum(np.diagonal(centred), 0)
    return Moments(
        float(count),
        mean[:width],
        squares[:width],
        np.ascontiguousarray(centred[:width, :width]),
        target_mean + mean[width:],
        squares[width:],
        np.ascontiguousarray(centred[width:, :width]),
    )


def _products(
    encoder: Encoder, table: Table, rows: np.ndarray | None, targets: np.ndarray, part: slice
) -> np.ndarray:
    """ZᵀZ over a part of the rows, where Z is the features, the targets and a column of ones."""
    table = table.take(part) if rows is None else table
    rows, targets = None if rows is None else rows[part], targets[part]
    n_dense, n_levels = encoder.offsets[0], encoder.width - encoder.offsets[0]
    used = n_dense + targets.shape[1] + 1
    step = padded(used, np.float64)
    slots = np.array(encoder.slots(table, rows), np.int32).reshape(-1, len(targets))
    offsets = np.array(encoder.offsets[:-1], np.intp) - n_dense
    dense_products, pairs = np.zeros((used, used)), np.zeros((n_levels, n_levels))
    sums = aligned_zeros(n_levels * step, np.float64).reshape(n_levels, step)
    buffer = None
    for block, dense in encoder.dense_blocks(table, rows):
        count = dense.shape[1]
        if buffer is None:
            buffer = aligned_zeros(count * step, np.float64).reshape(count, step)
            buffer[:, used - 1] = 1
        Z = buffer[:count]
        Z[:, :n_dense], Z[:, n_dense : used - 1] = dense.T, targets[block]
        dense_products += gram(Z[:, :used], None, np.empty((count, 0)))[0]
        chosen = np.ascontiguousarray(slots[:, block])
        add_level_sums(Z, chosen, offsets, sums, pairs, np.empty(len(slots), np.intp))
    products = np.empty((n_levels + used,) * 2)
    levels = slice(n_dense, encoder.width)
    others = np.r_[:n_dense, encoder.width : len(products)]
    products[np.ix_(others, others)] = dense_products
    products[levels, others], products[others, levels] = sums[:, :used], sums[:, :used].T
    products[levels, levels] = pairs + np.tril(pairs, -1).T
    return products
