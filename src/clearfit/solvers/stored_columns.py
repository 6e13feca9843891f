"""Leaves the empty columns of a sparse matrix out of a fit.

Hashed words fill few of a million columns, and a pass over a number for each of those would take
longer than one over the entries.
"""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from clearfit.kernels.linear.gather import only_columns, stored_columns
from clearfit.maths.finite import require_finite
from clearfit.solvers.design import Matrix

# With fewer columns, or more entries to each, the columns' own numbers cost next to nothing.
_FEWEST_COLUMNS, _MOST_ENTRIES = 10_000, 16
_MOST_KEPT = 0.75


class StoredColumns:
    """`X` has the `kept` columns of the matrix, in their order. None stands for all.

    `needed` gives further columns to keep, as indices or masks. It is read only if some may go.
    """

    def __init__(self, X: Matrix, needed: Iterable[np.ndarray | slice] = ()) -> None:
        self.X, self.width = X, X.shape[1]
        self.kept: np.ndarray | None = None
        if not sparse.issparse(X) or self.width < max(_FEWEST_COLUMNS, X.size / _MOST_ENTRIES):
            return
        is_kept = stored_columns(X)
        # A matrix of zeros still needs a column.
        for columns in (slice(1), *needed):
            is_kept[columns] = True
        if np.count_nonzero(is_kept) <= _MOST_KEPT * self.width:
            # A later error would name the column by its new place.
            require_finite(X, "X")
            self.kept = np.flatnonzero(is_kept)
            self.X = only_columns(X, self.kept)

    def places(self, columns: np.ndarray) -> np.ndarray:
        """Where some of the kept columns, in ascending order, are in `X`."""
        if self.kept is None:
            return columns
        is_given = np.zeros(self.width, bool)
        is_given[columns] = True
        return np.flatnonzero(is_given[self.kept])

    def narrowed(self, values: np.ndarray) -> np.ndarray:
        """The entries of the kept columns, along the last axis."""
        return values if self.kept is None else values.take(self.kept, axis=-1)

    def widened(self, values: np.ndarray) -> np.ndarray:
        """The reverse, with zeros for the other columns."""
        return values if self.kept is None else spread_out(values, self.kept, self.width)


def spread_out(values: np.ndarray, places: np.ndarray, width: int) -> np.ndarray:
    """Zeros, with `values` at `places` along the last axis."""
    wide = np.zeros((*values.shape[:-1], width))
    wide[..., places] = values
    return wide
