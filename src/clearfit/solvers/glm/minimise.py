"""Carries out a plan: the quick methods in turn, each while it pays."""

from dataclasses import replace

import numpy as np

from clearfit.errors import InputError
from clearfit.solvers.glm.averaged import AveragedGradient
from clearfit.solvers.glm.coordinates import CoordinateDescent
from clearfit.solvers.glm.descent import Fit, Stepper, descend
from clearfit.solvers.glm.newton import Newton, NewtonCG
from clearfit.solvers.glm.plan import Method, choose_plan
from clearfit.solvers.glm.problem import Point, Problem
from clearfit.solvers.glm.proximal import ProximalNewton, SampledProximalNewton, working_columns
from clearfit.solvers.glm.quasi_newton import OrthantWise, QuasiNewton, SampledNewton

_SAMPLE_ITERATIONS, _MOST_INNER_ITERATIONS = 12, 200
# A quick method that is to succeed seldom needs more iterations than this.
_FAIR_CHANCE = 25
# From here on, a Newton step gains as much as many of a named first-order method.
_PRELUDE_TOL = 1e-2


def stepper_for(
    method: Method,
    problem: Problem,
    theta: np.ndarray,
    seed: int | np.random.RandomState | None = 0,
) -> Stepper:
    if method in ("sag", "saga"):
        return AveragedGradient(problem, theta, method == "saga", seed)
    smooth, with_l1 = _STEPPERS[method]
    return (with_l1 if problem.has_l1 else smooth)(problem)


def minimise(
    problem: Problem,
    start: Point | np.ndarray | None = None,
    solver: str = "auto",
    tol: float = 1e-4,
    max_iter: int = 100,
    wanted_gap: float | None = None,
    floor: float = -np.inf,
    seed: int | np.random.RandomState | None = 0,
) -> Fit:
    """Descend from `start`. A method with a fair chance leaves half the iterations to the rest."""
    plan = choose_plan(problem.shape, problem.has_l1, solver, problem.is_screened)
    columns = problem.columns if plan.methods[0] == "newton" else None
    if not isinstance(start, Point):
        every = plan.start_every if max_iter > 1 else 1
        start = _first_point(problem, start, every, columns)
    fit = Fit.at(start)
    for number, method in enumerate(plan.methods):
        stepper = stepper_for(method, problem, fit.theta, seed)
        is_prelude = number == 0 and plan.has_prelude
        half = (max_iter - len(fit.values)) // 2
        limit = min(len(fit.values) + max(half, 0 if is_prelude else _FAIR_CHANCE), max_iter)
        aim, gap = (max(tol, _PRELUDE_TOL), None) if is_prelude else (tol, wanted_gap)
        descend(fit, stepper, aim, limit, gap, floor)
        if fit.converged and not is_prelude:
            break
    return fit


def _first_point(
    problem: Problem, theta: np.ndarray | None, every: int, columns: np.ndarray | None
) -> Point:
    """At `theta` or at the fit to one row in `every`, unless ignoring the columns is far better."""
    null = problem.null()
    if theta is not None:
        theta = problem.balanced(theta * problem.live)
        null_value = problem.evaluate(null, every=problem.shape.longest_stride(0)).value
    elif every > 1:
        # The first iterations only need the lie of the land, and no closer than the sample has it.
        sample = problem.sample(every)
        point = sample.evaluate(null)
        tol = min(0.4 * (null.size * every / problem.shape.rows) ** 0.5, 0.1)
        null_value = point.value
        theta = minimise(sample, point, tol=tol, max_iter=_SAMPLE_ITERATIONS).theta
    if theta is not None and (point := problem.evaluate(theta, columns)).value < 2 * null_value:
        return point
    point = problem.evaluate(null, columns)
    if point.value == np.inf:
        raise InputError(
            "The loss is not finite even for a model that ignores X. An offset must be on the "
            "scale of the score, such as log(exposure), and an identity link needs an intercept."
        )
    return point


class WorkingSet(Stepper):
    """Under an L1 term: a step fits only the columns in use and those most eager to be.

    Each step so costs one pass over all columns, to see which of the others want to join.
    """

    margin, has_linear_gap = 0.05, True

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._held, self._part = problem.columns, problem

    def step(self, fit: Fit) -> np.ndarray:
        problem, point = self.problem, fit.point
        gradient = problem.centred(point.gradient)
        columns, is_settled = working_columns(problem, point, gradient)
        if len(columns) == 0:
            columns = problem.columns[:1]
        if self._part is problem or not np.isin(columns, self._held, assume_unique=True).all():
            # Copying takes several passes, so columns that may soon be wanted come along.
            likely = np.abs(gradient[:, :-1]).max(axis=0) > 0.9 * problem.penalty.l1[:-1]
            likely &= np.count_nonzero(likely) < 2 * len(columns)
            likely[columns] = True
            is_few = 2 * np.count_nonzero(likely) < len(likely)
            self._held = np.flatnonzero(likely) if is_few else problem.columns
            self._part = problem.of_columns(self._held) if is_few else problem
        part, places = self._part, np.append(self._held, -1)
        theta, gradient = point.theta.take(places, 1), point.gradient.take(places, 1)
        inner = Fit.at(replace(point, theta=theta, gradient=gradient, blocks=None))
        # Where a pass over all columns dwarfs a step on these, a further round is the dearer.
        is_settled |= bool(fit.progress) and 20 * part.shape.pass_cost() < problem.shape.pass_cost()
        for method in choose_plan(part.shape, True, is_screened=True).methods:
            stepper = stepper_for(method, part, theta)
            descend(inner, stepper, 0.0, len(inner.values) + 1)
            tol = fit.aim if is_settled else max(fit.aim, 0.02 * inner.optimality[0])
            if inner.optimality[-1] > tol:
                descend(inner, stepper, tol, _MOST_INNER_ITERATIONS)
            if inner.optimality[-1] <= tol:
                break
        step = np.zeros(point.theta.shape)
        step[:, places] = inner.theta - theta
        return step


# For each method: its stepper for a smooth objective, and under an L1 term.
_STEPPERS: dict[Method, tuple[type[Stepper], type[Stepper]]] = {
    "newton": (Newton, ProximalNewton),
    "sampled": (SampledNewton, SampledProximalNewton),
    "lbfgs": (QuasiNewton, OrthantWise),
    "cg": (NewtonCG, OrthantWise),
    "proximal": (SampledProximalNewton, SampledProximalNewton),
    "coordinates": (CoordinateDescent, CoordinateDescent),
    "working set": (WorkingSet, WorkingSet),
}
