"""The default grids of α, which follow the data's units and reach as far as its signal does."""

from typing import NamedTuple

import numpy as np

from clearfit.errors import InputError
from clearfit.solvers.squares.lasso import LassoSettings, LassoSolver
from clearfit.solvers.squares.problem import SumOfSquares
from clearfit.solvers.squares.whitening import whiten

RIDGE_PER_DECADE = 5


class Unpenalised(NamedTuple):
    """Least squares' coefficients and SSE, and how much of that gain chance could account for."""

    coef: np.ndarray
    errors: float
    by_chance: float


def unpenalised_fit(problem: SumOfSquares) -> Unpenalised | None:
    """None unless the rows far outnumber the columns, and their Gram matrix is at hand.

    It shows signal that lies in no one column, such as the duration between two times.
    """
    width, total = int(problem.live.sum()), float(problem.target_squares.sum())
    if problem.gram is None or not 0 < 2 * width < problem.n_rows:
        return None
    basis = whiten(problem, np.zeros(problem.n_columns)).basis
    along = problem.cross @ basis.T
    # Below this share, the difference is rounding.
    errors = max(total - float((along**2).sum()), 1e-12 * total)
    # Noise alone gives a χ² with `width` degrees of freedom, which seldom exceeds 2·width + 10.
    by_chance = (2 * width + 10) * errors / (problem.n_rows - width)
    return Unpenalised(along @ basis, errors, max(by_chance, 1e-12 * total))


def ridge_grid(problem: SumOfSquares, factor: np.ndarray) -> np.ndarray:
    """From an α that shrinks every column to one that shrinks none, nor any signal between them."""
    penalised = problem.live & (factor > 0)
    sizes = problem.squares[penalised] / factor[penalised] if penalised.any() else np.ones(1)
    low = sizes.min() * min(1e-3, 0.03 / problem.weight)
    high = 10 * max(sizes.max(), sizes.sum() / max(problem.weight, 1.0))
    if (free := unpenalised_fit(problem)) and (length := (free.coef**2 @ factor).sum()):
        # The SSE at α is at most α·length above the least.
        low = min(low, 0.01 * free.by_chance / length)
    last, first = np.round(RIDGE_PER_DECADE * np.log10([low, high]) + 1e-9)
    return 10 ** (np.arange(first, last - 1, -1) / RIDGE_PER_DECADE)


def lasso_grid(
    problem: SumOfSquares, settings: LassoSettings, count: int, eps: float
) -> np.ndarray:
    """From the α at which the first column enters, down to `eps` times that."""
    if settings.l1_ratio == 0:
        raise InputError(
            "With l1_ratio=0 no alpha sets every coefficient to zero, so there is no default "
            "grid. Pass a list of alphas, or use RidgeCV."
        )
    largest = LassoSolver(problem, settings).largest_alpha()
    if largest == 0:
        return np.full(count, np.finfo(float).resolution)
    return largest * eps ** (np.arange(count) / max(count - 1, 1))
