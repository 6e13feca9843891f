"""Families of linear models: the penalties that each one tries, and how it is fitted.

A penalty is always stated for the whole training set. A fold has fewer rows, so each family
converts it to the value that plays the same part there: a ridge penalty is a prior and stays as
it is, while a lasso penalty tracks the noise in the gradient, which goes with √rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import clearfit
from clearfit.workflow.predictors import LinearPredictor, class_probabilities
from clearfit.workflow.scores import row_losses

_PENALTY_NAMES = {0.0: "ridge", 0.5: "elastic-net", 1.0: "lasso"}
L1_RATIOS = {name: ratio for ratio, name in _PENALTY_NAMES.items()}


def _falling(largest: float, smallest: float, per_decade: int) -> np.ndarray:
    steps = np.arange(int(per_decade * np.log10(largest / smallest)) + 1)
    return largest * 10.0 ** (-steps / per_decade)


def _steepest_slope(X: np.ndarray, y: np.ndarray) -> float:
    """The largest slope of the mean loss at zero weights: the L1 penalty that keeps them there."""
    centred = (y - y.mean(axis=0)).astype(X.dtype)
    return float(np.abs(centred.T @ X).max(initial=0.0)) / len(y) or 1.0


@dataclass(frozen=True)
class Family:
    """`rows` counts the whole training set, and `class_count` is 0 for regression."""

    rows: int
    class_count: int
    seed: int
    l1_ratio: float = 0.0

    penalty_name = "alpha"
    # How many weaker penalties must fail to beat the best one before the search ends.
    patience = 2

    @property
    def description(self) -> str:
        raise NotImplementedError

    def penalties(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The penalties to try, from strong to weak."""
        raise NotImplementedError

    def estimator(self, penalty: float, y: np.ndarray) -> Any:
        """An estimator to fit to rows with the targets `y`."""
        raise NotImplementedError

    def path(
        self, X: np.ndarray, y: np.ndarray, penalties: np.ndarray
    ) -> Iterator[LinearPredictor]:
        """A fit for each penalty, made only when it is asked for."""
        for penalty in penalties:
            yield self.predictor(self.estimator(penalty, y).fit(X, y), X, y)

    def predictor(self, estimator: Any, X: np.ndarray, y: np.ndarray) -> LinearPredictor:
        coef = np.array(estimator.coef_, dtype=np.float64, ndmin=2)
        intercept = np.array(estimator.intercept_, dtype=np.float64, ndmin=1)
        if self.class_count > 2 and len(estimator.classes_) < self.class_count:
            coef, intercept = _with_absent_classes(coef, intercept, estimator, self.class_count)
        history = {name: np.asarray(values) for name, values in estimator.history_.items()}
        return LinearPredictor(coef, intercept, self.class_count > 0, history)

    def _l1_stretch(self, y: np.ndarray) -> float:
        return (self.rows / len(y)) ** 0.5


def _with_absent_classes(
    coef: np.ndarray, intercept: np.ndarray, estimator: Any, class_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Give probability zero to the classes that a fold lacks."""
    all_coef, all_intercepts = np.zeros((class_count, coef.shape[1])), np.full(class_count, -np.inf)
    all_intercepts[estimator.classes_] = 0.0
    scored = estimator.classes_[-len(coef) :]
    all_coef[scored], all_intercepts[scored] = coef, intercept
    return all_coef, all_intercepts


class _LeastSquares(Family):
    """One pass over the rows gives a whole stretch of the path."""

    patience = 4

    def path(
        self, X: np.ndarray, y: np.ndarray, penalties: np.ndarray
    ) -> Iterator[LinearPredictor]:
        x_mean, y_mean = X.mean(axis=0, dtype=np.float64), y.mean()
        for coef in self.coefs(X - x_mean.astype(X.dtype), y - y_mean, penalties):
            yield LinearPredictor(coef[None], np.array([y_mean - x_mean @ coef]), False)

    def coefs(self, X: np.ndarray, y: np.ndarray, penalties: np.ndarray) -> Iterator[np.ndarray]:
        raise NotImplementedError


class RidgeFamily(_LeastSquares):
    description = "ridge regression"
    patience = 100

    def penalties(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _falling(10.0 ** np.ceil(np.log10(self.rows) + 3), 1e-6, per_decade=3)

    def estimator(self, penalty: float, y: np.ndarray) -> Any:
        return clearfit.Ridge(alpha=penalty)

    def coefs(self, X: np.ndarray, y: np.ndarray, penalties: np.ndarray) -> Iterator[np.ndarray]:
        yield from clearfit.ridge_path(X, y, alphas=penalties)[1].T


class LassoFamily(_LeastSquares):
    """The lasso and the elastic net. The mix of the two terms is that for a standardised target."""

    @property
    def description(self) -> str:
        return f"{_PENALTY_NAMES[self.l1_ratio]} regression"

    def penalties(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        largest = _steepest_slope(X, y) / self._ratio_in_units(y)
        # With more columns than rows, the weak end interpolates and is slow to reach.
        return _falling(largest, largest * (1e-5 if len(X) > X.shape[1] else 1e-3), per_decade=6)

    def estimator(self, penalty: float, y: np.ndarray) -> Any:
        if self.l1_ratio == 1:
            return clearfit.Lasso(alpha=penalty)
        return clearfit.ElasticNet(alpha=penalty, l1_ratio=self._ratio_in_units(y))

    def coefs(self, X: np.ndarray, y: np.ndarray, penalties: np.ndarray) -> Iterator[np.ndarray]:
        alphas, ratio = penalties * self._l1_stretch(y), self._ratio_in_units(y)
        yield from clearfit.enet_path(X, y, alphas=alphas, l1_ratio=ratio)[1].T

    def _ratio_in_units(self, y: np.ndarray) -> float:
        l1 = self.l1_ratio * (float(y.std()) or 1.0)
        return l1 / (l1 + (1 - self.l1_ratio))


class LogisticFamily(Family):
    penalty_name = "1/C"

    @property
    def description(self) -> str:
        return f"logistic regression with the {_PENALTY_NAMES[self.l1_ratio]} penalty"

    def penalties(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        if self.l1_ratio == 0:
            return _falling(10.0 ** np.ceil(np.log10(self.rows)), 1e-4, per_decade=2)
        indicators = y[:, None] == np.arange(self.class_count)
        largest = self.rows * _steepest_slope(X, indicators) / self.l1_ratio
        return _falling(largest, min(largest / 100, 0.01), per_decade=3)

    def estimator(self, penalty: float, y: np.ndarray) -> Any:
        C = (self._l1_stretch(y) if self.l1_ratio else 1.0) / penalty
        return clearfit.LogisticRegression(C=C, l1_ratio=self.l1_ratio)

    def path(
        self, X: np.ndarray, y: np.ndarray, penalties: np.ndarray
    ) -> Iterator[LinearPredictor]:
        # Ranking penalties takes fewer digits than the final fit does.
        estimator = self.estimator(penalties[0], y).set_params(warm_start=True, tol=1e-4)
        for penalty in penalties:
            estimator.set_params(C=self.estimator(penalty, y).C).fit(X, y)
            yield self.predictor(estimator, X, y)


class SGDFamily(Family):
    @property
    def description(self) -> str:
        return f"{'logistic' if self.class_count else 'linear'} regression by stochastic descent"

    def penalties(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _falling(10.0, 0.01 / self.rows, per_decade=1)

    def estimator(self, penalty: float, y: np.ndarray) -> Any:
        alpha = penalty * self.rows / len(y)
        if self.class_count:
            return clearfit.SGDClassifier(loss="log_loss", alpha=alpha, random_state=self.seed)
        return clearfit.SGDRegressor(alpha=alpha, random_state=self.seed)

    def predictor(self, estimator: Any, X: np.ndarray, y: np.ndarray) -> LinearPredictor:
        plain = super().predictor(estimator, X, y)
        # With three or more classes the scores are one against the rest, not a softmax's.
        return _calibrated(plain, X, y) if self.class_count > 2 else plain


class PerceptronFamily(Family):
    description = "a perceptron, its scores scaled to give probabilities"

    def penalties(self, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.zeros(1)

    def estimator(self, penalty: float, y: np.ndarray) -> Any:
        return clearfit.Perceptron(random_state=self.seed)

    def predictor(self, estimator: Any, X: np.ndarray, y: np.ndarray) -> LinearPredictor:
        return _calibrated(super().predictor(estimator, X, y), X, y)


def _calibrated(plain: LinearPredictor, X: np.ndarray, y: np.ndarray) -> LinearPredictor:
    """Multiply all scores by the one factor that gives the best log loss. No prediction changes."""
    from scipy.optimize import minimize_scalar

    step = max(1, len(y) // 20_000)
    products, y = X[::step] @ plain.coef_.T, y[::step]
    unit = float(products.std()) or 1.0
    scores = (products + plain.intercept_) / unit
    rival = y[np.random.default_rng(0).permutation(len(y))]
    # Platt's remedy for separable rows: suppose that a few labels in all were someone else's.
    doubt = 4 / (len(y) + 4)

    def loss(log_factor: float) -> float:
        outputs = class_probabilities(scores * np.exp(log_factor))
        losses = (1 - doubt) * row_losses(y, outputs) + doubt * row_losses(rival, outputs)
        return float(losses.mean())

    factor = np.exp(minimize_scalar(loss, bounds=(-5, 5), options={"xatol": 0.01}).x) / unit
    return LinearPredictor(plain.coef_ * factor, plain.intercept_ * factor, True, plain.history_)


def families_for(model: str, rows: int, class_count: int, seed: int) -> dict[str, Family]:
    """The families that a `--model` stands for, by name."""
    if model in ("perceptron", "sgd"):
        return {model: (SGDFamily if model == "sgd" else PerceptronFamily)(rows, class_count, seed)}
    names = {"linear": ["ridge", "lasso", "elastic-net"], "logistic": ["ridge"]}.get(model, [model])

    def family(l1_ratio: float) -> Family:
        kind = LogisticFamily if class_count else LassoFamily if l1_ratio else RidgeFamily
        return kind(rows, class_count, seed, l1_ratio)

    return {name: family(L1_RATIOS[name]) for name in names}
