"""The vector work between passes, without temporary arrays or BLAS's threads.

Every array is contiguous.
"""

import numpy as np

from clearfit.kernels.compile import kernel
from clearfit.kernels.vectors import lanes, load, splat, store, total


@kernel
def add_then_dot(target: np.ndarray, factor: float, added: np.ndarray, other: np.ndarray) -> float:
    """target += factor·added, and then Σ target·other. All are of one size."""
    sums = splat(target, 0.0)
    whole = target.size - target.size % lanes(target)
    for at in range(0, whole, lanes(target)):
        value = load(target, at) + load(added, at) * factor
        store(target, at, value)
        sums += value * load(other, at)
    left = target.size - whole
    value = load(target, whole, left) + load(added, whole, left) * factor
    store(target, whole, value, left)
    return total(sums + value * load(other, whole, left))


@kernel
def centre_gradient(
    gradient: np.ndarray, centre: np.ndarray, live: np.ndarray, out: np.ndarray
) -> None:
    """out = (gradient − its last column·centre)·live, where `centre` lacks that last column."""
    outputs, size = gradient.shape
    for output in range(outputs):
        last = gradient[output, size - 1]
        for at in range(size - 1):
            out[output, at] = (gradient[output, at] - last * centre[at]) * live[at]
        out[output, size - 1] = last * live[size - 1]


@kernel
def shift_intercepts(theta: np.ndarray, centre: np.ndarray, sign: float) -> None:
    """Adds sign·(coefficients·centre) to the last column of θ."""
    outputs, size = theta.shape
    for output in range(outputs):
        sums = splat(centre, 0.0)
        for at in range(0, size - 1, lanes(centre)):
            sums += load(theta, output * size + at, size - 1 - at) * load(centre, at, size - 1 - at)
        theta[output, size - 1] += sign * total(sums)


@kernel
def weighted_dot(left: np.ndarray, right: np.ndarray, weight: np.ndarray) -> float:
    """Σ left·right·weight, with one weight for each column."""
    sums = splat(weight, 0.0)
    for first in range(0, left.size, len(weight)):
        for at in range(0, len(weight), lanes(weight)):
            rest = len(weight) - at
            product = load(left, first + at, rest) * load(right, first + at, rest)
            sums += product * load(weight, at, rest)
    return total(sums)
