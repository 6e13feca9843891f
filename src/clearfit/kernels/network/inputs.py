"""Brings table rows into a panel, standardising them on the way so that X is never copied."""

from typing import Any

import numpy as np

from clearfit.kernels.compile import inlined, routine
from clearfit.kernels.transpose import transpose
from clearfit.kernels.vectors import lanes, load, load_as, pointer, splat, store


@routine
def gather_dense(
    source: Any, columns: int, rows: Any, count: int, scratch: Any, units: Any, width: int
) -> None:
    """Standardise `count` rows into `units`, followed by the unit that is always 1."""
    stride = (columns // lanes(units) + 1) * lanes(units)
    values, row_stride = pointer(source[0].values, 0), source[0].row_stride
    centres, scales = source[0].centre, source[0].scale
    for first in range(0, count, lanes(units)):
        filled = min(lanes(units), count - first)
        # The 0 that is read past the last column comes out as the 1.
        for column in range(0, columns + 1, lanes(centres)):
            centre, scale, left = load(centres, column), load(scales, column), columns - column
            for lane in range(filled):
                x = load_as(np.float64, values, rows[first + lane] * row_stride + column, left)
                store(scratch, lane * stride + column, (x - centre) * scale)
        transpose(lanes(units), stride, scratch, stride, pointer(units, first), width)


@inlined
def gather_targets(
    targets: Any, rows: Any, count: int, scale: float, units: Any, width: int
) -> None:
    """Lay out the weights times `scale` as one unit (0 in spare lanes), and then the targets."""
    columns = targets.values.shape[1]
    values, weights = pointer(targets.values, 0), pointer(targets.weights, 0)
    store(units, (count - 1) // lanes(units) * lanes(units), splat(units, 0.0))
    for position in range(count):
        # Scaled in float64, since the weights may be in units beyond the range of float32.
        units[position] = weights[rows[position]] * scale if len(targets.weights) else scale
    for column in range(columns):
        for position in range(count):
            units[(column + 1) * width + position] = values[rows[position] * columns + column]


@inlined
def add_offsets(offsets: Any, rows: Any, count: int, scores: Any, width: int) -> None:
    for unit in range(offsets.shape[1]):
        for position in range(count):
            scores[unit * width + position] += offsets[rows[position], unit]
