"""The vector work of L-BFGS and conjugate gradients, without temporary arrays or BLAS's threads."""

import numpy as np

from clearfit.kernels.compile import kernel
from clearfit.kernels.vectors import lanes, load, splat, store, total


@kernel
def add_then_dot(target: np.ndarray, factor: float, added: np.ndarray, other: np.ndarray) -> float:
    """target += factor·added, and then Σ target·other. All are contiguous and of one size."""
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
