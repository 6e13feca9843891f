"""One panel's way back through the layers, and its part of the gradient."""

from typing import Any

from clearfit.kernels.bfloat16 import multiply_as
from clearfit.kernels.compile import inlined, routine
from clearfit.kernels.network.records import slice_of
from clearfit.kernels.transpose import transpose
from clearfit.kernels.vectors import lanes, load, pointer, splat, store, total


@inlined
def add_gradient(
    layer: Any, worker: Any, count: int, top: int, tall: int, slab: Any, accumulate: bool
) -> None:
    """A panel's part of the gradient of some rows of weights: their inputs times the deltas."""
    width, stride = worker.width, layer.stride
    below = (pointer(worker.panel, layer.below + top * width), width, 1)
    turned, shape = (pointer(worker.panel, layer.turned), stride), (tall, stride, count)
    multiply_as(worker.packing, shape, below, turned, (slab, stride), accumulate, worker.queue)


@inlined
def _narrow_gradient(layer: Any, worker: Any, count: int, top: int, end: int, partial: Any) -> None:
    """The same by dot products, for a layer whose few outputs would leave most lanes empty."""
    below, deltas = pointer(worker.panel, layer.below), pointer(worker.shared, layer.deltas)
    width = worker.width
    last = width - lanes(below)
    for output in range(layer.outputs):
        own = pointer(deltas, output * width)
        last_deltas = load(own, last, count - last)
        for unit in range(top, end):
            values = pointer(below, unit * width)
            sums = load(values, last, count - last) * last_deltas
            row = 0
            while row < last:
                sums += load(values, row) * load(own, row)
                row += lanes(below)
            partial[unit * layer.stride + output] = total(sums)


@inlined
def turn_deltas(layer: Any, worker: Any, count: int, first: int, end: int) -> None:
    """Lay these units' deltas out table row by table row, as the gradient's product takes them."""
    deltas, width = pointer(worker.shared, layer.deltas), worker.width
    if layer.stride % lanes(deltas) == 0:
        # The padding of the weights gets a gradient of 0, and so stays 0.
        for index in range(
            end * width, layer.stride * width * (end == layer.outputs), lanes(deltas)
        ):
            store(deltas, index, splat(deltas, 0.0))
        turned = pointer(worker.panel, layer.turned + first)
        transpose(end - first, count, pointer(deltas, first * width), width, turned, layer.stride)


@routine
def backward(layers: Any, start: int, stop: int, worker: Any, count: int) -> None:
    """From the turned deltas of layer `stop` − 1, go back through the layers down to `start`."""
    width, scratch = worker.width, worker.scratch
    for number in range(stop - 1, start - 1, -1):
        layer = layers[number]
        first, end = slice_of(layer.inputs + 1, worker)
        if layer.stride % lanes(scratch):
            _narrow_gradient(layer, worker, count, first, end, pointer(worker.panel, layer.partial))
        elif layer.partial >= 0:
            partial = pointer(worker.panel, layer.partial + first * layer.stride)
            add_gradient(layer, worker, count, first, end - first, partial, False)
        end = min(end, layer.inputs)
        if number > 0 and first < end:
            weights = (
                pointer(worker.weights, layer.weights + first * layer.stride),
                layer.stride,
                1,
            )
            shape, deltas = (
                (end - first, width, layer.outputs),
                pointer(worker.shared, layer.deltas),
            )
            multiply_as(
                worker.packing,
                shape,
                weights,
                (deltas, width),
                (scratch, width),
                False,
                worker.queue,
            )
            earlier = pointer(worker.shared, layers[number - 1].deltas + first * width)
            for index in range(0, (end - first) * width, lanes(earlier)):
                store(earlier, index, load(earlier, index) * load(scratch, index))
            turn_deltas(layers[number - 1], worker, count, first, end)
