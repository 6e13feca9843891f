"""Work on one row at a time, for the stochastic methods.

A dense row is contiguous, has `centre` taken off it, and is walked a vector at a time. A sparse row
is walked entry by entry, as it is stored. Arrays with one number per column are `column_array`s.
"""

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from clearfit.kernels.compile import inlined, kernel
from clearfit.kernels.cpu import CACHE_LINE, aligned_zeros, padded
from clearfit.kernels.formulas import Vector
from clearfit.kernels.linear.tables import Dense, Sparse, by_storage
from clearfit.kernels.vectors import (
    address_of,
    emit_load,
    emit_store,
    lanes,
    load,
    load_as,
    pointer,
    prefetch,
    splat,
    total,
)

# Rows come in random order, so each is asked for this many rows before its turn.
LOOK_AHEAD = 6
# Up to here, the few numbers that belong to each column stay in the caches.
_CACHED_COLUMNS = 1 << 18


def column_arrays(count: int, n_columns: int) -> np.ndarray:
    """`count` rows of zeros, each with one per column and padded to whole vectors."""
    return aligned_zeros(count * padded(n_columns, np.float64), np.float64).reshape(count, -1)


@intrinsic
def read(typing: Any, source: Any, index: Any, like: Any) -> Any:
    """The vector at `index` if `like` is a vector, and otherwise the number there."""
    kind = like if isinstance(like, Vector) else types.float64

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = address_of(context, builder, source, *values[:2])
        return emit_load(builder, address, context.get_value_type(kind))

    return kind(source, types.intp, like), lower


@intrinsic
def write(typing: Any, target: Any, index: Any, value: Any) -> Any:
    """Store a vector or a number."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_store(builder, address_of(context, builder, target, *values[:2]), values[2])

    return types.none(target, types.intp, value), lower


@inlined
def _centred(x: Any, at: int, width: int, centre: Any) -> Any:
    if at + lanes(centre) <= width:
        return load_as(centre, x, at) - load(centre, at)
    return load_as(centre, x, at, width - at) - load(centre, at)


@inlined
def _dot_dense(table: Dense, row: int, centre: Any, coef: Any, gain: Any) -> tuple[float, float]:
    x = pointer(table.values, row * table.step)
    score = size = splat(coef, 0.0)
    for at in range(0, table.n_columns, lanes(coef)):
        z = _centred(x, at, table.n_columns, centre)
        score += z * load(coef, at)
        size += z * z * load(gain, at)
    return total(score), total(size)


@inlined
def _dot_sparse(table: Sparse, row: int, centre: Any, coef: Any, gain: Any) -> tuple[float, float]:
    score = size = 0.0
    for entry in range(table.starts[row], table.starts[row + 1]):
        z, at = np.float64(table.values[entry]), table.indices[entry]
        score += z * coef[at]
        size += z * z * gain[at]
    return score, size


# Gives z·coef and Σ gain·z².
row_dot = by_storage(_dot_dense, _dot_sparse)


def for_each_entry(update: Any) -> Any:
    """In a kernel, ``f(table)(table, row, centre, state)`` calls ``update(z, column, state)``."""

    @inlined
    def dense(table: Dense, row: int, centre: Any, state: Any) -> None:
        x = pointer(table.values, row * table.step)
        for at in range(0, table.n_columns, lanes(centre)):
            update(_centred(x, at, table.n_columns, centre), at, state)

    @inlined
    def sparse(table: Sparse, row: int, centre: Any, state: Any) -> None:
        for entry in range(table.starts[row], table.starts[row + 1]):
            update(np.float64(table.values[entry]), np.intp(table.indices[entry]), state)

    return by_storage(dense, sparse)


@inlined
def _fetch_dense(table: Dense, row: int) -> None:
    line, first = CACHE_LINE // table.values.itemsize, row * table.step
    # The processor follows a long row by itself once it has begun.
    for at in range(first, first + min(table.n_columns, 256) + line, line):
        prefetch(table.values, at)


@inlined
def _fetch_sparse(table: Sparse, row: int) -> None:
    for entry in range(np.intp(table.starts[row]), np.intp(table.starts[row + 1]) + 8, 8):
        prefetch(table.values, entry)
        prefetch(table.indices, entry)


fetch_row = by_storage(_fetch_dense, _fetch_sparse)


@inlined
def _fetch_nothing(table: Dense, coming: int, later: int, arrays: Any) -> None:
    pass


@inlined
def _fetch_columns(table: Sparse, coming: int, later: int, arrays: Any) -> None:
    prefetch(table.starts, later)
    if table.n_columns > _CACHED_COLUMNS:
        for entry in range(table.starts[coming], table.starts[coming + 1]):
            for values in arrays:
                prefetch(values, np.intp(table.indices[entry]))


# For sparse rows: asks for the `coming` row's columns in `arrays`, and for where a `later` one is.
fetch_columns = by_storage(_fetch_nothing, _fetch_columns)


@kernel
def copy_rows(table: Dense, rows: np.ndarray, out: np.ndarray) -> None:
    """Gather rows of a table that is stored by columns. Quick where they come in runs."""
    values, step, _, _, width = table
    for first in range(0, len(rows), 16):
        last = min(first + 16, len(rows))
        coming = rows[min(last, len(rows) - 1)]
        for column in range(width):
            x = pointer(values, column * step)
            prefetch(x, coming)
            prefetch(x, coming + 8)
            prefetch(x, coming + 15)
            for place in range(first, last):
                pointer(out, place * width)[column] = x[rows[place]]


@kernel
def count_columns(indices: np.ndarray, counts: np.ndarray) -> None:
    """`np.bincount` would first copy the indices to a wider type."""
    for entry in range(len(indices)):
        counts[indices[entry]] += 1.0
