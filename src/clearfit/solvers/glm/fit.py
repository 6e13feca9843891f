"""Fits in the user's terms: for one penalty, or along a path of them from strong to weak."""

from collections.abc import Iterator, Sequence

import numpy as np

from clearfit.solvers.design import LocalDesign, Rows
from clearfit.solvers.glm.batch_proof import centred_sums
from clearfit.solvers.glm.coordinate_path import CoordinatePath, suits_coordinates
from clearfit.solvers.glm.data import Data, row_derivatives
from clearfit.solvers.glm.descent import Fit, descend
from clearfit.solvers.glm.minimise import stepper_for
from clearfit.solvers.glm.plan import choose_plan
from clearfit.solvers.glm.problem import Point, Problem
from clearfit.solvers.glm.solve import Result, Settings, solve

# On a grid this fine, the last two fits foretell the next.
_FINE_RATIO = 1.5
# One product checks this many fits in little more time than memory takes to deliver X for one.
_BATCH = 6
# Columns that are not in use come along: at least and at most this many.
_LEAST_SPARE, _MOST_SPARE = 200, 600


def fit_glm(
    data: Data,
    settings: Settings,
    strength: float,
    l1_ratio: float,
    start: np.ndarray | None = None,
) -> Result:
    """Minimise `Settings.problem`, from the model `start` if there is one."""
    kept, width = data.scaling.spread.nonzero()[0], data.design.n_columns
    if data.design.is_sparse and 0 < 2 * len(kept) < width:
        # So that time and memory follow the stored entries, as hashed features need.
        settings = settings._replace(factor=settings.factor[kept])
        start = None if start is None else start[:, np.append(kept, -1)]
        part = fit_glm(data.of_columns(kept), settings, strength, l1_ratio, start)
        return part.widened(kept, width)
    problem = settings.problem(data, strength, l1_ratio)
    return solve(problem, settings, None if start is None else data.theta(start), shares=True)[0]


def fit_roughly(
    data: Data,
    settings: Settings,
    strength: float,
    l1_ratio: float,
    start: np.ndarray | None = None,
) -> Result:
    """As `fit_glm`, but by its first method alone. `converged` is an estimate, and no proof.

    Held-out scores settle long before the objective's last digits, which take most of the time.
    """
    if data.is_constant:
        return fit_glm(data, settings, strength, l1_ratio)
    problem = settings.problem(data, strength, l1_ratio)
    theta = problem.null() if start is None else problem.balanced(data.theta(start) * problem.live)
    stepper = stepper_for(choose_plan(problem.shape, problem.has_l1).methods[0], problem, theta)
    # No other method follows, so slow progress is no reason to stop.
    stepper.is_last_resort = not problem.has_l1
    fit = Fit.at(problem.evaluate(theta, stepper.columns))
    descend(fit, stepper, settings.tol, settings.max_iter)
    return Result(data.model(fit.theta), {"loss": np.array(fit.values)}, fit.converged)


def fit_path(
    data: Data,
    settings: Settings,
    strengths: Sequence[float] | np.ndarray,
    l1_ratio: float,
    start: np.ndarray | None = None,
) -> Iterator[Result]:
    """A fit for each strength, each from the one before. Aliased columns share as they may."""
    strengths = np.asarray(strengths, np.float64)
    thetas = [] if start is None else [data.theta(start)]
    if suits_coordinates(data, settings, l1_ratio, len(strengths)):
        first = thetas[0] if thetas else Problem(data).null()
        for result in CoordinatePath(data, settings, l1_ratio, first).follow(strengths):
            thetas, strengths = [*thetas[-1:], result.model], strengths[1:]
            yield result
        if not len(strengths):
            return
    is_fine = len(strengths) > 2 and (strengths[:-1] < _FINE_RATIO * strengths[1:]).all()
    is_wide = isinstance(data.design, LocalDesign) and data.design.n_columns > 2 * _LEAST_SPARE
    if is_fine and is_wide and l1_ratio > 0 and not data.is_constant:
        yield from _screened(data, settings, strengths, l1_ratio, thetas)
    else:
        yield from _follow(data, settings, strengths, l1_ratio, thetas, is_fine and l1_ratio > 0)


def _follow(
    data: Data,
    settings: Settings,
    strengths: np.ndarray,
    l1_ratio: float,
    thetas: list[np.ndarray],
    extrapolates: bool,
    is_screened: bool = False,
) -> Iterator[Result]:
    """`thetas` are the last fits before these, if any."""
    former: Problem | None = None
    point: Point | None = None
    has_optimum = False
    for strength in strengths:
        problem = settings.problem(data, strength, l1_ratio)
        problem.is_screened = is_screened
        if former and point:
            point = problem.repriced(point, former)
        elif is_screened and not (extrapolates and len(thetas) > 1):
            point = problem.evaluate(thetas[-1])
        if extrapolates and len(thetas) > 1:
            ahead = 2 * thetas[-1] - thetas[-2]
            ahead[:, :-1] *= ahead[:, :-1] * thetas[-1][:, :-1] > 0
            # The score at the centre goes on in a straight line, whichever coefficients stop at 0.
            stopped = data.scaling.shifted(2 * thetas[-1] - thetas[-2] - ahead, 1)
            ahead[:, -1] += stopped[:, -1]
            trial = problem.evaluate(ahead)
            point = trial if trial.value < (point.value if point else np.inf) else point
        start = point or (thetas[-1] if thetas else None)
        # Every strength above 0 leaves the same columns unpenalised.
        result, point = solve(problem, settings, start, False, has_optimum and strength > 0)
        has_optimum = result.converged
        former, thetas = problem, [*thetas[-1:], data.theta(result.model)]
        yield result


def _screened(
    data: Data, settings: Settings, strengths: np.ndarray, l1_ratio: float, thetas: list[np.ndarray]
) -> Iterator[Result]:
    """Batch screening (Qian and others, 2020): several fits on the likeliest columns, one check.

    A fit stands if no other column's gradient exceeds its L1 term. From the first that does not,
    the path is taken up again with those columns.
    """
    whole = Problem(data)
    thetas = thetas or [whole.null()]
    prices = settings.factor * settings.units(data) * l1_ratio

    def entry_strengths(part: Data, models: list[np.ndarray]) -> np.ndarray:
        """For each of the part's models, the strength below which each column would come in."""
        blocks = [part.design.map_rows(_weighted_gradients, part, model) for model in models]
        gradients = np.vstack([np.concatenate(each).T for each in blocks])
        sums = centred_sums(data, gradients)
        pulls = np.abs(sums).reshape(len(models), whole.outputs, -1).max(axis=1)
        return pulls * whole.live[:-1] / np.where(prices > 0, prices, np.inf)

    (entries,) = entry_strengths(data, thetas[-1:])
    needed = thetas[-1][:, :-1].any(axis=0) | (prices == 0)
    while len(strengths):
        used = int(needed.sum())
        width = used + min(max(used, _LEAST_SPARE), max(_MOST_SPARE, used * data.design.is_sparse))
        if 1.25 * width > len(prices):
            yield from _follow(data, settings, strengths, l1_ratio, thetas, True, True)
            return
        columns = np.sort(np.argpartition(np.where(needed, np.inf, entries), -width)[-width:])
        part, places = data.of_columns(columns), np.append(columns, -1)
        own = settings._replace(factor=settings.factor[columns])
        begun = [theta.take(places, 1) for theta in thetas]
        batch = list(_follow(part, own, strengths[:_BATCH], l1_ratio, begun, True, True))
        found = entry_strengths(part, [part.theta(result.model) for result in batch])
        for result, entries in zip(batch, found, strict=True):
            result = result.widened(columns, len(prices))
            wanting = entries > strengths[0]
            wanting[columns] = False
            if wanting.any():
                # The columns so far stay too, so that every round gets further.
                needed = wanting
                needed[columns] = True
                break
            thetas, strengths = [thetas[-1], data.theta(result.model)], strengths[1:]
            needed = result.model[:, :-1].any(axis=0) | (prices == 0)
            yield result


def _weighted_gradients(rows: Rows, data: Data, theta: np.ndarray) -> np.ndarray:
    gradients = row_derivatives(rows, data.family, theta)[0]
    return gradients if rows.weight is None else gradients * rows.weight[:, None]
