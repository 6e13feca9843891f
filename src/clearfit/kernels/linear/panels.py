"""The product of a float64 array with several vectors, read once and straight from memory.

BLAS copies the array into blocks first, which takes twice as long as multiplying by eight vectors.
"""

from typing import Any

import numpy as np

from clearfit.kernels.compile import kernel
from clearfit.kernels.cpu import aligned_zeros, padded
from clearfit.kernels.linear.layout import lines_of
from clearfit.kernels.product import multiply
from clearfit.kernels.vectors import pointer

# A panel is this many entries of this many lines. Its lines lie far apart, so that each is a
# stream of its own; the processor's prefetcher loses track of more than sixteen.
_SPAN, _LINES = 96, 12


@kernel
def _multiply_panels(x: Any, step: int, by_rows: bool, factors: Any, out: Any) -> None:
    """out += Xᵀ·factors."""
    n_lines, length = (len(factors), len(out)) if by_rows else (len(out), len(factors))
    apart, wide = (n_lines + _LINES - 1) // _LINES, out.shape[1]
    for first in range(apart):
        count = (n_lines - first + apart - 1) // apart
        for start in range(0, length, _SPAN):
            size, panel = min(_SPAN, length - start), pointer(x, first * step + start)
            if by_rows:
                given, sums = pointer(factors, first * wide), pointer(out, start * wide)
                multiply(
                    size, wide, count, panel, 1, apart * step, given, apart * wide, sums, wide, True
                )
            else:
                given, sums = pointer(factors, start * wide), pointer(out, first * wide)
                multiply(
                    count, wide, size, panel, apart * step, 1, given, wide, sums, apart * wide, True
                )


def times_array(vectors: np.ndarray, X: np.ndarray) -> np.ndarray:
    """``vectors @ X``."""
    wide = padded(len(vectors), np.float64)
    factors, out = (aligned_zeros(size * wide, np.float64).reshape(size, wide) for size in X.shape)
    factors[:, : len(vectors)] = vectors.T
    _multiply_panels(*lines_of(X), factors, out)
    return np.ascontiguousarray(out[:, : len(vectors)].T)
