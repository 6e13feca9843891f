"""What the least-squares estimators share: data to a design, and a solution to attributes."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from clearfit.errors import InputError
from clearfit.estimators import parameters as rules
from clearfit.estimators.designs import regression_design
from clearfit.estimators.linear.base import LinearRegressor
from clearfit.estimators.types import MatrixLike
from clearfit.estimators.validation import (
    check_weights,
)
from clearfit.maths.finite import require_finite
from clearfit.solvers.design import Design
from clearfit.solvers.moments import Moments
from clearfit.solvers.squares.problem import Solution, SumOfSquares

PENALTY_RULES = {
    "fit_intercept": rules.BOOLEAN,
    "standardize": rules.BOOLEAN,
    "penalty_factor": rules.NONE | rules.ARRAY,
}
RULE = rules.one_of("best", "1se")


def rows_or_moments(
    estimator: BaseEstimator,
    X: MatrixLike | Design | Moments,
    y: ArrayLike | None,
    sample_weight: ArrayLike | None,
) -> tuple[Design | Moments, bool]:
    """What to fit, and whether y is a matrix. Moments and designs hold their own y and weights."""
    if isinstance(X, Moments):
        estimator.n_features_in_ = len(X.mean)
        return X, len(X.cross) > 1
    return regression_design(estimator, X, y, sample_weight, several=True)


def check_alphas(alphas: ArrayLike) -> np.ndarray:
    """One or more penalties, as a new array."""
    values = np.atleast_1d(alphas).ravel()
    if len(values) == 0:
        raise InputError("alphas is empty.")
    return check_weights(values, "alphas", len(values), "penalty").copy()


def check_start(coef: ArrayLike | None, name: str, problem: SumOfSquares) -> np.ndarray:
    """The coefficients to start from, (targets, columns); zeros for None."""
    if coef is None:
        return np.zeros_like(problem.cross)
    start = np.array(coef, np.float64, ndmin=2)
    if start.shape != problem.cross.shape:
        raise InputError(
            f"{name} must have (targets, columns) = {problem.cross.shape}; it has {start.shape}."
        )
    require_finite(start, name)
    return start


def warn_unless_converged(name: str, optimality: float, tol: float) -> bool:
    # No tolerance can ask for more than float64 has.
    converged = bool(optimality <= max(tol, 1e-12))
    if not converged:
        warnings.warn(
            f"{name} did not converge: its objective may be {optimality:.1e} (relative) above the "
            f"optimum, and tol is {tol:g}. Raise max_iter or the penalty.",
            ConvergenceWarning,
            stacklevel=5,
        )
    return converged


def join_targets(solutions: Sequence[Solution]) -> Solution:
    """Separate fits as one. In the history, a fit that ended early stays where it ended."""
    if len(solutions) == 1:
        return solutions[0]
    length = max(len(solution.loss) for solution in solutions)

    def padded(values: np.ndarray) -> np.ndarray:
        return values[np.minimum(np.arange(length), len(values) - 1)]

    return Solution(
        np.concatenate([solution.coef for solution in solutions]),
        np.sum([padded(solution.loss) for solution in solutions], axis=0),
        np.max([padded(solution.optimality) for solution in solutions], axis=0),
    )


class SquaresRegressor(LinearRegressor):
    def _record(
        self,
        problem: SumOfSquares,
        solution: Solution,
        tol: float,
        *,
        y_is_matrix: bool,
        keep_matrix: bool = False,
    ) -> None:
        coef = solution.coef
        intercept = problem.intercept(coef)
        self.coef_ = np.ascontiguousarray(coef if len(coef) > 1 or keep_matrix else coef[0])
        self.intercept_ = intercept if y_is_matrix and problem.fit_intercept else intercept[0]
        self.history_ = {"loss": solution.loss, "optimality": solution.optimality}
        self.optimality_ = float(solution.optimality[-1])
        self.converged_ = warn_unless_converged(type(self).__name__, self.optimality_, tol)
