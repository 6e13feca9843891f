"""The loop that every logistic solver shares: ask for a step, search along it, judge the point."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clearfit.kernels.linear.orthant import l1_growth, shortest_slope
from clearfit.solvers.glm.problem import Point, Problem, inner

# Below this optimality, a lack of progress is put down to rounding.
_ROUNDING_LEVEL = 1e-6
_MOST_TRIALS = 30
# From this optimality on, the Hessian no longer changes much.
NEAR = 0.03
_BRISK, _POLISH = 0.25, 1e-3


class Stepper:
    """Proposes steps that aim at the optimum, so that their gain estimates the distance to it."""

    # Whether the step comes from the true Hessian at the point, and so is safe to take unchecked.
    is_exact = False
    # Whether steps near the optimum are cheap enough to take beyond what `tol` asks.
    polishes = False
    # The columns whose Hessian should come with each point, if any.
    columns: Any = None
    # The last factorised Hessian, if any.
    factor: Any = None
    # Rows that are nearly certain add no curvature, and so a step may throw them far to the wrong
    # side. After that, an exact step adds this times the objective to the Hessian's diagonal.
    damping = 0.0

    def step(self, point: Point, progress: list[float]) -> np.ndarray:
        """`progress` holds the optimality of the points before this one."""
        raise NotImplementedError

    def restart(self) -> None:
        """Forget the past points: the objective is now measured on other rows."""


@dataclass
class Fit:
    """Where a descent has got to. The lists have one entry per iteration."""

    point: Point
    converged: bool = False
    values: list[float] = field(default_factory=list)
    gradient_norms: list[float] = field(default_factory=list)
    optimality: list[float] = field(default_factory=list)

    def record(self, problem: Problem, optimality: float) -> None:
        slope = steepest(problem, self.point)
        self.values.append(self.point.value)
        self.gradient_norms.append(inner(slope, slope) ** 0.5 / problem.weight)
        self.optimality.append(optimality)


def steepest(problem: Problem, point: Point) -> np.ndarray:
    """The shortest subgradient, which is zero at the optimum."""
    if not problem.has_l1:
        return point.gradient
    slope = np.empty(point.theta.shape)
    shortest_slope(point.theta, point.gradient, problem.penalty.l1, slope)
    return slope


def descend(
    problem: Problem, fit: Fit, stepper: Stepper, tol: float, max_iter: int, every: int = 1
) -> None:
    """Iterate until the optimality is within `tol`, or `fit` has `max_iter` iterations.

    The optimality is the Newton decrement relative to the objective, √(−g·step / 2f). Its square
    estimates the share of the objective that remains to be gained.
    """
    progress: list[float] = []
    length = 1.0
    fit.converged = False
    if fit.point.is_predicted:
        fit.point = problem.evaluate(fit.point.theta, every, stepper.columns)
    while len(fit.values) < max_iter and fit.point.value > problem.floor and not fit.converged:
        point = fit.point
        step = stepper.step(point, progress)
        gain = _gain(problem, point, step)
        optimality = (abs(gain) / (2 * point.value)) ** 0.5 if point.value > 0 else 0.0
        progress.append(optimality)
        stalled = len(progress) > 4 and min(progress[-4:]) > 0.7 * min(progress[:-4])
        if stepper.damping and optimality < max(tol, _ROUNDING_LEVEL):
            # A damped step understates the distance.
            stepper.damping = 0.0
            continue
        # Steps from a sampled Hessian gain about a fixed factor each. While that factor is large,
        # they go on until the last one ends about as near as an exact step would.
        gaining = optimality / progress[-2] if len(progress) > 1 and progress[-2] else 1.0
        is_brisk = stepper.polishes and gaining < _BRISK and len(fit.values) + 1 < max_iter
        is_near = optimality <= tol and not (is_brisk and optimality * gaining > _POLISH * tol)
        is_near = is_near and not _hides_gain(problem, point, step, gain, optimality)
        if is_near or (stalled and optimality < _ROUNDING_LEVEL):
            fit.converged = True
            if (stepper.is_exact or is_brisk) and optimality < NEAR:
                value = point.value - max(gain, 0.0) / 2
                fit.point = Point(point.theta + step, value, point.gradient, is_predicted=True)
        elif found := _search(problem, point, step, gain, length, every, stepper.columns):
            fit.point, taken, left = found
            # While rows are still growing certain, Newton steps keep falling short.
            short = left > 0.15 and taken >= 1 and optimality > 0.07
            length = 1.7 if short and not problem.has_l1 else 1.0
            if taken < 0.3 and stepper.is_exact:
                stepper.damping = max(10 * stepper.damping, 1e-3)
            elif taken >= 1:
                stepper.damping *= 0.3 if stepper.damping > 1e-9 else 0.0
        else:
            fit.converged = optimality < max(tol, _ROUNDING_LEVEL)
            max_iter = 0
        fit.record(problem, optimality)


def _gain(problem: Problem, point: Point, step: np.ndarray) -> float:
    """How far the objective would fall if its smooth part kept its slope."""
    gain = -inner(point.gradient, step)
    if problem.has_l1:
        gain -= l1_growth(point.theta, step, problem.penalty.l1)
    return float(gain)


def _hides_gain(
    problem: Problem, point: Point, step: np.ndarray, gain: float, optimality: float
) -> bool:
    """Whether a small gain may be the work of an outlier, such as 99999999 for a missing value.

    Its row gives the column a huge curvature that fades as the row grows certain, and only then
    do the other rows get a say. The signs differ by whether the column's spread counted that row.
    """
    squares = problem.weight * problem.mean_squares
    slopes = np.abs(steepest(problem, point)).max(axis=0)
    is_too_steep = (slopes**2 > 10 * gain * (squares + problem.least_curvature)).any()
    moved = (step * step * squares).max()
    moves_far = moved > max(30 * gain, 0.1 * problem.data.lightest)
    return bool(is_too_steep or (moves_far and optimality > _ROUNDING_LEVEL))


def _search(
    problem: Problem,
    point: Point,
    step: np.ndarray,
    gain: float,
    length: float,
    every: int,
    columns: Any,
) -> tuple[Point, float, float] | None:
    """A lower point along the step, how far along, and the share of the slope left there."""
    if gain <= 0:
        return None
    # The objective is positive, so a step that promises many times its value is too long.
    length = min(length, 8 * point.value / gain)
    # A softmax row's loss is the logarithm of a sum near 1, and keeps that sum's rounding.
    blur = 1e-9 * point.value + 1e-15 * problem.weight * (problem.outputs > 1)
    for _ in range(_MOST_TRIALS):
        trial = problem.evaluate(point.theta + length * step, every, columns)
        rise = trial.value - point.value
        left = 1 - inner(trial.gradient - point.gradient, step) / gain
        # A fall too small to show in the objective's last digits still shows in its slope.
        unseen = gain < blur and rise < blur and abs(left) < 0.9
        if rise < -1e-4 * length * gain or unseen:
            return trial, length, left
        best = gain * length / (2 * (rise + gain * length)) if np.isfinite(rise) else 0.0
        length = 1.0 if length > 1 else length * min(max(best, 0.1), 0.5)
    return None
