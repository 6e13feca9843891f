"""The grid of α for ridge, and the search along it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from clearfit.solvers.search import MOST_WIDENINGS, falls_to_the_end
from clearfit.solvers.squares.problem import SumOfSquares

_PER_DECADE = 5
_WIDENING = 2 * _PER_DECADE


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
