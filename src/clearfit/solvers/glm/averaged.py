"""Epochs of SAG or SAGA on a logistic problem whose rows are in memory."""

import numpy as np

from clearfit.kernels.glm.average_gradient import (
    CENTRE,
    GAIN,
    L1,
    L2,
    STRIDE,
    average_gradient_rows,
)
from clearfit.kernels.linear.single_rows import column_arrays
from clearfit.solvers.glm.descent import Fit, Stepper, linear_gain
from clearfit.solvers.glm.problem import Problem
from clearfit.solvers.online.epochs import Epochs, generator_of, times_stored
from clearfit.solvers.scaling import centred

# Epochs swing about the optimum. This many in a row may end uphill of the best point so far.
_MOST_EPOCHS = 8


class AveragedGradient(Stepper):
    """A step leads to where the next epoch ends. SAGA is the `unbiased` one.

    The rate is 1/(3L) for the largest curvature L of an average row in standardised columns
    (Defazio, Bach and Lacoste-Julien, 2014).
    """

    def __init__(
        self,
        problem: Problem,
        theta: np.ndarray,
        unbiased: bool,
        seed: int | np.random.RandomState | None,
    ) -> None:
        self.problem, data, rows = problem, problem.data, problem.design.gather()
        centre, spread = data.scaling
        X = centred(rows.X, centre)
        (n_rows, width), outputs = X.shape, problem.outputs
        self._codes = rows.y if data.family.outputs is None else data.family.outputs[rows.y]
        self._weight = (
            np.ones(n_rows) if rows.weight is None else rows.weight * n_rows / data.weight
        )
        l1, l2 = (strength[:-1] / data.weight for strength in problem.penalty)
        inverse = (spread > 0) / (spread + l2 + (spread == 0))
        rate = (4 if outputs == 1 else 2) / (3 * (1 + spread @ inverse) * self._weight.max())
        self._columns = column_arrays(5, width)
        live = self._columns[:, :width]
        live[CENTRE], live[GAIN], live[L1], live[L2] = centre, rate * inverse, l1, l2
        live[STRIDE] = live[GAIN] * n_rows / np.maximum(times_stored(X), 1.0)
        vectors = column_arrays(2 * outputs, width).reshape(2, outputs, -1)
        vectors[0, :, :width] = theta[:, :-1]
        biases = np.array([data.scaling.shifted(theta.copy(), 1)[:, -1], np.zeros(outputs)])
        self._state = (vectors, biases, np.zeros((n_rows, outputs)), np.empty(outputs))
        self._generator, self._is_unbiased = generator_of(seed), unbiased
        self._epochs = Epochs(X, self._generator)
        self._shares = 1.0 if unbiased else 1 / n_rows, rate * data.fit_intercept

    def step(self, fit: Fit) -> np.ndarray:
        problem, (vectors, biases, *_) = self.problem, self._state
        for _ in range(_MOST_EPOCHS):
            for table, places, rows in self._epochs:
                if not self._is_unbiased:
                    # SAG swings ever wider if it visits each row exactly once in an epoch.
                    drawn = self._generator.integers(len(places), size=len(places))
                    places, rows = places[drawn], rows[drawn]
                visits = (places, rows, self._codes[rows], self._weight[rows])
                average_gradient_rows(table, visits, *self._shares, self._columns, self._state)
            theta = np.empty(fit.theta.shape)
            theta[:, :-1], theta[:, -1] = vectors[0, :, : len(problem.columns)], biases[0]
            step = problem.balanced(problem.data.scaling.shifted(theta, -1)) - fit.theta
            if linear_gain(problem, fit.point, step) > 0:
                break
        return step
