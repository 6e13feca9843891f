"""One panel's way forward through the layers."""

from typing import Any

import numpy as np

from clearfit.kernels.bfloat16 import multiply_as
from clearfit.kernels.compile import inlined, routine
from clearfit.kernels.formulas import one_of
from clearfit.kernels.lookahead import expect, forget
from clearfit.kernels.network.inputs import gather_dense
from clearfit.kernels.network.lookup import lookup_sums
from clearfit.kernels.network.records import EVERYTHING, LOOKED_UP, SOFTMAX, panel_rows, slice_of
from clearfit.kernels.network.sparse import sparse_sums, zero_row_sums
from clearfit.kernels.random import mix, uniform
from clearfit.kernels.softmax import softmax
from clearfit.kernels.vectors import lanes, load, pointer, prefetch, splat, store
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
    rule: Any, number: int, position: int, units: Any, width: int, values: Any, gradients: Any
) -> None:
    boost, key = 1.0 / (1.0 - rule.dropout), mix(rule.dropout_key, number)
    for unit in units:
        unit_key = mix(key, unit)
        for row in range(0, width, lanes(values)):
            dice = uniform(values, unit_key, rule.rows_seen + position + row)
            kept = np.where(dice < rule.dropout, 0.0, splat(values, boost))
            index = unit * width + row
            store(values, index, load(values, index) * kept)
            store(gradients, index, load(gradients, index) * kept)


@routine
def enter(inputs: Any, layer: Any, worker: Any, rows: Any, count: int, is_first: bool) -> None:
    """Dense rows become the first layer's inputs; sparse ones go straight to its sums.

    `inputs` are the source, the looked-up features and their table of weights. `is_first` says
    that the weights have changed since this scratch last saw a panel. Slices share out the rows.
    """
    (source, lookups, table), (weights, panel, width, _, scratch, _, _, part, parts) = (
        inputs,
        worker,
    )
    first, count, _ = panel_rows(count, part, parts, lanes(panel))
    rows, sums = pointer(rows, first), pointer(panel, layer.sums + first)
    if layer.given == LOOKED_UP:
        lookup_sums(lookups, table, layer.stride, rows, count, scratch, sums, width)
    if layer.given != EVERYTHING:
        below = pointer(panel, layer.below + first)
        gather_dense(source, layer.inputs, rows, count, scratch, below, width)
    elif count > 0:
        base = pointer(scratch, layer.zero_sums)
        if is_first:
            zero_row_sums(source, layer, weights, base)
        sparse_sums(source, layer.stride, weights, base, rows, count, scratch, sums, width)


@inlined
def _weighted_sums(
    layers: Any, number: int, worker: Any, first: int, end: int, fetch: bool
) -> None:
    layer, width, queue = layers[number], worker.width, worker.queue
    stride, top = layer.stride, layer.inputs + 1 if layer.given == EVERYTHING else 0
    while top <= layer.inputs:
        left = layer.inputs + 1 - top
        depth = left if left < _BLOCK + _BLOCK // 4 else _BLOCK
        weights = pointer(worker.weights, layer.weights + top * stride + first)
        if worker.slices > 1:
            # Other cores have just updated these, and the hardware does not see a stride coming.
            for row in range(depth):
                for unit in range(0, end - first, lanes(weights)):
                    prefetch(weights, row * stride + unit)
        elif fetch:
            # The next block follows in memory, also where it is the next layer's.
            ahead = layers[number + 1] if depth == left and number + 1 < len(layers) else layer
            forget(queue)
            size = min(_BLOCK + 1, ahead.inputs + 1) * ahead.stride
            expect(queue, pointer(weights, depth * stride), size)
        below = (pointer(worker.panel, layer.below + top * width), width)
        sums = (pointer(worker.panel, layer.sums + first * width), width)
        shape, resumes = (end - first, width, depth), top > 0 or layer.given == LOOKED_UP
        multiply_as(worker.packing, shape, (weights, 1, stride), below, sums, resumes, queue)
        top += depth


@routine
def forward(
    layers: Any, start: int, stop: int, worker: Any, rule: Any, position: int, fetch_weights: bool
) -> None:
    """Fill in these layers' weighted sums, and the values and gradients of all but the last."""
    panel, width = worker.panel, worker.width
    for number in range(start, stop):
        layer = layers[number]
        first, end = slice_of(layer.outputs, worker)
        if first >= end:
            continue
        _weighted_sums(layers, number, worker, first, end, fetch_weights)
        if number < len(layers) - 1:
            values, gradients = pointer(panel, layer.above), pointer(worker.shared, layer.deltas)
            at = first * width
            sums = pointer(panel, layer.sums + at)
            activate(
                layer.activation,
                end - first,
                width,
                sums,
                pointer(values, at),
                pointer(gradients, at),
            )
            if rule[0].dropout > 0:
                _drop(rule[0], number, position, range(first, end), width, values, gradients)
            for row in range(0, width if end == layer.outputs else 0, lanes(values)):
                store(values, end * width + row, splat(values, 1.0))
