"""LogisticRegression."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from clearfit.errors import InputError
from clearfit.estimators import parameters as rules
from clearfit.estimators.glm.base import GLM_RULES, GeneralisedLinearModel
from clearfit.estimators.lazy import blockwise, is_spread_out, lazy_classification
from clearfit.estimators.linear.classifier import LinearClassifier
from clearfit.estimators.summaries import check_inference
from clearfit.estimators.types import ClassWeight, MatrixLike, Seed
from clearfit.estimators.validation import (
    check_features,
    check_groups,
    check_labels,
    check_numbers,
    check_sample_weight,
    column_names,
    weigh_classes,
)
from clearfit.solvers.blas import with_one_blas_thread
from clearfit.solvers.design import Design, LocalDesign
from clearfit.solvers.glm.data import measure
from clearfit.solvers.glm.fit import fit_glm
from clearfit.solvers.glm.inference import summarise_glm
from clearfit.solvers.glm.plan import SOLVERS
from clearfit.solvers.summary import Summary

# scikit-learn's own default for `penalty` is "deprecated", which `get_params` hands on.
UNSPECIFIED = ("auto", "deprecated")
SHARED_RULES = GLM_RULES | {
    "dual": rules.BOOLEAN,
    "intercept_scaling": rules.POSITIVE,
    "class_weight": rules.CLASS_WEIGHT,
    "random_state": rules.RANDOM_STATE,
    "solver": rules.one_of(*SOLVERS),
    "n_jobs": rules.N_JOBS,
}


class LogisticModel(LinearClassifier, GeneralisedLinearModel):
    """What LogisticRegression and its cross-validated form share."""

    class_weight: ClassWeight
    _MORE_PENALTY, _NO_PENALTY = "lower C", "penalty=None or C=np.inf"

    def _design(
        self,
        X: MatrixLike | Design,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        *,
        reset: bool = True,
        offset: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> tuple[Design, np.ndarray]:
        """The checked design and the classes. The first pass over it finds any NaN in X."""
        known = None if reset else self.classes_
        if is_spread_out(X):
            rows = lazy_classification(self, X, y, sample_weight, reset, known, offset, groups)
            return rows.weighted, rows.classes
        matrix = check_features(self, X, reset=reset, finite=False)
        classes, codes = check_labels(self, y, matrix.shape[0], known)
        weight = check_sample_weight(sample_weight, len(codes))
        weight = weigh_classes(self.class_weight, classes, codes, weight)
        offset = None if offset is None else check_numbers(offset, "offset", len(codes))
        return LocalDesign(matrix, codes, weight, offset, check_groups(groups, len(codes))), classes

    def _set_model(self, model: np.ndarray) -> None:
        self.coef_, self.intercept_ = model[:, :-1].copy(), model[:, -1].copy()

    @blockwise
    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        """The probability of each class, in the order of `classes_`: (rows, classes)."""
        return self._outputs(X, shares=True)

    @blockwise
    def predict_log_proba(self, X: MatrixLike) -> np.ndarray:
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
    - `converged_` says that a duality gap has proven that excess to be below (10·`tol`)², or
      below `tol` under an L1 term on many columns.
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
        class_weight: ClassWeight = None,
        random_state: Seed = None,
        solver: str = "auto",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        standardize: bool = False,
        penalty_factor: ArrayLike | None = None,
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

    @with_one_blas_thread
    def fit(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows of X. A row's weight counts as that many copies of it."""
        rules.check_parameters(self, self._rules)
        design, classes = self._design(X, y, sample_weight)
        data = measure(design, len(classes), self.fit_intercept, exact=self.standardize)
        start = self._warm_model(1 if len(classes) == 2 else len(classes))
        C, l1_ratio = self._strength()
        result = fit_glm(data, self._settings(), 1 / C, l1_ratio, start)
        self.classes_ = classes
        self.n_iter_ = np.array([len(result.history["loss"])], np.int32)
        self._set_model(result.model)
        self._record_verdict(result, C if np.inf > C else 1.0)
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

        The fit must be unpenalised. The model keeps no rows, so give it those it was fitted to.
        ``errors="robust"`` gives sandwich errors, and `groups` clustered ones. Weights, of rows or
        of classes, bring sandwich errors too, unless `weights_are_counts`.
        """
        inference = check_inference(self, level, errors, weights_are_counts)
        self._require_unpenalised(1 / self._strength()[0])
        design, classes = self._design(X, y, sample_weight, reset=False, groups=groups)
        data = measure(design, len(classes), self.fit_intercept)
        names = column_names(self)
        return summarise_glm(data, self._model(), names, inference, self.tol, classes.tolist())
