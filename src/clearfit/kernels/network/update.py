"""Applies penalty, weight decay, the optimiser and averaging in one pass over a slab of weights."""

from typing import Any

from clearfit.kernels.compile import routine
from clearfit.kernels.network.records import ADAM
from clearfit.kernels.vectors import lanes, load, pointer, splat, store, total
from clearfit.maths.penalties import Penalty


@routine
def update(
    rule: Any, turn: Any, layer: Any, top: int, tall: int, slab: Any, parameters: Any, state: Any
) -> float:
    """Update `tall` rows of weights, from row `top`. Returns their penalty from before.

    The rows of `state` are the first moments, the second moments and the moving averages.
    """
    offset, size = layer.weights + top * layer.stride, len(parameters)
    weights, firsts = pointer(parameters, offset), pointer(state, offset)
    seconds, averages = pointer(firsts, size), pointer(firsts, 2 * size)
    penalty, shrink, rate = Penalty(rule.l1, turn.l2), turn.shrink, turn.rate
    penalties = splat(weights, 0.0)
    start, end = 0, min(tall, layer.inputs - top) * layer.stride
    while start < tall * layer.stride:
        for index in range(start, end, lanes(weights)):
            weight, first = load(weights, index), load(firsts, index)
            penalties += penalty.value(weight)
            slope = load(slab, index) + penalty.slope(weight)
            weight *= shrink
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
        # What is left is the row of biases, which is neither penalised nor decayed.
        start, end, penalty, shrink = end, tall * layer.stride, Penalty(0.0, 0.0), 1.0
    return total(penalties)
