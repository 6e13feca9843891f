"""Draw a few thousand rows from any kind of input, so that a million cost little more."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from clearfit.errors import InputError

SAMPLE_ROWS = 4000
_SAMPLE_CELLS = 4_000_000
_FEWEST_ROWS = 1000


class _DaskFrame:
    """A Dask frame or series whose rows are taken by rising position, partition by partition."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.starts = np.cumsum([0, *frame.map_partitions(len).compute()])
        self.shape = (int(self.starts[-1]), *frame._meta.shape[1:])

    def __getitem__(self, rows: np.ndarray) -> Any:
        from dask.dataframe import from_delayed

        by_part = np.split(rows, np.searchsorted(rows, self.starts[1:-1]))
        parts = zip(self.frame.to_delayed(), by_part, self.starts, strict=False)
        taken = [part.take(at - start) for part, at, start in parts]
        return from_delayed(taken, meta=self.frame._meta, verify_meta=False)


def indexable(data: Any) -> Any:
    """The same data in a form from which rows can be taken by position."""
    if sparse.issparse(data):
        return data if data.format in ("csr", "csc") else data.tocsr()
    if hasattr(data, "to_dask_array"):
        return _DaskFrame(data)
    if hasattr(data, "compute_chunk_sizes") and np.isnan(data.shape[0]):
        return data.copy().compute_chunk_sizes()
    return data if hasattr(data, "shape") else np.asarray(data)


def check_pair(X: Any, y: Any, names: tuple[str, str]) -> tuple[Any, Any]:
    X, y = indexable(X), indexable(y)
    if len(X.shape) != 2 or len(y.shape) not in (1, 2):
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


def sample_size(X: Any) -> int:
    if sparse.issparse(X):
        return SAMPLE_ROWS
    return int(np.clip(_SAMPLE_CELLS // max(X.shape[1], 1), _FEWEST_ROWS, SAMPLE_ROWS))


def draw(n_rows: int, most: int, seed: int) -> np.ndarray:
    """Up to `most` row positions, in order."""
    if n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, most, replace=False, shuffle=False))


def take(data: Any, rows: np.ndarray) -> Any:
    if isinstance(data, _DaskFrame):
        rising, places = np.unique(rows, return_inverse=True)
        return data[rising].compute().iloc[places]
    if hasattr(data, "compute"):
        return data[rows].compute()
    return _safe_indexing(data, rows)


def as_matrix(X: Any) -> Any:
    X = check_array(X, accept_sparse="csr", dtype=np.float64)
    return sparse.csr_array(X) if sparse.issparse(X) else X


def dense(X: Any, columns: np.ndarray | list[int]) -> np.ndarray:
    block = X[:, columns]
    return block.toarray() if sparse.issparse(block) else block


def spread(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation; the latter is exactly 0 for a constant."""
    mean = X.mean(axis=0)
    if not sparse.issparse(X):
        deviation = X.std(axis=0)
    else:
        stored = np.bincount(X.indices, minlength=X.shape[1])
        squares = np.bincount(X.indices, (X.data - mean[X.indices]) ** 2, X.shape[1])
        deviation = np.sqrt((squares + (X.shape[0] - stored) * mean**2) / X.shape[0])
    return mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, 0.0)


def distances(X: Any, centre: np.ndarray) -> Any:
    """|X − centre|, less a constant in each column where that keeps X sparse."""
    if not sparse.issparse(X):
        return np.abs(X - centre)
    own = centre[X.indices]
    return sparse.csr_array((np.abs(X.data - own) - np.abs(own), X.indices, X.indptr), X.shape)


def standardised(block: np.ndarray) -> np.ndarray:
    mean, deviation = spread(block)
    return (block - mean) / np.where(deviation > 0, deviation, np.inf)


def fingerprints(*parts: Any) -> np.ndarray:
    """A number per row that is the same for identical rows, and for others only by chance."""
    rng = np.random.default_rng(0)
    total = np.zeros(parts[0].shape[0], dtype=np.uint64)
    for part in parts:
        keys = rng.integers(0, 2**64, part.shape[1], dtype=np.uint64) | np.uint64(1)
        bits = ((part.data if sparse.issparse(part) else part) + 0.0).view(np.uint64)
        # Small whole numbers differ only in their top bits, which a product would push out.
        bits = bits ^ (bits >> np.uint64(32))
        if sparse.issparse(part):
            bits = sparse.csr_array((bits, part.indices, part.indptr), part.shape)
        total += bits @ keys
    return total
