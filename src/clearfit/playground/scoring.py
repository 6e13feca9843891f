"""The one measure of a run that its panels, its findings and their trials all quote."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import log_softmax

from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.targets import Targets
from clearfit.maths.losses import LogLoss, SoftmaxLoss, SquaredError

# Stands in for the share of a class that no training point has, whose logarithm is infinite.
_RAREST = 1e-6


class Scoring(NamedTuple):
    """Judges raw scores, (points, 1) or (points, classes). Squared error is ½‖y − ŷ‖²."""

    objective: Objective
    loss: Literal["log_loss", "squared_error", "mistakes"]

    @classmethod
    def of(cls, classes: int, loss: Literal["log_loss", "squared_error", "mistakes"]) -> "Scoring":
        """Numbers, which have no `classes`, are always judged by squared error."""
        if classes:
            return cls(Objective("log_loss", classes), loss)
        return cls(Objective(), "squared_error")

    @property
    def metric(self) -> str:
        return "error rate" if self.loss == "mistakes" else "loss"

    def mistakes(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        chosen = scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0
        return (chosen != y).astype(np.float64)

    def losses(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        """One for each point."""
        if self.loss == "mistakes":
            return self.mistakes(scores, y)
        width = scores.shape[1]
        wanted = y[:, None] if width == 1 else np.equal.outer(y, np.arange(width)).astype(float)
        if self.loss == "squared_error":
            outputs = self.objective.outputs(scores).reshape(len(y), -1)[:, -width:]
            return SquaredError().value(outputs, wanted).sum(axis=1)
        if width == 1:
            return LogLoss().value(scores, wanted)[:, 0]
        return SoftmaxLoss().value(log_softmax(scores, axis=1), wanted).sum(axis=1)

    def guesses(self, training: np.ndarray, count: int) -> np.ndarray:
        """The scores of guessing the mean of the `training` targets, or their classes' shares."""
        guess = self.objective.baseline(self.objective.totals(Targets(training)))
        if self.objective.classifies:
            logs = np.log(np.maximum(guess, _RAREST))
            guess = logs if len(logs) > 2 else np.diff(logs)
        return np.tile(guess, (count, 1))
