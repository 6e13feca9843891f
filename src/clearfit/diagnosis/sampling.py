"""Take rows from X and y in whatever form the user has them."""

from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from clearfit.diagnosis import study
from clearfit.diagnosis.matrices import Matrix
from clearfit.errors import InputError

# An array, a list, a sparse matrix, a pandas or Polars frame or series, or a Dask collection.
Data: TypeAlias = Any


class _DaskFrame:
    """A Dask frame or series whose rows are taken by rising position, partition by partition."""

    def __init__(self, frame: Data) -> None:
        from clearfit.cluster.blocks import stand_in

        self.frame, self.empty = frame, stand_in(frame)
        self.starts = np.cumsum([0, *frame.map_partitions(len).compute()])
        self.shape = (int(self.starts[-1]), *self.empty.shape[1:])

    def __getitem__(self, rows: np.ndarray) -> Data:
        from dask.dataframe import from_delayed

        by_part = np.split(rows, np.searchsorted(rows, self.starts[1:-1]))
        parts = zip(self.frame.to_delayed(), by_part, self.starts, strict=False)
        taken = [part.take(at - start) for part, at, start in parts]
        return from_delayed(taken, meta=self.empty, verify_meta=False)


def indexable(data: Data) -> Data:
    """The same data in a form from which rows can be taken by position."""
    if sparse.issparse(data):
        return data if data.format in ("csr", "csc") else data.tocsr()
    if hasattr(data, "to_dask_array"):
        return _DaskFrame(data)
    if hasattr(data, "compute_chunk_sizes") and np.isnan(data.shape[0]):
        return data.copy().compute_chunk_sizes()
    if hasattr(data, "shape"):
        return data
    # As fixed-width strings, every text would take the room of the longest.
    return np.asarray(data, object if len(data) and isinstance(data[0], str) else None)


def check_pair(X: Data, y: Data, names: tuple[str, str]) -> tuple[Data, Data]:
    X, y = indexable(X), indexable(y)
    # A pipeline may take one text for each row.
    if len(X.shape) not in (1, 2) or len(y.shape) not in (1, 2):
        raise InputError(
            f"{names[0]} must have rows and columns, and {names[1]} one entry per row; "
            f"their shapes are {X.shape} and {y.shape}."
        )
    if X.shape[0] != y.shape[0] or X.shape[0] < 2:
        raise InputError(
            f"{names[0]} and {names[1]} need the same number of rows, at least 2; "
            f"they have {X.shape[0]} and {y.shape[0]}."
        )
    return X, y


def sample_size(X: Data) -> int:
    return study.sample_size(0 if sparse.issparse(X) else np.prod(X.shape[1:]))


def take(data: Data, rows: np.ndarray) -> Data:
    if isinstance(data, _DaskFrame):
        rising, places = np.unique(rows, return_inverse=True)
        return data[rising].compute().iloc[places]
    if hasattr(data, "compute"):
        return data[rows].compute()
    return _safe_indexing(data, rows)


def as_matrix(X: Data) -> Matrix:
    X = check_array(X, accept_sparse="csr", dtype=np.float64)
    return sparse.csr_array(X) if sparse.issparse(X) else X
