"""What coordinate descent needs for any loss: a column's products, and Anderson's weights."""

from typing import Any

import numpy as np

from clearfit.kernels.compile import inlined, routine
from clearfit.kernels.vectors import lanes, load, load_as, splat, store, total


@inlined
def dot(left: Any, right: Any, length: int) -> float:
    """Four sums, so that no addition waits for the one before."""
    wide = lanes(left)
    whole = length - length % (4 * wide)
    a = b = c = d = splat(left, 0.0)
    for at in range(0, whole, 4 * wide):
        a += load(left, at) * load(right, at)
        b += load(left, at + wide) * load(right, at + wide)
        c += load(left, at + 2 * wide) * load(right, at + 2 * wide)
        d += load(left, at + 3 * wide) * load(right, at + 3 * wide)
    for at in range(whole, length, wide):
        a += load(left, at, length - at) * load(right, at, length - at)
    return np.float64(total(a + b + (c + d)))


@inlined
def add_multiple(target: Any, factor: float, source: Any, length: int) -> None:
    """target += factor·source."""
    whole = length - length % lanes(target)
    for at in range(0, whole, lanes(target)):
        store(target, at, load(target, at) + load_as(target, source, at) * factor)
    for at in range(whole, length):
        target[at] += source[at] * factor


@routine
def anderson_weights(system: Any, count: int, mix: Any) -> None:
    """The weights with a sum of 1 under which some steps cancel best: S⁻¹·1, rescaled.

    `system` is S, the steps' products with each other. Its upper triangle is read and used up.
    """
    for a in range(count):
        system[a * count + a] *= 1 + 1e-11
        mix[a] = 1.0
    for a in range(count):
        for b in range(a + 1, count):
            factor = system[a * count + b] / system[a * count + a]
            mix[b] -= factor * mix[a]
            for c in range(b, count):
                system[b * count + c] -= factor * system[a * count + c]
    whole = 0.0
    for a in range(count - 1, -1, -1):
        for b in range(a + 1, count):
            mix[a] -= system[a * count + b] * mix[b]
        mix[a] /= system[a * count + a]
        whole += mix[a]
    for a in range(count):
        mix[a] /= whole
