"""Separation: a direction of the coefficients that helps some rows and harms none.

The unpenalised log loss then falls for ever along it. If it helps every row, the separation is
complete, and otherwise partial.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

from clearfit.kernels.linear.log_loss import sampled_rows
from clearfit.kernels.linear.predict import predict_rows
from clearfit.solvers.design import Design, Rows
from clearfit.solvers.glm.aliasing import directions, loss_hessian
from clearfit.solvers.glm.costs import MOST_COORDINATES, Costs
from clearfit.solvers.glm.descent import Fit, descend
from clearfit.solvers.glm.newton import Factor, Newton
from clearfit.solvers.glm.problem import Data, Point, Problem, measure
from clearfit.solvers.glm.solve import minimise

_MOST_COLUMNS_TRIED = 32
_ROWS_PER_ROUND, _MOST_ROUNDS = 200, 30
_CHUNK_ROWS = 1 << 16


class Separation(NamedTuple):
    """`columns` are the positions of columns that are enough to bring it about."""

    complete: bool
    columns: tuple[int, ...]


def unpenalised(data: Data) -> Problem:
    """The problem with no penalty, whose fits stop once every row is 95% certain of its class."""
    problem = Problem(data)
    problem.floor = 0.05 * data.lightest
    return problem


def find_separation(
    design: Design, n_classes: int, fit_intercept: bool = True
) -> Separation | None:
    """Whether the classes, numbered in the design's y, are separated."""
    problem = unpenalised(measure(design, n_classes, fit_intercept))
    return examine(problem, minimise(problem)[0].point)


def separation_by(data: Data, columns: np.ndarray) -> Separation | None:
    """Whether some of the columns alone separate the classes."""
    design = data.design.of_columns(columns)
    found = find_separation(design, len(data.class_weights), data.fit_intercept)
    return found and found._replace(columns=tuple(columns[list(found.columns)].tolist()))


def examine(problem: Problem, point: Point) -> Separation | None:
    """The separation, if any, given where a fit to an `unpenalised` problem ended."""
    if point.value > problem.floor:
        costs = Costs(problem, len(problem.columns))
        if costs.coordinates > MOST_COORDINATES:
            return _by_single_columns(problem)
        point = problem.evaluate(point.theta) if point.is_predicted else point
        if any(
            _proves_overlap(problem, point, every) for every in sorted({costs.stride(), 1})[::-1]
        ):
            return None
        # Separated rows are then wrong by less than 1e-9, since that bounds the Newton decrement.
        fit, typical = Fit(point), problem.weight / problem.design.n_rows
        descend(problem, fit, Newton(problem), (5e-10 * typical / point.value) ** 0.5, 60)
        point = fit.point
    if point.value <= problem.floor:
        return Separation(True, _fewest_columns(problem, point.theta))
    return _partial(problem, point.theta)


def _proves_overlap(problem: Problem, point: Point, every: int) -> bool:
    """The classes overlap if some positive weights on the rows make their pulls cancel exactly.

    The fitted residuals nearly do. A Newton step on a sample corrects the sample's residuals so
    that they do, and leaves them positive if it moves no score by as much as 1.
    """
    factor = Factor(problem, problem.evaluate(point.theta, every, problem.columns).hessian)
    if factor.is_nearly_singular:
        return False
    step = problem.coefficients(every * factor(point.gradient))
    return max(problem.design.map_rows(_largest_score, *step, every)) < 0.2


def _largest_score(rows: Rows, coef: np.ndarray, intercept: np.ndarray, every: int) -> float:
    largest = 0.0
    sample = rows if every == 1 else rows.take(sampled_rows(len(rows.y), every))
    for X, _, weight, _ in sample.chunks(_CHUNK_ROWS):
        sizes = np.abs(predict_rows(X, coef, intercept)[0]).max(axis=1)
        largest = sizes.max(initial=largest, where=True if weight is None else weight > 0)
    return largest


def _fewest_columns(problem: Problem, theta: np.ndarray) -> tuple[int, ...]:
    """A few columns that still separate completely, from those that the fit uses most."""
    data = problem.data
    sizes = np.abs(theta[:, :-1]).max(axis=0)
    ranked = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
    candidates = data.design.of_columns(held := np.sort(ranked[:_MOST_COLUMNS_TRIED]))

    def separates(columns: list[int]) -> bool:
        design = candidates.of_columns(held.searchsorted(sorted(columns)))
        trial = unpenalised(measure(design, len(data.class_weights), data.fit_intercept))
        return minimise(trial, tol=1e-3)[0].point.value <= trial.floor

    count = 1
    while count < len(ranked) and not separates(ranked[:count]):
        count *= 2
        if count > _MOST_COLUMNS_TRIED:
            return tuple(ranked)
    kept = ranked[:count]
    for column in kept[::-1]:
        if len(kept) > 1 and separates(rest := [other for other in kept if other != column]):
            kept = rest
    return tuple(kept)


def _partial(problem: Problem, theta: np.ndarray) -> Separation | None:
    """Only directions in which the fit has lost all its curvature can separate."""
    seen, aliased = directions(problem)
    shares, vectors = np.linalg.eigh(seen.T @ loss_hessian(problem, theta) @ seen)
    flat = seen @ vectors[:, shares < 1e-6] * problem.weight**0.5
    if flat.size == 0:
        return None
    # A row that any of them moves is moved by a mix with irrational proportions too.
    probe = flat @ np.cos(1.0 + np.arange(flat.shape[1]))
    basis = np.column_stack([flat, aliased])
    basis[np.abs(basis) < 1e-7 * np.abs(basis).max(axis=0)] = 0.0
    models = [problem.coefficients(vector.reshape(theta.shape)) for vector in basis.T]
    probe_model = problem.coefficients(probe.reshape(theta.shape))
    direction, limits, taken = np.zeros(theta.shape), [], np.zeros(0, np.intp)
    # Linear programmes on more and more rows, each time those that the last answer served worst.
    for _ in range(_MOST_ROUNDS):
        current = problem.coefficients(direction)
        found = problem.design.map_rows(_worst_rows, probe_model, current, models, taken)
        positions, margins = (np.concatenate(part) for part in zip(*found, strict=True))
        if len(positions) == 0:
            break
        taken = np.append(taken, positions)
        limits.append(margins * (np.arange(basis.shape[1]) < flat.shape[1]))
        direction = _separating_direction(np.concatenate(limits), basis, theta.shape)
    sizes = np.abs(direction[:, :-1]).max(axis=0)
    used = np.count_nonzero(sizes > max(1e-6 * sizes.max(), 1e-7))
    return Separation(False, tuple(np.argsort(-sizes)[:used].tolist())) if used else None


def _margins(rows: Rows, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
    """How far each row's own class scores above each class: (rows, classes), or one column."""
    scores = predict_rows(rows.X, coef, intercept)[0]
    if len(coef) == 1:
        return scores * (2 * rows.y[:, None] - 1)
    return np.take_along_axis(scores, rows.y[:, None], axis=1) - scores


def _worst_rows(
    rows: Rows, probe: Any, current: Any, models: list[Any], taken: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Rows that can be moved but are not helped by `current`, and their margins in each model."""
    movable = np.abs(_margins(rows, *probe)) > 1e-4
    if rows.weight is not None:
        movable &= rows.weight[:, None] > 0
    worst = _margins(rows, *current).min(axis=1, initial=np.inf, where=movable)
    worst[np.isin(rows.start + np.arange(len(worst)), taken)] = np.inf
    chosen = np.flatnonzero(worst < 1e-6)
    chosen = chosen[np.argsort(worst[chosen], kind="stable")[:_ROWS_PER_ROUND]]
    if len(chosen) == 0:
        return chosen, np.zeros((0, len(models)))
    sample = rows.take(chosen)
    margins = [_margins(sample, *model)[movable[chosen]] for model in models]
    return rows.start + chosen, np.column_stack(margins)


def _separating_direction(margins: np.ndarray, basis: np.ndarray, shape: Any) -> np.ndarray:
    """The θ in the basis's span that helps most rows, harms none, and is short in the L1 norm."""
    margins = np.unique(margins.round(7), axis=0)
    is_coefficient = np.arange(len(basis)) % shape[1] < shape[1] - 1
    loadings = sparse.csr_array(basis[is_coefficient & basis.any(axis=1)])
    (n_rows, n_free), n_sizes = margins.shape, loadings.shape[0]
    # The unknowns: the mix of the basis, each row's credit (at most its margin), and each |θ|.
    sizes = -sparse.eye_array(n_sizes)
    limits = sparse.block_array(
        [
            [sparse.csr_array(-margins), sparse.eye_array(n_rows), None],
            [loadings, None, sizes],
            [-loadings, None, sizes],
        ]
    )
    cost = np.repeat([0.0, -1.0, 1e-2], [n_free, n_rows, n_sizes])
    bounds = [(None, None)] * n_free + [(0, 1)] * n_rows + [(0, None)] * n_sizes
    answer = optimize.linprog(cost, limits, np.zeros(limits.shape[0]), bounds=bounds)
    return (basis @ answer.x[:n_free]).reshape(shape) if answer.success else np.zeros(shape)


def _by_single_columns(problem: Problem) -> Separation | None:
    """With too many columns for a Hessian: one-signed columns that some class never has."""
    totals = problem.data.class_weights
    above, below = problem.design.sum_over_rows(_signs_by_class, len(totals))
    one_signed = above.any(axis=0) != below.any(axis=0)
    columns = np.flatnonzero(one_signed & ((above + below)[totals > 0] == 0).any(axis=0))
    return Separation(False, tuple(columns.tolist())) if len(columns) else None


def _signs_by_class(rows: Rows, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    members = (rows.y == np.arange(n_classes)[:, None]).astype(np.float32)
    members = members if rows.weight is None else members * (rows.weight > 0)
    return members @ (rows.X > 0), members @ (rows.X < 0)
