"""The softmax, with one table row in each lane."""

from typing import Any

import numpy as np

from clearfit.kernels.compile import inlined
from clearfit.kernels.vectors import load, splat, store


@inlined
def softmax(scores: Any, probabilities: Any, classes: int, stride: int) -> Any:
    """Turn `classes` vectors of scores, `stride` apart, into probabilities (in place if wanted).

    Returns log Σ exp(score), so that a class's log probability is its score minus that.
    """
    peak = load(scores, 0)
    for position in range(1, classes):
        peak = np.maximum(peak, load(scores, position * stride))
    mass = splat(scores, 0.0)
    for position in range(classes):
        share = np.exp(load(scores, position * stride) - peak)
        store(probabilities, position * stride, share)
        mass += share
    scale = 1.0 / mass
    for position in range(classes):
        store(probabilities, position * stride, load(probabilities, position * stride) * scale)
    return peak + np.log(mass)
