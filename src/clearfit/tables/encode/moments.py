"""The moments of an encoded table, which is all that least squares needs, without building it."""

from functools import partial, reduce
from operator import iadd

import numpy as np

from clearfit.kernels.cpu import aligned_zeros, padded
from clearfit.kernels.linear.gram import gram
from clearfit.kernels.tables.level_sums import add_level_sums
from clearfit.kernels.threads import map_parts
from clearfit.solvers.moments import Moments
from clearfit.tables.encode.blocks import require_matrix_fits
from clearfit.tables.encode.encoder import Encoder, part_of, selection
from clearfit.tables.table import Rows, Table

_PART_ROWS = 2**16
# These rows' numbers stay in the cache from their encoding to their products.
_BATCH_ROWS = 8_192


def encoded_moments(
    encoder: Encoder,
    table: Table,
    y: np.ndarray,
    rows: Rows = None,
    weights: np.ndarray | None = None,
) -> Moments:
    """The moments of ``encoder.transform(table, rows)`` and ``y``.

    ``y`` and ``weights`` have those rows alone. The time grows with the number of columns, and not
    with the number of levels; the memory is the square of the encoder's width.
    """
    width = encoder.width
    require_matrix_fits(8 * width**2)
    rows, count = selection(table, rows)
    targets = np.asarray(y, np.float64).reshape(count, -1)
    target_mean = np.average(targets, axis=0, weights=weights)
    # Each part has its own square of sums, which must stay small beside its rows.
    size = max(_PART_ROWS, width**2 // 4)
    parts = [range(start, min(start + size, count)) for start in range(0, count, size)]
    of_part = partial(_products, encoder, table, rows, targets - target_mean, weights)
    products = reduce(iadd, map_parts(of_part, parts))
    total = float(products[-1, -1])
    mean = products[-1, :-1] / total
    centred = products[:-1, :-1] - np.outer(products[-1, :-1], mean)
    squares = np.maximum(np.diagonal(centred), 0)
    return Moments(
        total,
        mean[:width],
        squares[:width],
        np.ascontiguousarray(centred[:width, :width]),
        target_mean + mean[width:],
        squares[width:],
        np.ascontiguousarray(centred[width:, :width]),
    )


def _products(
    encoder: Encoder,
    table: Table,
    rows: Rows,
    targets: np.ndarray,
    weights: np.ndarray | None,
    part: range,
) -> np.ndarray:
    """ZᵀWZ over a part of the rows, where Z is the features, the targets and a column of ones."""
    n_dense, n_levels = encoder.dense_width, int(encoder.sizes.sum())
    n_features = encoder.width - n_levels
    used = n_features + targets.shape[1] + 1
    step = padded(used, np.float64)
    offsets, present = encoder.sizes.cumsum() - encoder.sizes, np.empty_like(encoder.sizes)
    dense_products, pairs = np.zeros((used, used)), np.zeros((n_levels, n_levels))
    sums = aligned_zeros(n_levels * step, np.float64).reshape(n_levels, step)
    buffer = aligned_zeros(min(len(part), _BATCH_ROWS) * step, np.float64).reshape(-1, step)
    buffer[:, used - 1] = 1
    for start in part[::_BATCH_ROWS]:
        batch = slice(start, min(start + _BATCH_ROWS, part.stop))
        X = encoder.encode(table, part_of(rows, batch))
        Z, weight = buffer[: len(X)], None if weights is None else np.array(weights[batch], float)
        Z[:, :n_dense], Z[:, n_features : used - 1] = X.dense, targets[batch]
        if X.sparse is not None:
            Z[:, n_dense:n_features] = X.sparse.toarray()
        dense_products += gram(Z[:, :used], weight, np.empty((len(X), 0)))[0]
        weight = np.ones(len(X)) if weight is None else weight
        add_level_sums(Z, weight, X.index, offsets, sums, pairs, present)
    products = np.empty((n_levels + used,) * 2)
    levels = slice(n_dense, n_dense + n_levels)
    others = np.r_[:n_dense, levels.stop : len(products)]
    products[np.ix_(others, others)] = dense_products
    products[levels, others], products[others, levels] = sums[:, :used], sums[:, :used].T
    products[levels, levels] = pairs + np.tril(pairs, -1).T
    return products
