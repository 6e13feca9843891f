"""Families of linear models: the penalties that each one tries, and how it is fitted.

A penalty is always stated for the whole training set. A fold has fewer rows, so each family
converts it to the value that plays the same part there: a ridge penalty is a prior and stays as
it is, while a lasso penalty tracks the noise in the gradient, which goes with √rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np

import clearfit
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.targets import Targets
from clearfit.learners.linear.fitting import Sample, glm_fits, lasso_fits, ridge_fits, ridge_path
from clearfit.learners.predictor import Predictor
from clearfit.learners.problem import Problem

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from clearfit.estimators.linear.sgd import SGDClassifier, SGDRegressor

_PENALTY_NAMES = {0.0: "ridge", 0.5: "elastic-net", 1.0: "lasso"}
_L1_RATIOS = {name: ratio for ratio, name in _PENALTY_NAMES.items()}
_WHOLE_PATH = 1000
# So many epochs, or updates of a score if they are more, tell apart penalties that differ tenfold.
_ROUGH_EPOCHS, _ROUGH_UPDATES = 10, 1_000_000
# The score of a class that the rows lack: a probability of about 1e-13.
_ABSENT = -30.0


def _falling(largest: float, smallest: float, per_decade: int) -> np.ndarray:
    steps = np.arange(int(per_decade * np.log10(largest / smallest)) + 1)
    # Rounded so that 0.001 is not shown as 0.0009999999999999998.
    return np.array([float(f"{largest * 10 ** (-step / per_decade):.12g}") for step in steps])


def _arrays(sample: Sample) -> tuple["np.ndarray | csr_array", Targets]:
    """A fold's rows, which are always in memory."""
    assert sample.y is not None
    return cast("np.ndarray | csr_array", sample.X), Targets(sample.y, sample.weights)


def _steepest_gradient(sample: Sample, objective: Objective) -> float:
    """The largest gradient of the mean loss at w = 0: the L1 penalty that keeps w there."""
    X, targets = _arrays(sample)
    y = targets.y[:, None]
    y = y == np.arange(objective.class_count) if objective.classifies else y
    mean = np.average(y, axis=0, weights=targets.weights)
    residuals = (y - mean) * targets.relative_weights[:, None]
    if objective.log_link:
        residuals *= mean ** (1 - objective.power)
    return float(np.abs(X.T @ residuals.astype(X.dtype)).max(initial=0.0)) / len(y) or 1.0


@dataclass(frozen=True)
class Family:
    """A generalised linear model, whose penalty stands beside the sum of the losses.

    `rows` counts the whole training set, and `spread` is its target's standard deviation.
    """

    objective: Objective
    rows: int
    spread: float
    seed: int
    l1_ratio: float = 0.0

    takes_moments = False

    @property
    def description(self) -> str:
        kind = "logistic" if self.objective.classifies else self.objective.name
        kind = kind.title() if kind in ("poisson", "tweedie") else kind
        return f"{kind} regression with the {_PENALTY_NAMES[self.l1_ratio]} penalty"

    @property
    def penalty_name(self) -> str:
        return "1/C" if self.objective.classifies else "rows × alpha"

    def penalties(self, sample: Sample) -> np.ndarray:
        """The penalties to try, from strong to weak."""
        unit = 1.0
        if self.objective.log_link:
            # The loss's curvature, against which the penalty pulls, is about μ²⁻ᵖ.
            targets = _arrays(sample)[1]
            unit = targets.mean(targets.y) ** (2 - self.objective.power)
        if self.l1_ratio == 0:
            return unit * _falling(10.0 ** np.ceil(np.log10(self.rows)), 1e-4, per_decade=2)
        largest = self.rows * _steepest_gradient(sample, self.objective) / self.l1_ratio
        return _falling(largest, min(largest / 100, 0.01 * unit), per_decade=4)

    def patience(self, sample: Sample) -> int:
        """How many weaker penalties must fail to beat the best one before the search ends."""
        return 2

    def settings(self, penalty: float, sample: Sample) -> dict[str, float]:
        """The parameters with which an estimator would repeat `fit`."""
        penalty = self._own(penalty, sample)
        alpha = penalty / sample.weight
        own = {"C": 1 / penalty} if self.objective.classifies else {"alpha": alpha}
        return own | ({"l1_ratio": self.l1_ratio} if 0 < self.l1_ratio < 1 else {})

    def fit(self, sample: Sample, penalty: float, start: Predictor | None = None) -> Predictor:
        """The optimum. `start` is a fit near it."""
        penalties = [self._own(penalty, sample)]
        return next(glm_fits(self.objective, sample, penalties, self.l1_ratio, None, start, False))

    def path(self, sample: Sample, penalties: np.ndarray) -> Iterator[Predictor]:
        """A fit for each penalty, made only when it is asked for."""
        own = [self._own(penalty, sample) for penalty in penalties.tolist()]
        return glm_fits(self.objective, sample, own, self.l1_ratio)

    def _own(self, penalty: float, sample: Sample) -> float:
        return penalty / self._l1_stretch(sample) if self.l1_ratio else penalty

    def _l1_stretch(self, sample: Sample) -> float:
        return (self.rows / sample.weight) ** 0.5


class RidgeFamily(Family):
    description = "ridge regression"
    takes_moments = True
    penalty_name = "alpha"

    def patience(self, sample: Sample) -> int:
        # One factorisation gives a dense path, so there is nothing to gain by ending early.
        return _WHOLE_PATH if isinstance(sample.X, np.ndarray) else 2

    def penalties(self, sample: Sample) -> np.ndarray:
        if not isinstance(sample.X, np.ndarray):
            return super().penalties(sample)
        return _falling(10.0 ** np.ceil(np.log10(self.rows) + 3), 1e-6, per_decade=3)

    def settings(self, penalty: float, sample: Sample) -> dict[str, float]:
        return {"alpha": penalty}

    def fit(self, sample: Sample, penalty: float, start: Predictor | None = None) -> Predictor:
        return next(ridge_fits(sample, [penalty], start=start, rough=False))

    def path(self, sample: Sample, penalties: np.ndarray) -> Iterator[Predictor]:
        return (ridge_path if isinstance(sample.X, np.ndarray) else ridge_fits)(sample, penalties)


class LassoFamily(Family):
    """The lasso and the elastic net. The mix of the two terms is that for a standardised target."""

    takes_moments = True
    penalty_name = "alpha"

    @property
    def description(self) -> str:
        return f"{_PENALTY_NAMES[self.l1_ratio]} regression"

    @property
    def _ratio_in_units(self) -> float:
        l1 = self.l1_ratio * self.spread
        return l1 / (l1 + (1 - self.l1_ratio))

    def patience(self, sample: Sample) -> int:
        # Nearly collinear columns give up their signal only after a long flat stretch.
        rows, width = _arrays(sample)[0].shape
        return _WHOLE_PATH if width < min(200, rows / 2) else 6

    def penalties(self, sample: Sample) -> np.ndarray:
        largest = _steepest_gradient(sample, self.objective) / self._ratio_in_units
        return _falling(largest, largest * 1e-7, per_decade=6)

    def settings(self, penalty: float, sample: Sample) -> dict[str, float]:
        mix = {"l1_ratio": self._ratio_in_units} if self.l1_ratio < 1 else {}
        return {"alpha": penalty * self._l1_stretch(sample)} | mix

    def fit(self, sample: Sample, penalty: float, start: Predictor | None = None) -> Predictor:
        return next(self.path(sample, np.array([penalty])))

    def path(self, sample: Sample, penalties: np.ndarray) -> Iterator[Predictor]:
        return lasso_fits(sample, penalties * self._l1_stretch(sample), self._ratio_in_units)


class SGDFamily(Family):
    penalty_name = "alpha"

    @property
    def description(self) -> str:
        kind = "logistic" if self.objective.classifies else "linear"
        return f"{kind} regression by stochastic descent"

    def penalties(self, sample: Sample) -> np.ndarray:
        return _falling(10.0, 0.01 / self.rows, per_decade=1)

    def settings(self, penalty: float, sample: Sample) -> dict[str, float]:
        return {"alpha": penalty * self.rows / sample.weight}

    def fit(self, sample: Sample, penalty: float, start: Predictor | None = None) -> Predictor:
        return self._fit(sample, self._estimator(**self.settings(penalty, sample)))

    def _fit(self, sample: Sample, estimator: "SGDClassifier | SGDRegressor") -> Predictor:
        X, targets = _arrays(sample)
        estimator.fit(X, targets.y, sample_weight=targets.weights)
        return sample.unshifted(self._scaled(_predictor_of(estimator, self.objective), sample))

    def _estimator(self, alpha: float) -> "SGDClassifier | SGDRegressor":
        if self.objective.classifies:
            return clearfit.SGDClassifier(loss="log_loss", alpha=alpha, random_state=self.seed)
        return clearfit.SGDRegressor(alpha=alpha, random_state=self.seed)

    def _scaled(self, plain: Predictor, sample: Sample) -> Predictor:
        # With three or more classes the scores are one against the rest, not a softmax's.
        return self._calibrated(plain, sample) if self.objective.class_count > 2 else plain

    def path(self, sample: Sample, penalties: np.ndarray) -> Iterator[Predictor]:
        epochs = _ROUGH_UPDATES // (len(_arrays(sample)[1]) * self.objective.score_count)
        for penalty in penalties:
            estimator = self._estimator(**self.settings(penalty, sample))
            estimator.max_iter = min(max(epochs, _ROUGH_EPOCHS), estimator.max_iter)
            yield self._fit(sample, estimator)

    def _calibrated(self, plain: Predictor, sample: Sample) -> Predictor:
        """Temperature scaling: all scores times the one factor that gives the best log loss."""
        from scipy.optimize import minimize_scalar

        X, targets = _arrays(sample)
        some = slice(None, None, max(1, len(targets) // 20_000))
        products, targets = X[some] @ plain.coef, targets.take(some)
        unit = float(products.std()) or 1.0
        scores = (products + plain.intercept) / unit
        rival = replace(targets, y=np.random.default_rng(0).permutation(targets.y))
        # Platt's remedy for separable rows: suppose that a few labels in all were someone else's.
        doubt = 4 / (len(targets) + 4)

        def loss(log_factor: float) -> float:
            outputs = self.objective.outputs(scores * np.exp(log_factor))
            own, other = (self.objective.mean_loss(each, outputs) for each in (targets, rival))
            return (1 - doubt) * own + doubt * other

        factor = np.exp(minimize_scalar(loss, bounds=(-5, 5), options={"xatol": 0.01}).x) / unit
        return replace(plain, coef=plain.coef * factor, intercept=plain.intercept * factor)


class PerceptronFamily(SGDFamily):
    description = "an averaged perceptron, its scores scaled to give probabilities"

    def penalties(self, sample: Sample) -> np.ndarray:
        return np.zeros(1)

    def _estimator(self, alpha: float) -> "SGDClassifier":
        # Unless the classes are separable, the last weights swing with the last few rows.
        return clearfit.SGDClassifier(
            loss="perceptron",
            penalty=None,
            learning_rate="constant",
            eta0=1.0,
            average=True,
            random_state=self.seed,
        )

    def _scaled(self, plain: Predictor, sample: Sample) -> Predictor:
        return self._calibrated(plain, sample)


def _predictor_of(estimator: "SGDClassifier | SGDRegressor", objective: Objective) -> Predictor:
    """A fitted estimator as plain arrays, so that predicting needs no solver and no compiler."""
    coef = np.array(estimator.coef_, dtype=np.float64, ndmin=2).T
    intercept = np.array(estimator.intercept_, dtype=np.float64, ndmin=1)
    if len(intercept) < objective.score_count:
        present, scored = estimator.classes_, estimator.classes_[-len(intercept) :]
        known, shape = (coef, intercept), (len(coef), objective.score_count)
        coef, intercept = np.zeros(shape), np.full(shape[1], _ABSENT)
        intercept[present] = 0.0
        coef[:, scored], intercept[scored] = known
    history = {name: np.asarray(values) for name, values in estimator.history_.items()}
    converged = bool(np.all(estimator.converged_))
    return Predictor(np.ascontiguousarray(coef), intercept, history, converged=converged)


def families_for(model: str, problem: Problem) -> dict[str, Family]:
    """The families that a `--model` stands for, by name."""
    objective, spread = problem.objective, float(problem.store.sample.y.std()) or 1.0
    common = objective, problem.store.count, spread, problem.seed
    if model in ("perceptron", "sgd"):
        return {model: (SGDFamily if model == "sgd" else PerceptronFamily)(*common)}
    names = {"linear": ["ridge", "lasso", "elastic-net"], "logistic": ["ridge"]}.get(model, [model])

    def family(l1_ratio: float) -> Family:
        squares = LassoFamily if l1_ratio else RidgeFamily
        return (squares if objective.name == "squared" else Family)(*common, l1_ratio)

    return {name: family(_L1_RATIOS[name]) for name in names}
