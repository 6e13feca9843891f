"""The fallback for whatever the quick methods cannot prove: Newton's method with no shortcut."""

import numpy as np

from clearfit.solvers.glm.certificate import Witness, rounding_errors
from clearfit.solvers.glm.descent import Fit, Stepper, descend
from clearfit.solvers.glm.hessian import Hessian, symmetric
from clearfit.solvers.glm.newton import conjugate_gradients
from clearfit.solvers.glm.problem import Point, Problem
from clearfit.solvers.glm.proximal import minimise_model, working_columns
from clearfit.solvers.glm.quasi_newton import OrthantWise

# The Hessian may at first cost this many passes, and then as many as the longest step has taken.
_FIRST_BUDGET = 50
_MOST_ORTHANT_STEPS, _REFINEMENTS = 300, 3


class ExactNewton(Stepper):
    """At every point the columns are centred and scaled afresh, with rows counted by curvature.

    A smooth objective gets conjugate gradients on the rows themselves, which resolve what rounding
    hides in a Hessian. Their preconditioner is the Hessian of as many columns as it pays to hold,
    the least penalised first, and the diagonal for the rest. An L1 term gets a proximal step.
    """

    # An outlier's loss fades by 1/e with each Newton step; this makes the search go on past that.
    flatness = 0.1
    is_last_resort = True

    def __init__(self, problem: Problem) -> None:
        self.problem, self._budget = problem, _FIRST_BUDGET

    def step(self, fit: Fit) -> np.ndarray:
        problem, point = self.problem, fit.point
        self._scaling = scaling = problem.scaling_at(point.theta)
        self._rounding = rounding_errors(problem, point.theta, scaling)
        self._start: np.ndarray | None = None
        if problem.has_l1:
            return self._proximal_step(fit)
        self._hessian = hessian = self._block(point, problem.columns)
        inverse = 1 / problem.diagonal(point, scaling)
        inverse[hessian.places] = 0.0

        def precondition(residual: np.ndarray) -> np.ndarray:
            return hessian.solve(residual) + problem.balanced(inverse * residual)

        self._start, count = conjugate_gradients(
            problem, fit, scaling, precondition, self._rounding
        )
        self._budget = max(self._budget, 2 * count)
        return scaling.shifted(self._start.copy(), -1)

    def _proximal_step(self, fit: Fit) -> np.ndarray:
        problem, point, scaling = self.problem, fit.point, self._scaling
        columns, _ = working_columns(problem, point, problem.centred(point.gradient, scaling))
        if problem.shape.hessian_cost(len(columns)) < np.inf:
            self._hessian = Hessian(problem, point, columns, 1, scaling)
            step = minimise_model(problem, fit, self._hessian, symmetric(self._hessian.matrix))
            return scaling.shifted(self._refined(point, scaling.shifted(step, 1)), -1)
        self._hessian = self._block(point, columns)
        inner, stepper = Fit.at(point), OrthantWise(problem, scaling)
        stepper.is_last_resort = True
        descend(inner, stepper, 0.0, 2)
        descend(inner, stepper, 0.01 * max(inner.optimality), _MOST_ORTHANT_STEPS)
        return inner.theta - point.theta

    def _refined(self, point: Point, step: np.ndarray) -> np.ndarray:
        """Iterative refinement on the rows themselves, among the coefficients that the step uses.

        It ends where one of them reaches zero.
        """
        problem, hessian, l1 = self.problem, self._hessian, self.problem.penalty.l1
        hessian.theta = point.theta + step
        gradient = problem.centred(point.gradient, self._scaling) + l1 * np.sign(hessian.theta)
        times_hessian = problem.hessian_operator(point.theta, self._scaling)
        for _ in range(_REFINEMENTS):
            residual, end = gradient + times_hessian(step), point.theta + step
            change = -hessian.solve(residual * (np.abs(residual) > self._rounding))
            crosses = (l1 > 0) & (end * (end + change) < 0)
            shares = np.where(crosses, -end / np.where(crosses, change, 1.0), 1.0)
            step = np.where(
                crosses & (shares == shares.min()), -point.theta, step + shares.min() * change
            )
            if crosses.any():
                break
        return step

    def _block(self, point: Point, columns: np.ndarray) -> Hessian:
        problem, shape = self.problem, self.problem.shape
        curvature = point.curvature * self._scaling.spread[columns]
        l1, l2 = (strength[columns] for strength in problem.penalty)
        with np.errstate(all="ignore"):
            restraint = np.where(problem.live[columns], (l2 + l1 * l1) / curvature, np.inf)
        width, needed = len(columns), len(problem.unpenalised)
        while (cost := shape.hessian_cost(width)) > self._budget * shape.pass_cost() + 1e8:
            if width == 0 or (width <= needed and cost < np.inf):
                break
            width = max(width * 3 // 4, needed if width > needed else 0)
        chosen = np.sort(columns[np.argsort(restraint, kind="stable")[:width]])
        return Hessian(problem, point, chosen, 1, self._scaling)

    def witness(self, point: Point) -> Witness:
        return Witness(self._hessian, self._start, self._rounding)
