"""The losses of ridge fits on rows that they have not seen, over a grid of α."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from clearfit.linear.design import Rows, add
from clearfit.linear.ridge import RidgeSolver, spans
from clearfit.linear.selection import MOST_WIDENINGS, falls_to_the_end
from clearfit.linear.squares import SumOfSquares

_PER_DECADE = 5
_WIDENING = 2 * _PER_DECADE
_CHUNK_ENTRIES = 1 << 17


class Losses(NamedTuple):
    """For each α and each target (or all together): the loss and its standard error.

    `details` has one entry per α too: the left-out residuals, where they were asked for.
    """

    alphas: np.ndarray
    mean: np.ndarray
    error: np.ndarray
    details: np.ndarray


def default_grid(problem: SumOfSquares, factor: np.ndarray) -> np.ndarray:
    """From an α that shrinks no column to one that shrinks all, whatever their units."""
    penalised = problem.live & (factor > 0)
    sizes = problem.squares[penalised] / factor[penalised] if penalised.any() else np.ones(1)
    low = sizes.min() * min(1e-3, 0.03 / problem.weight)
    high = 10 * max(sizes.max(), sizes.sum() / max(problem.weight, 1.0))
    first, last = np.round(_PER_DECADE * np.log10([low, high]) + 1e-9)
    return 10 ** (np.arange(first, last + 1) / _PER_DECADE)


def search_widening(evaluate: Callable[[np.ndarray], Losses], grid: np.ndarray) -> Losses:
    """The losses on an ascending grid, extended for as long as a best value is at one end."""
    losses = evaluate(grid)
    steps = 10 ** (np.arange(1, _WIDENING + 1) / _PER_DECADE)
    for _ in range(MOST_WIDENINGS):
        parts = [losses]
        if any(falls_to_the_end(loss[::-1], _WIDENING) for loss in losses.mean.T):
            parts.insert(0, evaluate(losses.alphas[0] / steps[::-1]))
        if any(falls_to_the_end(loss, _WIDENING) for loss in losses.mean.T):
            parts.append(evaluate(losses.alphas[-1] * steps))
        if len(parts) == 1:
            break
        losses = Losses(*map(np.concatenate, zip(*parts, strict=True)))
    return losses


def leave_one_out(solver: RidgeSolver, alphas: np.ndarray, per_target: bool, keep: bool) -> Losses:
    """Mean weighted squared errors when each row is predicted by the fit to all the others.

    That residual is exactly the ordinary one divided by 1 − leverage, so no refit is needed. With
    `keep`, the details are those residuals: (alphas, targets, rows).
    """
    narrow = solver.narrow[0]
    problem, n_rows = narrow.problem, narrow.problem.design.n_rows
    n_targets = len(problem.cross)
    sums = np.empty((2, len(alphas), n_targets if per_target else 1))
    details = np.empty((len(alphas), n_targets, n_rows if keep else 0))
    for part in spans(alphas, alphas > 0):
        vectors, shrink = narrow.spectrum(alphas[part])
        along = (problem.cross @ vectors.T) * shrink[:, None, :]
        level = (problem.centre, problem.target_centre, problem.fit_intercept / problem.weight)
        sums[:, part], kept = problem.design.sum_over_rows(
            _left_out_sums, level, vectors, shrink, along, per_target, keep
        )
        if keep:
            details[part] = np.concatenate(kept, axis=-1)
    mean, mean_square = sums / n_rows
    error = np.sqrt(np.maximum(mean_square - mean**2, 0.0) / max(n_rows - 1, 1))
    return Losses(alphas, mean, error, details)


def _left_out_sums(
    rows: Rows,
    level: tuple[np.ndarray, np.ndarray, float],
    vectors: np.ndarray,
    shrink: np.ndarray,
    along: np.ndarray,
    per_target: bool,
    keep: bool,
) -> Any:
    centre, target_centre, base_leverage = level
    n_fits = along.shape[0] * along.shape[1]
    found: Any = (0.0, [])
    for X, y, weight, _ in rows.chunks(max(_CHUNK_ENTRIES // (len(centre) + n_fits), 256)):
        if isinstance(X, np.ndarray):
            turned = vectors @ (X - centre).T
        else:
            turned = (X @ vectors.T - vectors @ centre).T
        residual = (along.reshape(n_fits, -1) @ turned).reshape(*along.shape[:2], -1)
        np.subtract((y.reshape(len(y), -1) - target_centre).T, residual, out=residual)
        leverage = shrink @ np.square(turned, out=turned) + base_leverage
        if weight is not None:
            leverage *= weight
        residual /= np.maximum(1 - leverage, 1e-14)[:, None, :]
        losses = residual**2 if weight is None else residual**2 * weight
        if not per_target and len(target_centre) > 1:
            losses = losses.mean(axis=1, keepdims=True)
        sums = np.array([losses.sum(axis=-1), np.einsum("akn,akn->ak", losses, losses)])
        found = add(found, (sums, [residual] if keep else []))
    return found
