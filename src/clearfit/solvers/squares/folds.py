"""The folds of cross-validation as least-squares problems, from one pass over the rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate, pairwise
from typing import NamedTuple, cast

import numpy as np

from clearfit.errors import InputError
from clearfit.kernels.linear.products import row_sums
from clearfit.solvers.design import Design, Result, Rows, add
from clearfit.solvers.moments import (
    Moments,
    block_column_moments,
    block_moments,
    column_moments,
    moments,
)
from clearfit.solvers.squares.problem import SumOfSquares

# Ranges of rows, or their positions in ascending order.
Selection = list[slice] | np.ndarray

_CHUNK_ENTRIES = 1 << 19
_MOST_GRAM_ENTRIES = 1 << 27
_MOST_CANCELLATION = 1e4


class Split(NamedTuple):
    train: Selection
    test: Selection


def consecutive_splits(n_rows: int, count: int) -> list[Split]:
    """K-fold without shuffling; the first folds take the rows left over."""
    if count > n_rows:
        raise InputError(f"cv={count} needs at least {count} rows, but n_samples={n_rows}.")
    edges = [fold * (n_rows // count) + min(fold, n_rows % count) for fold in range(count + 1)]
    return [Split([slice(0, a), slice(b, n_rows)], [slice(a, b)]) for a, b in pairwise(edges)]


def positions(selection: Selection) -> np.ndarray:
    if isinstance(selection, np.ndarray):
        return selection
    return np.concatenate([np.arange(span.start, span.stop) for span in selection])


class Subset(Design):
    """Some rows of another design, which are never copied all at once."""

    def __init__(self, whole: Design, selection: Selection) -> None:
        self._whole, self._selection = whole, selection
        self.n_columns, self.is_sparse = whole.n_columns, whole.is_sparse
        is_array = isinstance(selection, np.ndarray)
        self.n_rows = len(selection) if is_array else sum(s.stop - s.start for s in selection)
        self.n_entries = whole.n_entries * self.n_rows // whole.n_rows
        self.pass_overhead = whole.pass_overhead

    def map_rows(self, function: Callable[..., Result], *args: object) -> list[Result]:
        found = self._whole.map_rows(_map_selected, self._selection, function, args)
        return [result for results in found for result in results]

    def sum_over_rows(self, function: Callable[..., Result], *args: object) -> Result:
        return cast(
            Result, self._whole.sum_over_rows(_sum_selected, self._selection, function, args)
        )

    def take(self, rows: slice | np.ndarray) -> Design:
        return self._whole.take(positions(self._selection)[rows])


def _pieces(rows: Rows, selection: Selection) -> Iterator[Rows]:
    start, stop = rows.start, rows.start + len(rows.y)
    if isinstance(selection, np.ndarray):
        first, last = selection.searchsorted([start, stop])
        size = max(_CHUNK_ENTRIES * len(rows.y) // max(rows.X.size, 1), 2048)
        for at in range(first, last, size):
            yield rows.take(selection[at : min(at + size, last)] - start, at)
        return
    before = 0
    for span in selection:
        first, last = max(span.start, start), min(span.stop, stop)
        if first < last:
            yield rows.take(slice(first - start, last - start), before + first - span.start)
        before += span.stop - span.start


def _map_selected(
    rows: Rows, selection: Selection, function: Callable[..., Result], args: tuple
) -> list[Result]:
    return [function(piece, *args) for piece in _pieces(rows, selection)]


def _sum_selected(
    rows: Rows, selection: Selection, function: Callable[..., Result], args: tuple
) -> Result | None:
    return reduce(add, (function(piece, *args) for piece in _pieces(rows, selection)), None)


def can_share_grams(design: Design, n_splits: int) -> bool:
    """Whether there is room for a Gram matrix of each fold's test rows, and for their sums."""
    return 3 * n_splits * design.n_columns**2 <= _MOST_GRAM_ENTRIES


class Folds:
    """The whole problem, each fold's training problem, and errors on each fold's test rows.

    Where the test sets cover the rows once, one Gram matrix of each gives all the others.
    """

    def __init__(
        self, design: Design, splits: Sequence[Split], fit_intercept: bool, with_gram: bool
    ) -> None:
        self._design, self.splits, self._fit_intercept = design, splits, fit_intercept
        self._measure: Callable[[Design], Moments] = moments if with_gram else column_moments
        self._with_gram = with_gram
        self._tests: list[Moments] = []
        fits = can_share_grams(design, len(splits))
        if with_gram and fits and _is_partition(splits, design.n_rows):
            blocks = design.for_products(design.n_columns)
            tests = blocks.sum_over_rows(_measure_each, [split.test for split in splits])
            self._tests = [test for test in tests if test is not None]
            self._before = list(accumulate(self._tests))
            self._after = list(accumulate(self._tests[:0:-1]))[::-1]
        measured = self._before[-1] if self._tests else self._measure(design)
        self.whole = SumOfSquares(design, measured, fit_intercept)

    def train(self, fold: int) -> SumOfSquares:
        design: Design = Subset(self._design, self.splits[fold].train)
        if self._tests:
            others = self._before[max(fold - 1, 0) : fold] + self._after[fold : fold + 1]
            return SumOfSquares(design, reduce(add, others), self._fit_intercept)
        if not self._with_gram and (design.is_sparse or design.n_columns > design.n_rows):
            # Solvers pass over these rows many times, so they are picked out once.
            design = design.take(slice(None))
        return SumOfSquares(design, self._measure(design), self._fit_intercept)

    def test(self, fold: int) -> Design:
        return Subset(self._design, self.splits[fold].test)

    def errors(
        self, fold: int, coefs: np.ndarray, intercepts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Mean squared errors (fits, targets) on the test rows, and the targets' variances."""
        flat = coefs.reshape(-1, coefs.shape[-1])
        if self._tests and _keeps_digits(test := self._tests[fold], coefs):
            bias = test.target_mean - intercepts - coefs @ test.mean
            bent = row_sums(test.gram, flat).reshape(coefs.shape)
            errors = test.target_squares - (coefs * (2 * test.cross - bent)).sum(axis=-1)
            errors = np.maximum(errors, 0.0) + test.weight * bias**2
        else:
            errors, test = self.test(fold).sum_over_rows(_test_sums, flat, intercepts)
        if not test.weight > 0:
            raise InputError(f"Every sample_weight in the test rows of fold {fold + 1} is zero.")
        return errors / test.weight, test.target_squares / test.weight


def _keeps_digits(test: Moments, coefs: np.ndarray) -> bool:
    """A Gram matrix rounds away the errors of a fit whose terms are huge and cancel."""
    reach = np.einsum("fkp,p->fk", np.abs(coefs), np.sqrt(np.maximum(test.squares, 0.0)))
    return bool((reach <= _MOST_CANCELLATION * np.sqrt(test.target_squares)).all())


def _measure_each(rows: Rows, selections: list[Selection]) -> tuple[Moments | None, ...]:
    return tuple(_sum_selected(rows, selection, block_moments, ()) for selection in selections)


def _test_sums(rows: Rows, coefs: np.ndarray, intercepts: np.ndarray) -> tuple[np.ndarray, Moments]:
    errors = np.zeros_like(intercepts)
    for chunk in rows.chunks(max(_CHUNK_ENTRIES // len(coefs), 256)):
        residual = row_sums(chunk.X, coefs).reshape(*intercepts.shape, -1) + intercepts[..., None]
        residual -= chunk.y.reshape(len(chunk.y), -1).T
        residual *= residual
        errors += residual.sum(axis=-1) if chunk.weight is None else residual @ chunk.weight
    return errors, block_column_moments(replace(rows, X=np.zeros((len(rows.y), 1))))


def _is_partition(splits: Sequence[Split], n_rows: int) -> bool:
    """Whether every row is tested once, and trained on in all the other folds."""
    if not isinstance(splits[0].test, np.ndarray):
        return True
    times_tested = np.zeros(n_rows, np.intp)
    for train, test in (map(positions, split) for split in splits):
        seen = np.zeros(n_rows, bool)
        seen[train] = seen[test] = True
        if len(train) + len(test) != n_rows or not seen.all():
            return False
        times_tested[test] += 1
    return bool((times_tested == 1).all())
