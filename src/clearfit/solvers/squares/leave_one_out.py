"""Ridge's error on each row when it is fitted to all the others, without refitting.

That residual is exactly the ordinary one divided by 1 − leverage, as long as the penalty stays the
same. With standardised columns it does not, so the rows that move a scale are refitted.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clearfit.kernels.linear.products import row_sums
from clearfit.solvers.design import Design, Matrix, Rows, add
from clearfit.solvers.search import Trial
from clearfit.solvers.squares.folds import Subset
from clearfit.solvers.squares.problem import SumOfSquares
from clearfit.solvers.squares.ridge import RidgeSolver, ridge_problem, spans

_CHUNK_ENTRIES = 1 << 17
# Every row is refitted up to this many. Beyond, those that hold this share of a column's variance.
_ALL_ROWS, _NOTABLE_SHARE = 500, 0.02
_REFIT_FLOPS = 3e10


class _Fits(NamedTuple):
    """The fits at several α in the coordinates of `RidgeSolver.spectrum`."""

    centre: np.ndarray
    target_centre: np.ndarray
    base_leverage: float
    vectors: np.ndarray
    shrink: np.ndarray
    along: np.ndarray


def leave_one_out(
    solver: RidgeSolver,
    alphas: np.ndarray,
    per_target: bool,
    keep: bool,
    rescaled: Callable[[SumOfSquares], RidgeSolver] | None,
) -> list[Trial[np.ndarray]]:
    """Mean weighted squared errors; with `keep`, the details are the residuals: (targets, rows).

    `rescaled` gives the solver of a problem with a row left out, if its penalty would differ.
    """
    design = solver.problem.design
    moving = _rows_that_move_a_scale(solver.problem) if rescaled else np.zeros(0, np.intp)
    details = solver.by_rows.left_out(alphas) if solver.by_rows else None
    if details is None:
        sums, details = _by_leverage(solver.narrow[0], alphas, per_target, keep, moving)
    else:
        details[..., moving] = 0.0
        sums = _loss_sums(details, design.labels().weight, per_target)
    if rescaled and len(moving):
        rows = solver.problem.design.take(moving).gather()
        residuals = np.stack(
            [
                _refit(solver.problem, rescaled, row, rows.take(slice(at, at + 1)), alphas)
                for at, row in enumerate(moving.tolist())
            ],
            axis=-1,
        )
        sums += _loss_sums(residuals, rows.weight, per_target)
        if keep:
            details[..., moving] = residuals
    mean, mean_square = sums / design.n_rows
    error = np.sqrt(np.maximum(mean_square - mean**2, 0.0) / max(design.n_rows - 1, 1))
    return list(map(Trial, mean, error, details if keep else details[..., :0]))


def _by_leverage(
    solver: RidgeSolver, alphas: np.ndarray, per_target: bool, keep: bool, skipped: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    problem, design = solver.problem, solver.problem.design
    sums = np.empty((2, len(alphas), len(problem.cross) if per_target else 1))
    details = np.empty((len(alphas), len(problem.cross), design.n_rows if keep else 0))
    usable = np.maximum(alphas, _least_alpha(solver, alphas))
    for part in spans(usable, usable > 0):
        vectors, shrink = solver.spectrum(usable[part])
        along = (problem.cross @ vectors.T) * shrink[:, None, :]
        level = problem.fit_intercept / problem.weight
        fits = _Fits(problem.centre, problem.target_centre, level, vectors, shrink, along)
        sums[:, part], kept = design.sum_over_rows(_block_sums, fits, per_target, keep, skipped)
        if keep:
            details[part] = np.concatenate(kept, axis=-1)
    return sums, details


def _least_alpha(solver: RidgeSolver, alphas: np.ndarray) -> float:
    """Where the fit can pass through every row, 1 − leverage vanishes with α and loses its digits.

    Below the α returned no direction is shrunk by a millionth, so it can stand in for smaller ones.
    """
    problem, penalised = solver.problem, solver.factor > 0
    largest = (problem.squares[penalised] / solver.factor[penalised]).sum()
    if 2 * len(penalised) < problem.design.n_rows or alphas.min() > 1e-6 * largest:
        return 0.0
    shrinkage = (solver.inverse_root() ** 2 @ solver.factor).sum()
    return min(1e-6 / shrinkage, 1e-6 * largest) if shrinkage else 0.0


def _block_sums(
    rows: Rows, fits: _Fits, per_target: bool, keep: bool, skipped: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    n_fits = fits.along.shape[0] * fits.along.shape[1]
    found: tuple[np.ndarray, list[np.ndarray]] = (np.zeros(()), [])
    for chunk in rows.chunks(max(_CHUNK_ENTRIES // (len(fits.centre) + n_fits), 256)):
        X, y, weight, start = chunk.X, chunk.y, chunk.weight, chunk.start
        if isinstance(X, np.ndarray):
            turned = fits.vectors @ (X - fits.centre).T
        else:
            turned = (X @ fits.vectors.T - fits.vectors @ fits.centre).T
        residual = (fits.along.reshape(n_fits, -1) @ turned).reshape(*fits.along.shape[:2], -1)
        np.subtract((y.reshape(len(y), -1) - fits.target_centre).T, residual, out=residual)
        leverage = fits.shrink @ np.square(turned, out=turned) + fits.base_leverage
        if weight is not None:
            leverage *= weight
        residual /= np.maximum(1 - leverage, 1e-14)[:, None, :]
        residual[..., skipped[(skipped >= start) & (skipped < start + len(y))] - start] = 0.0
        found = add(found, (_loss_sums(residual, weight, per_target), [residual] if keep else []))
    return found


def _loss_sums(residuals: np.ndarray, weight: np.ndarray | None, per_target: bool) -> np.ndarray:
    """The sums over rows of their losses, and of the squares of those."""
    losses = residuals**2 if weight is None else residuals**2 * weight
    if not per_target and losses.shape[1] > 1:
        losses = losses.mean(axis=1, keepdims=True)
    return np.array([losses.sum(axis=-1), np.einsum("akn,akn->ak", losses, losses)])


def _rows_that_move_a_scale(problem: SumOfSquares) -> np.ndarray:
    design, measured = problem.design, problem.moments
    side = min(design.n_rows, design.n_columns)
    affordable = int(_REFIT_FLOPS / (design.n_entries * (side + 100) + 20 * side**3 + 1))
    if design.n_rows <= min(_ALL_ROWS, affordable):
        return np.arange(design.n_rows)
    inverse = measured.varies / np.where(measured.varies, measured.squares, 1.0)
    shares = np.concatenate(design.map_rows(_largest_shares, measured.mean, inverse))
    notable = np.flatnonzero(shares > _NOTABLE_SHARE)
    return np.sort(notable[np.argsort(-shares[notable])[: min(affordable + 1, _ALL_ROWS)]])


def _largest_shares(rows: Rows, mean: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    def largest(X: Matrix) -> np.ndarray:
        if isinstance(X, np.ndarray):
            return ((X - mean) ** 2 * inverse).max(axis=1)
        X = X.tocsr(copy=True)
        X.data = (X.data - mean[X.indices]) ** 2 * inverse[X.indices]
        return X.max(axis=1).toarray().ravel()

    size = _CHUNK_ENTRIES // len(mean) if isinstance(rows.X, np.ndarray) else len(rows.y)
    shares = np.concatenate([largest(chunk.X) for chunk in rows.chunks(size)])
    return shares if rows.weight is None else shares * rows.weight


def _refit(
    problem: SumOfSquares,
    rescaled: Callable[[SumOfSquares], RidgeSolver],
    position: int,
    row: Rows,
    alphas: np.ndarray,
) -> np.ndarray:
    ranges = [slice(0, position), slice(position + 1, problem.design.n_rows)]
    others: Design = Subset(problem.design, ranges)
    if problem.design.n_entries < _CHUNK_ENTRIES:
        others = others.take(slice(None))
    train = ridge_problem(others, problem.fit_intercept)
    coefs = rescaled(train).path(alphas)
    scores = row_sums(row.X, coefs.reshape(-1, coefs.shape[-1])).reshape(coefs.shape[:2])
    return row.y.ravel() - scores - train.intercept(coefs)
