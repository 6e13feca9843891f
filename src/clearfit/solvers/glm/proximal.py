"""Steps under an L1 term."""

from typing import Any, Self

import numpy as np

from clearfit.solvers.design import LocalDesign
from clearfit.solvers.glm.costs import Costs
from clearfit.solvers.glm.descent import Fit, Stepper, descend, steepest
from clearfit.solvers.glm.newton import Schedule
from clearfit.solvers.glm.problem import Point, Problem, symmetric
from clearfit.solvers.glm.quasi_newton import OrthantWise
from clearfit.solvers.squares.descent import minimise_quadratic

_MOST_INNER_ITERATIONS = 100


class ProximalNewton(Stepper):
    """Works on the columns that are in use and those most eager to be.

    If they are few, it copies them and fits them alone. Otherwise it runs coordinate descent on a
    quadratic model of the loss or, where that model is too large, many quasi-Newton steps.
    """

    def __init__(self, problem: Problem, tol: float) -> None:
        self.problem, self._tol = problem, tol
        costs = Costs(problem, len(problem.columns))
        self.schedule = Schedule(costs)
        self._takes_all = costs.hessian(self.schedule.every) < 4 * costs.one_pass + 100_000
        self.polishes = self._takes_all
        if self._takes_all and costs.is_hessian_cheap:
            self.columns = problem.columns
        self._last: Point | None = None
        self._hessian: Any = None
        self._modelled = problem.columns[:0]
        self._orthant_wise, self._passes = OrthantWise(problem), 0
        self._insists = False
        self._held = problem.columns[:0]
        self._part: Any = None

    def work_on_sample(self, schedule: Schedule) -> None:
        """The points will come from a sample of the rows, so steps must not measure their own."""
        self.schedule, self._takes_all, self.columns = schedule, True, None
        self.polishes = False

    def insist(self) -> Self:
        """From now on, measure the true Hessian at every step wherever it can be held."""
        self._insists = True
        return self

    def restart(self) -> None:
        self._last = None
        self.schedule.restart()

    def step(self, point: Point, progress: list[float]) -> np.ndarray:
        problem, self.is_exact = self.problem, False
        columns, costs = problem.columns, self.schedule.costs
        if not self._takes_all:
            columns = self._working_set(point)
            costs = Costs(problem, len(columns))
            if 0 < 4 * len(columns) < len(problem.columns) and type(problem.design) is LocalDesign:
                return self._fit_columns(point, columns)
            # The model is worth its cost once the passes without it have cost as much.
            allowance = max(25, self._passes / 3) * costs.one_pass + 1e6
            if len(columns) and costs.hessian(costs.stride()) > allowance:
                self._last = None
                return self._many_steps(point)
        places = np.append(columns, len(problem.columns))
        self._update_hessian(point, columns, places, costs, progress)
        step = np.zeros_like(point.theta)
        # With nothing to go by, the point may be a warm start that is already near the optimum.
        level = min(progress[-1], 1.0) if progress else 0.01 if point.theta[:, :-1].any() else 1.0
        step[:, places] = self._minimise_model(point, places, max(0.02 * level**2, 1e-14))
        return step

    def _working_set(self, point: Point) -> np.ndarray:
        urge = np.abs(steepest(self.problem, point))[:, :-1].max(axis=0)
        used = point.theta[:, :-1].any(axis=0)
        urge[used] = np.inf
        wanted = np.flatnonzero(urge)
        # Sparse columns seldom stand in for each other, so most of the eager ones will stay.
        room = (20_000 if self.problem.design.is_sparse else 100) + 2 * np.count_nonzero(used)
        if len(wanted) > room:
            wanted = np.sort(wanted[np.argpartition(urge[wanted], -room)[-room:]])
        return wanted

    def _fit_columns(self, point: Point, columns: np.ndarray) -> np.ndarray:
        if not np.isin(columns, self._held, assume_unique=True).all():
            # Copying takes several passes, so columns that may soon be wanted come along.
            pull = np.abs(point.gradient[:, :-1]).max(axis=0)
            likely = pull > 0.9 * self.problem.penalty.l1[:-1]
            likely &= np.count_nonzero(likely) < 2 * len(columns)
            likely[columns] = True
            self._held = np.flatnonzero(likely)
            self._part = ProximalNewton(self.problem.of_columns(self._held), self._tol)
        part, places = self._part, np.append(self._held, -1)
        part._insists, part.damping = self._insists, 0.0
        fit = Fit(Point(point.theta.take(places, 1), point.value, point.gradient.take(places, 1)))
        # One step is always taken, since the caller reads the distance to the optimum from it.
        descend(part.problem, fit, part, 0.0, 1)
        if part.is_exact and fit.optimality[0] > self._tol:
            descend(part.problem, fit, part, max(0.02 * fit.optimality[0], self._tol), 30)
        step = np.zeros_like(point.theta)
        step[:, places] = fit.point.theta - point.theta[:, places]
        self._last = None
        return step

    def _many_steps(self, point: Point) -> np.ndarray:
        """As many as make the distance that they see ten times shorter."""
        fit, problem = Fit(point), self.problem
        descend(problem, fit, self._orthant_wise, 0.0, 2)
        descend(
            problem,
            fit,
            self._orthant_wise,
            0.1 * max(fit.optimality, default=0.0),
            _MOST_INNER_ITERATIONS,
        )
        self._passes += len(fit.values)
        return fit.point.theta - point.theta

    def _update_hessian(
        self, point: Point, columns: np.ndarray, places: np.ndarray, costs: Costs, progress: list
    ) -> None:
        schedule, last, self._last = self.schedule, self._last, point
        same = self._takes_all or np.array_equal(columns, self._modelled)
        if not same:
            schedule.resize(costs)
        is_cheap = self._insists or (costs.is_hessian_cheap and schedule.pass_every == 1)
        if last is None or not same or is_cheap or self.damping or schedule.is_due(progress):
            every = 1 if is_cheap else schedule.every
            upper, point.hessian = point.hessian, None
            if upper is None:
                upper = self.problem.evaluate(point.theta, every, columns).hessian
            if every > 1 and _has_constant_column(upper, len(places)):
                every = schedule.every = 1
                upper = self.problem.evaluate(point.theta, 1, columns).hessian
            self.problem.fix_common_shift(upper, places)
            self._hessian = symmetric(upper)
            # The floor follows the objective: nearly separated rows leave little curvature at all.
            diagonal = self._hessian.ravel()[:: len(upper) + 1]
            diagonal += 1e-14 * diagonal + (1e-16 + self.damping) * point.value
            self._modelled, self.is_exact = columns, every == 1
            return
        # The BFGS update: the Hessian learns the true curvature along the last step.
        moved = (point.theta - last.theta)[:, places].ravel()
        turned = (point.gradient - last.gradient)[:, places].ravel()
        bent = np.einsum("ij,j", self._hessian, moved)
        if moved @ turned > 0.1 * (moved @ bent) > 0:
            self._hessian += np.outer(turned, turned / (moved @ turned))
            self._hessian -= np.outer(bent, bent / (moved @ bent))

    def _minimise_model(self, point: Point, places: np.ndarray, tol: float) -> np.ndarray:
        """The intercepts are solved out first, since descent would only ever approach them."""
        outputs, size = self.problem.outputs, len(places)
        blocks = self._hessian.reshape(outputs, size, outputs, size)
        gradient, count = point.gradient[:, places], outputs * (size - 1)
        coupling = blocks[:, -1, :, :-1].reshape(outputs, count)
        corner = blocks[:, -1, :, -1]
        inverse = 1 / corner if outputs == 1 else np.linalg.inv(corner)
        response, rest = inverse @ coupling, inverse @ gradient[:, -1]
        start = point.theta[:, places[:-1]].ravel()
        coef = start.copy()
        if count:
            hessian = blocks[:, :-1, :, :-1].reshape(count, count) - coupling.T @ response
            slopes = gradient[:, :-1].ravel() - rest @ coupling
            l1, l2 = (
                np.concatenate([part[places[:-1]]] * outputs) for part in self.problem.penalty
            )
            linear = hessian @ start - slopes
            # Told of the L2 term, descent can bound its own error.
            hessian.flat[:: count + 1] -= 0.5 * l2
            minimise_quadratic(hessian, linear, coef, l1, 0.5 * l2, tol)
        step = np.empty((outputs, size))
        step[:, :-1] = (coef - start).reshape(outputs, size - 1)
        step[:, -1] = -rest - response @ (coef - start)
        return step


def _has_constant_column(hessian: np.ndarray, size: int) -> bool:
    """Whether some column never varies in the rows of this Hessian, as a rare one may not."""
    squares, with_ones = hessian.diagonal()[: size - 1], hessian[:size, size - 1]
    return bool((squares * with_ones[-1] <= (1 + 1e-9) * with_ones[:-1] ** 2).any())
