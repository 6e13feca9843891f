"""Newton steps under an L1 term: coordinate descent on a quadratic model of the loss."""

from typing import Any

import numpy as np
from scipy import special

from clearfit.linear.descent import descent_on, minimise_quadratic
from clearfit.linear.design import LocalDesign, Rows, select_columns
from clearfit.linear.logistic.costs import Costs
from clearfit.linear.logistic.descent import Stepper, steepest
from clearfit.linear.logistic.newton import Schedule
from clearfit.linear.logistic.problem import Point, Problem, symmetric
from clearfit.linear.moments import column_moments
from clearfit.linear.squares import SumOfSquares
from clearfit.maths.losses import LogLoss

# Keeps the working response of a confidently wrong row finite.
_LEAST_CURVATURE = 1e-8


class ProximalNewton(Stepper):
    """Works on the columns that are in use and those most eager to be.

    The model is their Hessian where that is cheap, and otherwise the columns themselves.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        costs = Costs(problem, len(problem.columns))
        self.schedule = Schedule(costs)
        self._takes_all = costs.hessian(self.schedule.every) < 4 * costs.one_pass
        self._last: Point | None = None
        self._hessian: Any = None
        self._modelled = self._held = problem.columns[:0]
        self._rows: Any = None

    def restart(self) -> None:
        self._last = None
        self.schedule.restart()

    def step(self, point: Point, progress: list[float]) -> np.ndarray:
        problem = self.problem
        columns = problem.columns if self._takes_all else self._working_set(point)
        costs = Costs(problem, len(columns))
        tol = max(0.02 * min(progress[-1], 1.0) if progress else 1e-2, 1e-13)
        dearest = (4 if problem.design.is_sparse else 60) * costs.one_pass
        if costs.hessian(costs.stride()) > dearest and len(columns):
            self._last, self.is_exact = None, False
            return self._step_on_columns(point, columns, tol)
        places = np.append(columns, len(problem.columns))
        self._update_hessian(point, columns, places, costs, progress)
        step = np.zeros_like(point.theta)
        step[:, places] = self._minimise_model(point, places, tol)
        return step

    def _working_set(self, point: Point) -> np.ndarray:
        urge = np.abs(steepest(self.problem, point))[:, :-1].max(axis=0)
        used = point.theta[:, :-1].any(axis=0)
        urge[used] = np.inf
        wanted = np.flatnonzero(urge)
        # Sparse columns seldom stand in for each other, so most of the eager ones will stay.
        room = (20_000 if self.problem.design.is_sparse else 50) + 2 * np.count_nonzero(used)
        if len(wanted) > room:
            wanted = np.sort(wanted[np.argpartition(urge[wanted], -room)[-room:]])
        return wanted

    def _update_hessian(
        self, point: Point, columns: np.ndarray, places: np.ndarray, costs: Costs, progress: list
    ) -> None:
        schedule, last, self._last = self.schedule, self._last, point
        same = np.array_equal(columns, self._modelled)
        if not same:
            schedule.resize(costs)
        is_cheap = costs.hessian() < 3 * costs.one_pass
        if last is None or not same or is_cheap or schedule.is_due(progress):
            every = 1 if is_cheap else schedule.every
            upper = self.problem.evaluate(point.theta, every, columns).hessian
            self.problem.fix_common_shift(upper, places)
            self._hessian = symmetric(upper)
            self._hessian.flat[:: len(upper) + 1] += 1e-14 * self.problem.weight
            self._modelled, self.is_exact = columns, every == 1
            return
        # The BFGS update: the Hessian learns the true curvature along the last step.
        self.is_exact = False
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
        solved = np.linalg.solve(blocks[:, -1, :, -1], np.column_stack([coupling, gradient[:, -1]]))
        start = point.theta[:, places[:-1]].ravel()
        coef = start.copy()
        if count:
            hessian = blocks[:, :-1, :, :-1].reshape(count, count) - coupling.T @ solved[:, :-1]
            slopes = gradient[:, :-1].ravel() - coupling.T @ solved[:, -1]
            l1 = np.tile(self.problem.penalty.l1[places[:-1]], outputs)
            linear = np.einsum("ij,j", hessian, start) - slopes
            minimise_quadratic(hessian, linear, coef, l1, np.zeros(count), tol)
        intercepts = -solved[:, -1] - solved[:, :-1] @ (coef - start)
        return np.column_stack([(coef - start).reshape(outputs, size - 1), intercepts])

    def _gather(self, point: Point, columns: np.ndarray) -> Rows:
        """Some columns of the design. Those that may soon be wanted are fetched with them."""
        if not np.isin(columns, self._held, assume_unique=True).all():
            pull = np.abs(point.gradient[:, :-1]).max(axis=0)
            likely = pull > 0.5 * self.problem.penalty.l1[:-1]
            likely[columns] = True
            self._held = np.flatnonzero(likely) if self.problem.design.is_sparse else columns
            rows = self.problem.design.gather(self._held)
            self._rows = rows._replace(X=rows.X.tocsc()) if self.problem.design.is_sparse else rows
        whole = len(columns) == len(self._held)
        return select_columns(self._rows, None if whole else self._held.searchsorted(columns))

    def _step_on_columns(self, point: Point, columns: np.ndarray, tol: float) -> np.ndarray:
        """For one output after another, the model is a weighted lasso."""
        problem = self.problem
        X, y, weight, _ = self._gather(point, columns)
        coef, intercept = problem.coefficients(point.theta)
        start = coef[:, columns]
        scores = (X @ start.T + intercept).T
        shares, slopes, curvatures = _derivatives(scores, y)
        inverse = problem.inverse_scale[columns]
        l1, l2 = problem.strengths.l1[columns], problem.strengths.l2[columns]
        step, drift = np.zeros_like(point.theta), np.zeros(len(y))
        for output, (own, curvature) in enumerate(zip(start, curvatures, strict=True)):
            # Raising the other classes' scores has lowered this one's probability.
            response = scores[output] - (slopes[output] - shares[output] * drift) / curvature
            design = LocalDesign(X, response, curvature if weight is None else curvature * weight)
            squares = SumOfSquares(design, column_moments(design), problem.data.fit_intercept)
            descent = descent_on(squares, np.arange(len(columns)), own[None].copy())
            descent.run(l1, l2, False, tol, 30)
            change = descent.coef[0] - own
            lift = squares.intercept(descent.coef)[0] - intercept[output]
            cleared = descent.coef[0] == 0
            step[output, columns] = np.where(
                cleared, -point.theta[output, columns], change / inverse
            )
            step[output, -1] = lift + np.einsum("p,p", change, problem.data.centre[columns])
            if problem.outputs > 1:
                drift += shares[output] * (X @ change + lift)
        return step


def _derivatives(scores: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each output's probabilities, and the loss's slopes and curvatures in its scores."""
    if len(scores) == 1:
        slopes = LogLoss().slope(scores, codes)
        shares = slopes + codes
    else:
        shares = special.softmax(scores, axis=0)
        slopes = shares - (codes == np.arange(len(scores))[:, None])
    return shares, slopes, np.maximum(shares * (1 - shares), _LEAST_CURVATURE)
