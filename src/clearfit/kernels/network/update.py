"""Applies penalty, weight decay, the optimiser and averaging in one pass over a slab of weights."""

from typing import Any

import numpy as np

from clearfit.kernels.compile import routine
from clearfit.kernels.network.records import ADAM
from clearfit.kernels.vectors import lane_numbers, lanes, load, pointer, splat, store, total
from clearfit.maths.penalties import L1, L2


@routine
def update(job: Any, rules: Any, turn: Any, layer: Any, top: int, tall: int, slab: Any) -> float:
    """Update `tall` rows of weights, from row `top`. Returns their penalty from before."""
    rule, offset, size = rules[0], layer.weights + top * layer.stride, len(job[0].parameters)
    weights, firsts = pointer(job[0].parameters, offset), pointer(job[0].state, offset)
    seconds, averages = pointer(firsts, size), pointer(firsts, 2 * size)
    rate, penalties = turn.rate, splat(weights, 0.0)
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
            1.0 - is_weight * turn.decay,
        )
        while index < end:
            weight, first = load(weights, index), load(firsts, index)
            slope = load(slab, index) + l2.gradient(weight)
            penalties += l2.value(weight)
            if rule.l1 > 0:
                slope += l1.gradient(weight)
                penalties += l1.value(weight)
            weight *= kept
            if rule.kind == ADAM:
                second = load(seconds, index)
                weight, first, second = rule.adam.step(weight, slope, first, second, rate)
                store(seconds, index, second)
            else:
                weight, first, _ = rule.momentum.step(weight, slope, first, first, rate)
            store(firsts, index, first)
            store(weights, index, weight)
            if rule.averaging > 0:
                store(averages, index, weight + rule.averaging * (load(averages, index) - weight))
            index += lanes(weights)
    return total(penalties)
