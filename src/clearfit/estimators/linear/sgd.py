"""SGDRegressor, SGDClassifier and Perceptron."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.metaestimators import available_if

from clearfit.estimators import parameters as rules
from clearfit.estimators.lazy import LazyScore, blockwise
from clearfit.estimators.linear.sgd_base import SHARED_RULES, StochasticClassifier, StochasticModel
from clearfit.estimators.types import ClassWeight, MatrixLike, Seed
from clearfit.estimators.validation import check_features, check_targets, in_memory
from clearfit.kernels.linear.stochastic import LOSSES

_SGD_RULES = SHARED_RULES | {
    "epsilon": rules.NON_NEGATIVE,
    "learning_rate": rules.one_of(
        "auto", "constant", "optimal", "invscaling", "adaptive", "pa1", "pa2"
    ),
    "power_t": rules.NON_NEGATIVE,
    "average": rules.BOOLEAN | rules.integer(1),
}
_CLASSIFIER_RULES = {"class_weight": rules.CLASS_WEIGHT, "n_jobs": rules.N_JOBS}


class SGDRegressor(LazyScore, RegressorMixin, StochasticModel):
    """Minimises the mean loss + alpha·P(w) by stochastic gradient descent.

    The parameters and attributes are scikit-learn's. The default ``learning_rate="auto"`` takes
    its steps from the data, so the columns need no scaling; `tol` is then a share of the objective.
    A named schedule is followed to the letter.
    """

    _rules: ClassVar = _SGD_RULES | {
        "loss": rules.one_of(
            "squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"
        )
    }

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 0.001,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Seed = None,
        learning_rate: str = "auto",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        standardize: bool = False,
        penalty_factor: ArrayLike | None = None,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.average = average
        self.standardize = standardize
        self.penalty_factor = penalty_factor

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train for up to `max_iter` epochs, from `coef_init` and `intercept_init` if given."""
        X, y, sample_weight = in_memory(type(self).__name__, X=X, y=y, sample_weight=sample_weight)
        X = check_features(self, X, reset=True, finite=False)
        y = check_targets(self, y, X.shape[0])
        return self._fit(X, y, sample_weight, coef_init, intercept_init)

    def partial_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """One epoch on these rows, going on from earlier calls."""
        X, y, sample_weight = in_memory(type(self).__name__, X=X, y=y, sample_weight=sample_weight)
        X = check_features(self, X, reset=not hasattr(self, "t_"), finite=False)
        return self._partial_fit(X, check_targets(self, y, X.shape[0]), sample_weight)

    @blockwise
    def predict(self, X: MatrixLike) -> np.ndarray:
        """The predicted target of each row."""
        return self._outputs(X)[:, 0]


def _has_probabilities(model: BaseEstimator) -> bool:
    if model.loss not in ("log_loss", "modified_huber"):
        raise AttributeError("Probabilities need loss='log_loss' or loss='modified_huber'.")
    return True


class SGDClassifier(StochasticClassifier):
    """A linear classifier trained as SGDRegressor is; by default a support-vector machine."""

    _rules: ClassVar = _SGD_RULES | _CLASSIFIER_RULES | {"loss": rules.one_of(*LOSSES)}

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 0.001,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: Seed = None,
        learning_rate: str = "auto",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: ClassWeight = None,
        warm_start: bool = False,
        average: bool | int = False,
        standardize: bool = False,
        penalty_factor: ArrayLike | None = None,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.average = average
        self.standardize = standardize
        self.penalty_factor = penalty_factor

    @available_if(_has_probabilities)
    @blockwise
    def predict_proba(self, X: MatrixLike) -> np.ndarray:
        """The probability of each class. With several, each one's own is scaled to a sum of 1."""
        if self.loss == "log_loss":
            if len(getattr(self, "classes_", ())) == 2:
                return self._outputs(X, shares=True)
            return special.softmax(special.log_expit(self._outputs(X)), axis=1)
        shares = (np.clip(self._outputs(X), -1, 1) + 1) / 2
        if shares.shape[1] == 1:
            return np.hstack([1 - shares, shares])
        shares[~shares.any(axis=1)] = 1.0
        return shares / shares.sum(axis=1, keepdims=True)

    @available_if(_has_probabilities)
    @blockwise
    def predict_log_proba(self, X: MatrixLike) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class Perceptron(StochasticClassifier):
    """Rosenblatt's rule: on a mistake, or a score of 0, add eta0·y·x to w, where y is ±1.

    The parameters and attributes are scikit-learn's. It has `converged_` once an epoch passes with
    no mistake, and `mistakes_` counts its updates.
    """

    _rules: ClassVar = SHARED_RULES | _CLASSIFIER_RULES
    _until_perfect: ClassVar = True
    loss, learning_rate, epsilon, power_t, average = "perceptron", "constant", 0.0, 0.0, False

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 0.001,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Seed = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: ClassWeight = None,
        warm_start: bool = False,
        standardize: bool = False,
        penalty_factor: ArrayLike | None = None,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.standardize = standardize
        self.penalty_factor = penalty_factor
