"""Products of a matrix in any layout with a few vectors, in float64 and without a copy."""

from typing import Any

import numpy as np

from clearfit.kernels.compile import inlined, kernel
from clearfit.kernels.linear.layout import compressed, frozen, lines_of
from clearfit.kernels.vectors import lanes, load, load_as, pointer, splat, store, total

# Four lines of this length stay in the level 1 cache from one vector to the next.
_SPAN = 512


@inlined
def _four_lines(x: Any, step: int, first: int, count: int) -> Any:
    """Pointers to four lines. Past the end, the last line is given again."""
    last = count - 1
    return (
        pointer(x, first * step),
        pointer(x, min(first + 1, last) * step),
        pointer(x, min(first + 2, last) * step),
        pointer(x, min(first + 3, last) * step),
    )


@kernel
def _sum_rows(x: Any, step: int, shift: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    (count, n_rows), width = vectors.shape, len(shift)
    for row in range(0, n_rows, 4):
        x0, x1, x2, x3 = _four_lines(x, step, row, n_rows)
        for start in range(0, width, _SPAN):
            for result in range(len(out)):
                squared = result == count
                v = pointer(vectors, (0 if squared else result * n_rows) + row)
                v0 = v[0]
                v1 = v[1] if row + 1 < n_rows else 0.0
                v2 = v[2] if row + 2 < n_rows else 0.0
                v3 = v[3] if row + 3 < n_rows else 0.0
                sums = pointer(out, result * width)
                for at in range(start, min(start + _SPAN, width), lanes(out)):
                    left = width - at
                    centre = load(shift, at, left)
                    z0 = load_as(out, x0, at, left) - centre
                    z1 = load_as(out, x1, at, left) - centre
                    z2 = load_as(out, x2, at, left) - centre
                    z3 = load_as(out, x3, at, left) - centre
                    if squared:
                        z0, z1, z2, z3 = z0 * z0, z1 * z1, z2 * z2, z3 * z3
                    added = z0 * v0 + z1 * v1 + z2 * v2 + z3 * v3
                    store(sums, at, load(sums, at, left) + added, left)


@kernel
def _sum_columns(
    x: Any, step: int, shift: np.ndarray, vectors: np.ndarray, out: np.ndarray
) -> None:
    (count, n_rows), width = vectors.shape, len(shift)
    for column in range(0, width, 4):
        x0, x1, x2, x3 = _four_lines(x, step, column, width)
        c0, c1, c2, c3 = _four_lines(shift, 1, column, width)
        for result in range(len(out)):
            squared = result == count
            vector = pointer(vectors, 0 if squared else result * n_rows)
            s0 = s1 = s2 = s3 = splat(out, 0.0)
            for at in range(0, n_rows, lanes(out)):
                left = n_rows - at
                z0 = load_as(out, x0, at, left) - c0[0]
                z1 = load_as(out, x1, at, left) - c1[0]
                z2 = load_as(out, x2, at, left) - c2[0]
                z3 = load_as(out, x3, at, left) - c3[0]
                if squared:
                    z0, z1, z2, z3 = z0 * z0, z1 * z1, z2 * z2, z3 * z3
                v = load(vector, at, left)
                s0, s1, s2, s3 = s0 + z0 * v, s1 + z1 * v, s2 + z2 * v, s3 + z3 * v
            o0, o1, o2, o3 = _four_lines(pointer(out, result * width), 1, column, width)
            o0[0], o1[0], o2[0], o3[0] = total(s0), total(s1), total(s2), total(s3)


@kernel
def _sum_sparse_rows(
    values: Any, indices: Any, starts: Any, vectors: np.ndarray, out: np.ndarray
) -> None:
    for result in range(len(out)):
        squared = result == len(vectors)
        sums = pointer(out, result * out.shape[1])
        for row in range(vectors.shape[1]):
            factor = vectors[0 if squared else result, row]
            if factor != 0 or squared:
                for entry in range(starts[row], starts[row + 1]):
                    value = values[entry]
                    sums[indices[entry]] += factor * value * (value if squared else 1.0)


@kernel
def _sum_sparse_columns(
    values: Any, indices: Any, starts: Any, vectors: np.ndarray, out: np.ndarray
) -> None:
    for result in range(len(out)):
        squared = result == len(vectors)
        vector = pointer(vectors, 0 if squared else result * vectors.shape[1])
        for column in range(out.shape[1]):
            added = 0.0
            for entry in range(starts[column], starts[column + 1]):
                value = values[entry]
                added += vector[indices[entry]] * value * (value if squared else 1.0)
            out[result, column] = added


def column_sums(
    X: Any, vectors: np.ndarray, shift: np.ndarray | None = None, squares: bool = False
) -> np.ndarray:
    """``vectors @ (X − shift)``; only an array can be shifted.

    With `squares`, one more row holds the sums of squares, weighted by the first vector.
    """
    vectors = frozen(np.ascontiguousarray(vectors))
    out = np.zeros((len(vectors) + squares, X.shape[1]))
    if isinstance(X, np.ndarray):
        first, step, by_rows = lines_of(X)
        shift = np.zeros(X.shape[1]) if shift is None else shift
        (_sum_rows if by_rows else _sum_columns)(first, step, shift, vectors, out)
    else:
        by_rows = X.format == "csr"
        (_sum_sparse_rows if by_rows else _sum_sparse_columns)(*compressed(X), vectors, out)
    return out


def row_sums(X: Any, vectors: np.ndarray) -> np.ndarray:
    """``vectors @ X.T``. Where the vectors are mostly zero, most of X is not read."""
    if not isinstance(X, np.ndarray):
        out = np.zeros((len(vectors), X.shape[0]))
        add_up = _sum_sparse_columns if X.format == "csr" else _sum_sparse_rows
        add_up(*compressed(X), frozen(np.ascontiguousarray(vectors)), out)
        return out
    used = np.flatnonzero(vectors.any(axis=0))
    if len(used) == 0:
        return np.zeros((len(vectors), len(X)))
    if len(used) * 16 < X.shape[1]:
        X, vectors = X[:, used], vectors[:, used]
    return column_sums(X.T, vectors)
