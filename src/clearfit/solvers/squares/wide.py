"""Ridge with more columns than rows, through the products of the rows with each other."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from clearfit.kernels.linear.gram import gram
from clearfit.kernels.linear.products import column_sums
from clearfit.kernels.threads import map_parts, thread_count
from clearfit.solvers.design import MIN_ENTRIES_PER_BLOCK, LocalDesign, Rows, select_columns
from clearfit.solvers.moments import moments, shift_full_columns
from clearfit.solvers.squares.problem import SumOfSquares
from clearfit.solvers.squares.whitening import cholesky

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


class RowSystem:
    """(K + αI)·duals = targets, where every column is penalised.

    An answer is None if K is ill-conditioned, as when a few columns are in far larger units.
    """

    def __init__(self, problem: SumOfSquares, factor: np.ndarray) -> None:
        rows = problem.design.gather()
        self._products = products = RowProducts(problem, rows)
        self._reach = problem.live / factor
        self._matrix = products.matrix(self._reach)
        # The targets have no part along the intercept, so lifting that zero eigenvalue is harmless.
        self._lift = self._matrix.diagonal().mean()
        self._matrix += np.outer(self._lift * products.level, products.level)
        targets = rows.y.reshape(len(rows.y), -1)[:, problem.targets] - problem.target_centre
        self._targets = targets.T * products.root

    def solve(self, alpha: float) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """The coefficients, and each target's objective and duality gap."""
        solve = cholesky(self._matrix.copy(), alpha, _WELL_CONDITIONED)
        if solve is None:
            return None
        duals = solve(self._targets)
        fitted = duals @ self._matrix
        residual = self._targets - fitted
        objective = (residual**2 + alpha * duals * fitted).sum(axis=1)
        gap = ((residual - alpha * duals) ** 2).sum(axis=1)
        return self._products.coefficients(duals, self._reach), objective, gap

    @cached_property
    def _eigen(self) -> tuple[np.ndarray, np.ndarray]:
        return np.linalg.eigh(self._matrix)

    def _inverse_values(self, alphas: np.ndarray) -> np.ndarray | None:
        values = self._eigen[0] + alphas[:, None]
        return (
            1 / values if (values[:, -1] < 100 * _WELL_CONDITIONED * values[:, 0]).all() else None
        )

    def _duals(self, inverse: np.ndarray) -> np.ndarray:
        along = (self._targets @ self._eigen[1]) * inverse[:, None, :]
        return along.reshape(-1, along.shape[-1]) @ self._eigen[1].T

    def path(self, alphas: np.ndarray) -> np.ndarray | None:
        """The coefficients: (alphas, targets, columns)."""
        if (inverse := self._inverse_values(alphas)) is None:
            return None
        coefs = self._products.coefficients(self._duals(inverse), self._reach)
        return coefs.reshape(len(alphas), len(self._targets), -1)

    def singular_values(self) -> np.ndarray | None:
        values = np.linalg.eigvalsh(self._matrix)[::-1]
        if values[0] > 100 * _WELL_CONDITIONED * values[-1]:
            return None
        if self._products.level.any():
            values = np.append(np.delete(values, np.abs(values - self._lift).argmin()), 0.0)
        return np.sqrt(values)

    def left_out(self, alphas: np.ndarray) -> np.ndarray | None:
        """Each row's residual in the fit to all the others: (alphas, targets, rows)."""
        root, level = self._products.root, self._products.level
        if not root.all() or (inverse := self._inverse_values(alphas)) is None:
            return None
        diagonal = inverse @ (self._eigen[1] ** 2).T - level**2 / (self._lift + alphas[:, None])
        duals = self._duals(inverse).reshape(len(alphas), *self._targets.shape)
        return duals / (diagonal * root)[:, None, :]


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
