"""Newton's step, −H⁻¹·g: by a Cholesky factor, or by conjugate gradients."""

import numpy as np

from clearfit.kernels.glm.vectors import add_then_dot
from clearfit.solvers.glm.certificate import Witness
from clearfit.solvers.glm.data import Scaling
from clearfit.solvers.glm.descent import NEAR, Fit, Stepper
from clearfit.solvers.glm.hessian import Hessian
from clearfit.solvers.glm.preconditioner import Operator, preconditioner_for
from clearfit.solvers.glm.problem import Point, Problem, inner

# Beyond this, the next step's new gradient and preconditioner help more than further products.
_MOST_PRODUCTS = 300


class Newton(Stepper):
    """The true Hessian at every point."""

    patience = None

    def __init__(self, problem: Problem) -> None:
        self.problem, self.columns = problem, problem.columns

    def step(self, fit: Fit) -> np.ndarray:
        problem = self.problem
        self._hessian = Hessian(problem, fit.point, problem.columns)
        step = self._hessian.solve(-problem.centred(fit.point.gradient))
        return problem.data.scaling.shifted(step, -1)

    def witness(self, point: Point) -> Witness:
        return Witness(self._hessian)


class NewtonCG(Stepper):
    """Conjugate gradients never need the Hessian itself.

    They are preconditioned by a stand-in for it, and by a sample of it once that is worth its cost.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self._schedule = problem, Schedule(problem)
        self._hessian: Hessian | None = None
        self._preconditioner, self._passes = preconditioner_for(problem), 1.0

    def step(self, fit: Fit) -> np.ndarray:
        problem, scaling = self.problem, self.problem.data.scaling
        if self._schedule.is_due(fit.progress, self._passes):
            self._hessian = self._schedule.measure(fit.point)
        divide = self._hessian.solve if self._hessian else self._preconditioner.at(fit.point)
        step, self._passes = conjugate_gradients(
            problem, fit, scaling, divide, is_rough=problem.can_be_rough
        )
        # A product in float32 takes half as long as a pass.
        self._passes /= 1 + problem.can_be_rough
        return scaling.shifted(step, -1)


def conjugate_gradients(
    problem: Problem,
    fit: Fit,
    scaling: Scaling,
    precondition: Operator,
    rounding: np.ndarray | None = None,
    is_rough: bool = False,
) -> tuple[np.ndarray, int]:
    """Newton's step in centred coordinates, and the number of passes that it took.

    The residual is cut enough to keep Newton's pace (Eisenstat and Walker), but no further than
    `fit.aim` needs, or than `rounding` allows.
    """
    point = fit.point
    step, residual = np.zeros(point.theta.shape), -problem.centred(point.gradient, scaling)
    if rounding is not None:
        # Noise in the other entries would swamp what a nearly spent outlier has to gain.
        residual[np.abs(residual) <= rounding] = 0.0
    direction = precondition(residual)
    first = steepness = inner(residual, direction)
    gain, count, times_hessian = 0.0, 0, problem.hessian_operator(point.theta, scaling, is_rough)
    while steepness > 0 and count < _MOST_PRODUCTS:
        bent = times_hessian(direction)
        count += 1
        if not (curvature := inner(direction, bent)) > 0:
            return step if gain else direction, count
        length = steepness / curvature
        add_then_dot(step, length, direction, direction)
        add_then_dot(residual, -length, bent, bent)
        if rounding is not None and (np.abs(residual) <= rounding).all():
            break
        gain += length * steepness
        scaled, before = precondition(residual), steepness
        steepness = inner(residual, scaled)
        optimality = (gain / (2 * problem.size(point))) ** 0.5
        share = min(0.3, max(optimality**0.5, 0.3 * fit.aim / max(optimality, 1e-300)))
        if steepness <= first * (share if rounding is None else share / 10) ** 2:
            break
        direction *= steepness / before
        direction += scaled
    return step, count


class Schedule:
    """Says when to measure a sampled Hessian again, and on how many rows.

    A new one is due when progress is slow and the passes since the last have cost as much as it
    does, so that at worst half of the time is spent on the wrong one of the two.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, self.every = problem, problem.shape.stride(len(problem.columns))
        self._passes, self._measured_near = 0.0, False

    def is_due(self, progress: list[float], passes: float = 1) -> bool:
        shape = self.problem.shape
        self._passes += passes
        is_slow = len(progress) < 2 or progress[-1] > min(0.25 * progress[-2], NEAR)
        # A sample that serves badly near the optimum is too small, or lacks some rare rows.
        widens = self._measured_near or len(progress) > 6
        every = max(1, self.every // 4) if widens else self.every
        spent = self._passes * shape.step_cost()
        if not is_slow or spent < shape.hessian_cost(shape.columns, every):
            return False
        self._passes, self.every = 0, every
        self._measured_near = bool(progress) and progress[-1] < NEAR
        return True

    def measure(self, point: Point) -> Hessian:
        """The Hessian of the sample; of all rows from now on, if some column never varies there."""
        problem = self.problem
        hessian = Hessian(problem, point, problem.columns, self.every)
        if self.every > 1:
            size = len(problem.live)
            squares, with_ones = hessian.matrix.diagonal()[:size], hessian.matrix[:size, size - 1]
            is_constant = squares * with_ones[-1] <= (1 + 1e-9) * with_ones**2
            if (is_constant & problem.live)[:-1].any():
                self.every = 1
                return self.measure(point)
        return hessian
