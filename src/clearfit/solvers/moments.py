"""Weighted means and centred sums of products, from one pass over the rows.

Each block is first shifted by a typical value of its own, so that a column far from zero, such as
a timestamp, loses no digits, and a constant column comes out as exactly constant.
"""

from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from clearfit.errors import InputError
from clearfit.kernels.linear.gather import full_columns
from clearfit.kernels.linear.gram import gram
from clearfit.kernels.linear.products import column_sums
from clearfit.maths.finite import require_finite
from clearfit.solvers.design import Design, Rows, SparseMatrix, select_columns

# Longer sums would lose too many digits in float32.
CHUNK_ROWS = 1 << 15
_CHUNK_ENTRIES = 1 << 19
# From this share of stored entries, vector instructions beat skipping the zeros.
_DENSE_ENOUGH = 0.2
_EPS = np.finfo(np.float64).eps


@dataclass(slots=True)
class Moments:
    """Sums over some rows, all weighted and centred. ``+`` gives those of two sets together.

    With p columns and k targets, `squares` (p,) is the diagonal of `gram` (p, p), and `cross`
    (k, p) holds the products of targets and columns. `gram` is None after `column_moments`.
    """

    weight: float
    mean: np.ndarray
    squares: np.ndarray
    gram: Any
    target_mean: np.ndarray
    target_squares: np.ndarray
    cross: np.ndarray

    def __add__(self, other: "Moments") -> "Moments":
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight = self.weight + other.weight
        share = other.weight / weight
        apart, target_apart = other.mean - self.mean, other.target_mean - self.target_mean
        pull = self.weight * share * apart
        gram = None
        if self.gram is not None:
            gram = np.outer(pull, apart)
            gram += self.gram
            gram += other.gram
        return Moments(
            weight,
            self.mean + share * apart,
            self.squares + other.squares + pull * apart,
            gram,
            self.target_mean + share * target_apart,
            self.target_squares + other.target_squares + self.weight * share * target_apart**2,
            self.cross + other.cross + np.outer(target_apart, pull),
        )

    @property
    def varies(self) -> np.ndarray:
        """Which columns vary by more than the rounding of their values."""
        return self.squares > self.weight * (2 * _EPS * self.mean) ** 2

    @property
    def scale(self) -> np.ndarray:
        """The standard deviations, with 1 for a constant column: what standardising divides by."""
        return np.sqrt(np.where(self.varies, self.squares / self.weight, 1.0))


def moments(
    design: Design, columns: np.ndarray | None = None, dtype: DTypeLike = np.float64
) -> Moments:
    """All the moments. Raises an error that names X if it holds NaN or infinity."""
    width = design.n_columns if columns is None else len(columns)
    return design.for_products(width).sum_over_rows(block_moments, columns, dtype)


def column_moments(design: Design) -> Moments:
    """The moments without the Gram matrix. Raises as `moments` does."""
    return design.sum_over_rows(block_column_moments)


def block_moments(
    rows: Rows, columns: np.ndarray | None = None, dtype: DTypeLike = np.float64
) -> Moments:
    """The moments of one block, summed in `dtype`. Its y may have no columns."""
    n_rows, n_columns = rows.X.shape
    is_sparse = not isinstance(rows.X, np.ndarray)
    if is_sparse:
        rows, columns = select_columns(rows, columns), None
        rows, n_columns = replace(rows, X=rows.X.tocsr()), rows.X.shape[1]
    expand = is_sparse and rows.X.nnz > _DENSE_ENOUGH * n_rows * n_columns
    size = CHUNK_ROWS
    if expand:
        # Adding up two chunks costs as much as a few hundred rows.
        size = min(size, max(_CHUNK_ENTRIES // n_columns, 2048))
    chunks = (
        replace(chunk, X=chunk.X.toarray()) if expand else chunk
        for chunk in rows.chunks(size if expand or not is_sparse else max(size, n_columns**2))
    )
    return reduce(add, (_measure(chunk, dtype, columns) for chunk in chunks))


def block_column_moments(rows: Rows) -> Moments:
    size = CHUNK_ROWS if isinstance(rows.X, np.ndarray) else rows.X.shape[0]
    return reduce(add, (_measure(chunk, None) for chunk in rows.chunks(size)))


def _measure(
    rows: Rows, gram_dtype: DTypeLike | None, columns: np.ndarray | None = None
) -> Moments:
    X, y, weight = rows.X, rows.y, rows.weight
    n_rows = X.shape[0]
    total = float(n_rows if weight is None else weight.sum())
    divisor = total or 1.0
    with np.errstate(over="ignore", invalid="ignore"):
        target_mean, target_squares, y = _centre_targets(y.reshape(n_rows, -1), weight, divisor)
        if isinstance(X, np.ndarray):
            shift = _typical_row(X, weight)
            dense_shift = shift = shift if columns is None else shift[columns]
        else:
            dense_shift, (X, shift) = None, shift_full_columns(X, weight)
        if gram_dtype is None:
            vectors = np.vstack([np.ones(n_rows), y.T])
            vectors = vectors if weight is None else vectors * weight
            sums = column_sums(X, vectors, dense_shift, squares=True)
            products, totals, cross = None, sums[0], sums[1:-1]
            squares = sums[-1] - totals * (totals / divisor)
        else:
            products, totals, cross = gram(
                X,
                weight,
                y,
                columns=columns,
                shift=dense_shift,
                centring_weight=divisor,
                dtype=gram_dtype,
            )
            squares = products.diagonal().copy()
        mean = shift + totals / divisor
        if not np.isfinite(squares.sum() + target_squares.sum() + total * (mean * mean).sum()):
            require_finite(rows.X, "X")
            name = "X" if np.isfinite(target_squares).all() else "y"
            raise InputError(f"{name} has values too large to square. Use larger units.")
    return Moments(total, mean, squares, products, target_mean, target_squares, cross)


def _centre_targets(
    y: np.ndarray, weight: np.ndarray | None, total: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    def summed(values: np.ndarray) -> np.ndarray:
        return np.einsum("ik->k", values) if weight is None else np.einsum("i,ik", weight, values)

    first = y[0 if weight is None else weight.argmax()].astype(np.float64)
    centred = np.subtract(y, first, order="C")
    rest = summed(centred) / total
    centred -= rest
    return first + rest, summed(centred * centred), centred


def _typical_rows(n_rows: int, weight: np.ndarray | None) -> list[int]:
    """Three rows that count: the first, the middle and the last of the heavier ones."""
    if weight is None:
        return [0, n_rows // 2, n_rows - 1]
    heavy = np.flatnonzero(~(weight < 0.99 * weight.mean()))
    return [heavy[0], heavy[len(heavy) // 2], heavy[-1]]


def _typical_row(X: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    a, b, c = (X[row] for row in _typical_rows(len(X), weight))
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c), dtype=np.float64)


def shift_full_columns(
    X: SparseMatrix, weight: np.ndarray | None
) -> tuple[SparseMatrix, np.ndarray]:
    """A sparse matrix less a typical value in each column that has no zeros, and those values.

    Only such a column can lie far from zero compared with its spread, and it stays as sparse.
    """
    shift = np.zeros(X.shape[1])
    counted = np.ones(X.shape[0], bool) if weight is None else weight > 0
    if len(full := full_columns(X, counted)):
        sample = X[_typical_rows(X.shape[0], weight)][:, full]
        shift[full] = _typical_row(sample.toarray(), None)
        by_entry = (
            shift.take(X.indices) if X.format == "csr" else np.repeat(shift, np.diff(X.indptr))
        )
        X = type(X)((X.data - by_entry, X.indices, X.indptr), shape=X.shape)
    return X, shift
