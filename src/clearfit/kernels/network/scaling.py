"""Column statistics for standardising."""

from typing import Any

import numpy as np

from clearfit.kernels.compile import kernel
from clearfit.kernels.vectors import lanes, load, load_as, store

_ROWS_AT_ONCE = 16


@kernel
def add_column_sums(
    source: Any, weights: Any, start: int, stop: int, sums: Any, squares: Any
) -> None:
    """Add up w·z and w·z² by column over dense rows, for z = (x − centre)·scale."""
    columns = len(sums)
    for first in range(start, stop, _ROWS_AT_ONCE):
        for column in range(0, columns, lanes(sums)):
            left = columns - column
            centre, scale = load(source.centre, column), load(source.scale, column)
            plain, squared = load(sums, column, left), load(squares, column, left)
            for row in range(first, min(first + _ROWS_AT_ONCE, stop)):
                x = load_as(np.float64, source.values, row * source.row_stride + column, left)
                z = (x - centre) * scale
                weighted = z * (weights[row] if len(weights) else 1.0)
                plain += weighted
                squared += weighted * z
            store(sums, column, plain, left)
            store(squares, column, squared, left)
