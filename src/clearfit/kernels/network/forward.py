"""One panel's way forward through the layers."""

from typing import Any

import numpy as np

from clearfit.kernels.compile import inlined, routine
from clearfit.kernels.formulas import one_of
from clearfit.kernels.lookahead import expect, forget
from clearfit.kernels.network.inputs import gather_dense
from clearfit.kernels.network.lookup import lookup_sums
from clearfit.kernels.network.records import EVERYTHING, LOOKED_UP, SOFTMAX
from clearfit.kernels.network.sparse import sparse_sums, zero_row_sums
from clearfit.kernels.product import multiply_ahead
from clearfit.kernels.random import mix, uniform
from clearfit.kernels.softmax import softmax
from clearfit.kernels.vectors import lanes, load, pointer, splat, store
from clearfit.maths.activations import ELEMENT_WISE

# This many units of a panel stay in the level 1 cache while their weights stream by.
_BLOCK = 128

_value_and_gradient = one_of(list(ELEMENT_WISE.values()), lambda f, z: (f.value(z), f.gradient(z)))


@routine
def activate(
    activation: int, units: int, width: int, sums: Any, values: Any, gradients: Any
) -> None:
    """Store each unit's value and gradient. Softmax has no gradients: its loss sees to that."""
    if activation == SOFTMAX:
        for row in range(0, width, lanes(sums)):
            softmax(pointer(sums, row), pointer(values, row), units, width)
    else:
        for index in range(0, units * width, lanes(sums)):
            value, gradient = _value_and_gradient(activation, (load(sums, index),))
            store(gradients, index, gradient)
            store(values, index, value)


@inlined
def _drop(
    rule: Any, number: int, position: int, units: int, width: int, values: Any, gradients: Any
) -> None:
    boost, key = 1.0 / (1.0 - rule.dropout), mix(rule.dropout_key, number)
    for unit in range(units):
        unit_key = mix(key, unit)
        for row in range(0, width, lanes(values)):
            dice = uniform(values, unit_key, rule.rows_seen + position + row)
            kept = np.where(dice < rule.dropout, 0.0, splat(values, boost))
            index = unit * width + row
            store(values, index, load(values, index) * kept)
            store(gradients, index, load(gradients, index) * kept)


@routine
def enter(
    inputs: Any,
    layer: Any,
    parameters: Any,
    rows: Any,
    count: int,
    width: int,
    panel: Any,
    scratch: Any,
    is_first: bool,
) -> None:
    """Dense rows become the first layer's inputs; sparse ones go straight to its sums.

    `inputs` are the source, the looked-up features and their table of weights.
    `is_first` says that the weights have changed since this scratch last saw a panel.
    """
    (source, lookups, table), sums = inputs, pointer(panel, layer.sums)
    if layer.given == LOOKED_UP:
        lookup_sums(lookups, table, layer.stride, rows, count, scratch, sums, width)
    if layer.given != EVERYTHING:
        gather_dense(source, layer.inputs, rows, count, scratch, pointer(panel, layer.below), width)
    else:
        base = pointer(scratch, layer.zero_sums)
        if is_first:
            zero_row_sums(source, layer, parameters, base)
        sparse_sums(source, layer.stride, parameters, base, rows, count, scratch, sums, width)


@routine
def forward(
    layers: Any,
    parameters: Any,
    panel: Any,
    scratch: Any,
    width: int,
    rule: Any,
    position: int,
    queue: Any,
    fetch_weights: bool,
) -> None:
    """Fill in every layer's weighted sums, and the values and gradients of all but the last."""
    for number in range(len(layers)):
        layer = layers[number]
        sums, values, stride = pointer(panel, layer.sums), pointer(panel, layer.above), layer.stride
        top = layer.inputs + 1 if layer.given == EVERYTHING else 0
        while top <= layer.inputs:
            left = layer.inputs + 1 - top
            depth = left if left < _BLOCK + _BLOCK // 4 else _BLOCK
            weights = pointer(parameters, layer.weights + top * stride)
            if fetch_weights:
                # The next block follows in memory, also where it is the next layer's.
                ahead = layers[number + 1] if depth == left and number + 1 < len(layers) else layer
                size = min(_BLOCK + 1, ahead.inputs + 1) * ahead.stride
                forget(queue)
                expect(queue, pointer(weights, depth * stride), size)
            below = pointer(panel, layer.below + top * width)
            multiply_ahead(
                layer.outputs,
                width,
                depth,
                weights,
                1,
                stride,
                below,
                width,
                sums,
                width,
                top > 0 or layer.given == LOOKED_UP,
                queue,
            )
            top += depth
        if number < len(layers) - 1:
            gradients = pointer(scratch, layer.deltas)
            activate(layer.activation, layer.outputs, width, sums, values, gradients)
            if rule[0].dropout > 0:
                _drop(rule[0], number, position, layer.outputs, width, values, gradients)
            for row in range(0, width, lanes(values)):
                store(values, layer.outputs * width + row, splat(values, 1.0))
