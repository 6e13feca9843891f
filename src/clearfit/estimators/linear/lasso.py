"""ElasticNet, Lasso and MultiTaskLasso."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags

from clearfit.errors import InputError
from clearfit.estimators import parameters as rules
from clearfit.estimators.linear.paths import DESCENT_RULES, dual_gap, enet_path, settings_of
from clearfit.estimators.linear.squares_base import (
    SquaresRegressor,
    check_start,
    join_targets,
    rows_or_moments,
)
from clearfit.estimators.types import MatrixLike, Seed
from clearfit.estimators.validation import require_fitted
from clearfit.solvers.blas import with_one_blas_thread
from clearfit.solvers.squares.lasso import ONE_FIT, LassoSolver, lasso_problem
from clearfit.solvers.squares.problem import SumOfSquares


class ElasticNet(MultiOutputMixin, SquaresRegressor):
    """Least squares with L1 and L2 penalties, where r is `l1_ratio` and n the sum of the weights:

    SSE/(2n) + alpha·Σ penalty_factor·(r·|w| + (1 − r)·w²/2)

    The parameters and attributes are scikit-learn's. `tol` bounds `optimality_`, the duality gap
    as a share of the objective. With `standardize`, the penalty falls on the coefficients of
    standardised columns, while `coef_` stays in the columns' own units.
    """

    _rules: ClassVar = DESCENT_RULES | {
        "alpha": rules.NON_NEGATIVE,
        "l1_ratio": rules.FRACTION,
        "warm_start": rules.BOOLEAN,
    }
    # As in scikit-learn, it reads none of the estimator's parameters.
    path = staticmethod(enet_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: bool | str | ArrayLike = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
        standardize: bool = False,
        penalty_factor: ArrayLike | None = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.standardize = standardize
        self.penalty_factor = penalty_factor

    @with_one_blas_thread
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Each target is fitted by itself. The input is checked whatever `check_input` says."""
        problem, is_matrix = self._problem(X, y, sample_weight)
        settings, start = settings_of(self, self.l1_ratio), self._start(problem)
        solutions = [
            LassoSolver(problem.of_targets(target), settings, start[target]).solve(self.alpha)
            for target in np.arange(len(start))[:, None]
        ]
        counts, gaps = [len(found.loss) for found in solutions], list(map(dual_gap, solutions))
        self.n_iter_: Any = counts if len(counts) > 1 else counts[0]
        self.dual_gap_ = np.array(gaps) if len(gaps) > 1 else gaps[0]
        self._record(problem, join_targets(solutions), self.tol, y_is_matrix=is_matrix)
        return self

    def _problem(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[SumOfSquares, bool]:
        rules.check_parameters(self, self._rules)
        source, is_matrix = rows_or_moments(self, X, y, sample_weight)
        return lasso_problem(source, self.fit_intercept, ONE_FIT), is_matrix

    def _start(self, problem: SumOfSquares) -> np.ndarray:
        before = getattr(self, "coef_", None) if self.warm_start else None
        return check_start(before, "For a warm_start, coef_", problem)

    @property
    def sparse_coef_(self) -> sparse.csr_matrix:
        require_fitted(self, "coef_")
        return sparse.csr_matrix(np.atleast_2d(self.coef_))


class Lasso(ElasticNet):
    """Least squares with an L1 penalty: SSE/(2n) + alpha·Σ penalty_factor·|w|. See `ElasticNet`."""

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: bool | str | ArrayLike = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
        standardize: bool = False,
        penalty_factor: ArrayLike | None = None,
    ) -> None:
        super().__init__(
            l1_ratio=1.0,
            alpha=alpha,
            fit_intercept=fit_intercept,
            precompute=precompute,
            copy_X=copy_X,
            max_iter=max_iter,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
            standardize=standardize,
            penalty_factor=penalty_factor,
        )


class MultiTaskLasso(Lasso):
    """A lasso that uses each column for all the targets or for none.

    The objective is SSE/(2n) + alpha·Σ penalty_factor·‖w‖, where w holds one column's coefficients
    across the targets. See `ElasticNet`.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        random_state: Seed = None,
        selection: str = "cyclic",
        standardize: bool = False,
        penalty_factor: ArrayLike | None = None,
    ) -> None:
        super().__init__(
            alpha=alpha,
            fit_intercept=fit_intercept,
            copy_X=copy_X,
            max_iter=max_iter,
            tol=tol,
            warm_start=warm_start,
            random_state=random_state,
            selection=selection,
            standardize=standardize,
            penalty_factor=penalty_factor,
        )

    @with_one_blas_thread
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:  # type: ignore[override]
        problem, is_matrix = self._problem(X, y, sample_weight)
        if not is_matrix:
            raise InputError("y must have one column per task. For mono-task outputs, use Lasso.")
        solver = LassoSolver(problem, settings_of(self, 1.0), self._start(problem))
        solution = solver.solve(self.alpha)
        self.n_iter_, self.dual_gap_ = len(solution.loss), dual_gap(solution)
        self.eps_ = float(self.tol * solution.loss[-1])
        self._record(problem, solution, self.tol, y_is_matrix=True, keep_matrix=True)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.single_output = False
        return tags
