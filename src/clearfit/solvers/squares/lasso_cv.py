"""Paths of elastic-net fits, and their errors on rows that they have not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clearfit.errors import InputError
from clearfit.solvers.search import MOST_WIDENINGS, falls_to_the_end
from clearfit.solvers.squares.folds import Folds
from clearfit.solvers.squares.lasso import LassoSettings, LassoSolver
from clearfit.solvers.squares.problem import Solution, SumOfSquares

# Enough for columns whose units differ by thirty orders of magnitude.
_MOST_WIDENINGS_FOR_UNITS = 20


class CrossValidation(NamedTuple):
    """`alphas` is (l1 ratios, alphas), `errors` has the folds too; the worst fit's optimality."""

    alphas: np.ndarray
    errors: np.ndarray
    optimality: float


def default_grid(
    problem: SumOfSquares, settings: LassoSettings, count: int, eps: float
) -> np.ndarray:
    """From the α at which the first column enters, down to `eps` times that."""
    if settings.l1_ratio == 0:
        raise InputError(
            "With l1_ratio=0 no alpha sets every coefficient to zero, so there is no default "
            "grid. Pass a list of alphas, or use RidgeCV."
        )
    largest = LassoSolver(problem, settings).largest_alpha() or 1e-15
    return largest * eps ** (np.arange(count) / max(count - 1, 1))


def follow(solver: LassoSolver, alphas: np.ndarray) -> list[Solution]:
    return [solver.solve(alpha, final=False) for alpha in alphas.tolist()]


def cross_validate(
    folds: Folds, settings: Sequence[LassoSettings], alphas: np.ndarray, widen: bool
) -> CrossValidation:
    """Mean squared test errors along descending grids, one for each of `settings`.

    With `widen`, the grids go on down while the best α is the last, or while a column in small
    units has yet to enter.
    """
    n_folds = len(folds.splits)
    starts: dict[tuple[int, int], np.ndarray] = {}
    stretch = max(alphas.shape[1] // 2, 1)
    grids, errors, optimality, for_the_best = [alphas], [], 0.0, 0
    while True:
        errors.append(np.empty((*grids[-1].shape, n_folds)))
        hiding = 0
        for fold in range(n_folds):
            problem = folds.train(fold)
            for ratio, grid in enumerate(grids[-1]):
                solver = LassoSolver(problem, settings[ratio], starts.get((fold, ratio)))
                path = follow(solver, grid)
                coefs = np.array([solution.coef for solution in path])
                errors[-1][ratio, :, fold] = folds.errors(fold, coefs, problem.intercept(coefs))[
                    0
                ].T
                optimality = max(optimality, *(solution.optimality[-1] for solution in path))
                starts[fold, ratio] = solver.coef
                hiding += widen and solver.hides_signal(grid[-1])
        found = CrossValidation(np.hstack(grids), np.concatenate(errors, axis=1), optimality)
        loss = found.errors.mean(axis=-1)
        if 2 * hiding < len(starts) or len(grids) > _MOST_WIDENINGS_FOR_UNITS:
            best = loss[loss.min(axis=1).argmin()]
            if not (widen and for_the_best < MOST_WIDENINGS and falls_to_the_end(best, stretch)):
                return found
            for_the_best += 1
        steps = (alphas[0, 1] / alphas[0, 0]) ** np.arange(1, stretch + 1)
        grids.append(np.outer(grids[-1][:, -1], steps))
