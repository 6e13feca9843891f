"""The weighted sum of several networks' scores, for one row or many.

Values lie row by row here, unlike in training: a vector holds neighbouring units. So one row fills
the lanes as well as many do, and every network reads the inputs where they are.
"""

from typing import Any

import numpy as np

from clearfit.kernels.compile import inlined, kernel, routine
from clearfit.kernels.formulas import one_of
from clearfit.kernels.network.lookup import add_looked_up
from clearfit.kernels.product import multiply
from clearfit.kernels.vectors import lanes, load, pointer, store
from clearfit.maths.activations import ELEMENT_WISE

# Whole tiles of 6 rows and of 8 alike, whose values stay in the level 1 cache.
BLOCK_ROWS = 48

# The layers of all the networks, one network after another.
STAGE = np.dtype(
    [
        ("inputs", np.intp),
        ("stride", np.intp),  # outputs, rounded up to whole vectors
        ("weights", np.intp),  # offset in the parameters of inputs + 1 rows, the last the bias
        ("table", np.intp),  # offset of the looked-up rows, or −1
        ("activation", np.intp),  # a position in ELEMENT_WISE, or −1 for a network's last layer
        ("share", np.float64),
    ]
)

_value = one_of(list(ELEMENT_WISE.values()), lambda activation, z: activation.value(z))


@inlined
def _weighted_sums(
    stage: Any, parameters: Any, below: Any, stride: int, count: int, sums: Any
) -> None:
    weights, units = pointer(parameters, stage.weights), stage.stride
    for row in range(count):
        for unit in range(0, units, lanes(sums)):
            store(sums, row * units + unit, load(weights, stage.inputs * units + unit))
    if stage.inputs:
        multiply(count, units, stage.inputs, below, stride, 1, weights, units, sums, units, True)


@routine
def add_scores(stages: Any, parameters: Any, X: Any, lookups: Any, work: Any, scores: Any) -> None:
    """Add to `scores` (rows × outputs). `work` has room for two blocks of the widest layer."""
    half, columns = len(work) // 2, X.shape[1]
    for first in range(0, len(X), BLOCK_ROWS):
        count = min(BLOCK_ROWS, len(X) - first)
        below, stride, side = pointer(X, first * columns), columns, 0
        for number in range(len(stages)):
            stage, sums = stages[number], pointer(work, side)
            _weighted_sums(stage, parameters, below, stride, count, sums)
            below, stride, side = sums, stage.stride, half - side
            for row in range(count if stage.table >= 0 else 0):
                table = pointer(parameters, stage.table)
                add_looked_up(lookups, first + row, table, stride, pointer(sums, row * stride))
            if stage.activation >= 0:
                for index in range(0, count * stride, lanes(sums)):
                    store(sums, index, _value(stage.activation, (load(sums, index),)))
                continue
            for row in range(count):
                for output in range(scores.shape[1]):
                    scores[first + row, output] += stage.share * sums[row * stride + output]
            below, stride = pointer(X, first * columns), columns


@kernel
def score_rows(stages: Any, parameters: Any, X: Any, lookups: Any, work: Any, scores: Any) -> None:
    """`add_scores`, for Python to call."""
    add_scores(stages, parameters, X, lookups, work, scores)
