"""Ridge with more columns than rows, through the products of the rows with each other."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from clearfit.kernels.linear.gram import gram
from clearfit.kernels.linear.products import column_sums
from clearfit.kernels.threads import map_parts, thread_count
from clearfit.linear.design import MIN_ENTRIES_PER_BLOCK, LocalDesign, Rows, select_columns
from clearfit.linear.moments import moments, shift_full_columns
from clearfit.linear.squares import SumOfSquares
from clearfit.linear.whitening import cholesky

_WELL_CONDITIONED = 1e6
# Columns whose squares lie within this factor can be added up with little loss.
_BAND = 1e4


class RowProducts:
    """K = Z·diag(reach)·Zᵀ for the centred, weighted columns Z, and the way back from it."""

    def __init__(self, problem: SumOfSquares, rows: Rows) -> None:
        self._problem, self._X = problem, rows.X
        self.root = np.ones(len(rows.y)) if rows.weight is None else np.sqrt(rows.weight)
        # The direction of the intercept, at unit length.
        self.level = self.root / np.sqrt(problem.weight) * problem.fit_intercept
        self._shift = problem.centre if isinstance(rows.X, np.ndarray) else None
        if self._shift is None and problem.fit_intercept:
            self._X = shift_full_columns(rows.X.tocsc(), rows.weight)[0]

    def matrix(self, reach: np.ndarray) -> np.ndarray:
        X, shift = self._X, self._shift
        used = np.flatnonzero(reach)
        if len(used) * 2 < len(reach):
            X, reach, shift = X[:, used], reach[used], None if shift is None else shift[used]
        count = 1 if shift is None else min(X.size // MIN_ENTRIES_PER_BLOCK + 1, thread_count())
        turned = Rows(X.T if shift is not None else X.tocsc().T, np.empty((len(reach), 0)), reach)

        def products(part: Rows) -> np.ndarray:
            own = None if shift is None else shift[part.start : part.start + len(part.y)]
            return gram(part.X, part.weight, part.y, row_shift=own)[0]

        matrix, *others = map_parts(products, list(turned.chunks(-(-len(reach) // count))))
        for other in others:
            matrix += other
        if (self.root != 1).any():
            matrix *= np.outer(self.root, self.root)
        if shift is None:
            along = matrix @ self.level
            along -= (along @ self.level) / 2 * self.level
            matrix -= np.outer(along, self.level) + np.outer(self.level, along)
        return matrix

    def coefficients(self, duals: np.ndarray, reach: np.ndarray) -> np.ndarray:
        duals = duals - np.outer(duals @ self.level, self.level)
        return column_sums(self._X, duals * self.root, self._shift) * reach


def solve_by_rows(
    problem: SumOfSquares, alpha: float, factor: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Coefficients, objectives and duality gaps; None unless the rows are well conditioned."""
    if not (factor.all() and problem.live.any()):
        return None
    rows = problem.design.gather()
    products, reach = RowProducts(problem, rows), problem.live / factor
    matrix = products.matrix(reach)
    targets = (rows.y.reshape(len(rows.y), -1)[:, problem.targets] - problem.target_centre).T
    targets = targets * products.root
    # The targets have no part along the intercept, so lifting that zero eigenvalue is harmless.
    lifted = np.outer(matrix.diagonal().mean() * products.level, products.level)
    lifted += matrix
    solve = cholesky(lifted, alpha, _WELL_CONDITIONED)
    if solve is None:
        return None
    duals = solve(targets)
    fitted = np.einsum("kn,mn->km", duals, matrix) if len(duals) < 4 else duals @ matrix
    residual = targets - fitted
    objective = (residual**2 + alpha * duals * fitted).sum(axis=1)
    gap = ((residual - alpha * duals) ** 2).sum(axis=1)
    return products.coefficients(duals, reach), objective, gap


def compress(
    problem: SumOfSquares, factor: np.ndarray
) -> tuple[SumOfSquares, np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """A problem with few columns and the same fits: it, its penalty factors, and the way back.

    Penalised columns matter only through K, so its Cholesky factor can stand in for them. They
    are replaced in bands of like size, since in one K a timestamp would drown all the others.
    """
    rows = problem.design.gather()
    n_rows = len(rows.y)
    products = RowProducts(problem, rows)
    penalised = problem.live & (factor > 0)
    reach = penalised / np.where(penalised, factor, 1.0)
    sizes = problem.squares * reach
    typical = np.median(sizes[penalised]) if penalised.any() else 1.0
    bands = np.round(np.log(np.where(penalised, sizes, typical) / typical) / np.log(_BAND))
    kept = np.ones(len(factor), bool)
    blocks, replaced = [], []
    for band in np.unique(bands):
        members = penalised & (bands == band)
        if members.sum() > n_rows:
            kept &= ~members
            lower, taken = _square_root(products.matrix(reach * members))
            blocks.append(lower / np.where(products.root > 0, products.root, np.inf)[:, None])
            replaced.append((reach * members, lower[taken], taken))
    columns = np.flatnonzero(kept & problem.live)
    own = select_columns(rows, columns).X
    X = np.hstack([own if isinstance(own, np.ndarray) else own.toarray(), *blocks])
    X = X.astype(np.float64) if X.shape[1] else np.zeros((n_rows, 1))
    design = LocalDesign(X, rows.y.reshape(n_rows, -1)[:, problem.targets], rows.weight)

    def expand(short: np.ndarray) -> np.ndarray:
        coef = np.zeros((len(short), len(factor)))
        coef[:, columns], start = short[:, : len(columns)], len(columns)
        for band_reach, triangle, taken in replaced:
            part: Any = short[:, start : start + len(taken)].T
            duals = np.zeros((len(short), n_rows))
            duals[:, taken] = linalg.solve_triangular(triangle, part, trans="T", lower=True).T
            coef += products.coefficients(duals, band_reach)
            start += len(taken)
        return coef

    short_factor = np.append(factor[columns], np.ones(X.shape[1] - len(columns)))
    return SumOfSquares(design, moments(design), problem.fit_intercept), short_factor, expand


def _square_root(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """L with L·Lᵀ = matrix and as few columns as its rank, and the rows that form a triangle."""
    scale = np.sqrt(np.maximum(matrix.diagonal(), 1e-12 * matrix.diagonal().max()))
    factor, order, rank, _ = lapack.dpstrf(matrix / np.outer(scale, scale), tol=1e-12, lower=True)
    lower = np.empty((len(matrix), rank))
    lower[order - 1] = np.tril(factor[:, :rank])
    return lower * scale[:, None], order[:rank] - 1
