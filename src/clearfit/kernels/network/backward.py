"""One panel's way back through the layers, and its part of the gradient."""

from typing import Any

from clearfit.kernels.compile import inlined, routine
from clearfit.kernels.product import multiply_ahead
from clearfit.kernels.transpose import transpose
from clearfit.kernels.vectors import lanes, load, pointer, splat, store, total


@inlined
def add_gradient(
    layer: Any,
    panel: Any,
    count: int,
    width: int,
    top: int,
    tall: int,
    slab: Any,
    accumulate: bool,
    queue: Any,
) -> None:
    """A panel's part of the gradient of some rows of weights: their inputs times the deltas."""
    below, turned = pointer(panel, layer.below + top * width), pointer(panel, layer.turned)
    stride = layer.stride
    multiply_ahead(
        tall, stride, count, below, width, 1, turned, stride, slab, stride, accumulate, queue
    )


@inlined
def _narrow_gradient(
    layer: Any, below: Any, deltas: Any, count: int, width: int, partial: Any
) -> None:
    """The same by dot products, for a layer whose few outputs would leave most lanes empty."""
    last = width - lanes(below)
    for output in range(layer.outputs):
        own = pointer(deltas, output * width)
        last_deltas = load(own, last, count - last)
        for unit in range(layer.inputs + 1):
            values = pointer(below, unit * width)
            sums = load(values, last, count - last) * last_deltas
            row = 0
            while row < last:
                sums += load(values, row) * load(own, row)
                row += lanes(below)
            partial[unit * layer.stride + output] = total(sums)


@routine
def backward(
    layers: Any, parameters: Any, panel: Any, scratch: Any, count: int, width: int, queue: Any
) -> None:
    """From the last layer's deltas, find those of the others and lay all out for the gradient."""
    for number in range(len(layers) - 1, -1, -1):
        layer = layers[number]
        deltas, partial = pointer(scratch, layer.deltas), pointer(panel, layer.partial)
        if layer.stride % lanes(panel):
            _narrow_gradient(layer, pointer(panel, layer.below), deltas, count, width, partial)
        else:
            # The padding of the weights gets a gradient of 0, and so stays 0.
            for index in range(layer.outputs * width, layer.stride * width, lanes(deltas)):
                store(deltas, index, splat(deltas, 0.0))
            transpose(
                layer.outputs, count, deltas, width, pointer(panel, layer.turned), layer.stride
            )
            if layer.partial >= 0:
                add_gradient(layer, panel, count, width, 0, layer.inputs + 1, partial, False, queue)
        if number > 0:
            weights, stride = pointer(parameters, layer.weights), layer.stride
            multiply_ahead(
                layer.inputs,
                width,
                layer.outputs,
                weights,
                stride,
                1,
                deltas,
                width,
                scratch,
                width,
                False,
                queue,
            )
            earlier = pointer(scratch, layers[number - 1].deltas)
            for index in range(0, layer.inputs * width, lanes(earlier)):
                store(earlier, index, load(earlier, index) * load(scratch, index))
