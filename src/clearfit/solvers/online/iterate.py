"""One output's coefficients while stochastic gradient descent works on them."""

from typing import NamedTuple

import numpy as np

from clearfit.kernels.linear import stochastic
from clearfit.kernels.linear.single_rows import column_arrays
from clearfit.kernels.linear.stochastic import (
    BIAS,
    BIAS_SUM,
    CENTRE,
    COEF,
    LAG,
    LOSS,
    MASS,
    OWED,
    RECEIVED,
    SCALE,
    THRESHOLD,
    UPDATES,
    StepRule,
)
from clearfit.maths.penalties import Penalty
from clearfit.solvers.online.epochs import Window

UNWEIGHTED = np.zeros(0)


class Task(NamedTuple):
    """What one output learns: a number per row, or with a `label`, that class against the rest.

    `class_weights` are those of the rest and of the class.
    """

    y: np.ndarray
    weight: np.ndarray | None
    label: int | None = None
    class_weights: np.ndarray | None = None

    def at(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """The targets and weights of some rows. No weights stand for all ones."""
        targets = self.y[rows]
        weights = UNWEIGHTED if self.weight is None else self.weight[rows]
        if self.label is None:
            return targets, weights
        chosen = targets == self.label
        if self.class_weights is not None:
            weights = self.class_weights.take(chosen) * (weights if len(weights) else 1.0)
        return 2.0 * chosen - 1.0, weights


class Iterate:
    """`model` and `past`, the sum of the models to average, are (coefficients..., intercept)."""

    def __init__(
        self,
        task: Task,
        rule: StepRule,
        columns: np.ndarray,
        model: np.ndarray,
        past: np.ndarray | None,
    ) -> None:
        self.task, self.rule, self._columns = task, rule, columns
        self._width = width = len(model) - 1
        self._centre = columns[CENTRE, :width]
        self._vectors, self._numbers = column_arrays(3, width), np.zeros(7)
        self._vectors[COEF, :width] = model[:-1]
        self._numbers[BIAS] = model[-1] + self._at_centre(model[:-1])
        if past is not None:
            self._vectors[LAG, :width] = -past[:-1]
            self._numbers[BIAS_SUM] = past[-1] + self._at_centre(past[:-1])
        self._numbers[SCALE] = 1.0

    def _at_centre(self, coef: np.ndarray) -> float:
        return np.einsum("p,p", coef, self._centre)

    def learn(self, window: Window, rates: np.ndarray, unaveraged: float) -> None:
        visits = (window.places, *self.task.at(window.rows))
        state = (self._columns, self._vectors, self._numbers)
        stochastic.learn_rows(window.table, visits, rates, unaveraged, self.rule, *state)

    def take_tally(self) -> tuple[float, int]:
        """The weighted sum of the losses met since the last call, and the number of updates."""
        loss, updates = self._numbers[LOSS:].tolist()
        self._numbers[LOSS] = self._numbers[UPDATES] = 0.0
        return loss, int(updates)

    def coef(self) -> np.ndarray:
        """The coefficients, once those that sparse rows have left alone get their due."""
        vectors, numbers = self._vectors[:, : self._width], self._numbers
        coef = numbers[SCALE] * vectors[COEF]
        if numbers[OWED] > 0:
            owed = numbers[OWED] * self._columns[THRESHOLD, : self._width]
            coef = Penalty(1.0).prox(coef, owed + np.sign(coef) * vectors[RECEIVED])
        return coef

    def model(self) -> np.ndarray:
        return self._with_intercept(self.coef(), BIAS)

    def past(self) -> np.ndarray:
        vectors = self._vectors[:, : self._width]
        return self._with_intercept(self._numbers[MASS] * vectors[COEF] - vectors[LAG], BIAS_SUM)

    def _with_intercept(self, coef: np.ndarray, place: int) -> np.ndarray:
        model = np.empty(len(coef) + 1)
        model[:-1], model[-1] = coef, self._numbers[place] - self._at_centre(coef)
        return model
