"""Ridge by conjugate gradients, for sparse designs too large to factorise cheaply."""

import numpy as np

from clearfit.solvers.squares.problem import Solution, SumOfSquares, relative

# The objective's fall over this many steps estimates how far it was from the optimum.
_DELAY = 2


def conjugate_gradients(
    problem: SumOfSquares,
    penalty: np.ndarray,
    scaling: np.ndarray,
    start: np.ndarray,
    tol: float,
    max_iter: int,
) -> Solution:
    """Minimise SSE + Σ penalty·w² for all targets at once, stepping along slopes / `scaling`.

    From zero, and without a penalty, the answer is the one with the least Σ scaling·w².
    """

    def dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.einsum("kp,kp->k", left, right)

    coef = start.copy()
    slopes, objective = problem.cross.copy(), problem.target_squares
    if coef.any():
        slopes, objective = problem.slopes(coef)
        slopes, objective = slopes - penalty * coef, objective + dot(penalty * coef, coef)
    inverse = problem.live / np.where(problem.live, scaling, 1.0)
    unit = problem.live / np.where(problem.live, problem.squares + penalty, 1.0)
    direction = slopes * inverse
    steepness = dot(slopes, direction)
    falls, losses, optimality, best = [], [], [], None
    floor = 1e-4 * problem.target_squares
    for _ in range(max_iter):
        bend = problem.times_gram(direction) + penalty * direction
        curvature = dot(direction, bend)
        step = steepness / np.where(curvature > 0, curvature, np.inf)
        coef += step[:, None] * direction
        slopes -= step[:, None] * bend
        falls.append(step * steepness)
        objective = np.maximum(objective - falls[-1], 0.0)
        # Slow progress needs a longer look back.
        excess = np.maximum(sum(falls[-max(_DELAY, len(falls) // 6) :]), dot(slopes, slopes * unit))
        losses.append(objective.sum())
        optimality.append(relative(excess, np.maximum(objective, floor), floor).max())
        if optimality[-1] < 1e-7 and optimality[-1] <= min(optimality):
            best = Solution(coef.copy(), np.array(losses), np.array(optimality))
        # Pushed past what rounding allows, the steps on a singular problem grow without bound.
        if best and (optimality[-1] <= tol or optimality[-1] > 1e6 * best.optimality[-1]):
            return best
        if optimality[-1] <= tol:
            break
        scaled, before = slopes * inverse, steepness
        steepness = dot(slopes, scaled)
        direction *= (steepness / np.where(before > 0, before, np.inf))[:, None]
        direction += scaled
    return Solution(coef, np.array(losses), np.array(optimality))
