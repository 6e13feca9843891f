"""The errors of elastic-net paths on rows that they have not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clearfit.solvers.search import Trial, search
from clearfit.solvers.squares.folds import Folds
from clearfit.solvers.squares.grids import unpenalised_fit
from clearfit.solvers.squares.lasso import LassoSettings, LassoSolver


class CrossValidation(NamedTuple):
    """`alphas` is (l1 ratios, alphas), `errors` has the folds too; the worst fit's optimality."""

    alphas: np.ndarray
    errors: np.ndarray
    optimality: float


def cross_validate(
    folds: Folds, settings: Sequence[LassoSettings], grids: np.ndarray, widen: bool
) -> CrossValidation:
    """Mean squared test errors along descending `grids`, one for each of `settings`.

    The grids are multiples of each other. With `widen`, they go on down while the best α is the
    last, or while the fits hold back signal.
    """
    n_folds, optimality = len(folds.splits), 0.0
    starts: dict[tuple[int, int], np.ndarray] = {}
    multiples = grids[:, :1] / grids[0, 0] if grids[0, 0] else np.ones((len(grids), 1))
    # A positive fit may never come close to least squares.
    free = unpenalised_fit(folds.train(0)) if widen and not settings[0].positive else None

    def evaluate(alphas: np.ndarray) -> list[Trial[np.ndarray]]:
        nonlocal optimality
        errors, hiding, is_short = np.empty((len(alphas), len(grids), n_folds)), 0, False
        for fold in range(n_folds):
            problem = folds.train(fold)
            for ratio, grid in enumerate(multiples * alphas):
                solver = LassoSolver(problem, settings[ratio], starts.get((fold, ratio)))
                path = solver.path(grid)
                coefs = np.array([solution.coef for solution in path])
                errors[:, ratio, fold] = folds.errors(fold, coefs, problem.intercept(coefs))[0][
                    :, 0
                ]
                optimality = max(optimality, *(solution.optimality[-1] for solution in path))
                starts[fold, ratio] = solver.coef
                hiding += widen and solver.holds_back_a_column(grid[-1])
                if free and fold == 0:
                    is_short |= solver.errors() > free.errors + free.by_chance
        hides_signal = is_short or 2 * hiding >= len(starts)
        least = errors.mean(axis=-1).min(axis=-1)
        return [
            Trial(loss, 0.0, own, hides_signal) for loss, own in zip(least, errors, strict=True)
        ]

    curve = search(evaluate, grids[0], weaker=widen * max(grids.shape[1] // 2, 1))
    return CrossValidation(multiples * curve.penalties, np.stack(curve.details, axis=1), optimality)
