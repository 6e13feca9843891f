"""Limited-memory BFGS, which learns the curvature from how the gradient turns (Nocedal, 1980)."""

from collections import deque
from functools import cached_property

import numpy as np

from clearfit.kernels.glm.orthant import hold_signs
from clearfit.kernels.glm.vectors import add_then_dot
from clearfit.solvers.glm.data import Scaling
from clearfit.solvers.glm.descent import NEAR, Fit, Stepper
from clearfit.solvers.glm.hessian import Hessian
from clearfit.solvers.glm.newton import Schedule
from clearfit.solvers.glm.preconditioner import Diagonal, Operator, preconditioner_for
from clearfit.solvers.glm.problem import Point, Problem, inner


class QuasiNewton(Stepper):
    """Starts from a preconditioner. It works in the centred coordinates of `scaling`."""

    # Its estimate of the optimality is hopeful.
    margin = 0.5

    def __init__(self, problem: Problem, scaling: Scaling | None = None) -> None:
        self.problem, self.scaling = problem, scaling or problem.data.scaling
        # Long vectors take longer to go through than a pass over sparse rows does.
        depth = 12 if 30 * problem.outputs * len(problem.columns) < problem.shape.entries else 5
        self._memory: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=depth)
        self._last: tuple[np.ndarray, np.ndarray] | None = None
        # Conjugate gradients, which come next, seldom do better unless they can afford a Hessian,
        # or have cheaper products.
        shape = problem.shape
        sampled = shape.hessian_cost(shape.columns, shape.stride(shape.columns))
        if not problem.has_l1 and sampled > 100 * shape.pass_cost() and not problem.can_be_rough:
            self.patience = 20

    @cached_property
    def _preconditioner(self) -> Diagonal:
        return preconditioner_for(self.problem)

    def step(self, fit: Fit) -> np.ndarray:
        point = fit.point
        gradient = self._remember(point)
        step = self._two_loops(-gradient, self._preconditioner.at(point), rescale=True)
        if not self._memory:
            # Where columns overlap, it can promise more than there is to gain.
            step /= max(1.0, -inner(gradient, step) / self.problem.size(point))
        return self.scaling.shifted(step, -1)

    def _remember(self, point: Point) -> np.ndarray:
        """Learns from the last step, and gives the centred gradient."""
        gradient = self.problem.centred(point.gradient, self.scaling)
        if self._last:
            moved = self.scaling.shifted(point.theta - self._last[0], 1)
            turned = gradient - self._last[1]
            if self.problem.has_l1:
                turned *= moved != 0
            if (bend := inner(moved, turned)) > 0:
                self._memory.append((moved, turned, bend))
        self._last = point.theta, gradient
        return gradient

    def _two_loops(self, step: np.ndarray, divide: Operator, rescale: bool) -> np.ndarray:
        """Each addition to the step waits for the next product, which it shares a sweep with."""
        if not self._memory:
            return divide(step)
        shares, factor, waiting = [], 0.0, step
        for moved, turned, bend in reversed(self._memory):
            shares.append(add_then_dot(step, factor, waiting, moved) / bend)
            factor, waiting = -shares[-1], turned
        add_then_dot(step, factor, waiting, waiting)
        step = divide(step)
        _, turned, bend = self._memory[-1]
        # The first sweep adds the step to itself, which rescales it.
        factor = bend / (inner(turned, divide(turned)) or bend) - 1 if rescale else 0.0
        waiting = step
        for moved, turned, bend in self._memory:
            factor = shares.pop() - add_then_dot(step, factor, waiting, turned) / bend
            waiting = moved
        add_then_dot(step, factor, waiting, waiting)
        return step


class SampledNewton(QuasiNewton):
    """Starts from the Hessian of a sample of the rows, measured again as a `Schedule` says.

    Where that costs several passes over dense rows, the first one too must wait until it is due.
    """

    # One more of its steps ends about as near as an exact one would.
    margin = 0.1

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._schedule = Schedule(problem)
        self._hessian: Hessian | None = None
        shape = problem.shape
        is_dear = shape.hessian_cost(shape.columns, self._schedule.every) > 4 * shape.step_cost()
        self._waits = is_dear and shape.outputs == 1 and not shape.is_sparse

    def step(self, fit: Fit) -> np.ndarray:
        is_due = self._schedule.is_due(fit.progress) if self._hessian or self._waits else True
        if self._hessian is None and not is_due:
            return super().step(fit)
        gradient = self._remember(fit.point)
        if self._hessian is None or is_due:
            self._hessian = self._schedule.measure(fit.point)
            self.every = self._schedule.every
            self._memory.clear()
        is_far = bool(fit.progress) and fit.progress[-1] > NEAR
        return self.scaling.shifted(self._two_loops(-gradient, self._hessian.solve, is_far), -1)


class OrthantWise(QuasiNewton):
    """Under an L1 term: a step in which no coefficient changes sign (Andrew and Gao, 2007)."""

    margin, has_linear_gap = 0.05, True

    def step(self, fit: Fit) -> np.ndarray:
        problem, theta = self.problem, fit.point.theta
        steepest = problem.steepest(theta, self._remember(fit.point))
        inverse = ((theta != 0) | (steepest != 0)) / problem.diagonal(fit.point, self.scaling)
        step = self._two_loops(-steepest, inverse.__mul__, rescale=True)
        held = np.empty(theta.shape)
        # Holding many coefficients at zero can spoil a step; a shorter one meets fewer.
        for _ in range(20):
            hold_signs(theta, steepest, step, problem.penalty.l1, held)
            if inner(steepest, held) <= 0.25 * inner(steepest, step):
                break
            step /= 2
        return self.scaling.shifted(held, -1)
