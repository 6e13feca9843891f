"""Proximal Newton steps: each minimises a quadratic model of the loss, plus the L1 term itself."""

import numpy as np

from clearfit.solvers.glm.certificate import Witness
from clearfit.solvers.glm.descent import Fit, Stepper
from clearfit.solvers.glm.hessian import DAMPING, Hessian, symmetric
from clearfit.solvers.glm.newton import Schedule
from clearfit.solvers.glm.problem import Point, Problem
from clearfit.solvers.squares.descent import minimise_quadratic

# With no Hessian, a proof needs twice the digits of optimality: about this many more steps.
_STEPS_SAVED = 5


class ProximalNewton(Stepper):
    """With the true Hessian at every point."""

    patience = None

    def __init__(self, problem: Problem) -> None:
        self.problem, self.columns = problem, problem.columns

    def step(self, fit: Fit) -> np.ndarray:
        self._hessian = Hessian(self.problem, fit.point, self.problem.columns)
        return minimise_model(self.problem, fit, self._hessian, symmetric(self._hessian.matrix))

    def witness(self, point: Point) -> Witness:
        return Witness(self._hessian)


class SampledProximalNewton(Stepper):
    """With the Hessian of a sample, which BFGS updates correct until a new one is due."""

    margin = 0.1

    def __init__(self, problem: Problem) -> None:
        self.problem, self._schedule = problem, Schedule(problem)
        self._last: Point | None = None
        shape = problem.shape
        self._passes = 1 + shape.model_cost(shape.columns) / shape.step_cost()
        self.proof_budget = _STEPS_SAVED * self._passes * shape.step_cost()

    def step(self, fit: Fit) -> np.ndarray:
        problem, point, last = self.problem, fit.point, self._last
        self._last = point
        if last is None or self._schedule.is_due(fit.progress, self._passes):
            self._hessian = self._schedule.measure(point)
            self._matrix, self.every = symmetric(self._hessian.matrix), self._schedule.every
        else:
            moved = problem.data.scaling.shifted(point.theta - last.theta, 1).ravel()
            turned = problem.centred(point.gradient - last.gradient).ravel()
            bent = np.einsum("ij,j", self._matrix, moved)
            if moved @ turned > 0.1 * (moved @ bent) > 0:
                changes = np.array([turned, bent])
                self._matrix += changes.T @ (changes / [[moved @ turned], [-(moved @ bent)]])
        return minimise_model(problem, fit, self._hessian, self._matrix)


def minimise_model(problem: Problem, fit: Fit, hessian: Hessian, matrix: np.ndarray) -> np.ndarray:
    """The step in the columns of `hessian`, by coordinate descent on the whole `matrix`.

    The intercepts are solved out first, since descent would only ever approach them.
    """
    point, places = fit.point, np.arange(len(problem.live))[hessian.places]
    outputs, width = problem.outputs, len(places) - 1
    count, blocks = outputs * width, matrix.reshape(outputs, width + 1, outputs, width + 1)
    gradient = problem.centred(point.gradient, hessian.scaling)[:, places]
    live = np.tile(problem.live[places[:-1]], outputs)
    coupling = blocks[:, -1, :, :-1].reshape(outputs, count) * live
    corner = blocks[:, -1, :, -1]
    inverse = np.linalg.inv(corner + np.diag(DAMPING * corner.diagonal() + 1e-300))
    inverse *= problem.data.fit_intercept
    response, rest = inverse @ coupling, inverse @ gradient[:, -1]
    start = point.theta[:, places[:-1]].ravel()
    coef = start.copy()
    if count:
        square = blocks[:, :-1, :, :-1].reshape(count, count)
        reduced = square - coupling.T @ response
        if not live.all():
            reduced[~live] = reduced[:, ~live] = 0.0
        l1, l2 = (np.tile(strength[places[:-1]], outputs) for strength in problem.penalty)
        diagonal = reduced.ravel()[:: count + 1]
        diagonal += DAMPING * square.diagonal() + 1e-300
        linear = reduced @ start - (gradient[:, :-1].ravel() - rest @ coupling)
        # Told of an L2 term, descent can bound its own error.
        told = 0.5 * l2 * ((l1 > 0) | (outputs == 1))
        diagonal -= told
        # With nothing to go by, the point may be a warm start that is already near the optimum.
        level = min(fit.progress[-1], 1.0) if fit.progress else 0.01 if start.any() else 1.0
        minimise_quadratic(reduced, linear, coef, l1, told, max(0.02 * level**2, 1e-14))
    step = np.zeros(point.theta.shape)
    step[:, places[:-1]] = (coef - start).reshape(outputs, width)
    step[:, -1] = -rest - response @ (coef - start)
    return hessian.scaling.shifted(problem.balanced(step), -1)


def working_columns(
    problem: Problem, point: Point, gradient: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The columns in use and those most eager to be, and whether few are new.

    `gradient` is centred. A column is eager if it breaks the optimality conditions.
    """
    urge = np.abs(problem.steepest(point.theta, gradient)).max(axis=0)
    urge *= np.sqrt(problem.inverse_spread)
    used = point.theta[:, :-1].any(axis=0)
    urge[:-1][used] = np.inf
    wanted = np.flatnonzero(urge[:-1])
    # Sparse columns seldom stand in for each other, so most of the eager ones will stay.
    room = (20_000 if problem.design.is_sparse else 100) + 2 * np.count_nonzero(used)
    if len(wanted) <= room:
        return wanted, len(wanted) < 1.5 * int(used.sum()) + 20
    return np.sort(wanted[np.argpartition(urge[wanted], -room)[-room:]]), False
