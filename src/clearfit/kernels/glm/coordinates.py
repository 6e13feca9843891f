"""Coordinate descent on the quadratic model of a loss with one score per row, as in glmnet.

The model is g·Δ + Σ h·δ²/2 plus the penalty, for the loss's gradient g, a change Δ in the
coefficients, the change δ that it makes to each row's score, and the rows' weighted curvatures h.
X enters through the second term alone, so float32 is enough for it and for the vector h·δ.
"""

from typing import Any

import numpy as np

from clearfit.kernels.compile import inlined, kernel
from clearfit.kernels.vectors import lanes, load, pointer, prefetch, splat, store, total
from clearfit.maths.penalties import Penalty

# A zero whose gradient is below this share of its L1 term is left for the next step to look at.
_WORTH_A_LOOK = 0.9


@inlined
def _dot(left: Any, right: Any, length: int) -> float:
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


@kernel
def sweep_columns(
    columns: np.ndarray, h: np.ndarray, centring: float, model: Any, past: Any, enough: float
) -> int:
    """Sweeps from the first row of `past`, each into the next, until one gains less than `enough`.

    Returns the row of that one, or 0 if there is none. `columns` is Xᵀ, and `past` holds the
    coefficients and h·δ. Only the first sweep lets a zero move. Each column is centred under h,
    which keeps the intercept at its best; `centring` is 1/Σh, or 0 without an intercept.

    `model` holds g with the intercept's last, l1, l2, the centres and Σ h·(x − centre)². The last
    two are measured when first needed, which a negative sum of squares asks for.
    """
    (coefs, bent), (g, l1, l2, centres, squares) = past, model
    width, length = columns.shape
    whole = length - length % lanes(h)
    for sweep in range(1, len(coefs)):
        pulls, gain = pointer(bent, sweep * length), 0.0
        for at in range(length):
            pulls[at] = bent[sweep - 1, at]
        for column in range(width):
            coefs[sweep, column] = coefs[sweep - 1, column]
        for column in range(width):
            old = coefs[sweep, column]
            if old == 0 and (sweep > 1 or abs(g[column]) < _WORTH_A_LOOK * l1[column]):
                continue
            x = pointer(columns, column * length)
            if squares[column] < 0:
                centres[column] = centring * _dot(x, pointer(h, 0), length)
                spread = splat(h, 0.0)
                for at in range(0, length, lanes(h)):
                    apart = load(x, at, length - at) - centres[column]
                    spread += apart * apart * load(h, at, length - at)
                squares[column] = total(spread)
            if not squares[column] > 0:
                continue
            rate, centre = 1 / squares[column], centres[column]
            gradient = g[column] - centre * g[width] + _dot(x, pulls, length)
            new = Penalty(l1[column], l2[column]).prox(old - rate * gradient, rate)
            coefs[sweep, column], change = new, new - old
            gain += change * change * squares[column]
            if change == 0:
                continue
            # The column is in the cache now, which leaves memory free to bring the next in use.
            following = column + 1
            while following < width - 1 and coefs[sweep, following] == 0:
                following += 1
            for at in range(0, whole, lanes(h)):
                prefetch(columns, following * length + at)
                store(pulls, at, load(pulls, at) + (load(x, at) - centre) * change * load(h, at))
            for at in range(whole, length):
                pulls[at] += (x[at] - centre) * change * h[at]
        if not gain > enough:
            return sweep
    return 0
