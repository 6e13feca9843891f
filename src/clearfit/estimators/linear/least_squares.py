"""LinearRegression and Ridge."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin

from clearfit.errors import InputError
from clearfit.estimators import parameters as rules
from clearfit.estimators.designs import regression_design
from clearfit.estimators.linear.squares_base import (
    PENALTY_RULES,
    SquaresRegressor,
    join_targets,
    rows_or_moments,
)
from clearfit.estimators.summaries import check_inference
from clearfit.estimators.types import MatrixLike, Seed
from clearfit.estimators.validation import (
    check_penalty_factor,
    check_weights,
    column_names,
)
from clearfit.solvers.blas import with_one_blas_thread
from clearfit.solvers.design import Design, LocalDesign
from clearfit.solvers.moments import Moments, moments
from clearfit.solvers.squares.lasso import MANY_PATHS, LassoSettings, LassoSolver, lasso_problem
from clearfit.solvers.squares.problem import Solution, SumOfSquares
from clearfit.solvers.squares.ridge import RidgeSolver, ridge_factor, ridge_problem
from clearfit.solvers.stored_columns import StoredColumns
from clearfit.solvers.summary import Summary, summarise_least_squares


def _without_empty_columns(
    source: Design | Moments, width: int
) -> tuple[Design | Moments, StoredColumns]:
    if not (isinstance(source, LocalDesign) and source.is_sparse):
        return source, StoredColumns(np.zeros((0, width)))
    stored = StoredColumns(source.rows.X)
    if stored.kept is None:
        return source, stored
    return LocalDesign.of(replace(source.rows, X=stored.X)), stored


def _solve_positive(problem: SumOfSquares, alphas: np.ndarray, settings: LassoSettings) -> Solution:
    """Ridge with no negative coefficients is an elastic net with no L1 term, at another scale."""
    solutions = [
        LassoSolver(problem.of_targets(np.array([target])), settings).solve(alpha / problem.weight)
        for target, alpha in enumerate(alphas)
    ]
    solution = join_targets(solutions)
    return solution._replace(loss=2 * problem.weight * solution.loss)


def solve_each_target(solver: RidgeSolver, alphas: np.ndarray) -> Solution:
    """Ridge with one α per target. Targets with the same α share a factorisation."""
    if len(alphas) == 1 or (alphas == alphas[0]).all():
        return solver.solve(alphas[0])
    groups = [np.flatnonzero(alphas == alpha) for alpha in np.unique(alphas)]
    solution = join_targets([solver.of_targets(group).solve(alphas[group[0]]) for group in groups])
    return solution._replace(coef=solution.coef[np.concatenate(groups).argsort()])


class LinearRegression(MultiOutputMixin, SquaresRegressor):
    """Ordinary least squares, accurate whatever the columns' units and offsets.

    Where several answers fit equally well, `coef_` is the shortest. The parameters and attributes
    are scikit-learn's, and `summary` gives standard errors.
    """

    _rules: ClassVar = {
        "fit_intercept": rules.BOOLEAN,
        "copy_X": rules.BOOLEAN,
        "tol": rules.NON_NEGATIVE,
        "n_jobs": rules.N_JOBS,
        "positive": rules.BOOLEAN,
    }

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    @with_one_blas_thread
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        rules.check_parameters(self, self._rules)
        source, is_matrix = rows_or_moments(self, X, y, sample_weight)
        source, stored = _without_empty_columns(source, self.n_features_in_)
        ones = np.ones(stored.X.shape[1])
        for stale in ("rank_", "singular_"):
            self.__dict__.pop(stale, None)
        if self.positive:
            problem = lasso_problem(source, self.fit_intercept, MANY_PATHS)
            settings = LassoSettings(0.0, ones, False, True, self.tol, 1000)
            solution = _solve_positive(problem, np.zeros(len(problem.cross)), settings)
        else:
            problem = ridge_problem(source, self.fit_intercept)
            solver = RidgeSolver(problem, ones, self.tol)
            solution = solver.solve(0.0)
            if isinstance(source, Moments) or not source.is_sparse:
                self.rank_, self.singular_ = solver.singular_values()
        self._record(problem, solution, self.tol, y_is_matrix=is_matrix, keep_matrix=is_matrix)
        self.coef_ = stored.widened(self.coef_)
        return self

    def summary(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        level: float = 0.95,
        errors: str = "classical",
        groups: ArrayLike | None = None,
        weights_are_counts: bool = False,
    ) -> Summary:
        """Estimates, standard errors, p-values, intervals at `level` and inflation factors.

        The model keeps no rows, so give it those that it was fitted to. ``errors="robust"`` gives
        sandwich errors (HC1), and `groups` clustered ones. A row is one observation whatever its
        weight, unless `weights_are_counts`.
        """
        inference = check_inference(self, level, errors, weights_are_counts)
        design, _ = regression_design(
            self, X, y, sample_weight, several=True, reset=False, groups=groups
        )
        problem = SumOfSquares(design, moments(design), self.fit_intercept)
        if self.coef_.size > design.n_columns or len(problem.cross) > 1:
            raise InputError("summary needs a single target in y. Fit each target by itself.")
        intercept = float(np.ravel(self.intercept_)[0])
        return summarise_least_squares(
            problem, column_names(self), self.coef_.ravel(), intercept, inference
        )


class Ridge(MultiOutputMixin, SquaresRegressor):
    """Least squares with an L2 penalty: SSE + alpha·Σ penalty_factor·w².

    The parameters and attributes are scikit-learn's. With `standardize`, the penalty falls on the
    coefficients of standardised columns, while `coef_` stays in the columns' own units.
    """

    _rules: ClassVar = PENALTY_RULES | {
        "alpha": rules.NON_NEGATIVE | rules.ARRAY,
        "copy_X": rules.BOOLEAN,
        "max_iter": rules.NONE | rules.integer(1),
        "tol": rules.NON_NEGATIVE,
        "solver": rules.one_of(
            "auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"
        ),
        "positive": rules.BOOLEAN,
        "random_state": rules.RANDOM_STATE,
    }

    def __init__(
        self,
        alpha: float | ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Seed = None,
        standardize: bool = False,
        penalty_factor: ArrayLike | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.standardize = standardize
        self.penalty_factor = penalty_factor

    @with_one_blas_thread
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        rules.check_parameters(self, self._rules)
        source, is_matrix = rows_or_moments(self, X, y, sample_weight)
        source, stored = _without_empty_columns(source, self.n_features_in_)
        factor = stored.narrowed(check_penalty_factor(self.penalty_factor, self.n_features_in_))
        if self.positive:
            problem = lasso_problem(source, self.fit_intercept, MANY_PATHS)
        else:
            problem = ridge_problem(
                source, self.fit_intercept, allow_rough=np.size(self.alpha) == 1
            )
        alpha = np.ravel(self.alpha)
        alphas = check_weights(
            alpha[0] if len(alpha) == 1 else alpha, "alpha", len(problem.cross), "target"
        )
        if self.positive:
            max_iter = self.max_iter or 1000
            settings = LassoSettings(0.0, factor, self.standardize, True, self.tol, max_iter)
            solution, self.solver_ = _solve_positive(problem, alphas, settings), "descent"
        else:
            factor = ridge_factor(problem, factor, self.standardize)
            solver = RidgeSolver(problem, factor, self.tol, self.max_iter)
            solution, self.solver_ = solve_each_target(solver, alphas), solver.method
        self.n_iter_ = np.full(len(alphas), len(solution.loss))
        self._record(problem, solution, self.tol, y_is_matrix=is_matrix)
        self.coef_ = stored.widened(self.coef_)
        return self
