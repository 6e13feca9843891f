"""Norms of vectors and matrices, and the distances that they give."""

from typing import Any

import numpy as np
from scipy import sparse

from clearfit.errors import InputError


def norm(values: Any, p: float | str = 2, q: float | None = None) -> float:
    """The size of a vector or a matrix, without overflow or underflow on the way.

    For a vector, (Σ|vᵢ|ᵖ)^(1/p). `p=0` counts the non-zeros, and `p=inf` or "max" is the largest
    magnitude. For a matrix, the q-norm of the columns' p-norms; `q` defaults to `p`, which treats
    the matrix as one long vector. "fro" is p = q = 2, and "max" is p = q = inf.
    """
    inner = _order(p, "p")
    values = _magnitudes(values, "values")
    if q is None:
        values = values.data if sparse.issparse(values) else values.ravel()
    elif values.ndim != 2:
        raise InputError("q applies to the columns of a matrix, but this is a vector.")
    else:
        values, inner = _column_norms(values, inner), _order(q, "q")
    return float(_column_norms(values[:, None], inner)[0])


def distance(u: Any, v: Any, p: float | str = 2) -> float:
    """The p-norm of u − v: Manhattan for 1, Euclidean for 2, Chebyshev for inf, Hamming for 0."""
    u, v = _numbers(u, "u"), _numbers(v, "v")
    if u.shape != v.shape:
        raise InputError(f"u and v must have the same shape; got {u.shape} and {v.shape}.")
    return norm(u - v, p)


def _order(order: Any, name: str) -> float:
    named = {"fro": 2.0, "max": np.inf, "inf": np.inf}
    if isinstance(order, str) and order in named:
        return named[order]
    if not isinstance(order, (int, float, np.integer, np.floating)) or not order >= 0:
        raise InputError(f"{name} must be a number of at least 0, 'fro' or 'max'; got {order!r}.")
    return float(order)


def _numbers(values: Any, name: str) -> Any:
    try:
        values = sparse.coo_array(values) if sparse.issparse(values) else np.asarray(values)
        values = values.astype(np.result_type(np.float64, values.dtype.kind == "c" and 1j))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a vector or a matrix of numbers. {error}") from error
    if values.ndim not in (1, 2):
        raise InputError(f"{name} must be a vector or a matrix; it has {values.ndim} dimensions.")
    return values


def _magnitudes(values: Any, name: str) -> Any:
    values = _numbers(values, name)
    if sparse.issparse(values):
        values.sum_duplicates()
    return abs(values)


def _column_norms(magnitudes: Any, p: float) -> np.ndarray:
    """Dividing each column by its largest entry first keeps the powers in range."""
    is_sparse = sparse.issparse(magnitudes)
    if is_sparse:
        magnitudes = sparse.coo_array(magnitudes)
        entries, columns = magnitudes.data, magnitudes.col
        largest = np.zeros(magnitudes.shape[1])
        np.maximum.at(largest, columns, entries)
    else:
        entries, columns, largest = magnitudes, slice(None), magnitudes.max(axis=0, initial=0.0)
    if p == np.inf:
        return largest
    unit = np.where(np.isfinite(largest) & (largest > 0) & (p not in (0, 1)), largest, 1.0)
    if p < 500:
        # A power of two divides exactly.
        unit = np.ldexp(0.5, np.frexp(unit)[1])
    powers = np.sign(entries) if p == 0 else (entries / unit[columns]) ** p
    sums = np.bincount(columns, powers, len(unit)) if is_sparse else powers.sum(axis=0)
    return sums if p == 0 else unit * sums ** (1 / p)
