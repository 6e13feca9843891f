"""Vector work on coefficients under an L1 term. Arrays are (outputs, columns), and `l1` a row."""

import numpy as np

from clearfit.kernels.compile import kernel
from clearfit.kernels.vectors import lanes, load, splat, store, total
from clearfit.maths.penalties import Penalty

_UNIT = Penalty(1.0, 0.0)


@kernel
def shortest_subgradient(
    coef: np.ndarray, gradient: np.ndarray, l1: np.ndarray, out: np.ndarray
) -> None:
    """The gradient plus that of the L1 term; at a kink, the sum that is nearest to zero."""
    for first in range(0, coef.size, len(l1)):
        for at in range(0, len(l1), lanes(l1)):
            left = len(l1) - at
            w, g = load(coef, first + at, left), load(gradient, first + at, left)
            strength = load(l1, at, left)
            subgradient = np.where(
                w == 0, _UNIT.prox(g, strength), g + strength * _UNIT.gradient(w)
            )
            store(out, first + at, subgradient, left)


@kernel
def l1_growth(coef: np.ndarray, step: np.ndarray, l1: np.ndarray) -> float:
    """How much a step adds to the L1 term."""
    sums = splat(l1, 0.0)
    for first in range(0, coef.size, len(l1)):
        for at in range(0, len(l1), lanes(l1)):
            left = len(l1) - at
            w, move = load(coef, first + at, left), load(step, first + at, left)
            # Where the sign is kept, the growth is known without the rounding of a difference.
            growth = np.where(abs(move) < abs(w), np.sign(w) * move, abs(w + move) - abs(w))
            sums += growth * load(l1, at, left)
    return total(sums)


@kernel
def hold_signs(
    coef: np.ndarray, subgradient: np.ndarray, step: np.ndarray, l1: np.ndarray, out: np.ndarray
) -> None:
    """The step, cut short for each coefficient that would cross zero, or leave it uphill."""
    for first in range(0, coef.size, len(l1)):
        for at in range(0, len(l1), lanes(l1)):
            left = len(l1) - at
            w, move = load(coef, first + at, left), load(step, first + at, left)
            side = np.where(w == 0, -load(subgradient, first + at, left), w)
            crosses = ((w + move) * side <= 0) & (load(l1, at, left) > 0)
            store(out, first + at, np.where(crosses, -w, move), left)
