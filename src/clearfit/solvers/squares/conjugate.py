"""Ridge by preconditioned conjugate gradients, for designs that are slow to factorise."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clearfit.solvers.squares.problem import Solution, SumOfSquares, relative

# The objective's fall over this many steps estimates how far it was from the optimum.
_DELAY = 2
_NO_COLUMNS = np.zeros(0, np.intp)


class Preconditioner(NamedTuple):
    """An approximate inverse Hessian: basisᵀ·basis on a `block` of columns, and else diagonal."""

    diagonal: np.ndarray
    block: np.ndarray = _NO_COLUMNS
    basis: np.ndarray = np.zeros((0, 0))

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        scaled = vectors * self.diagonal
        scaled[:, self.block] = (vectors[:, self.block] @ self.basis.T) @ self.basis
        return scaled


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("kp,kp->k", left, right)


def conjugate_gradients(
    problem: SumOfSquares,
    penalty: np.ndarray,
    precondition: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    tol: float,
    max_iter: int,
) -> tuple[Solution, bool]:
    """Minimise SSE + Σ penalty·w² for all targets at once. Also says whether it has finished.

    It has once the duality gap Σ g²/penalty is within `tol`, and recent progress within tol³: the
    coefficients' error is the root of that times the condition of X. Progress alone would miss a
    direction that the steps have not found. A penalty counts as at least tol⁴ of its column's
    squares, so without one the gap covers the directions longer than tol² of their columns.

    From zero, and without a penalty, the answer is the shortest in the preconditioner's metric.
    """
    tol = float(np.clip(tol, 1e-12, 1.0))
    aim, floor = max(tol**3, 1e-14), 1e-4 * problem.target_squares
    curvatures = np.maximum(penalty, max(tol**4, 1e-16) * problem.squares) + ~problem.live
    noise = np.outer(10 * np.sqrt(problem.target_squares), problem.resolution(0.0))
    coef, pull, objective = start.copy(), problem.cross.copy(), problem.target_squares
    if coef.any():
        pull, objective = problem.correlations(coef)
        pull, objective = pull - penalty * coef, objective + _dot(penalty * coef, coef)
    direction = precondition(pull)
    steepness = _dot(pull, direction)
    falls, losses, optimality, best = [], [], [], None
    for _ in range(max_iter):
        bend = problem.times_gram(direction)
        bend += penalty * direction
        curvature = _dot(direction, bend)
        step = steepness / np.where(curvature > 0, curvature, np.inf)
        coef += step[:, None] * direction
        bend *= step[:, None]
        pull -= bend
        falls.append(step * steepness)
        objective = np.maximum(objective - falls[-1], 0.0)
        # Slow progress needs a longer look back.
        excess, scale = sum(falls[-max(_DELAY, len(falls) // 6) :]), np.maximum(objective, floor)
        progress = bound = relative(excess, scale, floor).max()
        if progress <= aim or (progress <= tol and len(falls) == max_iter) or best:
            beyond = np.maximum(np.abs(pull) - noise, 0.0)
            gap = np.minimum(_dot(beyond, beyond / curvatures), objective)
            bound = max(progress, relative(gap, scale, floor).max())
        losses.append(objective.sum())
        optimality.append(bound)
        if progress <= aim and bound <= tol:
            return Solution(coef, np.array(losses), np.array(optimality)), True
        # Pushed past what rounding allows, the steps on a singular problem grow without bound.
        if progress <= aim and (best is None or bound < best.optimality[-1]):
            best = Solution(coef.copy(), np.array(losses), np.array(optimality))
        if best and progress > 1e3 * tol:
            break
        scaled, before = precondition(pull), steepness
        steepness = _dot(pull, scaled)
        direction *= (steepness / np.where(before > 0, before, np.inf))[:, None]
        direction += scaled
    last = Solution(coef, np.array(losses), np.array(optimality))
    return best if best and not optimality[-1] <= best.optimality[-1] else last, False
