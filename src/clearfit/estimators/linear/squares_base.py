"""What the least-squares estimators share: data to a design, and a solution to attributes."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metadata_routing import get_routing_for_object

from clearfit.errors import InputError
from clearfit.estimators import parameters as rules
from clearfit.estimators.lazy import is_spread_out, lazy_regression
from clearfit.estimators.linear.base import LinearRegressor
from clearfit.estimators.validation import (
    check_features,
    check_sample_weight,
    check_targets,
    check_weights,
)
from clearfit.solvers.design import Design, LocalDesign
from clearfit.solvers.squares.folds import Split, consecutive_splits
from clearfit.solvers.squares.problem import Solution, SumOfSquares

PENALTY_RULES = {
    "fit_intercept": rules.BOOLEAN,
    "standardize": rules.BOOLEAN,
    "penalty_factor": rules.NONE | rules.ARRAY,
}
RULE = rules.one_of("best", "1se")


def regression_design(
    estimator: Any, X: Any, y: Any, sample_weight: Any, *, several: bool, reset: bool = True
) -> tuple[Design, bool]:
    """The checked design, and whether y is a matrix. The first pass over it finds any NaN in X."""
    if is_spread_out(X):
        return lazy_regression(estimator, X, y, sample_weight, several, reset)
    X = check_features(
        estimator, X, reset=reset, formats=("csr", "csc"), finite=False, integers=True
    )
    y = check_targets(estimator, y, X.shape[0], several=several)
    return LocalDesign(X, y, check_sample_weight(sample_weight, len(y))), y.ndim == 2


def check_alphas(alphas: Any) -> np.ndarray:
    """One or more penalties, as a new array."""
    values = np.atleast_1d(alphas).ravel()
    if len(values) == 0:
        raise InputError("alphas is empty.")
    return check_weights(values, "alphas", len(values), "penalty").copy()


def check_splits(cv: Any, design: Design, X: Any, y: Any, groups: Any) -> list[Split]:
    """The folds of a number, a splitter, or an iterable of (train, test)."""
    if cv is None or isinstance(cv, (int, np.integer)):
        if groups is not None:
            raise InputError("groups needs a cv that uses them, such as GroupKFold().")
        return consecutive_splits(design.n_rows, 5 if cv is None else int(cv))
    everything = np.arange(design.n_rows)
    if is_spread_out(X) and hasattr(cv, "split"):
        X, y, _, _ = design.gather(everything[:0])
        groups = None if groups is None else np.asarray(groups)
    pairs = cv.split(X, y, groups) if hasattr(cv, "split") else cv
    try:
        splits = [
            Split(*(np.sort(everything[np.asarray(rows)]) for rows in pair)) for pair in pairs
        ]
    except (IndexError, TypeError) as error:
        raise InputError(f"cv must give (train, test) positions of rows. {error}") from error
    if not splits or not all(len(rows) for split in splits for rows in split):
        raise InputError("cv must give at least one split, each with training and test rows.")
    return splits


class CrossValidated:
    """Under metadata routing, asks for `groups` exactly when the splitter in `cv` does."""

    cv: Any

    def get_metadata_routing(self) -> Any:
        request = super().get_metadata_routing()  # type: ignore[misc]
        if request.fit.requests.get("groups") is None:
            wanted = get_routing_for_object(self.cv).consumes("split", ["groups"])
            request.fit.add_request(param="groups", alias=bool(wanted))
        return request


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
