"""Epochs of SAG or SAGA on a logistic problem whose rows are in memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from clearfit.kernels.linear.average_gradient import (
    CENTRE,
    GAIN,
    L1,
    L2,
    STRIDE,
    average_gradient_rows,
)
from clearfit.kernels.linear.single_rows import column_arrays
from clearfit.solvers.glm.problem import Problem
from clearfit.solvers.online.epochs import Epochs, centred, generator_of, times_stored


def averaged_epochs(
    problem: Problem, theta: np.ndarray, unbiased: bool, seed: Any
) -> Iterator[np.ndarray]:
    """θ after each epoch, without end. SAGA is the `unbiased` one."""
    X, codes, weight, _ = problem.design.gather()
    X = centred(X, problem.data.centre)
    (n_rows, width), outputs = X.shape, problem.outputs
    weight = np.ones(n_rows) if weight is None else weight * (n_rows / problem.weight)
    inverse = problem.inverse_scale[:-1]
    # In standardised columns an average row has a squared length of about this.
    size = 1 + np.einsum("p,p,p", problem.data.spread, inverse, inverse)
    rate = (4 if outputs == 1 else 2) / (3 * size * weight.max())
    columns = column_arrays(5, width)
    live = columns[:, :width]
    live[CENTRE], live[GAIN] = problem.data.centre, rate * inverse**2
    live[STRIDE] = live[GAIN] * n_rows / np.maximum(times_stored(X), 1.0)
    live[L1], live[L2] = (strength / problem.weight for strength in problem.strengths)
    vectors = column_arrays(2 * outputs, width).reshape(2, outputs, -1)
    biases = np.array([theta[:, -1], np.zeros(outputs)])
    vectors[0, :, :width] = theta[:, :-1] * inverse
    state = (vectors, biases, np.zeros((n_rows, outputs)), np.empty(outputs))
    epochs = Epochs(X, generator_of(seed))
    fresh_share, bias_gain = 1.0 if unbiased else 1 / n_rows, rate * problem.data.fit_intercept
    while True:
        for table, places, rows in epochs:
            visits = (places, rows, codes[rows], weight[rows])
            average_gradient_rows(table, visits, fresh_share, bias_gain, columns, state)
        coef = vectors[0, :, :width]
        yield problem.theta_of(coef, biases[0] - np.einsum("kp,p", coef, problem.data.centre))
