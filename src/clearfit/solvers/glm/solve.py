"""One problem to its verdict: the quick methods, the check for separation, and the fallback."""

from typing import NamedTuple

import numpy as np

from clearfit.solvers.glm.aliasing import least_norm
from clearfit.solvers.glm.data import Data
from clearfit.solvers.glm.descent import Fit, descend
from clearfit.solvers.glm.exact import ExactNewton
from clearfit.solvers.glm.minimise import minimise
from clearfit.solvers.glm.problem import Point, Problem
from clearfit.solvers.glm.separation import (
    Separation,
    can_separate,
    examine,
    floor_of,
    separation_in,
)
from clearfit.solvers.stored_columns import spread_out

# A gap that is proportional to the gradient cannot be measured much below this.
_LEAST_GAP = 1e-9


class Settings(NamedTuple):
    """All that defines a fit, but for its penalty's strength. `factor` has one entry per column."""

    factor: np.ndarray
    standardize: bool = False
    solver: str = "auto"
    tol: float = 1e-4
    max_iter: int = 100
    seed: int | np.random.RandomState | None = 0

    def units(self, data: Data) -> np.ndarray | float:
        """What each coefficient is multiplied by before it is penalised."""
        return data.deviation if self.standardize else 1.0

    def problem(self, data: Data, strength: float, l1_ratio: float) -> Problem:
        """Σ weight·loss + strength·Σ factor·(r·|w| + (1 − r)·w²/2), with r = `l1_ratio`."""
        units = self.units(data)
        each = self.factor * (units * strength)
        return Problem(data, each * l1_ratio, each * (units * (1 - l1_ratio)))


class Result(NamedTuple):
    """`model` is θ, with a row for every class. `history` has the objective as a sum over rows.

    `worst_column` is where a fit that has not converged is furthest from it, if it got stuck.
    """

    model: np.ndarray
    history: dict[str, np.ndarray]
    converged: bool
    separation: Separation | None = None
    worst_column: int | None = None

    def widened(self, columns: np.ndarray, width: int) -> "Result":
        """A fit to some `columns`, as a fit to all `width` of them."""
        model = spread_out(self.model, np.append(columns, -1), width + 1)
        worst = None if self.worst_column is None else int(columns[self.worst_column])
        separation = _renumbered(self.separation, columns)
        return self._replace(model=model, separation=separation, worst_column=worst)


def _renumbered(found: Separation | None, columns: np.ndarray) -> Separation | None:
    return found and found._replace(columns=tuple(columns[list(found.columns)].tolist()))


def solve(
    problem: Problem,
    settings: Settings,
    start: Point | np.ndarray | None,
    shares: bool,
    has_optimum: bool = False,
) -> tuple[Result, Point | None]:
    """With `shares`, aliased columns get the shortest of their equal fits.

    `has_optimum` says that the unpenalised columns are known not to separate.
    """
    data, free, max_iter = problem.data, problem.unpenalised, settings.max_iter
    # `tol` is for an estimate. A bound is looser, and is allowed ten times the optimality.
    wanted_gap = max((10 * settings.tol) ** 2, _LEAST_GAP)
    if data.is_constant:
        history = {name: np.zeros(1) for name in ("loss", "gradient_norm", "optimality")}
        return Result(data.model(problem.null()), history, True), None
    may_separate = len(free) > 0 and can_separate(data) and not has_optimum
    floor = floor_of(data) if may_separate else -np.inf
    fit = minimise(
        problem, start, settings.solver, settings.tol, max_iter, wanted_gap, floor, settings.seed
    )
    separation = None
    # A long step can leave separated rows with no curvature at all, and so pass the proof.
    is_doubtful = fit.is_singular if fit.converged else len(fit.values) < max_iter
    if may_separate and is_doubtful:
        if problem.has_l1 or problem.has_l2:
            separation = _renumbered(separation_in(data.of_columns(free)), free)
        else:
            separation, theta = examine(problem, fit.point)
            fit.theta = theta if separation else fit.theta
    if not (fit.converged or separation):
        descend(fit, ExactNewton(problem), settings.tol, max_iter, wanted_gap)
    is_held = problem.shape.hessian_cost(len(problem.columns)) < np.inf
    if (
        shares
        and fit.converged
        and fit.is_singular
        and is_held
        and not (separation or problem.has_l1)
    ):
        fit.theta = least_norm(problem, fit.theta)
    return _result(problem, fit, separation, max_iter), fit.point


def _result(problem: Problem, fit: Fit, separation: Separation | None, max_iter: int) -> Result:
    worst = None
    if not fit.converged and fit.gap is not None:
        # An estimate that the proof did not bear out gives way to the bound. No gap exceeds 1.
        fit.optimality[-1] = max(fit.optimality[-1], min(fit.gap, 1.0) ** 0.5 / 10)
    if not (fit.converged or separation) and (fit.gap is not None or len(fit.values) < max_iter):
        point = fit.point
        gradient = problem.steepest(point.theta, problem.centred(point.gradient))
        worst = int(np.abs(gradient[:, :-1]).max(axis=0).argmax())
    history = {
        "loss": np.array(fit.values),
        "gradient_norm": np.array(fit.gradient_norms),
        "optimality": np.array(fit.optimality),
    }
    converged = fit.converged and not separation
    return Result(problem.data.model(fit.theta), history, converged, separation, worst)
