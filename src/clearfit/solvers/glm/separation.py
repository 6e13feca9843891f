"""Separation: a direction of the coefficients that helps some rows and harms none.

The unpenalised loss then falls for ever along it. If it helps every row, the separation is
complete, and otherwise partial. For counts and amounts, only rows with y = 0 can be helped.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clearfit.kernels.glm.sums import Family
from clearfit.maths.losses import LogLoss, PoissonLoss, SoftmaxLoss, TweedieLoss
from clearfit.solvers.design import Design, Rows
from clearfit.solvers.glm.aliasing import Standardised
from clearfit.solvers.glm.data import Data, measure, row_scores
from clearfit.solvers.glm.descent import Fit, descend
from clearfit.solvers.glm.minimise import minimise
from clearfit.solvers.glm.newton import Newton
from clearfit.solvers.glm.problem import Point, Problem

_MOST_COLUMNS_TRIED = 32
_ROWS_PER_ROUND, _MOST_ROUNDS, _MOST_PROGRAMMES = 200, 45, 30
# The linear programmes share this many multiplications, a second or two. Each simplex iteration
# is taken to cost one for each entry of its matrix.
_PROGRAMME_WORK = 5e8


class Separation(NamedTuple):
    """`columns` are the positions of columns that are enough to bring it about."""

    complete: bool
    columns: tuple[int, ...]


def floor_of(data: Data) -> float:
    """Below this loss every row is 95% certain of its class, which proves complete separation."""
    return 0.05 * data.lightest if len(data.present) else -np.inf


def can_separate(data: Data) -> bool:
    loss = data.family.loss
    is_bounded = isinstance(loss, TweedieLoss) and 1 < loss.power < 2
    return is_bounded or isinstance(loss, (LogLoss, SoftmaxLoss, PoissonLoss))


def find_separation(
    design: Design, n_classes: int, fit_intercept: bool = True
) -> Separation | None:
    """Whether the classes, numbered in the design's y, are separated."""
    return separation_in(measure(design, n_classes, fit_intercept))


def separation_in(data: Data, start: np.ndarray | None = None) -> Separation | None:
    """A fit that proves itself, and has no flat direction, has an optimum."""
    if data.is_constant or not can_separate(data):
        return None
    problem = Problem(data)
    fit = minimise(problem, start, wanted_gap=1e-6, floor=floor_of(data))
    return None if fit.converged and not fit.is_singular else examine(problem, fit.point)[0]


def examine(problem: Problem, point: Point) -> tuple[Separation | None, np.ndarray]:
    """The separation, if any, given where an unpenalised fit ended; and a θ that is no worse."""
    data, fit = problem.data, Fit.at(point)
    is_held = problem.shape.hessian_cost(len(problem.columns)) < np.inf
    if is_held:
        # Separated rows are then wrong by less than 1e-9, since that bounds the Newton decrement.
        tol = (5e-10 * point.curvature / problem.shape.rows / problem.size(point)) ** 0.5
        descend(fit, Newton(problem), tol, 60, floor=floor_of(data))
    if fit.point.value <= floor_of(data):
        return Separation(True, _fewest_columns(data, fit.theta)), fit.theta
    columns = _partial(data, fit.theta) if is_held else _single_columns(data)
    return Separation(False, tuple(columns.tolist())) if len(columns) else None, fit.theta


def _fewest_columns(data: Data, theta: np.ndarray) -> tuple[int, ...]:
    """A few columns that still separate completely, from those that the fit uses most."""
    sizes = np.abs(theta[:, :-1]).max(axis=0) * np.sqrt(data.scaling.spread)
    ranked = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
    if not ranked:
        return ()
    held = np.sort(ranked[:_MOST_COLUMNS_TRIED])
    candidates, floor = data.of_columns(held), floor_of(data)

    def separates(columns: list[int]) -> bool:
        trial = Problem(candidates.of_columns(held.searchsorted(sorted(columns))))
        return minimise(trial, tol=1e-3, floor=floor).point.value <= floor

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


def _partial(data: Data, theta: np.ndarray) -> np.ndarray:
    """The columns of a separating direction, most used first.

    Only directions in which the fit has lost all its curvature can separate. One among them is
    proposed, and then checked on every row.
    """
    plain = Standardised(data)
    seen, aliased = plain.directions()
    shares, vectors = np.linalg.eigh(seen.T @ plain.hessian(theta) @ seen)
    # They are scaled to move a typical score by about 1.
    flat = seen @ vectors[:, shares < 1e-6]
    if flat.size == 0:
        return np.zeros(0, np.intp)
    flat /= np.linalg.norm(flat, axis=0)
    direction = _proposed_direction(plain, flat, aliased, theta)
    sizes = np.abs(direction).reshape(theta.shape)
    least = max(1e-6 * sizes.max(), 1e-7)
    move = plain.theta(direction)
    sizes[:, -1] = np.abs(move[:, -1])
    move[sizes < least] = 0.0
    if data.design.sum_over_rows(_count_harmed, data.family, move):
        return np.zeros(0, np.intp)
    sizes = sizes[:, :-1].max(axis=0)
    return np.argsort(-sizes)[: np.count_nonzero(sizes >= least)]


def _margins(rows: Rows, family: Family, theta: np.ndarray) -> np.ndarray:
    """What must not be negative if θ is to harm no row: (rows, margins); 0 without weight."""
    scores, y = row_scores(rows, theta), rows.y[:, None]
    if isinstance(family.loss, SoftmaxLoss):
        own = y if family.outputs is None else family.outputs[y]
        margins = np.take_along_axis(scores, own, axis=1) - scores
    elif isinstance(family.loss, LogLoss):
        margins = scores * (2 * y - 1)
    else:
        margins = np.hstack([-scores, scores * (y > 0)])
    return margins if rows.weight is None else margins * (rows.weight[:, None] > 0)


def _count_harmed(rows: Rows, family: Family, theta: np.ndarray) -> int:
    """Each row is judged by the size of its own terms, so an outlier cannot hide the others."""
    count = 0
    for chunk in rows.chunks(1 << 14):
        terms = row_scores(replace(chunk, X=abs(chunk.X)), np.abs(theta)).max(axis=1, keepdims=True)
        count += int((_margins(chunk, family, theta) < -1e-3 * terms).sum())
    return count


def _proposed_direction(
    plain: Standardised, flat: np.ndarray, aliased: np.ndarray, theta: np.ndarray
) -> np.ndarray:
    """Linear programmes on more and more rows, each time those that the last answer served worst.

    They find a short direction. Once one fails or they have taken too long, the answer is instead
    the nearest to the fit's own, `theta`, that harms none of those rows.
    """
    data = plain.problem.data
    # A row that any flat direction moves is moved by a mix with irrational proportions too.
    probe = plain.theta(flat @ np.cos(1.0 + np.arange(flat.shape[1])))
    basis = np.column_stack([flat, aliased])
    basis[np.abs(basis) < 1e-7 * np.abs(basis).max(axis=0)] = 0.0
    models = [plain.theta(vector) for vector in basis.T[: flat.shape[1]]]
    is_coefficient = np.arange(len(basis)) % probe.shape[1] < probe.shape[1] - 1
    loadings = sparse.csr_array(basis[is_coefficient & basis.any(axis=1)])
    direction, taken = np.zeros(len(basis)), np.zeros(0, np.intp)
    margins, work = np.zeros((0, len(models))), _PROGRAMME_WORK
    own = np.linalg.lstsq(flat, plain.vector(theta))[0]
    own /= np.linalg.norm(own) or 1.0
    for number in range(_MOST_ROUNDS):
        # A programme is to help as many rows as it can. The projection need only harm none.
        current, least = plain.theta(direction), 1e-6 if work else -1e-6
        found = data.design.map_rows(_worst_rows, data.family, probe, current, least, models, taken)
        positions, more = (np.concatenate(part) for part in zip(*found, strict=True))
        if len(positions) == 0:
            break
        taken = np.append(taken, positions)
        margins = np.unique(np.vstack([margins, more.round(7)]), axis=0)
        mix, spent = _best_mix(margins, loadings, work * (number < _MOST_PROGRAMMES))
        if mix is None:
            direction, work = flat @ _nearest_harmless(margins, own), 0.0
        else:
            direction, work = basis @ mix, work - spent
    return direction


def _nearest_harmless(margins: np.ndarray, mix: np.ndarray) -> np.ndarray:
    """The projection on the cone margins·mix ≥ 0, from its dual: non-negative least squares."""
    # Imported here, since few fits need it and it takes as long to load as they do to run.
    from scipy import optimize

    return mix + margins.T @ optimize.nnls(margins.T, -mix, maxiter=100 * max(margins.shape))[0]


def _worst_rows(
    rows: Rows,
    family: Family,
    probe: np.ndarray,
    current: np.ndarray,
    least: float,
    models: list[np.ndarray],
    taken: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Movable rows that `current` helps by less than `least`, and their margins in each model."""
    movable = np.abs(_margins(rows, family, probe)) > 1e-4
    worst = _margins(rows, family, current).min(axis=1, initial=np.inf, where=movable)
    worst[np.isin(rows.start + np.arange(len(worst)), taken)] = np.inf
    chosen = np.flatnonzero(worst < least)
    chosen = chosen[np.argsort(worst[chosen], kind="stable")[:_ROWS_PER_ROUND]]
    if len(chosen) == 0:
        return chosen, np.zeros((0, len(models)))
    sample = rows.take(chosen)
    margins = [_margins(sample, family, model)[movable[chosen]] for model in models]
    return rows.start + chosen, np.column_stack(margins)


def _best_mix(
    margins: np.ndarray, loadings: sparse.csr_array, work: float
) -> tuple[np.ndarray | None, float]:
    """The mix that helps most rows, harms none and is short in the L1 norm; and its cost."""
    n_rows, (n_sizes, n_free) = len(margins), loadings.shape
    harm = sparse.csr_array(-margins)
    harm.resize(n_rows, n_free)
    # The unknowns: the mix, each row's credit (at most its margin), and each |θ|.
    sizes = -sparse.eye_array(n_sizes)
    limits = sparse.block_array(
        [[harm, sparse.eye_array(n_rows), None], [loadings, None, sizes], [-loadings, None, sizes]]
    )
    most = int(work / limits.nnz)
    if most < n_free:
        return None, 0.0
    from scipy import optimize

    answer = optimize.linprog(
        np.repeat([0.0, -1.0, 1e-2], [n_free, n_rows, n_sizes]),
        limits,
        np.zeros(limits.shape[0]),
        bounds=[(None, None)] * n_free + [(0, 1)] * n_rows + [(0, None)] * n_sizes,
        method="highs-ds",
        options={"maxiter": most},
    )
    return answer.x[:n_free] if answer.success else None, (answer.nit + 1) * limits.nnz


def _single_columns(data: Data) -> np.ndarray:
    """With too many columns for a Hessian: one-signed columns that some class never has.

    For counts and amounts, it is the rows with y > 0 that never have them.
    """
    classes = np.flatnonzero(data.present)
    above, below = data.design.sum_over_rows(_signs_by_class, classes)
    lacking = (above + below == 0)[0 if len(classes) else 1 :].any(axis=0)
    return np.flatnonzero((above.any(axis=0) != below.any(axis=0)) & lacking)


def _signs_by_class(rows: Rows, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    members = rows.y == classes[:, None] if len(classes) else np.array([rows.y == 0, rows.y > 0])
    members = (members if rows.weight is None else members & (rows.weight > 0)).astype(np.float32)
    return members @ (rows.X > 0), members @ (rows.X < 0)
