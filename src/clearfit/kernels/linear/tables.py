"""A block of rows as kernels take it, and the choice of code by how it is stored."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import typeof
from numba.extending import intrinsic

from clearfit.kernels.linear.layout import compressed, lines_of


class Dense(NamedTuple):
    """An array as contiguous lines that lie `step` apart: its rows, or else its columns."""

    values: np.ndarray
    step: int
    by_rows: bool
    n_rows: int
    n_columns: int


class Sparse(NamedTuple):
    """A CSR matrix."""

    values: np.ndarray
    indices: np.ndarray
    starts: np.ndarray
    n_rows: int
    n_columns: int


def table_of(X: Any) -> Dense | Sparse:
    if isinstance(X, np.ndarray):
        return Dense(*lines_of(X), *X.shape)
    return Sparse(*compressed(X.tocsr()), *X.shape)


def _chooser(choose: Callable[[Any], Any]) -> Any:
    """A kernel function that gives the function which `choose` picks for its argument's type."""

    @intrinsic
    def chosen(typing: Any, argument: Any) -> Any:
        return typeof(choose(argument))(argument), lambda context, *_: context.get_dummy_value()

    return chosen


def by_storage(dense: Any, sparse: Any) -> Any:
    """In a kernel, ``f(table)`` is `dense` or `sparse`. Only that one gets compiled."""
    return _chooser(lambda table: dense if table.instance_class is Dense else sparse)


def by_rank(one: Any, several: Any) -> Any:
    """In a kernel, ``f(coef)`` is `one` for a vector and `several` for a matrix."""
    return _chooser(lambda coef: one if coef.ndim == 1 else several)


def by_storage_and_rank(dense: tuple[Any, Any], sparse: tuple[Any, Any]) -> Any:
    """Both choices at once: ``f((table, coef))``."""
    return _chooser(
        lambda pair: (dense if pair[0].instance_class is Dense else sparse)[pair[1].ndim - 1]
    )
