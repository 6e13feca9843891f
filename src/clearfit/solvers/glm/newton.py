"""Newton steps for smooth objectives, by a Cholesky factor or by conjugate gradients."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from clearfit.kernels.linear.recursion import add_then_dot
from clearfit.solvers.glm.costs import Costs
from clearfit.solvers.glm.descent import NEAR, Stepper
from clearfit.solvers.glm.problem import Point, Problem, inner

_MOST_PRODUCTS = 300
# A column is loose if its L2 term adds less than this to its curvature, for each row.
_LOOSE, _MOST_LOOSE_COLUMNS = 1e-10, 100


class Factor:
    """The Cholesky factor of a Hessian. Calling it divides by that Hessian."""

    def __init__(self, problem: Problem, hessian: np.ndarray, places: Any = slice(None)) -> None:
        problem.fix_common_shift(hessian, places)
        diagonal = hessian.ravel()[:: len(hessian) + 1]
        # Aliased columns make it singular, and rounding can then make it indefinite.
        damping = 1e-14 * diagonal + 1e-18 * problem.weight
        failed = True
        while failed and np.isfinite(damping[0]):
            diagonal += damping
            self._lower, failed = lapack.dpotrf(hessian.T, lower=True, clean=False)
            if failed:
                damping *= 100
        self._least_pivot = 1e-9 * diagonal + 1e-15 * problem.weight

    def __call__(self, vector: np.ndarray) -> np.ndarray:
        return lapack.dpotrs(self._lower, vector.ravel(), lower=True)[0].reshape(vector.shape)

    @property
    def is_nearly_singular(self) -> bool:
        return bool((self._lower.diagonal() ** 2 < self._least_pivot).any())


def hidden_optimality(problem: Problem, point: Point) -> float:
    """The optimality within the columns whose units leave them all but unpenalised.

    Only between such columns can a direction be flat enough for conjugate gradients to miss it.
    """
    loose = np.flatnonzero(problem.least_curvature[:-1] < _LOOSE * problem.weight)
    if not 2 <= len(loose) <= _MOST_LOOSE_COLUMNS:
        return 0.0
    places, point = np.append(loose, -1), problem.evaluate(point.theta, 1, loose)
    slope = point.gradient[:, places]
    gain = inner(slope, Factor(problem, point.hessian, places)(slope))
    return (abs(gain) / (2 * point.value)) ** 0.5


class Schedule:
    """Says when to measure the Hessian again, and on how many rows.

    A new one is due when progress is slow and the passes since the last have cost as much as it
    does, so that at worst half of the time is spent on the wrong one of the two.
    """

    def __init__(self, costs: Costs, pass_every: int = 1) -> None:
        """`pass_every` is above 1 where the passes themselves only read a sample."""
        self.costs, self.pass_every = costs, pass_every
        self.every = max(costs.stride(), costs.longest_stride if pass_every > 1 else 1)
        self._passes = 0.0
        self._measured_near = self._may_widen = False

    def restart(self) -> None:
        self._may_widen, self._measured_near, self._passes = True, False, 0

    def resize(self, costs: Costs) -> None:
        """The Hessian is now of other columns."""
        self.every = min(self.every, costs.stride()) if self._measured_near else costs.stride()
        self.costs = costs

    def factor(self, problem: Problem, theta: np.ndarray) -> Factor:
        """The Hessian of the sample; of all rows from now on, if that lacks some direction."""
        factor = Factor(problem, problem.evaluate(theta, self.every, problem.columns).hessian)
        if self.every == 1 or not factor.is_nearly_singular:
            return factor
        self.every = 1
        return self.factor(problem, theta)

    def is_due(self, progress: list[float], passes: int = 1) -> bool:
        self._passes += passes / self.pass_every
        slow = len(progress) < 2 or progress[-1] > 0.25 * progress[-2] or progress[-1] > NEAR
        # A sample that serves badly near the optimum is too small, or lacks some rare rows.
        widen = self._may_widen and (self._measured_near or len(progress) > 6)
        every = max(1, self.every // 4) if widen else self.every
        if not slow or self._passes * self.costs.one_pass < self.costs.hessian(every):
            return False
        self._passes, self.every = 0, every
        self._measured_near = bool(progress) and progress[-1] < NEAR
        return True


class Newton(Stepper):
    """The true Hessian at every point."""

    is_exact = True

    def __init__(self, problem: Problem) -> None:
        self.problem, self.columns = problem, problem.columns

    def step(self, point: Point, progress: list[float]) -> np.ndarray:
        hessian, point.hessian = point.hessian, None
        if hessian is None:
            hessian = self.problem.evaluate(point.theta, 1, self.columns).hessian
        if self.damping:
            hessian.flat[:: len(hessian) + 1] += self.damping * point.value
        self.factor = Factor(self.problem, hessian)
        step = -self.factor(point.gradient)
        if self.problem.outputs > 1:
            # The factor resists a shift common to all classes, so one left by rounding would stay.
            step -= (point.theta + step).mean(axis=0)
        return step


class NewtonCG(Stepper):
    """Newton's step by conjugate gradients, which never need the Hessian itself.

    They are preconditioned by its diagonal, and by a sample of it once that is worth its cost.
    """

    def __init__(self, problem: Problem, schedule: Schedule, tol: float) -> None:
        self.problem, self.schedule, self._tol = problem, schedule, tol
        self._products = 0
        least = problem.least_curvature
        self._inverse_l2 = 1 / np.append(least[:-1], 1.0) if least[:-1].all() else None

    def step(self, point: Point, progress: list[float]) -> np.ndarray:
        problem = self.problem
        if self.schedule.is_due(progress, self._products):
            self.factor = self.schedule.factor(problem, point.theta)
        diagonal = problem.diagonal_curvature(point.value)
        divide = self.factor or (lambda vector: vector / diagonal)
        step, residual = np.zeros_like(point.theta), -point.gradient
        direction = divide(residual)
        first = steepness = inner(residual, direction)
        gain, self._products = 0.0, 0
        while steepness > 0 and self._products < _MOST_PRODUCTS:
            bent = self._times_hessian(point, direction)
            self._products += 1
            if (curvature := inner(direction, bent)) <= 0:
                return step if gain else direction
            length = steepness / curvature
            add_then_dot(step, length, direction, direction)
            add_then_dot(residual, -length, bent, bent)
            gain += length * steepness
            if gain + self._most_left(residual, diagonal) <= 2 * point.value * self._tol**2:
                break
            scaled, before = divide(residual), steepness
            steepness = inner(residual, scaled)
            if steepness <= first * self._accuracy((gain / (2 * point.value)) ** 0.5) ** 2:
                break
            direction *= steepness / before
            direction += scaled
        return step

    def _most_left(self, residual: np.ndarray, diagonal: np.ndarray) -> float:
        """A bound on what more steps could gain: nothing curves less than the L2 term does."""
        if self._inverse_l2 is None:
            return np.inf
        self._inverse_l2[-1] = 1 / diagonal[-1]
        return inner(residual, residual * self._inverse_l2)

    def _accuracy(self, optimality: float) -> float:
        """How far to shrink the residual: enough to keep pace, but no further than `tol` needs."""
        if optimality <= self._tol:
            # This step is the proof of convergence, so it must not have missed a flat direction.
            return max(0.1, min(0.5, 1e-3 * self._tol / max(optimality, 1e-300)))
        return min(0.3, max(optimality**0.5, 0.3 * self._tol / optimality))

    def _times_hessian(self, point: Point, vector: np.ndarray) -> np.ndarray:
        """By a difference of gradients, which takes one pass and keeps nothing per row."""
        nudge = 1e-5 / inner(vector, vector) ** 0.5
        bent = self.problem.evaluate(point.theta + nudge * vector).gradient
        bent -= point.gradient
        bent /= nudge
        return bent
