"""A whole logistic fit: the penalty in the user's terms, the solver, and the checks after it."""

from typing import Any, NamedTuple

import numpy as np

from clearfit.solvers.glm.aliasing import least_norm
from clearfit.solvers.glm.costs import Costs
from clearfit.solvers.glm.newton import Schedule
from clearfit.solvers.glm.problem import Data, Problem
from clearfit.solvers.glm.separation import Separation, examine, separation_by, unpenalised
from clearfit.solvers.glm.solve import minimise

# Past this inflation, rounding leaves nothing of a column's usual values in the Hessian.
_DROWNED = 1e16


class Settings(NamedTuple):
    """All that defines a fit, but for C and the L1 ratio. `factor` has one entry per column."""

    factor: np.ndarray
    standardize: bool
    solver: str
    tol: float
    max_iter: int
    seed: Any

    def units(self, data: Data) -> Any:
        """What each coefficient is multiplied by before it is penalised."""
        return data.deviation if self.standardize else 1.0


class Result(NamedTuple):
    coef: np.ndarray
    intercept: np.ndarray
    history: dict[str, np.ndarray]
    converged: bool
    separation: Separation | None
    drowned_column: int | None


def fit_logistic(
    data: Data, settings: Settings, C: float, l1_ratio: float, start: Any = None, check: bool = True
) -> Result:
    """Minimise C·Σ log loss + P(w), or Σ log loss if C is infinite.

    `start` is (coef, intercept). `check` looks for separation, and aliased or drowned columns.
    """
    units = settings.units(data)
    strength = settings.factor * (units / C)
    problem = Problem(data, strength * l1_ratio, strength * units * (1 - l1_ratio))
    separation = None
    if not problem.is_penalised:
        problem = unpenalised(data)
    elif check and not settings.factor.all():
        separation = separation_by(data, np.flatnonzero(settings.factor == 0))
        if separation and separation.complete:
            problem.floor = unpenalised(data).floor
    theta = None if start is None else problem.theta_of(*start)
    fit, stepper = minimise(
        problem, settings.solver, settings.tol, settings.max_iter, theta, settings.seed
    )
    ended = fit.converged or fit.point.value <= problem.floor
    theta, factor = fit.point.theta, stepper.factor
    if check and ended and not problem.is_penalised:
        separation = examine(problem, fit.point)
        costs = Costs(problem, len(problem.columns))
        # Conjugate gradients can finish without a Hessian, which is what shows aliased columns.
        if not (factor or separation) and costs.hessian() < np.inf:
            factor = Schedule(costs).factor(problem, theta)
    if check and factor and factor.is_nearly_singular:
        theta = least_norm(problem, fit.point)
    history = {
        "loss": np.array(fit.values) * (C if np.inf > C else 1.0),
        "gradient_norm": np.array(fit.gradient_norms),
        "optimality": np.array(fit.optimality),
    }
    is_drowned = check and problem.inflation.max() > _DROWNED
    drowned = int(problem.inflation.argmax()) if is_drowned else None
    return Result(*problem.coefficients(theta), history, fit.converged, separation, drowned)
