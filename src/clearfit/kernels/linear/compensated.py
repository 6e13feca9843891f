"""A vector times a matrix in twice the precision of float64.

Each sum is held as two numbers, high + low; `low` collects what rounding took from `high`.
"""

from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from clearfit.kernels.compile import inlined, kernel
from clearfit.kernels.linear.layout import compressed, frozen
from clearfit.kernels.vectors import pointer

# Few enough columns that a strided walk down them stays in cache.
_SPAN = 64


@intrinsic
def _fused_multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    real = types.float64
    return real(real, real, real), lambda context, builder, signature, values: builder.fma(*values)


@inlined
def _add_product(high: Any, low: Any, at: int, a: float, b: float) -> None:
    product = a * b
    before = high[at]
    after = before + product
    taken = after - before
    lost = (before - (after - taken)) + (product - taken)
    high[at] = after
    low[at] += lost + _fused_multiply_add(a, b, -product)


@kernel
def _add_dense(
    x: Any, row_step: int, column_step: int, vector: np.ndarray, out: np.ndarray
) -> None:
    width = out.shape[1]
    high, low = pointer(out, 0), pointer(out, width)
    span = width if column_step == 1 else _SPAN
    for start in range(0, width, span):
        for row in range(len(vector)):
            line, factor = pointer(x, row * row_step), vector[row]
            for column in range(start, min(start + span, width)):
                _add_product(high, low, column, np.float64(line[column * column_step]), factor)


@kernel
def _add_sparse(
    values: Any, indices: Any, starts: Any, by_rows: bool, vector: np.ndarray, out: np.ndarray
) -> None:
    high, low = pointer(out, 0), pointer(out, out.shape[1])
    for line in range(len(starts) - 1):
        for entry in range(starts[line], starts[line + 1]):
            other = np.intp(indices[entry])
            row, column = (line, other) if by_rows else (other, line)
            _add_product(high, low, column, np.float64(values[entry]), vector[row])


def add_product(out: np.ndarray, vector: np.ndarray, X: Any) -> None:
    """out[0] + out[1] += vector @ X, for an array or a CSR or CSC matrix."""
    vector = frozen(np.ascontiguousarray(vector))
    if isinstance(X, np.ndarray):
        row_step, column_step = (stride // X.itemsize for stride in X.strides)
        _add_dense(frozen(X[0, :1]), row_step, column_step, vector, out)
    else:
        _add_sparse(*compressed(X), X.format == "csr", vector, out)
