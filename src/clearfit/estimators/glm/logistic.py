"""LogisticRegression."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special
from sklearn.exceptions import ConvergenceWarning

from clearfit.errors import InputError, SeparationWarning
from clearfit.estimators import parameters as rules
from clearfit.estimators.lazy import blockwise, is_spread_out, lazy_classification
from clearfit.estimators.linear.classifier import LinearClassifier
from clearfit.estimators.linear.squares_base import PENALTY_RULES
from clearfit.estimators.validation import (
    check_features,
    check_labels,
    check_penalty_factor,
    check_sample_weight,
    column_names,
    require_fitted,
    weigh_classes,
)
from clearfit.solvers.blas import with_one_blas_thread
from clearfit.solvers.design import Design, LocalDesign
from clearfit.solvers.glm.fit import Result, Settings, fit_logistic
from clearfit.solvers.glm.inference import describe, summarise_logistic
from clearfit.solvers.glm.problem import measure
from clearfit.solvers.glm.solve import SOLVERS
from clearfit.solvers.summary import Summary

# scikit-learn's own default for `penalty` is "deprecated", which `get_params` hands on.
UNSPECIFIED = ("auto", "deprecated")
SHARED_RULES = PENALTY_RULES | {
    "dual": rules.BOOLEAN,
    "tol": rules.NON_NEGATIVE,
    "intercept_scaling": rules.POSITIVE,
    "class_weight": rules.CLASS_WEIGHT,
    "random_state": rules.RANDOM_STATE,
    "solver": rules.one_of(*SOLVERS),
    "max_iter": rules.integer(0),
    "verbose": rules.VERBOSE,
    "n_jobs": rules.N_JOBS,
}


class LogisticModel(LinearClassifier):
    """What LogisticRegression and its cross-validated form share."""

    def _design(
        self, X: Any, y: Any, sample_weight: Any, *, reset: bool = True
    ) -> tuple[Design, np.ndarray]:
        """The checked design and the classes. The first pass over it finds any NaN in X."""
        if is_spread_out(X):
            rows = lazy_classification(
                self, X, y, sample_weight, reset, None if reset else self.classes_
            )
            return rows.weighted, rows.classes
        X = check_features(self, X, reset=reset, finite=False)
        classes, codes = check_labels(self, y, X.shape[0], None if reset else self.classes_)
        weight = check_sample_weight(sample_weight, len(codes))
        return LocalDesign(
            X, codes, weigh_classes(self.class_weight, classes, codes, weight)
        ), classes

    def _settings(self) -> Settings:
        factor = check_penalty_factor(self.penalty_factor, self.n_features_in_)
        return Settings(
            factor, self.standardize, self.solver, self.tol, self.max_iter, self.random_state
        )

    def _record(self, result: Result) -> None:
        self.coef_, self.intercept_, self.history_, converged, self.separation_, drowned = result
        optimality = self.history_["optimality"]
        self.optimality_ = float(optimality[-1]) if len(optimality) else np.inf
        self.converged_ = converged and not self.separation_ and drowned is None
        if self.separation_:
            warnings.warn(
                f"{describe(self.separation_, column_names(self))} Without a penalty there is no "
                "best fit, and the size of those coefficients means nothing. Use a finite C, and "
                "check that the columns do not give the answer away.",
                SeparationWarning,
                stacklevel=4,
            )
        elif drowned is not None:
            warnings.warn(
                f"Column {column_names(self)[drowned]!r} has a few values so far from "
                "its others that the fit may have stopped short of the optimum. If they are codes "
                "for a missing value, replace them.",
                ConvergenceWarning,
                stacklevel=4,
            )
        elif not converged:
            warnings.warn(
                f"{type(self).__name__} did not converge in {len(optimality)} iterations: "
                f"optimality_ is {self.optimality_:.1e} and tol is {self.tol:g}. "
                "Raise max_iter, or lower C.",
                ConvergenceWarning,
                stacklevel=4,
            )

    @blockwise
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, in the order of `classes_`: (rows, classes)."""
        return self._outputs(X, shares=True)

    @blockwise
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`; finite even where that rounds to 0."""
        scores = self._outputs(X)
        if scores.shape[1] == 1:
            return special.log_expit(scores * [-1, 1])
        return special.log_softmax(scores, axis=1)


class LogisticRegression(LogisticModel):
    """Minimises C·Σ log loss + Σ penalty_factor·(r·|w| + (1 − r)·w²/2), with r = `l1_ratio`.

    It is multinomial for three or more classes, and every `solver` reaches the same optimum. The
    parameters and attributes are scikit-learn's, with these besides:

    - `penalty`, if given, decides the kind: "l2", "l1", "elasticnet", or None or "none".
    - `standardize` penalises the coefficients of standardised columns; `coef_` keeps its units.
    - `tol` bounds `optimality_`, whose square estimates the objective's relative excess.
    - `separation_` is None, or the columns that leave an unpenalised fit without an optimum.
    """

    _rules: ClassVar = SHARED_RULES | {
        "penalty": rules.one_of("l2", "l1", "elasticnet", "none", None, *UNSPECIFIED),
        "C": rules.number(0, ends="(]"),
        "l1_ratio": rules.FRACTION | rules.NONE,
        "warm_start": rules.BOOLEAN,
    }

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        standardize: bool = False,
        penalty_factor: Any = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.standardize = standardize
        self.penalty_factor = penalty_factor

    def _strength(self) -> tuple[float, float]:
        """C and the L1 ratio, as `penalty` decides them."""
        if self.penalty in (None, "none"):
            return np.inf, 0.0
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise InputError("l1_ratio must be given when penalty is 'elasticnet'.")
        return self.C, {"l1": 1.0, "l2": 0.0}.get(self.penalty, self.l1_ratio or 0.0)

    def _warm_model(self, n_classes: int) -> tuple[np.ndarray, np.ndarray] | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        coef, shape = self._dense_coef(), (1 if n_classes == 2 else n_classes, self.n_features_in_)
        if np.shape(coef) != shape:
            raise InputError(
                f"warm_start needs the same classes and columns as before: coef_ has shape "
                f"{np.shape(coef)}, and this X and y need {shape}."
            )
        return coef, self.intercept_

    @with_one_blas_thread
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of X. A row's weight counts as that many copies of it."""
        rules.check_parameters(self, self._rules)
        design, classes = self._design(X, y, sample_weight)
        data = measure(design, len(classes), self.fit_intercept, exact=self.standardize)
        start = self._warm_model(len(classes))
        result = fit_logistic(data, self._settings(), *self._strength(), start)
        self.classes_ = classes
        self.n_iter_ = np.array([len(result.history["loss"])], np.int32)
        self._record(result)
        return self

    def summary(self, X: Any, y: Any, sample_weight: Any = None, *, level: float = 0.95) -> Summary:
        """Estimates, standard errors, p-values, intervals at `level` and inflation factors.

        The fit must be unpenalised. The model keeps no rows, so give it those it was fitted to.
        """
        require_fitted(self, "coef_")
        rules.number(0, 1, "()").check("level", level)
        if self._strength()[0] < np.inf and self._settings().factor.any():
            raise InputError(
                "summary needs an unpenalised fit, since a penalty biases the estimates and their "
                "p-values. Fit with penalty=None or C=np.inf."
            )
        design, classes = self._design(X, y, sample_weight, reset=False)
        data = measure(design, len(classes), self.fit_intercept)
        model = (self._dense_coef(), self.intercept_)
        return summarise_logistic(
            data, model, column_names(self), classes.tolist(), level, self.tol
        )
