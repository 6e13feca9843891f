"""The first layer for sparse rows.

Standardising would fill the zeros in. So the layer is computed for a row of zeros, and then
corrected for each stored entry.
"""

from typing import Any

from clearfit.kernels.compile import inlined, routine
from clearfit.kernels.transpose import transpose
from clearfit.kernels.vectors import lanes, load, pointer, splat, store


@inlined
def add_multiple(target: Any, factor: float, vectors: Any, count: int) -> None:
    for column in range(0, count, lanes(target)):
        store(target, column, load(target, column) + factor * load(vectors, column))


@inlined
def clear(target: Any, count: int) -> None:
    for index in range(0, count, lanes(target)):
        store(target, index, splat(target, 0.0))


@routine
def zero_row_sums(source: Any, layer: Any, weights: Any, base: Any) -> None:
    """The weighted sums of a row of zeros, bias included."""
    matrix = source[0]
    clear(base, layer.stride)
    for column in range(layer.inputs + 1):
        zero = -matrix.centre[column] * matrix.scale[column]
        if zero != 0:
            add_multiple(base, zero, pointer(weights, column * layer.stride), layer.stride)


@routine
def sparse_sums(
    source: Any,
    stride: int,
    weights: Any,
    base: Any,
    rows: Any,
    count: int,
    scratch: Any,
    sums: Any,
    width: int,
) -> None:
    """The weighted sums of `count` rows, given those of a row of zeros in `base`."""
    matrix = source[0]
    for first in range(0, count, lanes(sums)):
        for lane in range(min(lanes(sums), count - first)):
            staged, row = pointer(scratch, lane * stride), rows[first + lane]
            for column in range(0, stride, lanes(sums)):
                store(staged, column, load(base, column))
            for entry in range(matrix.starts[row], matrix.starts[row + 1]):
                column = matrix.columns[entry]
                factor = matrix.values[entry] * matrix.scale[column]
                add_multiple(staged, factor, pointer(weights, column * stride), stride)
        transpose(lanes(sums), stride, scratch, stride, pointer(sums, first), width)


@routine
def add_sparse_gradient(
    source: Any,
    rows: Any,
    count: int,
    turned: Any,
    stride: int,
    top: int,
    tall: int,
    slab: Any,
    totals: Any,
    accumulate: bool,
) -> None:
    """A panel's part of the gradient of `tall` rows of weights. `totals` is scratch for one row."""
    matrix = source[0]
    if not accumulate:
        clear(slab, tall * stride)
    clear(totals, stride)
    for position in range(count):
        deltas = pointer(turned, position * stride)
        add_multiple(totals, 1.0, deltas, stride)
        entry, end = matrix.starts[rows[position]], matrix.starts[rows[position] + 1]
        high = end
        while entry < high:
            middle = (entry + high) >> 1
            if matrix.columns[middle] < top:
                entry = middle + 1
            else:
                high = middle
        while entry < end and matrix.columns[entry] < top + tall:
            column = matrix.columns[entry]
            factor = matrix.values[entry] * matrix.scale[column]
            add_multiple(pointer(slab, (column - top) * stride), factor, deltas, stride)
            entry += 1
    for column in range(top, top + tall):
        zero = -matrix.centre[column] * matrix.scale[column]
        if zero != 0:
            add_multiple(pointer(slab, (column - top) * stride), zero, totals, stride)
