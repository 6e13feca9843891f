"""Finishes an elastic-net fit whose columns cancel, as a start and an end time do.

Descent and its duality gap work on products of columns, which round away a small difference
between two large ones. Here slopes come from the true residual, and steps from a whitening.
"""

import numpy as np

from clearfit.solvers.moments import moments
from clearfit.solvers.squares.problem import SumOfSquares, relative
from clearfit.solvers.squares.whitening import whiten

# Terms cancel if their sizes add up to this many times the target's.
_CANCELLING = 100.0
_MOST_COLUMNS, _MOST_ROUNDS = 1500, 30
_SETTLED = 1e-10


def cancels(problem: SumOfSquares, coef: np.ndarray) -> bool:
    """Whether `settle` is called for, and can be afforded."""
    if len(coef) > 1 or not problem.has_rows:
        return False
    reach = np.einsum("p,p", np.abs(coef[0]), np.sqrt(problem.squares))
    is_large = reach > _CANCELLING * np.sqrt(problem.target_squares[0])
    return bool(is_large and np.count_nonzero(coef) < _MOST_COLUMNS)


def settle(
    problem: SumOfSquares, coef: np.ndarray, l1: np.ndarray, l2: np.ndarray, positive: bool
) -> np.ndarray:
    """Minimise SSE/2 + Σ l1·|w| + Σ l2·w²/2 for one target, in place in `coef`.

    Returns the objective after each round, and the share of it that the round set out to gain.
    """

    def measure(trial: np.ndarray) -> tuple[np.ndarray, float]:
        (slopes,), (errors,) = problem.slopes(trial[None], compensated=True)
        return slopes - l2 * trial, errors / 2 + l1 @ np.abs(trial) + l2 @ trial**2 / 2

    history = []
    slopes, objective = measure(coef)
    for _ in range(_MOST_ROUNDS):
        trial, gain = _step(problem, coef, slopes, l1, l2, positive)
        slopes, reached = measure(trial)
        share = relative(gain, objective, problem.target_squares[0])
        # Rounding can spoil a step. The share that it promised then stands as what is left to gain.
        is_lower = reached < objective
        if is_lower:
            coef[:], objective = trial, reached
        history.append((objective, share))
        if share <= _SETTLED or not is_lower:
            break
    return np.array(history)


def _step(
    problem: SumOfSquares,
    coef: np.ndarray,
    slopes: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    positive: bool,
) -> tuple[np.ndarray, float]:
    """New coefficients for the columns in use and those that press to join, and the gain."""
    pressure = np.where(coef != 0, np.inf, (slopes if positive else np.abs(slopes)) - l1)
    columns = np.sort(np.argsort(-pressure)[: min(np.count_nonzero(pressure > 0), _MOST_COLUMNS)])
    if len(columns) == 0:
        return coef, 0.0
    design = problem.design.of_columns(columns)
    part = SumOfSquares(design, moments(design), problem.fit_intercept)
    signs = np.sign(np.where(coef != 0, coef, slopes))[columns]
    pull = slopes[columns] - l1[columns] * signs
    # A coefficient with no L1 term may pass through zero.
    signs *= positive | (l1[columns] > 0)
    trial = coef.copy()
    trial[columns], gain = _walk(whiten(part, l2[columns]).basis, coef[columns], pull, signs)
    return trial, gain


def _walk(
    basis: np.ndarray, coef: np.ndarray, pull: np.ndarray, signs: np.ndarray
) -> tuple[np.ndarray, float]:
    """The Newton step and its gain. A coefficient that reaches zero on the way is held there."""
    pull, gain = basis @ pull, 0.0
    while True:
        step = pull @ basis
        crossing = np.flatnonzero(signs * (coef + step) < 0)
        shares = -coef[crossing] / step[crossing]
        share = shares.min(initial=1.0)
        gain += (share - share**2 / 2) * (pull @ pull)
        coef += share * step
        if len(crossing) == 0:
            return coef, gain
        held = crossing[shares.argmin()]
        # Taking this direction out of the basis leaves the steps that do not move that coefficient.
        direction = basis[:, held] / np.linalg.norm(basis[:, held])
        basis = basis - np.outer(direction, direction @ basis)
        pull = (1 - share) * (pull - (direction @ pull) * direction)
        basis[:, held] = coef[held] = signs[held] = 0.0
        coef[signs * coef < 0] = 0.0
