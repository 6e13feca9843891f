"""Statistics of the columns of a matrix that may be dense or sparse."""

from typing import TypeAlias

import numpy as np
from scipy import sparse

Matrix: TypeAlias = np.ndarray | sparse.csr_array


def dense(X: Matrix, columns: np.ndarray | list[int]) -> np.ndarray:
    block = X[:, columns]
    return block if isinstance(block, np.ndarray) else block.toarray()


def spread(X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation; the latter is exactly 0 for a constant."""
    mean = X.mean(axis=0)
    if isinstance(X, np.ndarray):
        deviation = X.std(axis=0)
    else:
        stored = np.bincount(X.indices, minlength=X.shape[1])
        squares = np.bincount(X.indices, (X.data - mean[X.indices]) ** 2, X.shape[1])
        deviation = np.sqrt((squares + (X.shape[0] - stored) * mean**2) / X.shape[0])
    return mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, 0.0)


def standardised(block: np.ndarray) -> np.ndarray:
    """Columns with mean 0 and standard deviation 1, and 0 for a gap or a constant."""
    known = np.isfinite(block)
    # In units of the largest value, squares neither overflow nor vanish.
    block = np.where(known, block, 0.0)
    block /= np.maximum(np.abs(block).max(axis=0), np.finfo(np.float64).tiny)
    block = np.where(known, block, block.sum(axis=0) / np.maximum(known.sum(axis=0), 1))
    mean, deviation = spread(block)
    return (block - mean) / np.where(deviation > 0, deviation, np.inf)


def standardised_ranks(block: np.ndarray) -> np.ndarray:
    """The same for each value's rank in its column. Equal values share their mean rank."""
    ranks = [
        np.searchsorted(ordered, column) + np.searchsorted(ordered, column, "right")
        for ordered, column in zip(np.sort(block.T), block.T, strict=True)
    ]
    return standardised(np.where(np.isnan(block), np.nan, np.transpose(ranks)))


def relatedness(X: Matrix, targets: np.ndarray) -> np.ndarray:
    """For each column, the size of its strongest correlation with a column of `targets`."""
    deviation = spread(X)[1]
    covariance = np.abs(X.T @ standardised(targets)).max(axis=1) / X.shape[0]
    return covariance / np.where(deviation > 0, deviation, np.inf)


def largest(scores: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` highest scores, highest first."""
    return np.argsort(-scores, kind="stable")[: max(count, 0)]


def distances(X: Matrix, centre: np.ndarray) -> Matrix:
    """|X − centre|, less a constant in each column where that keeps X sparse."""
    if isinstance(X, np.ndarray):
        return np.abs(X - centre)
    own = centre[X.indices]
    return sparse.csr_array((np.abs(X.data - own) - np.abs(own), X.indices, X.indptr), X.shape)


def fingerprints(*parts: Matrix) -> np.ndarray:
    """A number per row that is the same for identical rows, and for others only by chance."""
    rng = np.random.default_rng(0)
    total = np.zeros(parts[0].shape[0], dtype=np.uint64)
    for part in parts:
        keys = rng.integers(0, 2**64, part.shape[1], dtype=np.uint64) | np.uint64(1)
        values = part if isinstance(part, np.ndarray) else part.data
        bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)
        # Small whole numbers differ only in their top bits, which a product would push out.
        bits = bits ^ (bits >> np.uint64(32))
        if not isinstance(part, np.ndarray):
            bits = sparse.csr_array((bits, part.indices, part.indptr), part.shape)
        total += bits @ keys
    return total
