"""Applies penalty, weight decay, the optimiser and averaging in one pass over a slab of weights."""

from typing import Any

import numpy as np

from clearfit.kernels.compile import inlined, routine
from clearfit.kernels.network.records import ADAM
from clearfit.kernels.vectors import lane_numbers, lanes, load, pointer, splat, store, total
from clearfit.maths.penalties import L1, L2


@inlined
def step(
    rule: Any,
    weights: Any,
    state: Any,
    size: int,
    index: int,
    weight: Any,
    gradient: Any,
    rate: float,
) -> None:
    """Update one vector of weights. Its two moments and its average lie `size` apart in `state`."""
    first = load(state, index)
    if rule.kind == ADAM:
        weight, first, second = rule.adam.step(
            weight, gradient, first, load(state, size + index), rate
        )
        store(state, size + index, second)
    else:
        weight, first, _ = rule.momentum.step(weight, gradient, first, first, rate)
    store(state, index, first)
    store(weights, index, weight)
    if rule.averaging > 0:
        average = load(state, 2 * size + index)
        store(state, 2 * size + index, weight + rule.averaging * (average - weight))


@routine
def update(task: Any, rules: Any, turn: Any, layer: Any, top: int, tall: int, slab: Any) -> float:
    """Update `tall` rows of weights, from row `top`. Returns their penalty from before."""
    rule, offset, size = rules[0], layer.weights + top * layer.stride, len(task[0].parameters)
    weights, state = pointer(task[0].parameters, offset), pointer(task[0].state, offset)
    rate, decay, penalties = turn.corrected_rate, turn.rate * rule.weight_decay, splat(weights, 0.0)
    before_biases, count = min(tall, layer.inputs - top) * layer.stride, tall * layer.stride
    index = 0
    # Biases are neither penalised nor decayed. So go through whole vectors of weights, then
    # perhaps one that holds both kinds, then the biases.
    while index < count:
        left = before_biases - index
        end = count if left <= 0 else index + max(1, left // lanes(weights)) * lanes(weights)
        is_weight = np.where(lane_numbers(weights) < left, splat(weights, 1.0), 0.0)
        l1, l2, kept = (
            L1(is_weight * rule.l1),
            L2(is_weight * turn.l2),
            1.0 - is_weight * decay,
        )
        while index < end:
            weight = load(weights, index)
            gradient = load(slab, index) + l2.gradient(weight)
            penalties += l2.value(weight)
            if rule.l1 > 0:
                gradient += l1.gradient(weight)
                penalties += l1.value(weight)
            step(rule, weights, state, size, index, weight * kept, gradient, rate)
            index += lanes(weights)
    return total(penalties)
