"""The named solvers. Each runs its own method while that pays, and all end with Newton steps."""

from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any

import numpy as np

from clearfit.solvers.design import LocalDesign
from clearfit.solvers.glm.averaged import averaged_epochs
from clearfit.solvers.glm.costs import Costs
from clearfit.solvers.glm.descent import NEAR, Fit, Stepper, descend, steepest
from clearfit.solvers.glm.newton import Newton, NewtonCG, Schedule, hidden_optimality
from clearfit.solvers.glm.problem import Problem, inner
from clearfit.solvers.glm.proximal import ProximalNewton
from clearfit.solvers.glm.quasi_newton import QuasiNewton, SampledNewton

SOLVERS = ("auto", "lbfgs", "newton-cg", "newton-cholesky", "liblinear", "sag", "saga")
# A first-order method hands over once this many iterations gain too little.
_PATIENCE = 8
# Steps that only come near Newton's give way to the real thing after this many.
_SHORTCUT_ITERATIONS = 25
# A fit to a sample comes first if the sample is at most this share of the rows.
_LEAST_STRIDE, _COARSEST_STRIDE = 4, 12
_MOST_FETCHED_ENTRIES = 2_000_000
_INFLATED = 1e8


def minimise(
    problem: Problem,
    solver: str = "auto",
    tol: float = 1e-4,
    max_iter: int = 100,
    start: np.ndarray | None = None,
    seed: Any = 0,
) -> tuple[Fit, Stepper]:
    """The fit, and the stepper that finished it. `start` is a θ to go on from."""
    costs = Costs(problem, len(problem.columns))
    stepper = _choose_stepper(problem, costs, solver, tol)
    null, null_value = problem.null()
    if start is None and costs.longest_stride >= _LEAST_STRIDE and max_iter > 1:
        fit_sample = _fit_fetched_sample if problem.design.pass_overhead else _fit_sample
        start = fit_sample(problem, costs, null)
    point = problem.evaluate(null if start is None else start, 1, stepper.columns)
    if start is not None and not point.value <= null_value:
        point = problem.evaluate(null, 1, stepper.columns)
    fit = Fit(point)
    if solver in ("sag", "saga") and isinstance(problem.design, LocalDesign):
        # SAG's biased steps have no proof under an L1 term.
        epochs = averaged_epochs(problem, point.theta, solver == "saga" or problem.has_l1, seed)
        _run_epochs(problem, fit, epochs, tol, max_iter // 2)
    elif problem.has_l1:
        pass
    elif solver == "liblinear" and costs.hessian() < np.inf:
        rough = max(tol, 1e-2)
        _run_while_it_pays(problem, fit, ProximalNewton(problem, rough), rough, max_iter // 2)
    elif solver in ("lbfgs", "liblinear") or (solver == "auto" and isinstance(stepper, NewtonCG)):
        # Its own estimate is hopeful, so it goes a little further.
        _run_while_it_pays(problem, fit, QuasiNewton(problem), tol / 2, max_iter // 2)
    return fit, _finish(problem, fit, stepper, costs, tol, max_iter)


def _finish(
    problem: Problem, fit: Fit, stepper: Stepper, costs: Costs, tol: float, max_iter: int
) -> Stepper:
    """A shortcut's word on convergence is only taken if it got there without a struggle."""
    stepper.restart()
    done = len(fit.values)
    if not stepper.is_exact and (problem.has_l1 or costs.hessian() < np.inf):
        descend(problem, fit, stepper, tol, min(max_iter, done + _SHORTCUT_ITERATIONS))
        near = [value for value in fit.optimality[done:] if value < NEAR]
        quick = sum(value > tol for value in near) < 8
        steady = quick and all(after < before for before, after in pairwise(near))
        # Only a true Hessian shows how flat the objective is along a column with outliers.
        steady = steady and problem.inflation.max(initial=0) < _INFLATED
        _check_flat_directions(problem, fit, stepper, tol)
        if fit.converged and (steady or stepper.is_exact or len(fit.values) == max_iter):
            return stepper
        stepper = stepper.insist() if isinstance(stepper, ProximalNewton) else Newton(problem)
    descend(problem, fit, stepper, tol, max_iter)
    _check_flat_directions(problem, fit, stepper, tol)
    return stepper


def _check_flat_directions(problem: Problem, fit: Fit, stepper: Stepper, tol: float) -> None:
    if fit.converged and isinstance(stepper, NewtonCG):
        hidden = hidden_optimality(problem, fit.point)
        if hidden > max(10 * tol, 1e-5):
            fit.converged, fit.optimality[-1] = False, hidden


def _choose_stepper(problem: Problem, costs: Costs, solver: str, tol: float) -> Stepper:
    if problem.has_l1:
        return ProximalNewton(problem, tol)
    schedule = Schedule(costs)
    if costs.is_hessian_cheap or (solver == "newton-cholesky" and costs.hessian() < np.inf):
        return Newton(problem)
    if solver != "newton-cg" and costs.hessian(schedule.every) < 25 * costs.one_pass:
        return SampledNewton(problem, schedule)
    return NewtonCG(problem, schedule, tol)


def _fit_sample(problem: Problem, costs: Costs, null: np.ndarray) -> np.ndarray | None:
    """The first iterations only need the rough lie of the land, which a sample gives for less."""
    if costs.hessian(costs.stride()) > 25 * costs.one_pass:
        return None
    every = min(costs.longest_stride, _COARSEST_STRIDE)
    # No closer than the sample's optimum is to that of all rows.
    tol = 0.4 * (costs.coordinates * every / problem.design.n_rows) ** 0.5
    schedule = Schedule(costs, every)
    stepper = ProximalNewton(problem, tol) if problem.has_l1 else SampledNewton(problem, schedule)
    if isinstance(stepper, ProximalNewton):
        stepper.work_on_sample(schedule)
    fit = Fit(problem.evaluate(null, every))
    descend(problem, fit, stepper, min(tol, 0.1), 12, every)
    return fit.point.theta


def _fit_fetched_sample(problem: Problem, costs: Costs, null: np.ndarray) -> np.ndarray | None:
    """Where every pass has a toll, one pass brings a sample here and the rest are free."""
    design = problem.design
    every = max(_COARSEST_STRIDE, -(-design.n_entries // _MOST_FETCHED_ENTRIES))
    if every > costs.longest_stride:
        return None
    X, y, weight, _ = design.sample(every)
    weight = np.ones(len(y)) if weight is None else weight
    if not weight.any():
        return None
    here = LocalDesign(X, y, weight * (problem.weight / weight.sum()))
    sample = Problem(problem.data._replace(design=here), *problem.strengths)
    return minimise(sample, tol=1e-3, max_iter=12)[0].point.theta


def _run_epochs(problem: Problem, fit: Fit, epochs: Iterator, tol: float, max_iter: int) -> None:
    """Its own estimate of the optimality takes the Hessian to be diagonal."""
    for theta in islice(epochs, max_iter):
        point = problem.evaluate(theta)
        if point.value < fit.point.value:
            fit.point = point
        slope = steepest(problem, fit.point)
        gain = inner(slope, slope / problem.diagonal_curvature(fit.point.value))
        fit.record(problem, (gain / (2 * fit.point.value)) ** 0.5)
        earlier = fit.optimality[:-_PATIENCE] or [np.inf]
        if not tol < fit.optimality[-1] < 0.1 * earlier[-1] or fit.point.value <= problem.floor:
            return


def _run_while_it_pays(
    problem: Problem, fit: Fit, stepper: Stepper, tol: float, max_iter: int
) -> None:
    before = np.inf
    while len(fit.values) < max_iter:
        done = len(fit.values)
        descend(problem, fit, stepper, tol, min(done + _PATIENCE, max_iter))
        if fit.converged or len(fit.values) == done:
            return
        now = min(fit.optimality[done:])
        if now > 0.3 * min(before, *fit.optimality[done : done + 2]):
            return
        before = now
