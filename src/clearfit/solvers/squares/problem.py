"""The weighted sum of squared errors of a design, with the intercept solved out.

Coefficients are (targets, columns) throughout.
"""

import copy
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from clearfit.errors import InputError
from clearfit.kernels.linear.compensated import add_product
from clearfit.kernels.linear.gram import gram_border
from clearfit.kernels.linear.products import column_sums, row_sums, there_and_back
from clearfit.solvers.design import Design, Rows, add, sums_with
from clearfit.solvers.moments import CHUNK_ROWS, Moments, column_moments, moments

_CHUNK_ENTRIES = 1 << 19
_SMALLEST_UNIT = 1e-150
_EPS = np.finfo(np.float64).eps
# The root of a Gram matrix's rounding error, which is some tens of ε.
_GRAM_RESOLUTION = 1e-7
# From here, the time saved in float32 pays for the passes that correct it.
_ROUGH_COLUMNS = 250
# A rough Gram matrix's diagonal is raised by this share, about its error, to keep it definite.
_ROUGH_ERROR = 1e-6


Numbers: TypeAlias = float | np.ndarray


class Solution(NamedTuple):
    """What a solver found. `loss` and `optimality` have one entry per iteration."""

    coef: np.ndarray
    loss: np.ndarray
    optimality: np.ndarray


def rough_gram_pays(design: Design, n_columns: float) -> bool:
    return n_columns >= _ROUGH_COLUMNS and not (design.is_sparse or design.pass_overhead)


class SumOfSquares:
    """SSE(w) = target_squares − 2·cross·w + wᵀ·gram·w, and the passes over the rows that it needs.

    The sums are centred if there is an intercept. A column that is constant then has `squares` 0.
    """

    has_rows = True

    def __init__(self, design: Design, measured: Moments, fit_intercept: bool) -> None:
        self.design, self.n_rows = design, design.n_rows
        self._take_sums(measured, fit_intercept)

    def _take_sums(self, measured: Moments, fit_intercept: bool) -> None:
        self.moments, self.fit_intercept = measured, fit_intercept
        self.n_columns = len(measured.mean)
        self.targets: np.ndarray | slice = slice(None)
        self.weight = weight = measured.weight
        if not weight > 0:
            raise InputError("Every sample_weight of the rows to fit is zero.")
        mean, target_mean = measured.mean, measured.target_mean
        if fit_intercept:
            self.centre, self.target_centre = mean, target_mean
            live = measured.varies
            self.squares, self.cross = measured.squares * live, measured.cross * live
            self.target_squares = measured.target_squares
        else:
            self.centre, self.target_centre = np.zeros_like(mean), np.zeros_like(target_mean)
            self.squares = measured.squares + weight * mean**2
            self.cross = measured.cross + weight * np.outer(target_mean, mean)
            self.target_squares = measured.target_squares + weight * target_mean**2
        self.live = self.squares > 0
        self._constant = np.flatnonzero(~self.live)
        if len(self._constant):
            sizes = np.abs(mean[self._constant])
            if ((sizes > 0) & (sizes < _SMALLEST_UNIT)).any():
                raise InputError("X has values too small to square. Use smaller units.")
        self.gram = None if measured.gram is None else self._gram_of(measured, slice(None))

    @property
    def magnitudes(self) -> np.ndarray:
        """The columns' lengths before centring, which set the size of their rounding errors."""
        return np.sqrt(self.squares + self.weight * self.centre**2)

    def resolution(self, epsilon: float) -> np.ndarray:
        """The length of each column's rounding errors, if X was rounded to `epsilon`."""
        return (epsilon + 4 * _EPS) * self.magnitudes

    def _gram_of(self, measured: Moments, columns: np.ndarray | slice) -> np.ndarray:
        if not self.fit_intercept:
            return measured.gram + np.outer(self.weight * measured.mean, measured.mean)
        live = self.live[columns]
        return measured.gram if live.all() else measured.gram * np.outer(live, live)

    def gram_matrix(self, columns: np.ndarray | None = None) -> np.ndarray:
        """The Gram matrix of some columns, or the whole one, which is then kept."""
        if self.gram is not None:
            return self.gram if columns is None else self.gram[np.ix_(columns, columns)]
        if columns is not None:
            return self._gram_of(moments(self.design, columns), columns)
        self.gram = self._gram_of(moments(self.design), slice(None))
        return self.gram

    def suits_float32(self, columns: np.ndarray | None = None) -> bool:
        """Whether a rough Gram matrix of these columns is safe, and pays."""
        squares = self.squares if columns is None else self.squares[columns]
        if self.gram is not None or not rough_gram_pays(self.design, len(squares)):
            return False
        least = squares[squares > 0].min(initial=np.inf)
        return bool(squares.max() <= 1e30 and least >= 1e-20 * self.weight)

    def rough_gram(self, columns: np.ndarray | None = None) -> np.ndarray:
        """The Gram matrix to five digits in half the time. Steps taken with it need checking."""
        chosen = slice(None) if columns is None else columns
        gram = self._gram_of(moments(self.design, columns, np.float32), chosen)
        gram.flat[:: len(gram) + 1] *= 1 + _ROUGH_ERROR
        return gram

    def grown_gram(self, known: np.ndarray, columns: np.ndarray, is_rough: bool) -> np.ndarray:
        """The Gram matrix of some dense `columns`, given that of the first of them."""
        count, size, live = len(known), len(columns), self.live[columns]
        border, totals = self.design.sum_over_rows(
            _border_sums, columns, count, self.centre[columns], np.float32 if is_rough else float
        )
        border -= np.outer(totals * (self.fit_intercept / self.weight), totals[count:])
        border[~live] = border[:, ~live[count:]] = 0.0
        gram = np.empty((size, size))
        gram[:count, :count], gram[:, count:], gram[count:, :count] = (
            known,
            border,
            border[:count].T,
        )
        gram.flat[count * (size + 1) :: size + 1] *= 1 + is_rough * _ROUGH_ERROR
        return gram

    def of_targets(self, targets: np.ndarray) -> "SumOfSquares":
        """The same problem for some of the targets."""
        part = copy.copy(self)
        part.targets = np.arange(len(self.moments.cross))[self.targets][targets]
        part.cross = self.cross[targets]
        part.target_centre = self.target_centre[targets]
        part.target_squares = self.target_squares[targets]
        return part

    def of_columns(self, columns: np.ndarray) -> "SumOfSquares":
        """The problem of some columns, in ascending order, with their Gram matrix."""
        part = problem_of(self.design.of_columns(columns), self.fit_intercept, with_gram=True)
        return part.of_targets(np.arange(len(part.cross))[self.targets])

    def intercept(self, coef: np.ndarray) -> np.ndarray:
        return self.target_centre - np.einsum("...p,p", coef, self.centre)

    def _centred(self, sums: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """From vᵀX and Σv to vᵀ(X − centre), in place."""
        sums -= totals[:, None] * self.centre
        sums[:, self._constant] = 0.0
        return sums

    def correlations(
        self, coef: np.ndarray, compensated: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """XᵀWr and each target's SSE for the true residual r; `compensated` doubles the digits."""
        function = _compensated_sums if compensated else _residual_sums
        *parts, totals, errors = self.design.sum_over_rows(
            function, coef, self.intercept(coef), self.targets
        )
        if self.fit_intercept:
            errors = errors - totals**2 / self.weight
        return self._centred(reduce(add, parts), totals), errors

    def correlations_at(self, weighted_residual: np.ndarray) -> np.ndarray:
        """XᵀWr for a known Wr, which saves reading X to find it."""
        sums = self.design.sum_over_rows(sums_with, weighted_residual)
        return self._centred(sums, weighted_residual.sum(axis=1))

    def times_gram(self, vectors: np.ndarray) -> np.ndarray:
        """``vectors @ gram`` through the rows, which does not square their rounding errors."""
        offsets = np.einsum("kp,p", vectors, self.centre)
        sums, totals = self.design.sum_over_rows(_gram_sums, vectors, offsets)
        return self._centred(sums, totals)

    def spread(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """``vectors @ gram`` and ``vectors @ gram @ vectors.T`` through the rows, and X's epsilon.

        The second stays accurate for a vector that X maps to almost nothing.
        """
        offsets = np.einsum("kp,p", vectors, self.centre)
        sums, totals, inner, epsilons = self.design.sum_over_rows(_spread_sums, vectors, offsets)
        if self.fit_intercept:
            inner = inner - np.outer(totals, totals) / self.weight
        return self._centred(sums, totals), inner, max(epsilons)


class MomentsOnly(SumOfSquares):
    """The problem of rows that are gone. Its Gram matrix answers what a pass over them would.

    It cannot tell apart columns that differ by under about 1e-7 of their spread: they are aliased.
    """

    has_rows = False

    def __init__(self, measured: Moments, fit_intercept: bool) -> None:
        self.n_rows = round(measured.weight)
        self._take_sums(measured, fit_intercept)

    def correlations(
        self, coef: np.ndarray, compensated: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        correlations = self.cross - coef @ self.gram_matrix()
        return correlations, self.target_squares - (coef * (self.cross + correlations)).sum(axis=1)

    def spread(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        products = vectors @ self.gram_matrix()
        return products, products @ vectors.T, 0.0

    def resolution(self, epsilon: float) -> np.ndarray:
        return _GRAM_RESOLUTION * np.sqrt(self.squares) + super().resolution(epsilon)


def problem_of(source: Design | Moments, fit_intercept: bool, with_gram: bool) -> SumOfSquares:
    """The problem of some rows, which this measures in one pass, or of their moments."""
    if isinstance(source, Moments):
        return MomentsOnly(source, fit_intercept)
    return SumOfSquares(source, (moments if with_gram else column_moments)(source), fit_intercept)


def relative(excess: Numbers, objective: Numbers, at_zero: Numbers) -> np.ndarray:
    """An excess over the optimum as a share of the objective, which an exact fit takes to 0."""
    return np.maximum(excess, 0.0) / np.maximum(objective, 1e-9 * at_zero + 1e-300)


def _chunks(rows: Rows, n_vectors: int) -> Iterator[Rows]:
    """Pieces on which this many vectors of scores take little memory."""
    if n_vectors < 8 and not isinstance(rows.X, np.ndarray):
        return iter([rows])
    return rows.chunks(max(_CHUNK_ENTRIES // (4 + n_vectors), 256))


def _targets_of(rows: Rows, targets: np.ndarray | slice) -> np.ndarray:
    return rows.y.reshape(len(rows.y), -1)[:, targets].T


def _weighted(values: np.ndarray, rows: Rows) -> np.ndarray:
    return values if rows.weight is None else values * rows.weight


def _border_sums(
    rows: Rows, columns: np.ndarray, known: int, centre: np.ndarray, dtype: DTypeLike
) -> tuple:
    parts = rows.chunks(CHUNK_ROWS)
    return reduce(add, (gram_border(c.X, c.weight, columns, known, centre, dtype) for c in parts))


def _gram_sums(rows: Rows, vectors: np.ndarray, offsets: np.ndarray) -> tuple:
    return there_and_back(rows.X, rows.weight, vectors, offsets[:, None])[:2]


def _residual_sums(
    rows: Rows, coef: np.ndarray, intercept: np.ndarray, targets: np.ndarray | slice
) -> tuple:
    def sums(chunk: Rows) -> tuple:
        # The residual is the error of the opposite model on the opposite targets.
        opposite = intercept[:, None] - _targets_of(chunk, targets)
        return there_and_back(chunk.X, chunk.weight, -coef, opposite)

    return reduce(add, map(sums, _chunks(rows, len(coef))))


def _compensated_sums(
    rows: Rows, coef: np.ndarray, intercept: np.ndarray, targets: np.ndarray | slice
) -> tuple:
    sums = np.zeros((len(coef), 2, coef.shape[1]))
    totals, errors = np.zeros((len(coef), 2, 1)), np.zeros(len(coef))
    for chunk in _chunks(rows, 1):
        ones = np.ones((1, len(chunk.y)))
        for target, values in enumerate(_targets_of(chunk, targets)):
            parts = np.zeros((2, len(values)))
            parts[0] = values
            add_product(parts, -intercept[target : target + 1], ones)
            add_product(parts, -coef[target], chunk.X.T)
            residual = parts[0] + parts[1]
            weighted = _weighted(residual, chunk)
            add_product(sums[target], weighted, chunk.X)
            add_product(totals[target], weighted, ones.T)
            errors[target] += np.einsum("n,n", weighted, residual)
    # The high and low parts stay apart until the blocks have cancelled each other.
    return sums[:, 0], sums[:, 1], totals.sum(axis=(1, 2)), errors


def _spread_sums(rows: Rows, vectors: np.ndarray, offsets: np.ndarray) -> tuple:
    def sums(chunk: Rows) -> tuple:
        scores = row_sums(chunk.X, vectors) - offsets[:, None]
        weighted = _weighted(scores, chunk)
        return column_sums(chunk.X, weighted), weighted.sum(axis=1), column_sums(scores.T, weighted)

    epsilon = float(np.finfo(rows.X.dtype).eps) if rows.X.dtype.kind == "f" else 0.0
    return *reduce(add, map(sums, _chunks(rows, len(vectors)))), [epsilon]
