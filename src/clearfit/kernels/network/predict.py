"""Passes that train nothing: forward to the outputs, and back to the first layer's sums.

`network` is the layout, the layers, the parameters, the workspace and room for a panel's rows.
"""

from typing import Any

from clearfit.kernels.compile import inlined, kernel
from clearfit.kernels.lookahead import as_queue
from clearfit.kernels.network.backward import backward, turn_deltas
from clearfit.kernels.network.forward import activate, enter, forward
from clearfit.kernels.network.records import FROZEN, Worker
from clearfit.kernels.vectors import lanes, load_as, pointer, reference, store


@inlined
def _worker(network: Any) -> Any:
    layout, _, parameters, work, _ = network
    weights, scratch = pointer(parameters, 0), pointer(work, layout.panel_size)
    queue = as_queue(pointer(scratch, layout.queue))
    return Worker(weights, pointer(work, 0), layout.width, scratch, scratch, queue, None, 0, 1)


@inlined
def _forward_rows(
    network: Any, source: Any, lookups: Any, first: int, count: int, is_first: bool
) -> None:
    (layout, layers, parameters, _, rows), worker = network, _worker(network)
    for row in range(count):
        rows[row] = first + row
    inputs = (source, lookups, pointer(parameters, layout.table))
    enter(inputs, layers[0], worker, pointer(rows, 0), count, is_first)
    forward(layers, 0, len(layers), worker, reference(FROZEN), 0, layout.is_large > 0)


@kernel
def predict(
    start: int,
    stop: int,
    network: Any,
    source: Any,
    lookups: Any,
    activation: int,
    wide: Any,
    outputs: Any,
) -> None:
    """Write rows `start` to `stop` of `outputs`.

    The last activation is applied in float64, in `wide`, so that small probabilities survive.
    """
    layout, layers, _, work, _ = network
    width, last = layout.width, layers[len(layers) - 1]
    units, values = last.outputs, pointer(wide, 0)
    for first in range(start, stop, width):
        count = min(width, stop - first)
        _forward_rows(network, reference(source), reference(lookups), first, count, first == start)
        for index in range(0, units * width, lanes(wide)):
            store(wide, index, load_as(wide, work, last.sums + index))
        activate(activation, units, width, values, values, pointer(wide, units * width))
        target = pointer(outputs, first * units)
        for unit in range(units):
            for row in range(count):
                target[row * units + unit] = values[unit * width + row]


@kernel
def pull_back(
    start: int, stop: int, network: Any, source: Any, lookups: Any, seeds: Any, deltas: Any
) -> None:
    """Rows `start` to `stop` of the first layer's deltas, where `seeds` are those of the last."""
    layers, worker = network[1], _worker(network)
    panel, scratch, width, last = (
        worker.panel,
        worker.scratch,
        worker.width,
        layers[len(layers) - 1],
    )
    for first in range(start, stop, width):
        count = min(width, stop - first)
        _forward_rows(network, reference(source), reference(lookups), first, count, first == start)
        for unit in range(last.outputs):
            for row in range(count):
                scratch[last.deltas + unit * width + row] = seeds[first + row, unit]
        turn_deltas(last, worker, count, 0, last.outputs)
        backward(layers, 1, len(layers), worker, count)
        for row in range(count):
            for unit in range(deltas.shape[1]):
                deltas[first + row, unit] = panel[layers[0].turned + row * layers[0].stride + unit]
