"""Active-set Newton steps, for a quadratic plus Σ l1·‖w‖ over the columns.

Away from zero the L1 term is smooth. A coefficient that reaches zero on the way is left there.
`correlations` is the quadratic's negative gradient at `coef`; both are (tasks, columns).
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from scipy.linalg import lapack

_MOST_STEPS = 12

Solver: TypeAlias = Callable[[np.ndarray], np.ndarray]


class Hessian(Protocol):
    """A quadratic's second derivative H. Vectors are rows."""

    def of_columns(self, columns: np.ndarray) -> "Hessian": ...

    def times(self, vectors: np.ndarray) -> np.ndarray: ...

    def solver(self, diagonal: np.ndarray | None = None) -> Solver:
        """Applies the inverse of H + diag(diagonal). Along a flat direction, it runs far."""


class DenseHessian(NamedTuple):
    matrix: np.ndarray

    def of_columns(self, columns: np.ndarray) -> "DenseHessian":
        return DenseHessian(self.matrix.take(columns, axis=0).take(columns, axis=1))

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.matrix

    def solver(self, diagonal: np.ndarray | None = None) -> Solver:
        matrix, size = self.matrix.copy(), len(self.matrix)
        # Raised by about its rounding error, so that a singular matrix has a factor too.
        matrix.flat[:: size + 1] *= 1 + 1e-14 * (10 + size)
        if diagonal is not None:
            matrix.flat[:: size + 1] += diagonal
        factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
        if failed:
            return np.zeros_like
        return lambda rows: lapack.dpotrs(factor, rows.T, lower=True)[0].T


def newton_steps(
    hessian: Hessian, coef: np.ndarray, correlations: np.ndarray, l1: np.ndarray, positive: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Better coefficients, and the move to them before it was rounded into the sum.

    With one task and no change of sign, they are the optimum.
    """
    coef, correlations, moved = coef.copy(), correlations.copy(), np.zeros_like(coef)
    for _ in range(_MOST_STEPS):
        # What is too small to square counts as zero.
        used = np.flatnonzero((coef * coef).any(axis=0))
        if len(used) == 0:
            break
        inner = hessian.of_columns(used) if len(used) < len(l1) else hessian
        own, downhill, price = coef[:, used], correlations[:, used], l1[used]
        lengths = np.linalg.norm(own, axis=0)
        units = own / lengths
        step = _direction(inner, downhill - price * units, units, price / lengths)
        outward = (units * step).sum(axis=0)
        crossing = ((price > 0) | positive) & (lengths + outward < 0)
        if len(coef) == 1 and not crossing.any():
            coef[:, used] += step
            moved[:, used] += step
            break
        reached = np.where(crossing, -lengths / np.where(crossing, outward, 1.0), np.inf)
        stops = _stops(reached[crossing], len(coef) > 1)[:, None, None]
        moves = np.where(reached <= stops, -own, stops * step)
        bent = inner.times(moves.reshape(-1, len(used))).reshape(moves.shape)
        # The change in length, written so that no digits cancel.
        growth = (moves * (2 * own + moves)).sum(axis=1)
        growth /= np.linalg.norm(own + moves, axis=1) + lengths
        gains = (moves * (downhill - bent / 2)).sum(axis=(1, 2)) - growth @ price
        best = gains.argmax()
        if not gains[best] > 0:
            break
        coef[:, used] += moves[best]
        moved[:, used] += moves[best]
        correlations[:, used] -= bent[best]
    return coef, moved


def _stops(reached: np.ndarray, is_curved: bool) -> np.ndarray:
    """Shares of the step to try: where the 1st, 2nd, 4th ... coefficient reaches zero, and all."""
    stops = np.append(np.sort(reached), 1.0)
    stops = stops[np.minimum(2 ** np.arange(len(stops).bit_length() + 1), len(stops)) - 1]
    return np.append(stops, stops[0] / 3.0 ** np.arange(1, 7)) if is_curved else stops


def _direction(
    hessian: Hessian, pull: np.ndarray, units: np.ndarray, bend: np.ndarray
) -> np.ndarray:
    """With several tasks, a length curves by `bend` across its own direction and not along it.

    That is `bend` in every direction less one rank per column, which Woodbury's identity removes.
    """
    if len(pull) == 1:
        return hessian.solver()(pull)
    solve, identity = hessian.solver(bend), np.eye(len(bend))
    along = units * np.sqrt(bend)
    capacitance = DenseHessian(identity - solve(identity) * (along.T @ along))
    amounts = capacitance.solver(np.full(len(bend), 1e-12))((along * solve(pull)).sum(axis=0))
    return solve(pull + along * amounts)
