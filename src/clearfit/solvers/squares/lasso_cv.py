"""The errors of elastic-net paths on rows that they have not seen."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from clearfit.solvers.design import Design, LocalDesign
from clearfit.solvers.search import Trial, map_folds, search
from clearfit.solvers.squares.folds import Folds, Split, can_share_grams
from clearfit.solvers.squares.grids import unpenalised_fit
from clearfit.solvers.squares.lasso import (
    MANY_PATHS,
    ONE_PATH,
    LassoSettings,
    LassoSolver,
    needs_gram,
)

# On fewer columns a path's time goes to Python, which threads cannot share.
_FEWEST_FOR_THREADS = 600


class CrossValidation(NamedTuple):
    """`alphas` is (l1 ratios, alphas), `errors` has the folds too; the worst fit's optimality."""

    alphas: np.ndarray
    errors: np.ndarray
    optimality: float


class _Path(NamedTuple):
    """One fold's test errors at each α, and how its training went."""

    errors: np.ndarray
    optimality: float
    holds_back: bool
    last_sse: float


def _is_tall(design: Design) -> bool:
    return design.n_rows > 2 * design.n_columns


def lasso_folds(design: Design, splits: Sequence[Split], fit_intercept: bool) -> Folds:
    """With Gram matrices, where one pass gives all of them for less than working sets cost."""
    pays = _is_tall(design) and can_share_grams(design, len(splits))
    most = MANY_PATHS if pays else 2 * ONE_PATH
    return Folds(design, splits, fit_intercept, needs_gram(design, most))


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
    design = folds.whole.design
    in_threads = isinstance(design, LocalDesign) and design.n_columns >= _FEWEST_FOR_THREADS
    free = None
    # A positive fit may never come close to least squares.
    if widen and not settings[0].positive and _is_tall(design) and needs_gram(design, MANY_PATHS):
        first = folds.train(0)
        first.gram_matrix()
        free = unpenalised_fit(first)

    def paths_of(fold: int, alphas: np.ndarray) -> list[_Path]:
        problem, paths = folds.train(fold), []
        for ratio, grid in enumerate(multiples * alphas):
            solver = LassoSolver(problem, settings[ratio], starts.get((fold, ratio)))
            path = solver.path(grid)
            starts[fold, ratio], coefs = solver.coef, np.array([solution.coef for solution in path])
            errors = folds.errors(fold, coefs, problem.intercept(coefs))[0][:, 0]
            worst = max(solution.optimality[-1] for solution in path)
            holds_back = widen and solver.holds_back_a_column(grid[-1])
            paths.append(_Path(errors, worst, holds_back, solver.errors()))
        return paths

    def evaluate(alphas: np.ndarray) -> list[Trial[np.ndarray]]:
        nonlocal optimality
        by_fold = map_folds(partial(paths_of, alphas=alphas), n_folds, in_threads)
        paths = [path for own in by_fold for path in own]
        optimality = max(optimality, *(path.optimality for path in paths))
        is_short = free and any(path.last_sse > free.errors + free.by_chance for path in by_fold[0])
        hides_signal = bool(is_short) or 2 * sum(path.holds_back for path in paths) >= len(paths)
        errors = np.array([[path.errors for path in own] for own in by_fold]).T
        least = errors.mean(axis=-1).min(axis=-1)
        return [
            Trial(loss, 0.0, own, hides_signal) for loss, own in zip(least, errors, strict=True)
        ]

    curve = search(evaluate, grids[0], weaker=widen * max(grids.shape[1] // 2, 1))
    return CrossValidation(multiples * curve.penalties, np.stack(curve.details, axis=1), optimality)
