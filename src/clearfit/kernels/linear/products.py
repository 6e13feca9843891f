"""Products of a matrix in any layout with a few vectors, in float64 and without a copy."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from clearfit.kernels.compile import inlined, kernel
from clearfit.kernels.cpu import lane_count
from clearfit.kernels.linear.layout import compressed, frozen, lines_of, splits_by_columns
from clearfit.kernels.linear.panels import times_array
from clearfit.kernels.linear.predict import predict_rows
from clearfit.kernels.linear.tables import table_of
from clearfit.kernels.linear.tiles import NO_SCRATCH, advance, tile_rows, zero_sums
from clearfit.kernels.threads import map_parts, thread_count
from clearfit.kernels.vectors import lanes, load, load_as, pointer, prefetch, splat, store, total

# Four lines of this length stay in the level 1 cache from one vector to the next.
_SPAN = 512
# How many entries ahead to ask memory for.
_AHEAD = 256
_ENTRIES_PER_PART = 150_000
# From this many vectors a matrix product beats taking them in turn, and from this many it pays
# BLAS to copy X into blocks.
_FEWEST_FOR_PANELS, _FEWEST_FOR_BLAS = 3, 40
# A matrix of fewer entries stays in the cache, where neither that copy nor a second read is slow.
_FEWEST_PANEL_ENTRIES = 50_000
_LANES = lane_count(np.float64)


@inlined
def _four_lines(x: Any, step: int, first: int, count: int) -> Any:
    """Pointers to a line in each quarter; past the end, the first line is given again.

    Four far-apart streams keep memory busy, where four neighbours would defeat its prefetcher.
    """
    quarter = (count + 3) // 4
    return (
        pointer(x, first * step),
        pointer(x, (first + quarter if first + quarter < count else first) * step),
        pointer(x, (first + 2 * quarter if first + 2 * quarter < count else first) * step),
        pointer(x, (first + 3 * quarter if first + 3 * quarter < count else first) * step),
    )


@inlined
def _load_four(lines: Any, at: int, left: int) -> Any:
    x0, x1, x2, x3 = lines
    prefetch(x0, at + _AHEAD)
    prefetch(x1, at + _AHEAD)
    prefetch(x2, at + _AHEAD)
    prefetch(x3, at + _AHEAD)
    return (
        load_as(np.float64, x0, at, left),
        load_as(np.float64, x1, at, left),
        load_as(np.float64, x2, at, left),
        load_as(np.float64, x3, at, left),
    )


@kernel
def _sum_rows(x: Any, step: int, shift: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    (count, n_rows), width = vectors.shape, len(shift)
    quarter = (n_rows + 3) // 4
    for row in range(quarter):
        lines = _four_lines(x, step, row, n_rows)
        for start in range(0, width, _SPAN):
            for result in range(len(out)):
                squared = result == count
                v = pointer(vectors, (0 if squared else result * n_rows) + row)
                v0 = v[0]
                v1 = v[quarter] if row + quarter < n_rows else 0.0
                v2 = v[2 * quarter] if row + 2 * quarter < n_rows else 0.0
                v3 = v[3 * quarter] if row + 3 * quarter < n_rows else 0.0
                sums = pointer(out, result * out.shape[1])
                for at in range(start, min(start + _SPAN, width), lanes(out)):
                    z0, z1, z2, z3 = _load_four(lines, at, width - at)
                    centre = load(shift, at, width - at)
                    z0, z1, z2, z3 = z0 - centre, z1 - centre, z2 - centre, z3 - centre
                    if squared:
                        z0, z1, z2, z3 = z0 * z0, z1 * z1, z2 * z2, z3 * z3
                    store(sums, at, load(sums, at) + (z0 * v0 + z1 * v1 + z2 * v2 + z3 * v3))


@kernel
def _sum_columns(
    x: Any, step: int, shift: np.ndarray, vectors: np.ndarray, out: np.ndarray
) -> None:
    (count, n_rows), width = vectors.shape, len(shift)
    for column in range((width + 3) // 4):
        lines = _four_lines(x, step, column, width)
        c0, c1, c2, c3 = _four_lines(shift, 1, column, width)
        for result in range(len(out)):
            squared = result == count
            vector = pointer(vectors, 0 if squared else result * n_rows)
            s0 = s1 = s2 = s3 = splat(out, 0.0)
            for at in range(0, n_rows, lanes(out)):
                z0, z1, z2, z3 = _load_four(lines, at, n_rows - at)
                z0, z1, z2, z3 = z0 - c0[0], z1 - c1[0], z2 - c2[0], z3 - c3[0]
                if squared:
                    z0, z1, z2, z3 = z0 * z0, z1 * z1, z2 * z2, z3 * z3
                v = load(vector, at, n_rows - at)
                s0, s1, s2, s3 = s0 + z0 * v, s1 + z1 * v, s2 + z2 * v, s3 + z3 * v
            o0, o1, o2, o3 = _four_lines(pointer(out, result * out.shape[1]), 1, column, width)
            o0[0], o1[0], o2[0], o3[0] = total(s0), total(s1), total(s2), total(s3)


@kernel
def _sum_sparse(
    values: Any, indices: Any, starts: Any, by_rows: bool, vectors: Any, out: Any, width: int
) -> None:
    for result in range(len(vectors)):
        vector = pointer(vectors, result * vectors.shape[1])
        sums = pointer(out, result * width)
        for line in range(len(starts) - 1):
            x, at = pointer(values, starts[line]), pointer(indices, starts[line])
            count = np.intp(starts[line + 1] - starts[line])
            if not by_rows:
                added = 0.0
                for entry in range(count):
                    added += x[entry] * vector[at[entry]]
                sums[line] = added
            elif vector[line] != 0:
                factor = vector[line]
                for entry in range(count):
                    sums[at[entry]] += factor * x[entry]


@kernel
def _sparse_moments(
    values: Any, indices: Any, starts: Any, by_rows: bool, pairs: np.ndarray, out: np.ndarray
) -> None:
    """Per column, the sums of x·a, x·b and x²·a, where `pairs` has (a, b) for each row."""
    given, sums = pointer(pairs, 0), pointer(out, 0)
    for line in range(len(starts) - 1):
        first = second = squares = 0.0
        for entry in range(starts[line], starts[line + 1]):
            x, other = values[entry], np.intp(indices[entry])
            if by_rows:
                sums[3 * other] += x * given[2 * line]
                sums[3 * other + 1] += x * given[2 * line + 1]
                sums[3 * other + 2] += x * given[2 * line] * x
            else:
                first += x * given[2 * other]
                second += x * given[2 * other + 1]
                squares += x * given[2 * other] * x
        if not by_rows:
            sums[3 * line], sums[3 * line + 1], sums[3 * line + 2] = first, second, squares


@kernel
def _there_and_back(
    table: Any, weight: Any, vector: Any, targets: Any, tile: int, space: Any, out: Any
) -> tuple[float, float]:
    (scores, pulls, scratch), whole, squares, waiting = space, 0.0, 0.0, 0
    for first in range(0, table.n_rows + tile, tile):
        count = max(min(tile, table.n_rows - first), 0)
        for row in range(count):
            scores[0, row] = -targets[first + row]
        advance(table, first, count, vector, scores, scratch, (first - tile, waiting, pulls, out))
        waiting = count
        for row in range(count):
            pulls[0, row] = scores[0, row] * (weight[first + row] if len(weight) else 1.0)
            whole += pulls[0, row]
            squares += pulls[0, row] * scores[0, row]
    return whole, squares


def there_and_back(
    X: Any, weight: np.ndarray | None, vectors: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For E = vectors @ X.T − targets and S = E·weight: ``S @ X``, and the sums of S and of S·E.

    For one vector, each tile of rows is used both ways while it is in the cache.
    """
    picks = isinstance(X, np.ndarray) and _picks_columns(X, int(np.count_nonzero(vectors)))
    if picks or splits_by_columns(X) or len(vectors) > 1:
        errors = row_sums(X, vectors) - targets
        pulls = errors if weight is None else errors * weight
        return column_sums(X, pulls), pulls.sum(axis=1), np.einsum("kn,kn->k", pulls, errors)
    table, weight = table_of(X), frozen(np.zeros(0) if weight is None else weight)
    vector, tile = frozen(np.ascontiguousarray(vectors[0])), tile_rows(table, 1, True)
    space, out = (*np.zeros((2, 1, tile)), NO_SCRATCH), zero_sums(vector)
    by_row = np.full(table.n_rows, targets[0], np.float64)
    whole, squares = _there_and_back(table, weight, vector, by_row, tile, space, out)
    return out[None, : X.shape[1]], np.array([whole]), np.array([squares])


def _share_columns(X: Any, by_rows: bool, work: Callable[..., None]) -> None:
    """`work(values, indices, starts, first line)`; gathering lines are shared among threads."""
    values, indices, starts = compressed(X)
    # A block of CSR rows already has a thread to itself.
    count = (
        1
        if by_rows or X.format == "csr"
        else min(len(values) // _ENTRIES_PER_PART + 1, thread_count())
    )
    edges = [(len(starts) - 1) * edge // count for edge in range(count + 1)]
    map_parts(
        lambda span: work(values, indices, starts[span[0] : span[1] + 1], span[0]),
        list(pairwise(edges)),
    )


def _sparse_sums(X: Any, by_rows: bool, vectors: np.ndarray, width: int) -> np.ndarray:
    if not by_rows and len(vectors) >= _FEWEST_FOR_PANELS and X.nnz >= _FEWEST_PANEL_ENTRIES:
        # With the vectors side by side, one load serves an entry for several of them.
        lines = X if X.format == "csr" else X.T
        return np.ascontiguousarray(predict_rows(lines, vectors, np.zeros(len(vectors)))[0].T)
    out = np.zeros((len(vectors), width))

    def work(values: Any, indices: Any, starts: Any, first: int) -> None:
        _sum_sparse(values, indices, starts, by_rows, vectors, out.ravel()[first:], width)

    _share_columns(X, by_rows, work)
    return out


def _sparse_sums_and_squares(X: Any, vectors: np.ndarray) -> np.ndarray:
    by_rows, pairs = X.format == "csr", np.zeros((X.shape[0], 2))
    pairs[:, : len(vectors)] = vectors[:2].T
    out = np.zeros((X.shape[1], 3))

    def work(values: Any, indices: Any, starts: Any, first: int) -> None:
        _sparse_moments(values, indices, starts, by_rows, pairs, out[first:])

    _share_columns(X, by_rows, work)
    others = [_sparse_sums(X, by_rows, vectors[2:], X.shape[1])] if len(vectors) > 2 else []
    return np.vstack([out.T[: min(len(vectors), 2)], *others, out[:, 2]])


def _dense_sums(X: np.ndarray, vectors: np.ndarray, shift: np.ndarray, squares: bool) -> np.ndarray:
    is_plain = X.dtype == np.float64 and not (squares or shift.any())
    if is_plain and len(vectors) >= _FEWEST_FOR_PANELS:
        if len(vectors) < _FEWEST_FOR_BLAS and X.size >= _FEWEST_PANEL_ENTRIES:
            return times_array(vectors, X)
        with np.errstate(over="ignore", invalid="ignore"):
            return vectors @ X
    # Whole vectors are written: a masked store cannot be forwarded to the next load.
    out = np.zeros((len(vectors) + squares, len(shift) + -len(shift) % _LANES))
    first, step, by_rows = lines_of(X)
    (_sum_rows if by_rows else _sum_columns)(first, step, shift, vectors, out)
    return np.ascontiguousarray(out[:, : len(shift)])


def column_sums(
    X: Any, vectors: np.ndarray, shift: np.ndarray | None = None, squares: bool = False
) -> np.ndarray:
    """``vectors @ (X − shift)``; only an array can be shifted.

    With `squares`, one more row holds the sums of squares, weighted by the first vector.
    """
    vectors, width = frozen(np.ascontiguousarray(vectors)), X.shape[1]
    if not isinstance(X, np.ndarray):
        if squares:
            return _sparse_sums_and_squares(X, vectors)
        return _sparse_sums(X, X.format == "csr", vectors, width)
    shift = np.zeros(width) if shift is None else shift
    if X.size < 4 * _ENTRIES_PER_PART or not splits_by_columns(X):
        return _dense_sums(X, vectors, shift, squares)
    size = -(-width // (2 * thread_count()))
    parts = [slice(first, first + size) for first in range(0, width, size)]
    return np.hstack(
        map_parts(lambda part: _dense_sums(X[:, part], vectors, shift[part], squares), parts)
    )


def _picks_columns(X: np.ndarray, count: int) -> bool:
    """Whether copying this many columns is quicker than reading all."""
    # Picking columns out of rows reads a whole cache line for each entry.
    return count * (16 if X.strides[1] == X.itemsize else 3) < X.shape[1]


def row_sums(X: Any, vectors: np.ndarray) -> np.ndarray:
    """``vectors @ X.T``. Where the vectors are mostly zero, most of X is not read."""
    if not isinstance(X, np.ndarray):
        vectors = frozen(np.ascontiguousarray(vectors))
        return _sparse_sums(X, X.format == "csc", vectors, X.shape[0])
    used = np.flatnonzero(vectors.any(axis=0))
    if len(used) == 0:
        return np.zeros((len(vectors), len(X)))
    if _picks_columns(X, len(used)):
        X, vectors = X[:, used], vectors[:, used]
    return _dense_sums(X.T, frozen(np.ascontiguousarray(vectors)), np.zeros(len(X)), False)
