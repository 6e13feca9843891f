"""The forward pass alone."""

from typing import Any

from clearfit.kernels.compile import inlined, kernel
from clearfit.kernels.network.inputs import gather_dense, sparse_sums
from clearfit.kernels.network.layers import activate, forward
from clearfit.kernels.network.records import FROZEN
from clearfit.kernels.vectors import lanes, load_as, pointer, store


@inlined
def enter(
    source: Any,
    zero_row: Any,
    layer: Any,
    parameters: Any,
    rows: Any,
    count: int,
    known: int,
    panel: Any,
    scratch: Any,
    width: int,
) -> None:
    """Dense rows become the first layer's inputs; sparse ones go straight to its sums."""
    if source.row_stride == 0:
        sums = pointer(panel, layer.sums)
        sparse_sums(source, layer, parameters, zero_row, rows, count, scratch, sums, width)
    else:
        below = pointer(panel, layer.below)
        gather_dense(source, layer.inputs, rows, count, known, scratch, below, width)


@kernel
def predict(
    start: int,
    stop: int,
    source: Any,
    zero_row: Any,
    width: int,
    panel_size: int,
    layers: Any,
    activation: int,
    parameters: Any,
    work: Any,
    rows: Any,
    wide: Any,
    outputs: Any,
) -> None:
    """Write rows `start` to `stop` of `outputs`.

    The last activation is applied in float64, in `wide`, so that small probabilities survive.
    """
    panel, scratch, weights = pointer(work, 0), pointer(work, panel_size), pointer(parameters, 0)
    last = layers[len(layers) - 1]
    units, values = last.outputs, pointer(wide, 0)
    for first in range(start, stop, width):
        count = min(width, stop - first)
        for row in range(count):
            rows[row] = first + row
        enter(
            source,
            pointer(zero_row, 0),
            layers[0],
            weights,
            pointer(rows, 0),
            count,
            0,
            panel,
            scratch,
            width,
        )
        forward(layers, weights, panel, scratch, count, width, source.row_stride == 0, FROZEN, 0)
        for index in range(0, units * width, lanes(wide)):
            store(wide, index, load_as(wide, panel, last.sums + index))
        activate(activation, units, count, width, values, values, pointer(wide, units * width))
        target = pointer(outputs, first * units)
        for unit in range(units):
            for row in range(count):
                target[row * units + unit] = values[unit * width + row]
