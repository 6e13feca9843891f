"""Newton steps on the coefficients in use, for a quadratic plus an L1 term.

Away from zero the L1 term is smooth. A coefficient that reaches zero on the way is left there.
`slopes` is the quadratic's downhill direction at `coef`; both are (tasks, columns).
"""

import numpy as np
from scipy.linalg import lapack

_MOST_STEPS = 12


def newton_steps(
    hessian: np.ndarray, coef: np.ndarray, slopes: np.ndarray, l1: np.ndarray, positive: bool
) -> np.ndarray:
    """Better coefficients. With one task and no sign change, they are the optimum."""
    coef, slopes = coef.copy(), slopes.copy()
    for _ in range(_MOST_STEPS):
        # What is too small to square counts as zero.
        used = np.flatnonzero((coef * coef).any(axis=0))
        if len(used) == 0:
            break
        if len(used) < len(hessian):
            inner = hessian.take(used, axis=0).take(used, axis=1)
        else:
            inner = hessian
        own, downhill, price = coef[:, used], slopes[:, used], l1[used]
        lengths = np.linalg.norm(own, axis=0)
        units = own / lengths
        step = _direction(inner, downhill - price * units, units, price / lengths)
        outward = (units * step).sum(axis=0)
        crossing = ((price > 0) | positive) & (lengths + outward < 0)
        if len(coef) == 1 and not crossing.any():
            coef[:, used] += step
            break
        reached = np.where(crossing, -lengths / np.where(crossing, outward, 1.0), np.inf)
        stops = _stops(reached[crossing], len(coef) > 1)[:, None, None]
        moves = np.where(reached <= stops, -own, stops * step)
        bent = (moves.reshape(-1, len(used)) @ inner).reshape(moves.shape)
        # The change in length, written so that no digits cancel.
        growth = (moves * (2 * own + moves)).sum(axis=1)
        growth /= np.linalg.norm(own + moves, axis=1) + lengths
        gains = (moves * (downhill - bent / 2)).sum(axis=(1, 2)) - growth @ price
        best = gains.argmax()
        if not gains[best] > 0:
            break
        coef[:, used] += moves[best]
        slopes[:, used] -= bent[best]
    return coef


def _stops(reached: np.ndarray, is_curved: bool) -> np.ndarray:
    """Shares of the step to try: where the 1st, 2nd, 4th ... coefficient reaches zero, and all."""
    stops = np.append(np.sort(reached), 1.0)
    stops = stops[np.minimum(2 ** np.arange(len(stops).bit_length() + 1), len(stops)) - 1]
    return np.append(stops, stops[0] / 3.0 ** np.arange(1, 7)) if is_curved else stops


def _direction(
    hessian: np.ndarray, pull: np.ndarray, units: np.ndarray, bend: np.ndarray
) -> np.ndarray:
    """With several tasks, a length curves by `bend` across its own direction and not along it.

    That is `bend` in every direction less one rank per column, which Woodbury's identity removes.
    """
    if len(pull) == 1:
        return _solve(hessian.copy(), pull.T).T
    inverse = _solve(hessian + np.diag(bend), np.eye(len(bend)))
    step, along = pull @ inverse, units * np.sqrt(bend)
    amounts = _solve(
        np.eye(len(bend)) - inverse * (along.T @ along), (along * step).sum(axis=0), 1e-12
    )
    return step + (along * amounts) @ inverse


def _solve(matrix: np.ndarray, right: np.ndarray, lift: float = 0.0) -> np.ndarray:
    """Overwrites `matrix`. Where it is singular, the answer runs far along the flat direction."""
    diagonal = matrix.diagonal() * (1 + 1e-14 * (10 + len(matrix))) + lift
    matrix.flat[:: len(matrix) + 1] = diagonal
    _, answer, failed = lapack.dposv(matrix.T, right, lower=True, overwrite_a=True)
    return np.zeros_like(right) if failed else answer
