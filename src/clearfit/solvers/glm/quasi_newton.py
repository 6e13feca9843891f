"""Limited-memory BFGS, which learns the curvature from how the gradient turns."""

from collections import deque
from collections.abc import Callable

import numpy as np

from clearfit.kernels.linear.orthant import hold_signs
from clearfit.kernels.linear.recursion import add_then_dot
from clearfit.solvers.glm.descent import NEAR, Stepper, steepest
from clearfit.solvers.glm.newton import Schedule
from clearfit.solvers.glm.problem import Point, Problem, inner


class QuasiNewton(Stepper):
    """Starts from a guess at the Hessian's diagonal."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        # Long vectors take longer to go through than a pass over sparse rows does.
        depth = 12 if 30 * problem.outputs * len(problem.columns) < problem.design.n_entries else 5
        self._memory: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=depth)
        self._last: Point | None = None

    def restart(self) -> None:
        self._last = None
        self._memory.clear()

    def step(self, point: Point, progress: list[float]) -> np.ndarray:
        self._remember(point)
        diagonal = self.problem.diagonal_curvature(point.value)
        step = self._two_loops(-point.gradient, lambda vector: vector / diagonal, rescale=True)
        if not self._memory:
            # The diagonal ignores that columns overlap, and can promise more than there is to gain.
            step /= max(1.0, -inner(point.gradient, step) / point.value)
        return step

    def _remember(self, point: Point) -> None:
        if self._last and self._last is not point:
            moved, turned = point.theta - self._last.theta, point.gradient - self._last.gradient
            if self.problem.has_l1:
                turned *= moved != 0
            if (bend := inner(moved, turned)) > 0:
                self._memory.append((moved, turned, bend))
        self._last = point

    def _two_loops(self, step: np.ndarray, divide: Callable, rescale: bool) -> np.ndarray:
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
        factor, waiting = bend / inner(turned, divide(turned)) - 1 if rescale else 0.0, step
        for moved, turned, bend in self._memory:
            factor, waiting = (
                shares.pop() - add_then_dot(step, factor, waiting, turned) / bend,
                moved,
            )
        add_then_dot(step, factor, waiting, waiting)
        return step


class SampledNewton(QuasiNewton):
    """Starts from the Hessian of a sample of the rows, measured again as `schedule` says."""

    def __init__(self, problem: Problem, schedule: Schedule) -> None:
        super().__init__(problem)
        self.schedule = schedule
        self.polishes = schedule.pass_every == 1

    def restart(self) -> None:
        super().restart()
        self.factor = None
        self.schedule.restart()

    def step(self, point: Point, progress: list[float]) -> np.ndarray:
        self._remember(point)
        if self.factor is None or self.schedule.is_due(progress):
            self.factor = self.schedule.factor(self.problem, point.theta)
            self._memory.clear()
        far = bool(progress) and progress[-1] > NEAR
        return self._two_loops(-point.gradient, self.factor, rescale=far)


class OrthantWise(QuasiNewton):
    """Under an L1 term: a step in which no coefficient changes sign (Andrew and Gao, 2007)."""

    def step(self, point: Point, progress: list[float]) -> np.ndarray:
        self._remember(point)
        theta, slope = point.theta, steepest(self.problem, point)
        diagonal = self.problem.diagonal_curvature(point.value)
        gain = ((theta != 0) | (slope != 0)) / diagonal
        step = self._two_loops(-slope, lambda vector: vector * gain, rescale=True)
        held = np.empty(theta.shape)
        # Holding many coefficients at zero can spoil a step; a shorter one meets fewer.
        for _ in range(20):
            hold_signs(theta, slope, step, self.problem.penalty.l1, held)
            if inner(slope, held) <= 0.25 * inner(slope, step):
                break
            step /= 2
        return held
