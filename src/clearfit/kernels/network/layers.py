"""One panel's way forward through the layers, and back."""

from typing import Any

import numpy as np

from clearfit.kernels.compile import inlined, routine
from clearfit.kernels.formulas import one_of
from clearfit.kernels.network.records import ELEMENT_WISE, SOFTMAX
from clearfit.kernels.product import multiply
from clearfit.kernels.random import mix, uniform
from clearfit.kernels.softmax import softmax
from clearfit.kernels.transpose import transpose
from clearfit.kernels.vectors import lanes, load, pointer, splat, store

_value_and_slope = one_of(list(ELEMENT_WISE.values()), lambda f, z: (f.value(z), f.slope(z)))


@routine
def activate(
    activation: int, units: int, count: int, width: int, sums: Any, values: Any, slopes: Any
) -> None:
    """Store each unit's value and slope. Softmax has no slopes: its loss sees to that."""
    if activation == SOFTMAX:
        for row in range(0, count, lanes(sums)):
            softmax(pointer(sums, row), pointer(values, row), units, width)
    else:
        # One flat loop, spare lanes included, unless most of the panel is spare.
        step = lanes(sums) if count > lanes(sums) else width
        for index in range(0, units * width, step):
            value, slope = _value_and_slope(activation, (load(sums, index),))
            store(slopes, index, slope)
            store(values, index, value)


@inlined
def _drop(
    rule: Any, key: int, position: int, units: int, width: int, values: Any, slopes: Any
) -> None:
    boost = 1.0 / (1.0 - rule.dropout)
    for unit in range(units):
        unit_key = mix(key, unit)
        for row in range(0, width, lanes(values)):
            dice = uniform(values, unit_key, rule.rows_seen + position + row)
            kept = np.where(dice < rule.dropout, 0.0, splat(values, boost))
            index = unit * width + row
            store(values, index, load(values, index) * kept)
            store(slopes, index, load(slopes, index) * kept)


@routine
def forward(
    layers: Any,
    parameters: Any,
    panel: Any,
    scratch: Any,
    count: int,
    width: int,
    first_is_summed: bool,
    rule: Any,
    position: int,
) -> None:
    """Fill in every layer's weighted sums, and the values and slopes of all but the last."""
    for number in range(len(layers)):
        layer = layers[number]
        sums, values = pointer(panel, layer.sums), pointer(panel, layer.above)
        if number > 0 or not first_is_summed:
            weights, below = pointer(parameters, layer.weights), pointer(panel, layer.below)
            depth = layer.inputs + 1
            multiply(
                layer.outputs,
                count,
                depth,
                weights,
                1,
                layer.stride,
                below,
                width,
                sums,
                width,
                False,
            )
        if number < len(layers) - 1:
            slopes = pointer(scratch, layer.deltas)
            activate(layer.activation, layer.outputs, count, width, sums, values, slopes)
            if rule.dropout > 0:
                key = mix(rule.dropout_key, number)
                _drop(rule, key, position, layer.outputs, width, values, slopes)
            for row in range(0, width, lanes(values)):
                store(values, layer.outputs * width + row, splat(values, 1.0))


@routine
def backward(
    layers: Any, parameters: Any, panel: Any, scratch: Any, count: int, width: int
) -> None:
    """From the last layer's deltas, find those of the others and lay all out for the gradient."""
    for number in range(len(layers) - 1, -1, -1):
        layer = layers[number]
        deltas, turned = pointer(scratch, layer.deltas), pointer(panel, layer.turned)
        transpose(layer.outputs, count, deltas, width, turned, layer.stride)
        if layer.partial >= 0:
            partial = pointer(panel, layer.partial)
            add_gradient(layer, panel, count, width, 0, layer.inputs + 1, partial, False)
        if number > 0:
            weights = pointer(parameters, layer.weights)
            multiply(
                layer.inputs,
                count,
                layer.outputs,
                weights,
                layer.stride,
                1,
                deltas,
                width,
                scratch,
                width,
                False,
            )
            slopes = pointer(scratch, layers[number - 1].deltas)
            for index in range(0, layer.inputs * width, lanes(slopes)):
                store(slopes, index, load(slopes, index) * load(scratch, index))


@inlined
def add_gradient(
    layer: Any,
    panel: Any,
    count: int,
    width: int,
    first: int,
    rows: int,
    slab: Any,
    accumulate: bool,
) -> None:
    """A panel's part of the gradient of some rows of weights: their inputs times the deltas."""
    below, turned = pointer(panel, layer.below + first * width), pointer(panel, layer.turned)
    stride = layer.stride
    multiply(rows, stride, count, below, width, 1, turned, stride, slab, stride, accumulate)
