"""The targets of a design in blocks: numbers, classes, and stratified folds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clearfit.cluster.design import BlockDesign
from clearfit.errors import InputError
from clearfit.maths.finite import require_finite
from clearfit.solvers.design import Rows
from clearfit.solvers.squares.folds import Split, positions

_MOST_CLASSES = 10_000


def with_numeric_targets(rows: Rows, as_vector: bool) -> Rows:
    try:
        y = np.ascontiguousarray(rows.y, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold real numbers. {error}") from None
    require_finite(y, "y")
    return replace(rows, y=_vector(y) if as_vector else y)


def _vector(y: np.ndarray) -> np.ndarray:
    if y.size != len(y):
        raise InputError(f"y should be a 1d array, but has {y.shape[1]} columns.")
    return y.ravel()


class Tally(NamedTuple):
    """One block's labels, in the order in which they first appear, with their rows and weight."""

    start: int
    labels: np.ndarray
    counts: np.ndarray
    weights: np.ndarray


def tally(rows: Rows) -> Tally:
    y = _vector(rows.y)
    if y.dtype.kind == "f":
        require_finite(y, "y")
    try:
        labels, firsts, codes = np.unique(y, return_index=True, return_inverse=True)
    except TypeError:
        raise InputError("y has missing labels, or mixes text with numbers.") from None
    if len(labels) > _MOST_CLASSES:
        raise InputError(f"y has over {_MOST_CLASSES:,} classes. Is it a continuous target?")
    order = firsts.argsort()
    return Tally(
        rows.start, labels[order], np.bincount(codes)[order], np.bincount(codes, rows.weight)[order]
    )


def with_codes(rows: Rows, classes: np.ndarray) -> Rows:
    return replace(rows, y=classes.searchsorted(rows.y.ravel()))


def with_class_weights(rows: Rows, by_class: np.ndarray) -> Rows:
    return replace(rows, weight=by_class[rows.y] * (1.0 if rows.weight is None else rows.weight))


class StratifiedFolds:
    """The folds of scikit-learn's unshuffled `StratifiedKFold`, which each block works out alone.

    A row's fold follows from its rank within its class, so a block needs only to know how many
    rows of each class come before it.
    """

    def __init__(self, tallies: list[Tally], classes: np.ndarray, count: int) -> None:
        seen = np.zeros(len(classes), np.intp)
        self._before: dict[int, np.ndarray] = {}
        appearance: dict[int, None] = {}
        for start, labels, counts, _ in tallies:
            codes = classes.searchsorted(labels)
            self._before[start] = seen.copy()
            seen[codes] += counts
            appearance |= dict.fromkeys(codes.tolist())
        if seen.max() < count:
            raise InputError(f"cv={count} is more than the number of rows in each class.")
        # Lined up class by class, the rows are dealt to the folds in turn.
        order = list(appearance)
        ends = np.empty_like(seen)
        ends[order] = seen[order].cumsum()
        folds = np.arange(count)[:, None]
        dealt = (ends - folds - 1) // count - (ends - seen - folds - 1) // count
        self._edges = np.vstack([0 * seen, dealt.cumsum(axis=0)])

    def times(self, rows: Rows, fold: int, is_test: bool) -> np.ndarray:
        order = rows.y.argsort(kind="stable")
        counts = np.bincount(rows.y, minlength=self._edges.shape[1])
        ranks = np.empty(len(order), np.intp)
        ranks[order] = np.arange(len(order)) + (
            self._before[rows.start] - counts.cumsum() + counts
        ).repeat(counts)
        return (
            (self._edges[fold, rows.y] <= ranks) & (ranks < self._edges[fold + 1, rows.y])
        ) == is_test


class ListedFolds:
    """Folds given as the sorted positions of their training and test rows."""

    def __init__(self, splits: list[Split]) -> None:
        self._splits = splits

    def times(self, rows: Rows, fold: int, is_test: bool) -> np.ndarray:
        chosen = positions(self._splits[fold][is_test])
        first, last = chosen.searchsorted([rows.start, rows.start + len(rows.y)])
        return np.bincount(chosen[first:last] - rows.start, minlength=len(rows.y))


def fold_of(
    design: BlockDesign, folds: StratifiedFolds | ListedFolds, fold: int, is_test: bool
) -> BlockDesign:
    """One side of a fold: the other side's rows get no weight."""
    return design.then(_reweighted, folds, fold, is_test)


def _reweighted(rows: Rows, folds: StratifiedFolds | ListedFolds, fold: int, is_test: bool) -> Rows:
    times = folds.times(rows, fold, is_test).astype(np.float64)
    return replace(rows, weight=times if rows.weight is None else times * rows.weight)
