"""The forward pass alone."""

from typing import Any

from clearfit.kernels.compile import kernel
from clearfit.kernels.lookahead import as_queue
from clearfit.kernels.network.forward import activate, enter, forward
from clearfit.kernels.network.records import FROZEN
from clearfit.kernels.vectors import lanes, load_as, pointer, reference, store


@kernel
def predict(
    start: int,
    stop: int,
    source: Any,
    plan: Any,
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
    panel, scratch, weights = (
        pointer(work, 0),
        pointer(work, plan.panel_size),
        pointer(parameters, 0),
    )
    queue, width, last = as_queue(pointer(scratch, plan.queue)), plan.width, layers[len(layers) - 1]
    units, values = last.outputs, pointer(wide, 0)
    matrix, rule, is_sparse = reference(source), reference(FROZEN), source.row_stride == 0
    for first in range(start, stop, width):
        count = min(width, stop - first)
        for row in range(count):
            rows[row] = first + row
        enter(
            matrix,
            layers[0],
            weights,
            pointer(rows, 0),
            count,
            width,
            panel,
            scratch,
            first == start,
        )
        forward(
            layers, weights, panel, scratch, width, is_sparse, rule, 0, queue, plan.is_large > 0
        )
        for index in range(0, units * width, lanes(wide)):
            store(wide, index, load_as(wide, panel, last.sums + index))
        activate(activation, units, width, values, values, pointer(wide, units * width))
        target = pointer(outputs, first * units)
        for unit in range(units):
            for row in range(count):
                target[row * units + unit] = values[unit * width + row]
