"""Regularisation paths: the coefficients at each of many penalties."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from clearfit.errors import InputError
from clearfit.estimators import parameters as rules
from clearfit.estimators.linear.least_squares import Ridge
from clearfit.estimators.linear.squares_base import (
    PENALTY_RULES,
    check_alphas,
    check_start,
    rows_or_moments,
    warn_unless_converged,
)
from clearfit.estimators.types import MatrixLike
from clearfit.estimators.validation import check_penalty_factor
from clearfit.solvers.blas import with_one_blas_thread
from clearfit.solvers.squares.grids import lasso_grid, ridge_grid
from clearfit.solvers.squares.lasso import ONE_PATH, LassoSettings, LassoSolver, lasso_problem
from clearfit.solvers.squares.problem import Solution, SumOfSquares
from clearfit.solvers.squares.ridge import RidgeSolver, ridge_factor, ridge_problem

GRID_RULES = {"alphas": rules.integer(1) | rules.ARRAY, "eps": rules.number(0, 1, "(]")}

DESCENT_RULES = PENALTY_RULES | {
    "precompute": rules.BOOLEAN | rules.one_of("auto") | rules.ARRAY,
    "copy_X": rules.BOOLEAN,
    "max_iter": rules.integer(1),
    "tol": rules.NON_NEGATIVE,
    "positive": rules.BOOLEAN,
    "random_state": rules.RANDOM_STATE,
    "selection": rules.one_of("cyclic", "random"),
}


class _PathParameters(BaseEstimator):
    """Holds a path's parameters, and the record of its columns, as `ElasticNet` would."""

    precompute, copy_X, random_state, selection = "auto", True, None, "cyclic"
    max_iter, tol, positive, standardize, penalty_factor = 1000, 1e-4, False, False, None

    def __init__(self, given: Mapping[str, object]) -> None:
        if strangers := sorted(given.keys() - DESCENT_RULES.keys()):
            raise InputError(f"Unexpected parameters in params: {strangers}.")
        self.__dict__.update(given)
        rules.check_parameters(self, DESCENT_RULES)


def settings_of(estimator: BaseEstimator, l1_ratio: float) -> LassoSettings:
    return LassoSettings(
        float(l1_ratio),
        check_penalty_factor(estimator.penalty_factor, estimator.n_features_in_),
        estimator.standardize,
        bool(estimator.positive),
        float(estimator.tol),
        int(estimator.max_iter),
    )


def dual_gap(solution: Solution) -> float:
    """The duality gap in the units of the objective."""
    return float(solution.optimality[-1] * solution.loss[-1])


def path_grid(
    problem: SumOfSquares, settings: LassoSettings, alphas: int | ArrayLike, eps: float
) -> np.ndarray:
    """The given alphas, or that many scaled to the data; the largest first."""
    if isinstance(alphas, (int, np.integer)):
        return lasso_grid(problem, settings, int(alphas), eps)
    return -np.sort(-check_alphas(alphas))


def _alphas_last(values: np.ndarray, y_is_matrix: bool) -> np.ndarray:
    """From (alphas, targets, ...) to (targets, ..., alphas), without targets for a flat y."""
    return np.moveaxis(values if y_is_matrix else values[:, 0], 0, -1)


@with_one_blas_thread
def enet_path(
    X: MatrixLike,
    y: ArrayLike,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    alphas: int | ArrayLike | None = None,
    n_alphas: int = 100,
    coef_init: ArrayLike | None = None,
    return_n_iter: bool = False,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    Xy: ArrayLike | None = None,
    verbose: int = False,
    check_input: bool = True,
    **parameters: object,
) -> tuple[Any, ...]:
    """The elastic net at each α, largest first: ``(alphas, coefs, dual_gaps)``, as in scikit-learn.

    `alphas` is a list, or the length of a grid from the α that leaves every coefficient at zero
    down to `eps` times that. `coefs` is (columns, alphas). A matrix y gives the multi-task fit,
    (targets, columns, alphas). `return_n_iter` adds the iteration counts, and then `fit_intercept`
    adds the intercepts. Other parameters, such as `tol`, are those of `ElasticNet`.
    """
    model = _PathParameters(parameters | {"fit_intercept": fit_intercept})
    alphas = n_alphas if alphas is None else alphas
    rules.FRACTION.check("l1_ratio", l1_ratio)
    GRID_RULES["alphas"].check("alphas", alphas)
    GRID_RULES["eps"].check("eps", eps)
    source, is_matrix = rows_or_moments(model, X, y, sample_weight)
    if is_matrix and model.positive:
        raise InputError("positive=True is not allowed for a y with several columns.")
    problem = lasso_problem(source, fit_intercept, ONE_PATH)
    settings = settings_of(model, l1_ratio)
    grid = path_grid(problem, settings, alphas, eps)
    path = LassoSolver(problem, settings, check_start(coef_init, "coef_init", problem)).path(grid)
    worst = max(solution.optimality[-1] for solution in path)
    warn_unless_converged("A fit on the path", worst, model.tol)
    coefs = np.array([solution.coef for solution in path])
    found: list[Any] = [grid, _alphas_last(coefs, is_matrix), np.array(list(map(dual_gap, path)))]
    if return_n_iter:
        found.append([len(solution.loss) for solution in path])
    if fit_intercept:
        found.append(_alphas_last(problem.intercept(coefs), is_matrix))
    return tuple(found)


def lasso_path(X: MatrixLike, y: ArrayLike, **parameters: Any) -> tuple[Any, ...]:
    """The lasso at each α: `enet_path` with `l1_ratio=1`."""
    return enet_path(X, y, l1_ratio=1.0, **parameters)


@with_one_blas_thread
def ridge_path(
    X: MatrixLike,
    y: ArrayLike,
    *,
    alphas: ArrayLike | None = None,
    fit_intercept: bool = False,
    sample_weight: ArrayLike | None = None,
    standardize: bool = False,
    penalty_factor: ArrayLike | None = None,
    coef_init: ArrayLike | None = None,
    tol: float = 1e-4,
) -> tuple[np.ndarray, ...]:
    """Ridge at each α, largest first: ``(alphas, coefs)``, and the intercepts with `fit_intercept`.

    The shapes are those of `enet_path`. Without `alphas`, the grid is scaled to the data. A large
    sparse X is solved by iterating, from `coef_init` and to `tol`.
    """
    model = Ridge(fit_intercept=fit_intercept, standardize=standardize, tol=tol)
    rules.check_parameters(model, model._rules)
    source, is_matrix = rows_or_moments(model, X, y, sample_weight)
    problem = ridge_problem(source, fit_intercept)
    factor = check_penalty_factor(penalty_factor, problem.n_columns)
    factor = ridge_factor(problem, factor, standardize)
    grid = ridge_grid(problem, factor) if alphas is None else check_alphas(alphas)
    grid = -np.sort(-grid)
    solver = RidgeSolver(problem, factor, model.tol)
    coefs = solver.path(grid, check_start(coef_init, "coef_init", problem))
    warn_unless_converged("A fit on the path", solver.worst_optimality, model.tol)
    found = (grid, _alphas_last(coefs, is_matrix))
    return (*found, _alphas_last(problem.intercept(coefs), is_matrix)) if fit_intercept else found
