"""The order in which an epoch visits the rows."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from clearfit.kernels.linear.layout import compressed, frozen
from clearfit.kernels.linear.single_rows import copy_rows, count_columns
from clearfit.kernels.linear.tables import Dense, Sparse, table_of
from clearfit.kernels.threads import map_parts
from clearfit.solvers.design import Matrix

_RUN, _WINDOW, _ROWS_PER_COPY = 16, 8192, 2048


class Window(NamedTuple):
    """Some visits: where each row is in `table`, and its position in the data."""

    table: Dense | Sparse
    places: np.ndarray
    rows: np.ndarray


def generator_of(
    random_state: int | np.random.RandomState | None, *salt: int
) -> np.random.Generator:
    """A generator from scikit-learn's kinds of `random_state`; None draws on NumPy's global one."""
    if not isinstance(random_state, (int, np.integer)):
        random_state = (random_state or np.random).randint(2**31 - 1)
    return np.random.default_rng([random_state, *salt])


def times_stored(X: Matrix) -> np.ndarray:
    """How many rows store each column, and so will step in it."""
    if isinstance(X, np.ndarray):
        return np.full(X.shape[1], float(len(X)))
    counts = np.zeros(X.shape[1])
    count_columns(compressed(X)[1], counts)
    return counts


def _by_rows(X: np.ndarray) -> Dense:
    """A C-ordered array; `table_of` would see a single column as one line."""
    return Dense(frozen(X[0]), X.shape[1], True, *X.shape)


class Epochs:
    """Cuts each epoch into windows. With no `rng` the rows keep their order.

    Shuffling a long table draws runs of neighbouring rows into a window, and then shuffles the
    window. So a table stored by columns can be turned a window at a time, not copied whole, and
    every way of storing it gives the same order. `rows` limits the visits to some positions, and
    a window's length is a `multiple` of some number.
    """

    def __init__(
        self,
        X: Matrix,
        rng: np.random.Generator | None,
        rows: np.ndarray | None = None,
        multiple: int = 1,
    ) -> None:
        self._size = _WINDOW + -_WINDOW % multiple
        self._rng, self._rows = rng, rows
        self.n_rows = X.shape[0] if rows is None else len(rows)
        self._table = table_of(X)
        self._turned: np.ndarray | None = None
        if isinstance(self._table, Dense) and not self._table.by_rows:
            if len(X) <= self._size or X.shape[1] == 1:
                self._table = _by_rows(np.ascontiguousarray(X))
            else:
                self._turned = np.empty((self._size, X.shape[1]), X.dtype)

    def __iter__(self) -> Iterator[Window]:
        count, rng = self.n_rows, self._rng
        order = np.arange(count)
        if rng and count > self._size:
            order = (_RUN * rng.permutation(-(-count // _RUN))[:, None] + order[:_RUN]).ravel()
            order = order[order < count]
        inner = order[:0]
        for first in range(0, count, self._size):
            rows = order[first : first + self._size]
            rows = rows if self._rows is None else self._rows[rows]
            if len(inner) != len(rows):
                inner = rng.permutation(len(rows)) if rng else np.arange(len(rows))
            visited = rows[inner]
            if self._turned is None:
                yield Window(self._table, visited, visited)
            else:
                map_parts(
                    partial(self._turn, rows, self._turned), range(0, len(rows), _ROWS_PER_COPY)
                )
                yield Window(_by_rows(self._turned), inner, visited)

    def _turn(self, rows: np.ndarray, out: np.ndarray, first: int) -> None:
        copy_rows(self._table, rows[first : first + _ROWS_PER_COPY], out[first:])
