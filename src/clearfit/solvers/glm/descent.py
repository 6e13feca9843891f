"""The loop that every method shares: ask for a step, search along it, and prove the result."""

from dataclasses import dataclass, field

import numpy as np

from clearfit.kernels.glm.orthant import l1_growth
from clearfit.kernels.glm.vectors import weighted_dot
from clearfit.solvers.glm.certificate import Witness, prove
from clearfit.solvers.glm.hessian import Hessian
from clearfit.solvers.glm.problem import Point, Problem, inner

# From this optimality on, the Hessian no longer changes much.
NEAR = 0.03
# Below this optimality, a lack of progress is put down to rounding.
_ROUNDING_LEVEL = 1e-6
# A method gives way once this many proofs fail.
_MOST_PROOFS = 4
# Enough halvings of a step to pin down a row whose value is 10¹⁵ times the others'.
_MOST_TRIALS = 60


@dataclass
class Fit:
    """Where a descent has got to. The lists have one entry per iteration.

    The optimality is the Newton decrement relative to the objective, √(−g·step / 2f). Its square
    estimates the share of f that is left to gain, and `gap` bounds that share. `progress` is the
    optimality under the present method, which goes on until that is below `aim`.
    """

    point: Point
    theta: np.ndarray
    converged: bool = False
    gap: float | None = None
    is_singular: bool = False
    aim: float = 0.0
    progress: list[float] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    gradient_norms: list[float] = field(default_factory=list)
    optimality: list[float] = field(default_factory=list)

    @classmethod
    def at(cls, point: Point) -> "Fit":
        return cls(point, point.theta)


class Stepper:
    """Proposes steps that aim at the optimum, so that their gain estimates the distance to it."""

    # The columns whose Hessian should come with each point, if any.
    columns: np.ndarray | None = None
    # The line search ends once the slope along the step has fallen to this share (strong Wolfe).
    flatness = 0.9
    # It aims this much lower than it is asked to, where that is cheaper than a proof that fails.
    margin = 1.0
    # Under an L1 term and with no Hessian, the gap follows the optimality and not its square. It is
    # then held to `tol` itself, as the lasso's is.
    has_linear_gap = False
    # A stride through the rows that shows every column.
    every: int | None = None
    # A Hessian for the proof is worth this cost, even if it is not cheap.
    proof_budget = 0.0
    # It gives way once this many iterations gain too little.
    patience: int | None = 8
    # Whether it goes on where progress is slow, and where proofs fail too.
    is_last_resort = False

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    def step(self, fit: Fit) -> np.ndarray:
        raise NotImplementedError

    def witness(self, point: Point) -> Witness:
        """The Hessian of the columns in use if that is cheap, and else of the unpenalised ones."""
        problem, shape = self.problem, self.problem.shape
        columns = problem.columns
        if problem.has_l1:
            columns = np.flatnonzero((point.theta.any(axis=0) | (problem.penalty.l1 == 0))[:-1])
        every = shape.longest_stride(len(columns))
        if len(problem.unpenalised):
            every = self.every or shape.stride(len(columns))
        is_worth_it = shape.hessian_cost(len(columns), every) < self.proof_budget
        if not (is_worth_it or shape.is_cheap(len(columns), every)):
            columns = problem.unpenalised
            if shape.hessian_cost(len(columns)) == np.inf:
                columns = columns[:0]
            # A hundred rows or two can take up an intercept's error; a rare column needs its own.
            every = self.every or 1 if len(columns) else min(max(shape.rows // 128, 1), 16)
        return Witness(Hessian(problem, point, columns, every))


def descend(
    fit: Fit,
    stepper: Stepper,
    tol: float,
    max_iter: int,
    wanted_gap: float | None = None,
    floor: float = -np.inf,
) -> None:
    """Go on until the optimality is within `tol`, and the gap within `wanted_gap` if that is given.

    It also ends where the method stalls, the objective is at its `floor`, or `fit` has `max_iter`
    iterations.
    """
    problem, length, proofs = stepper.problem, 1.0, 0
    fit.converged, fit.aim = False, tol if wanted_gap is None else tol * stepper.margin
    if wanted_gap is not None and stepper.has_linear_gap:
        wanted_gap = max(wanted_gap, tol)
    progress = fit.progress = []
    while len(fit.values) < max_iter and fit.point.value > floor:
        point = fit.point
        step = stepper.step(fit)
        gain = linear_gain(problem, point, step)
        optimality = (abs(gain) / (2 * problem.size(point))) ** 0.5
        progress.append(optimality)
        is_last = len(fit.values) + 1 == max_iter
        is_stuck = optimality < _ROUNDING_LEVEL and _has_stalled(progress, 4, 0.7)
        is_near = is_stuck or optimality <= (max(tol, fit.aim) if is_last else fit.aim)
        found = None if is_near else _search(stepper, point, step, gain, length)
        if not found and optimality <= max(tol, _ROUNDING_LEVEL):
            if wanted_gap is None:
                fit.converged, found = True, is_near and _search(stepper, point, step, gain, 1.0)
            elif _is_proven(fit, stepper, wanted_gap):
                fit.converged = True
            else:
                assert fit.gap is not None
                proofs += 1 if fit.gap < np.inf else 2
                fit.aim = optimality * min(max(wanted_gap / fit.gap, 0.03), 0.3)
                found = is_near and _search(stepper, point, step, gain, 1.0)
        if found:
            fit.point, taken, left = found
            fit.theta, fit.gap = fit.point.theta, fit.gap if proofs else None
            # While rows are still growing certain, Newton steps keep falling short.
            falls_short = left > 0.15 and taken >= 1 and optimality > 0.07
            length = 1.7 if falls_short and not problem.has_l1 else 1.0
        _record(fit, problem, optimality)
        is_slow = stepper.patience is not None and _is_slow(fit, stepper.patience)
        gives_way = (is_slow or is_stuck or proofs >= _MOST_PROOFS) and not stepper.is_last_resort
        if fit.converged or not found or gives_way:
            return


def _has_stalled(progress: list[float], count: int, share: float) -> bool:
    """Whether the last `count` steps have not cut the optimality to `share` of what it was."""
    before = progress[-2 * count : -count]
    return len(before) > 1 and min(progress[-count:]) > share * min(before)


def _is_slow(fit: Fit, count: int) -> bool:
    return _has_stalled(fit.progress, count, 0.3) and fit.values[-1] > fit.values[-count] / 2


def _is_proven(fit: Fit, stepper: Stepper, wanted_gap: float) -> bool:
    witness = stepper.witness(fit.point)
    fit.gap, theta, value = prove(stepper.problem, fit.point, witness, wanted_gap)
    fit.is_singular = not witness.hessian.factor.is_sound
    # The proof's own step is a Newton step, which comes free where it is seen to do no harm.
    if fit.gap <= wanted_gap and value <= fit.point.value * (1 + 1e-14):
        fit.theta = theta
    return fit.gap <= wanted_gap


def _record(fit: Fit, problem: Problem, optimality: float) -> None:
    point = fit.point
    gradient = problem.steepest(point.theta, problem.centred(point.gradient))
    squares = weighted_dot(gradient, gradient, problem.inverse_spread)
    fit.values.append(point.value)
    fit.gradient_norms.append(squares**0.5 / problem.data.weight)
    fit.optimality.append(optimality)


def linear_gain(problem: Problem, point: Point, step: np.ndarray) -> float:
    """How far the objective would fall if its smooth part kept its gradient."""
    gain = -inner(point.gradient, step)
    if problem.has_l1:
        gain -= l1_growth(point.theta, step, problem.penalty.l1)
    return gain


def _search(
    stepper: Stepper, point: Point, step: np.ndarray, gain: float, length: float
) -> tuple[Point, float, float] | None:
    """A lower point along the step, how far along, and the share of the slope that is left there.

    It lengthens the step while the slope stays steep, and bisects where it has overshot.
    """
    if not 0 < gain < np.inf:
        return None
    problem = stepper.problem
    size = problem.size(point)
    # The objective is positive, so a step that promises many times its value is too long.
    length = min(length, 8 * size / gain)
    # Beside a column such as a Unix time, the objective has about this many right digits.
    blur = 1e-9 * size + 1e-8 * problem.data.resolution
    best, low, high = None, 0.0, np.inf
    for _ in range(_MOST_TRIALS):
        trial = problem.evaluate(point.theta + length * step, stepper.columns)
        rise = trial.value - point.value
        left = 1 - (inner(trial.gradient, step) - inner(point.gradient, step)) / gain
        # A fall too small to show in the objective's last digits still shows in its slope.
        is_unseen = length * gain < blur and rise < blur and left > -0.9
        falls = rise < -1e-4 * length * gain or is_unseen
        if falls and (best is None or trial.value < best[0].value + blur):
            best = trial, length, left
            # Past its end, a step under an L1 term takes coefficients through zero.
            is_whole = problem.has_l1 and length >= 1 and not stepper.is_last_resort
            if abs(left) <= stepper.flatness or (left > 0 and is_whole):
                break
        elif low >= 1:
            break
        low, high = (length, high) if falls and left > 0 else (low, length)
        if high == np.inf:
            length *= 4
        elif low == 0 and not falls:
            lowest = gain * length / (2 * (rise + gain * length)) if rise > -gain * length else 0.5
            length = 1.0 if length > 1 else length * min(max(lowest, 0.1), 0.5)
        else:
            length = (low + high) / 2
        if np.array_equal(point.theta + length * step, point.theta):
            break
    return best
