"""What a model is asked to do: its link, its loss, its baseline and the scores that judge it.

A predictor gives raw *scores*, (rows, `score_count`). The objective turns them into *outputs*: a
prediction for each row in the target's units, or (rows, classes) probabilities.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from clearfit.evaluation import metrics
from clearfit.evaluation.metrics import Measure, Scores
from clearfit.evaluation.targets import Targets
from clearfit.maths import losses

Task = Literal["regression", "classification"]

# exp overflows just above this.
LARGEST_LOG = 700.0
# The losses for numbers, by the power p in Var(y) ∝ μᵖ. All but the first have a log link.
# Tweedie's is midway between counts and amounts: the usual choice for amounts that are often 0.
VARIANCE_POWERS = {"squared": 0.0, "poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}
# As in scikit-learn's log loss.
_SMALLEST_PROBABILITY = np.finfo(np.float64).eps


@dataclass(frozen=True)
class Objective:
    """`name` is "log_loss", with a `class_count`, or one of `VARIANCE_POWERS`.

    `positive` is the index of the class that decisions describe. With a `log_shift`, what is
    learned is log(y + log_shift). A number's prediction is `balance · max(mean, lowest)`, where
    `balance` makes the predictions add up to the total of the rows that were fitted.
    """

    name: str = "squared"
    class_count: int = 0
    positive: int = 1
    log_shift: float | None = None
    lowest: float = -np.inf
    balance: float = 1.0

    @property
    def classifies(self) -> bool:
        return self.name == "log_loss"

    @property
    def task(self) -> Task:
        return "classification" if self.classifies else "regression"

    @property
    def score_count(self) -> int:
        """A single score for two classes is the second's lead over the first."""
        return self.class_count if self.class_count > 2 else 1

    @property
    def power(self) -> float:
        return VARIANCE_POWERS.get(self.name, 0.0)

    @property
    def log_link(self) -> bool:
        return self.power > 0

    @property
    def loss(self) -> losses.Loss | losses.SoftmaxLoss:
        """The formula that solvers and networks minimise."""
        if self.classifies:
            return losses.SoftmaxLoss() if self.class_count > 2 else losses.LogLoss()
        return losses.tweedie_loss(self.power) if self.log_link else losses.SquaredError()

    @property
    def score_scale(self) -> str:
        if self.classifies:
            return "class score" if self.class_count > 2 else "log odds"
        return "log prediction" if self.log_link or self.log_shift is not None else "prediction"

    @property
    def error_name(self) -> str:
        """What `error` is called."""
        return "log loss" if self.classifies else "deviance" if self.log_link else "RMSE"

    @property
    def error_key(self) -> str:
        """Where `error` stands among the `scores`."""
        return self.error_name.lower().replace(" ", "_")

    @property
    def plain(self) -> "Objective":
        """The objective that a learner sees, for the targets from `to_learn`."""
        return Objective(self.name, self.class_count, self.positive)

    def allows(self, y: np.ndarray) -> np.ndarray:
        """Which of these targets lie in the range of the loss."""
        if self.name == "gamma" or self.log_shift == 0:
            return y > 0
        is_bounded = self.classifies or self.log_link or self.log_shift is not None
        return y >= 0 if is_bounded else np.ones(len(y), bool)

    def to_learn(self, targets: Targets) -> Targets:
        """The same problem with only y and weights, so that a learner needs no more.

        A Tweedie deviance has d(y, cμ) = c²⁻ᵖ·d(y/c, μ), squared error being the case p = 0. So
        a factor c on the mean, from an exposure or an offset, moves into the target and weight.
        """
        y, weights, factor = targets.y, targets.weights, targets.exposure
        if targets.offset is not None and self.log_link:
            factor = np.exp(targets.offset) * (1.0 if factor is None else factor)
        if factor is not None:
            y = y / factor
            if self.log_shift is None:
                weights = factor ** (2 - self.power) * (1.0 if weights is None else weights)
        if self.log_shift is not None:
            y = np.log(y + self.log_shift)
        if targets.offset is not None and not self.log_link:
            y = y - targets.offset
        return Targets(y, weights)

    def outputs(
        self,
        scores: np.ndarray,
        exposure: np.ndarray | None = None,
        offset: np.ndarray | None = None,
    ) -> np.ndarray:
        """The inverse link."""
        if self.classifies:
            return class_probabilities(scores)
        mean = scores[:, 0].astype(np.float64) + (0.0 if offset is None else offset)
        if self.score_scale == "log prediction":
            mean = np.exp(mean.clip(-LARGEST_LOG, LARGEST_LOG)) - (self.log_shift or 0.0)
        return (
            np.maximum(mean, self.lowest) * self.balance * (1.0 if exposure is None else exposure)
        )

    def row_losses(self, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Each row's log loss, squared error or deviance, before its weight."""
        if self.classifies:
            of_true_class = np.where(y >= 0, outputs[np.arange(len(y)), y], 0.0).astype(np.float64)
            return -np.log(np.maximum(of_true_class, _SMALLEST_PROBABILITY))
        if not self.log_link:
            return (y - outputs) ** 2
        score = np.log(np.maximum(outputs, np.finfo(np.float64).tiny ** 0.25))
        return np.maximum(2 * losses.tweedie_loss(self.power).value(score, y), 0.0)

    def mean_loss(self, targets: Targets, outputs: np.ndarray) -> float:
        return targets.mean(self.row_losses(targets.y, outputs))

    def error(self, mean_loss: float) -> float:
        """A mean loss in the units in which it is reported."""
        return float(mean_loss**0.5 if self.name == "squared" else mean_loss)

    def totals(self, targets: Targets) -> np.ndarray:
        """The sums that give the `baseline`. Those of several blocks of rows can be added."""
        weights = np.ones(len(targets)) if targets.weights is None else targets.weights
        if self.classifies:
            return np.append(np.bincount(targets.y, weights, self.class_count), weights.sum())
        exposed = weights if targets.exposure is None else weights * targets.exposure
        return np.array([weights @ targets.y, exposed.sum()])

    def baseline(self, totals: np.ndarray) -> np.ndarray:
        """The best guess without features: the class shares, or the mean per unit of exposure."""
        return np.asarray((totals[:-1] if self.classifies else totals[0]) / totals[-1])

    def guesses(self, baseline: np.ndarray, targets: Targets) -> np.ndarray:
        """The baseline's outputs for some rows."""
        outputs = np.full((len(targets), *baseline.shape), baseline)
        return outputs if targets.exposure is None else outputs * targets.exposure

    def measures(
        self, targets: Targets, outputs: np.ndarray, threshold: float | None = None
    ) -> Iterator[Measure]:
        """Every score that suits this objective. With a `threshold`, those of the decision too."""
        if not self.classifies:
            yield from metrics.of_numbers(targets, outputs)
        if self.name != "squared":
            in_range = self.classifies or self.allows(targets.y).all()
            by_row = self.row_losses(targets.y, outputs) if in_range else None
            yield metrics.mean_of(self.error_key, targets, by_row)
        if self.classifies:
            yield from metrics.of_classes(targets, outputs, self.positive, threshold)

    def scores(
        self, targets: Targets, outputs: np.ndarray, threshold: float | None = None
    ) -> Scores:
        """The values of the `measures`, by name. None marks one that is undefined."""
        return {each.name: each.value for each in self.measures(targets, outputs, threshold)}


def class_probabilities(scores: np.ndarray) -> np.ndarray:
    """Softmax over the classes. A single score is the second class's lead over the first."""
    # With one class per row of the array, every step runs along contiguous memory.
    by_class = np.array([np.zeros(len(scores)), scores[:, 0]] if scores.shape[1] == 1 else scores.T)
    by_class = np.ascontiguousarray(by_class, np.float64)
    by_class -= by_class.max(axis=0)
    np.exp(by_class, out=by_class)
    by_class /= by_class.sum(axis=0)
    return by_class.T
