"""LMSRegressor."""

import warnings
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning

from clearfit.errors import InputError
from clearfit.estimators import parameters as rules
from clearfit.estimators.lazy import LazyScore, blockwise
from clearfit.estimators.linear.classifier import SparsifiableModel
from clearfit.estimators.linear.sgd_base import check_start
from clearfit.estimators.types import MatrixLike, Seed
from clearfit.estimators.validation import check_features, check_targets, in_memory
from clearfit.maths.penalties import Penalty
from clearfit.maths.schedules import Textbook
from clearfit.solvers.blas import with_one_blas_thread
from clearfit.solvers.online.epochs import generator_of
from clearfit.solvers.online.lms import LMS, Stops


class LMSRegressor(LazyScore, RegressorMixin, SparsifiableModel):
    """The least-mean-squares rule, step for step as in a textbook, with nothing rescaled.

    It minimises J = ½·Σ(y − w·x − b)² + l1·‖w‖₁ + (l2/2)·‖w‖² from w = 0, at the rate c1/(tᵃ + c2)
    for update t = 0, 1, 2, … An update sums over `batch_size` rows, or all of them for None.
    ``c1="auto"`` is a rate that cannot diverge.

    After each epoch it stops if J is below `error_tol`, if the gradient's length is below
    `gradient_tol`, or at `max_iter` epochs; `stop_reason_` says which. ``gradient_tol="auto"``
    judges each entry of the gradient by the size of its column, and None turns a rule off.
    `history_` holds "coef", "intercept", "loss" (J) and "gradient_norm" after each epoch, and the
    "learning_rate" of its first update.
    """

    _rules: ClassVar = {
        "batch_size": rules.NONE | rules.integer(1),
        "c1": rules.one_of("auto") | rules.POSITIVE,
        "c2": rules.NON_NEGATIVE,
        "a": rules.NON_NEGATIVE,
        "gradient_tol": rules.one_of("auto", None) | rules.number(0, ends="[]"),
        "error_tol": rules.NONE | rules.number(0, ends="[]"),
        "max_iter": rules.integer(1),
        "l1": rules.NON_NEGATIVE,
        "l2": rules.NON_NEGATIVE,
        "shuffle": rules.BOOLEAN,
        "fit_intercept": rules.BOOLEAN,
        "random_state": rules.RANDOM_STATE,
    }

    def __init__(
        self,
        batch_size: int | None = None,
        c1: float | str = "auto",
        c2: float = 1.0,
        a: float = 0.0,
        gradient_tol: float | str | None = "auto",
        error_tol: float | None = None,
        max_iter: int = 1000,
        l1: float = 0.0,
        l2: float = 0.0,
        shuffle: bool = True,
        fit_intercept: bool = True,
        random_state: Seed = None,
    ) -> None:
        self.batch_size = batch_size
        self.c1 = c1
        self.c2 = c2
        self.a = a
        self.gradient_tol = gradient_tol
        self.error_tol = error_tol
        self.max_iter = max_iter
        self.l1 = l1
        self.l2 = l2
        self.shuffle = shuffle
        self.fit_intercept = fit_intercept
        self.random_state = random_state

    @with_one_blas_thread
    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
    ) -> Self:
        """Run the rule from `coef_init` and `intercept_init`, or from zero."""
        rules.check_parameters(self, self._rules)
        if self.a > 0 and self.c2 == 0:
            raise InputError("c2 must be above 0 when a is, or the first rate c1/c2 is infinite.")
        X, y = in_memory(type(self).__name__, X=X, y=y)
        X = check_features(self, X, reset=True, finite=False)
        y = check_targets(self, y, X.shape[0])
        (start,) = check_start(coef_init, intercept_init, 1, X.shape[1], self.fit_intercept)
        penalty = Penalty(float(self.l1), float(self.l2))
        method = LMS(X, y, self.batch_size, penalty, self.fit_intercept)
        schedule = Textbook(1.0, float(self.c2), float(self.a))
        c1 = method.safe_rate() / schedule.rate(0.0) if self.c1 == "auto" else self.c1
        stops = Stops(self.gradient_tol, self.error_tol, self.max_iter)
        rng = generator_of(self.random_state) if self.shuffle and self.batch_size else None
        history, self.stop_reason_ = method.run(start, schedule._replace(c1=float(c1)), stops, rng)
        self.coef_, self.intercept_ = history["coef"][-1].copy(), float(history["intercept"][-1])
        self.history_, self.c1_ = history, float(c1)
        self.n_iter_, self.t_ = len(history["loss"]), method.updates
        self.converged_ = self.stop_reason_ != "max_iter"
        if not self.converged_ and (self.gradient_tol or self.error_tol):
            warnings.warn(
                f"LMSRegressor did not converge in {self.n_iter_} epochs. Raise max_iter, "
                "standardise the columns or, with small batches, let the rate decay (a > 0).",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    @blockwise
    def predict(self, X: MatrixLike) -> np.ndarray:
        """w·x + b for each row."""
        return self._outputs(X)[:, 0]
