"""Brings table rows into a panel, standardising them on the way so that X is never copied."""

from typing import Any

import numpy as np

from clearfit.kernels.compile import inlined, routine
from clearfit.kernels.product import multiply
from clearfit.kernels.transpose import transpose
from clearfit.kernels.vectors import lanes, load, load_as, pointer, prefetch, splat, store

_ROWS_AHEAD = 8
_LINES_AHEAD = 8


@routine
def gather_dense(
    source: Any,
    columns: int,
    rows: Any,
    count: int,
    known: int,
    scratch: Any,
    units: Any,
    width: int,
) -> None:
    """Standardise `count` rows into `units`. `rows` holds `known` row numbers, to prefetch by."""
    stride = (columns // lanes(units) + 1) * lanes(units)
    step = lanes(np.float64)
    whole = columns - columns % step
    for first in range(0, count, lanes(units)):
        for lane in range(min(lanes(units), count - first)):
            if first + lane + _ROWS_AHEAD < known:
                ahead = pointer(source.values, rows[first + lane + _ROWS_AHEAD] * source.row_stride)
                for column in range(0, min(columns + 15, 16 * _LINES_AHEAD), 16):
                    prefetch(ahead, column)
            row = pointer(source.values, rows[first + lane] * source.row_stride)
            staged = pointer(scratch, lane * stride)
            for column in range(0, whole, step):
                _standardise(source, load_as(np.float64, row, column), column, staged)
            # The 0 that is read past the last column comes out as the bias's 1.
            _standardise(source, load_as(np.float64, row, whole, columns - whole), whole, staged)
        transpose(lanes(units), stride, scratch, stride, pointer(units, first), width)


@inlined
def _standardise(source: Any, vector: Any, column: int, staged: Any) -> None:
    store(staged, column, (vector - load(source.centre, column)) * load(source.scale, column))


@inlined
def _add_multiple(target: Any, factor: float, vectors: Any, count: int) -> None:
    for column in range(0, count, lanes(target)):
        store(target, column, load(target, column) + factor * load(vectors, column))


@routine
def sparse_sums(
    source: Any,
    layer: Any,
    weights: Any,
    zero_row: Any,
    rows: Any,
    count: int,
    scratch: Any,
    sums: Any,
    width: int,
) -> None:
    """The first layer's weighted sums: those of a row of zeros, corrected entry by entry."""
    stride = layer.stride
    base = pointer(scratch, lanes(sums) * stride)
    multiply(1, stride, layer.inputs + 1, zero_row, 0, 1, weights, stride, base, stride, False)
    for first in range(0, count, lanes(sums)):
        for lane in range(min(lanes(sums), count - first)):
            staged = pointer(scratch, lane * stride)
            for column in range(0, stride, lanes(sums)):
                store(staged, column, load(base, column))
            row = rows[first + lane]
            for entry in range(source.starts[row], source.starts[row + 1]):
                column = source.columns[entry]
                factor = source.values[entry] * source.scale[column]
                _add_multiple(staged, factor, pointer(weights, column * stride), stride)
        transpose(lanes(sums), stride, scratch, stride, pointer(sums, first), width)


@routine
def add_sparse_gradient(
    source: Any, rows: Any, count: int, turned: Any, stride: int, first: int, last: int, slab: Any
) -> None:
    """Add what the stored entries in columns `first` to `last` contribute to a slab's gradient."""
    for position in range(count):
        entry, end = source.starts[rows[position]], source.starts[rows[position] + 1]
        high = end
        while entry < high:
            middle = (entry + high) >> 1
            if source.columns[middle] < first:
                entry = middle + 1
            else:
                high = middle
        while entry < end and source.columns[entry] < last:
            column = source.columns[entry]
            factor = source.values[entry] * source.scale[column]
            target = pointer(slab, (column - first) * stride)
            _add_multiple(target, factor, pointer(turned, position * stride), stride)
            entry += 1


@inlined
def gather_goal(goal: Any, rows: Any, count: int, units: Any, width: int) -> None:
    """Lay out the rows' weights as one unit (0 in spare lanes), then their targets."""
    columns = goal.targets.shape[1]
    targets = pointer(goal.targets, 0)
    store(units, (count - 1) // lanes(units) * lanes(units), splat(units, 0.0))
    for position in range(count):
        row = rows[position]
        units[position] = goal.weights[row] if len(goal.weights) else 1.0
        for column in range(columns):
            units[(column + 1) * width + position] = targets[row * columns + column]
