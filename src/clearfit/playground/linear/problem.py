"""A linear model's points as features, its objective, and where that is least."""

import functools

import numpy as np

from clearfit.maths.losses import LogLoss, SquaredError
from clearfit.maths.margin_losses import Hinge
from clearfit.maths.penalties import L2, Penalty
from clearfit.playground.datasets import built_in_points
from clearfit.playground.scoring import Scoring
from clearfit.playground.settings import MAX_DEGREE, LinearSettings

_LOSSES: dict[str, SquaredError | LogLoss | Hinge] = {
    "lms": SquaredError(),
    "logistic": LogLoss(),
    "perceptron": Hinge(0.0),
}
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_OF_DESCENT = {"descent", "c1", "c2", "a"}
# Too weak a penalty to move a minimum visibly, which gives separable classes one all the same.
_FAINTEST = 1e-9


class Problem:
    """The objective is the training points' mean loss + l1·‖w‖₁ + (l2/2)·‖w‖².

    `X` has a column for each product of powers of the inputs, and a last one of ones. So the last
    weight is the bias, which is not penalised.
    """

    def __init__(self, settings: LinearSettings) -> None:
        self.settings = settings
        self.points = points = built_in_points(settings)
        self.cut = points.training_count(settings.train_share)
        self.kind = settings.classifier if points.classes else "lms"
        is_perceptron = self.kind == "perceptron"
        self.loss = _LOSSES[self.kind]
        # The perceptron's own loss is 0 at w = 0, so it says nothing of how good a line is.
        self.scoring = Scoring.of(
            len(points.classes or ()), "mistakes" if is_perceptron else "log_loss"
        )
        self.y = 2.0 * points.targets - 1 if is_perceptron else points.targets.astype(np.float64)

        totals = range(1, settings.degree + 1)
        powers = [(n - k, k) for n in totals for k in range(1 if points.is_graph else n + 1)]
        self._powers = np.array(powers)
        self._input_scale = self._scale_of(self._inputs(points.coordinates))
        self._term_scale = self._scale_of(self._terms(points.coordinates))
        self.X = self.features(points.coordinates)
        is_penalised = np.append(np.ones(len(powers)), 0.0)
        self.penalty = Penalty(settings.l1 * is_penalised, settings.l2 * is_penalised)

    @property
    def names(self) -> list[str]:
        """Those of the weights' features, without the bias."""
        letters = ("x", "") if self.points.is_graph else ("x₁", "x₂")
        return [
            "".join(x + _RAISED[n] * (n > 1) for x, n in zip(letters, row, strict=True) if n)
            for row in self._powers.tolist()
        ]

    def features(self, coordinates: np.ndarray) -> np.ndarray:
        centre, spread = self._term_scale
        terms = (self._terms(coordinates) - centre) / spread
        return np.column_stack([terms, np.ones(len(terms))])

    def training_loss(self, weights: np.ndarray) -> np.ndarray:
        """The mean, without the penalties, for weights along the last axis."""
        return self.loss.value(weights @ self.X[: self.cut].T, self.y[: self.cut]).mean(axis=-1)

    def objective(self, weights: np.ndarray) -> float:
        return float(self.training_loss(weights) + self.penalty.value(weights).sum())

    def updated(self, weights: np.ndarray, rows: slice, rate: float) -> np.ndarray:
        """One proximal gradient step on some rows' mean loss, so L1 can set a weight to 0."""
        X = self.X[rows]
        gradient = self.loss.gradient(X @ weights, self.y[rows]) @ X / len(X)
        moved = weights - rate * (gradient + L2(self.penalty.l2).gradient(weights))
        return Penalty(self.penalty.l1).prox(moved, rate)

    @property
    def minimum(self) -> np.ndarray | None:
        """None for the perceptron, and for a logistic model whose weights would grow for ever."""
        if self.kind == "perceptron" or self.is_separable:
            return None
        return self._solution

    @property
    def is_separable(self) -> bool:
        """Whether the model can get every training point right, with no penalty to stop it."""
        if self.kind == "lms" or self.settings.l1 or self.settings.l2:
            return False
        return not self.errors[0]

    @functools.cached_property
    def errors(self) -> tuple[float, float]:
        """The solver's training and test loss or, for classes, its shares of mistakes."""
        judge = self.scoring.mistakes if self.points.classes else self.scoring.losses
        errors = judge((self.X @ self._solution)[:, None], self.points.targets)
        return float(errors[: self.cut].mean()), float(errors[self.cut :].mean())

    def errors_by_degree(self) -> list[tuple[float, float]]:
        degrees = range(1, MAX_DEGREE + 1)
        return [problem_of(self.settings.changed(degree=degree)).errors for degree in degrees]

    @functools.cached_property
    def _solution(self) -> np.ndarray:
        """From the library's own solvers. Logistic regression stands in for the perceptron."""
        from clearfit import ElasticNet, LinearRegression, LogisticRegression, Ridge

        X, y = self.X[: self.cut, :-1], self.points.targets[: self.cut]
        l1, strength = self.settings.l1, self.settings.l1 + self.settings.l2
        if self.points.classes and y.min() == y.max():
            return np.append(np.zeros(X.shape[1]), self.scoring.guesses(y, 1))
        model: LogisticRegression | ElasticNet | Ridge | LinearRegression
        if self.points.classes:
            strength += _FAINTEST
            C = 1 / (self.cut * strength)
            model = LogisticRegression(C=C, l1_ratio=l1 / strength, tol=1e-6, max_iter=1000)
        elif l1:
            model = ElasticNet(strength, l1_ratio=l1 / strength, tol=1e-6, max_iter=100_000)
        else:
            model = Ridge(self.cut * strength) if strength else LinearRegression()
        model.fit(X, y)
        return np.append(model.coef_, model.intercept_)

    def _inputs(self, coordinates: np.ndarray) -> np.ndarray:
        pairs = zip(self.points.axes, coordinates.T, strict=True)
        return np.column_stack([axis.at(values) for axis, values in pairs])

    def _terms(self, coordinates: np.ndarray) -> np.ndarray:
        """Scaling comes before the powers too, since those of a centred input are less alike."""
        centre, spread = self._input_scale
        inputs = (self._inputs(coordinates) - centre) / spread
        return np.prod(inputs[:, None] ** self._powers, axis=2)

    def _scale_of(self, columns: np.ndarray) -> tuple[np.ndarray | float, np.ndarray | float]:
        if not self.settings.scaled:
            return 0.0, 1.0
        training = columns[: self.cut]
        spread = training.std(axis=0)
        # Points that are dragged into one line leave a spread of mere rounding.
        return training.mean(axis=0), np.where(spread > 1e-9, spread, 1.0)


def problem_of(settings: LinearSettings) -> Problem:
    """Shared by all runs that differ only in how they descend, so that it is solved once."""
    return _problem(LinearSettings(**settings.model_dump(exclude=_OF_DESCENT)))


_problem = functools.lru_cache(maxsize=128)(Problem)
