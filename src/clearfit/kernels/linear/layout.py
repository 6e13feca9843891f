"""Hands matrices to kernels so that every memory order shares one compiled version."""

from typing import Any

import numpy as np


def frozen(values: np.ndarray) -> np.ndarray:
    """A read-only view. Numba would compile once for read-only arrays and once for the rest."""
    view = values.view()
    view.flags.writeable = False
    return view


def lines_of(X: np.ndarray) -> tuple[np.ndarray, int, bool]:
    """An array's first entry, the step between its contiguous lines, and whether they are rows."""
    row_step, column_step = (stride // X.itemsize for stride in X.strides)
    by_rows = (column_step == 1 or X.shape[1] == 1) and not (row_step == 1 and X.shape[1] == 1)
    return frozen(X[0, :1]), row_step if by_rows else column_step, by_rows


def splits_by_columns(X: Any) -> bool:
    """Whether X is stored in short columns, so that threads should not share it out by rows."""
    if not isinstance(X, np.ndarray):
        return bool(X.format == "csc")
    return X.flags.f_contiguous and 1 < len(X) < min(X.shape[1], 4096)


def compressed(X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values, indices and line starts of a CSR or CSC matrix; unsigned, to index quickly."""
    values, indices, starts = map(np.ascontiguousarray, (X.data, X.indices, X.indptr))
    unsigned = (frozen(part.view(f"u{part.itemsize}")) for part in (indices, starts))
    return frozen(values), *unsigned  # type: ignore[return-value]
