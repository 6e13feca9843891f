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
from clearfit.evaluation.old_metrics import row_losses
from clearfit.learners.linear.samples import Sample
from clearfit.learners.predictors import LinearPredictor, class_probabilities

_PENALTY_NAMES = {0.0: "ridge", 0.5: "elastic-net", 1.0: "lasso"}
_WHOLE_PATH = 1000
_L1_RATIOS = {name: ratio for ratio, name in _PENALTY_NAMES.items()}


def _falling(largest: float, smallest: float, per_decade: int) -> np.ndarray:
    steps = np.arange(int(per_decade * np.log10(largest / smallest)) + 1)
    # Rounded so that 0.001 is not shown as 0.0009999999999999998.
    return np.array([float(f"{largest * 10 ** (-step / per_decade):.12g}") for step in steps])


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
    is_least_squares = False

    @property
    def description(self) -> str:
        raise NotImplementedError

    def penalties(self, sample: Sample) -> np.ndarray:
        """The penalties to try, from strong to weak."""
        raise NotImplementedError

    def patience(self, sample: Sample) -> int:
        """How many weaker penalties must fail to beat the best one before the search ends."""
        return 2

    def estimator(self, penalty: float, sample: Sample) -> Any:
        """An estimator that is ready to be fitted to the sample."""
        raise NotImplementedError

    def path(self, sample: Sample, penalties: np.ndarray) -> Iterator[LinearPredictor]:
        """A fit for each penalty, made only when it is asked for."""
        for penalty in penalties:
            yield self.predictor(self.fit(penalty, sample), sample)

    def fit(self, penalty: float, sample: Sample) -> Any:
        return self.estimator(penalty, sample).fit(sample.X, sample.y, **sample.weights)

    def predictor(self, estimator: Any, sample: Sample) -> LinearPredictor:
        coef = np.array(estimator.coef_, dtype=np.float64, ndmin=2)
        intercept = np.array(estimator.intercept_, dtype=np.float64, ndmin=1)
        if self.class_count > 2 and len(estimator.classes_) < self.class_count:
            coef, intercept = _with_absent_classes(coef, intercept, estimator, self.class_count)
        history = {name: np.asarray(values) for name, values in estimator.history_.items()}
        return LinearPredictor(coef, intercept, self.class_count > 0, history)

    def _l1_stretch(self, sample: Sample) -> float:
        return (self.rows / sample.rows) ** 0.5


def _with_absent_classes(
    coef: np.ndarray, intercept: np.ndarray, estimator: Any, class_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Give probability zero to the classes that a fold lacks."""
    all_coef, all_intercepts = np.zeros((class_count, coef.shape[1])), np.full(class_count, -np.inf)
    all_intercepts[estimator.classes_] = 0.0
    scored = estimator.classes_[-len(coef) :]
    all_coef[scored], all_intercepts[scored] = coef, intercept
    return all_coef, all_intercepts


def _from_path(coefs: np.ndarray, intercepts: np.ndarray) -> Iterator[LinearPredictor]:
    for coef, intercept in zip(coefs.T, intercepts, strict=True):
        yield LinearPredictor(coef[None], np.array([intercept]), classifies=False)


class RidgeFamily(Family):
    description = "ridge regression"
    is_least_squares = True

    def patience(self, sample: Sample) -> int:
        # One factorisation gives the whole path, so there is nothing to gain by ending early.
        return _WHOLE_PATH

    def penalties(self, sample: Sample) -> np.ndarray:
        return _falling(10.0 ** np.ceil(np.log10(self.rows) + 3), 1e-6, per_decade=3)

    def estimator(self, penalty: float, sample: Sample) -> Any:
        return clearfit.Ridge(alpha=penalty)

    def path(self, sample: Sample, penalties: np.ndarray) -> Iterator[LinearPredictor]:
        _, coefs, intercepts = clearfit.ridge_path(
            sample.X, sample.y, alphas=penalties, fit_intercept=True, **sample.weights
        )
        return _from_path(coefs, intercepts)


class LassoFamily(Family):
    """The lasso and the elastic net. The mix of the two terms is that for a standardised target."""

    is_least_squares = True

    def patience(self, sample: Sample) -> int:
        # Nearly collinear columns give up their signal only after a long flat stretch.
        is_cheap = sample.X.shape[1] < min(200, sample.rows / 2)
        return _WHOLE_PATH if is_cheap else 6

    @property
    def description(self) -> str:
        return f"{_PENALTY_NAMES[self.l1_ratio]} regression"

    def penalties(self, sample: Sample) -> np.ndarray:
        largest = _steepest_slope(sample.X, sample.y) / self._ratio_in_units(sample)
        return _falling(largest, largest * 1e-7, per_decade=6)

    def estimator(self, penalty: float, sample: Sample) -> Any:
        if self.l1_ratio == 1:
            return clearfit.Lasso(alpha=penalty)
        return clearfit.ElasticNet(alpha=penalty, l1_ratio=self._ratio_in_units(sample))

    def path(self, sample: Sample, penalties: np.ndarray) -> Iterator[LinearPredictor]:
        alphas, start = penalties * self._l1_stretch(sample), None
        settings = {"l1_ratio": self._ratio_in_units(sample), "fit_intercept": True}
        # The weak end is the slow one and is seldom wanted, so the path is made in stretches.
        for stretch in np.array_split(alphas, 4):
            _, coefs, _, intercepts = clearfit.enet_path(
                sample.X, sample.y, alphas=stretch, coef_init=start, **settings, **sample.weights
            )
            yield from _from_path(coefs, intercepts)
            start = coefs[:, -1]

    def _ratio_in_units(self, sample: Sample) -> float:
        l1 = self.l1_ratio * (float(sample.y.std()) or 1.0)
        return l1 / (l1 + (1 - self.l1_ratio))


class LogisticFamily(Family):
    penalty_name = "1/C"

    @property
    def description(self) -> str:
        return f"logistic regression with the {_PENALTY_NAMES[self.l1_ratio]} penalty"

    def penalties(self, sample: Sample) -> np.ndarray:
        if self.l1_ratio == 0:
            return _falling(10.0 ** np.ceil(np.log10(self.rows)), 1e-4, per_decade=2)
        indicators = sample.y[:, None] == np.arange(self.class_count)
        largest = self.rows * _steepest_slope(sample.X, indicators) / self.l1_ratio
        return _falling(largest, min(largest / 100, 0.01), per_decade=4)

    def estimator(self, penalty: float, sample: Sample) -> Any:
        C = (self._l1_stretch(sample) if self.l1_ratio else 1.0) / penalty
        return clearfit.LogisticRegression(C=C, l1_ratio=self.l1_ratio)

    def path(self, sample: Sample, penalties: np.ndarray) -> Iterator[LinearPredictor]:
        # Ranking penalties takes fewer digits than the final fit does.
        estimator = self.estimator(penalties[0], sample).set_params(warm_start=True, tol=3e-3)
        for penalty in penalties:
            estimator.set_params(C=self.estimator(penalty, sample).C).fit(sample.X, sample.y)
            yield self.predictor(estimator, sample)


class SGDFamily(Family):
    @property
    def description(self) -> str:
        return f"{'logistic' if self.class_count else 'linear'} regression by stochastic descent"

    def penalties(self, sample: Sample) -> np.ndarray:
        return _falling(10.0, 0.01 / self.rows, per_decade=1)

    def estimator(self, penalty: float, sample: Sample) -> Any:
        alpha = penalty * self.rows / sample.rows
        if self.class_count:
            return clearfit.SGDClassifier(loss="log_loss", alpha=alpha, random_state=self.seed)
        return clearfit.SGDRegressor(alpha=alpha, random_state=self.seed)

    def predictor(self, estimator: Any, sample: Sample) -> LinearPredictor:
        plain = super().predictor(estimator, sample)
        # With three or more classes the scores are one against the rest, not a softmax's.
        return _calibrated(plain, sample) if self.class_count > 2 else plain


class PerceptronFamily(Family):
    description = "an averaged perceptron, its scores scaled to give probabilities"

    def penalties(self, sample: Sample) -> np.ndarray:
        return np.zeros(1)

    def estimator(self, penalty: float, sample: Sample) -> Any:
        # Unless the classes are separable, the last weights swing with the last few rows.
        rule = {"loss": "perceptron", "penalty": None, "learning_rate": "constant", "eta0": 1.0}
        return clearfit.SGDClassifier(**rule, average=True, random_state=self.seed)

    def predictor(self, estimator: Any, sample: Sample) -> LinearPredictor:
        return _calibrated(super().predictor(estimator, sample), sample)


def _calibrated(plain: LinearPredictor, sample: Sample) -> LinearPredictor:
    """Multiply all scores by the one factor that gives the best log loss. No prediction changes."""
    from scipy.optimize import minimize_scalar

    step = max(1, sample.rows // 20_000)
    products, y = sample.X[::step] @ plain.coef_.T, sample.y[::step]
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

    return {name: family(_L1_RATIOS[name]) for name in names}
