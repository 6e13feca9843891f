"""Rows as the kernels take them, and their standardisation."""

import functools
from itertools import accumulate
from typing import NamedTuple, Protocol, Self, TypeAlias, TypeGuard

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array, issparse

from clearfit.errors import InputError
from clearfit.kernels.cpu import padded
from clearfit.kernels.network.records import Lookups, Source
from clearfit.kernels.network.scaling import add_column_sums
from clearfit.kernels.threads import map_parts

_VALUES_PER_PART = 250_000
_LARGE_OFFSET = 16
_NO_COLUMNS = np.empty(0, np.int32)
_NO_STARTS = np.empty(0, np.intp)
_NO_SLOTS = np.empty((0, 0), np.int32)
_NO_WEIGHTS = np.empty(0)


class BlockInputs(Protocol):
    """The matrix [dense | one-hot(index) | sparse], whose last two parts are looked up.

    Column g of `index` holds each row's slot among `sizes[g]` features, or −1 for none.
    """

    @property
    def dense(self) -> NDArray: ...
    @property
    def index(self) -> NDArray: ...
    @property
    def sizes(self) -> NDArray: ...
    @property
    def sparse(self) -> csr_array | None: ...
    def take(self, rows: NDArray | slice) -> Self: ...


# Floats, in an array or a canonical CSR matrix. All its columns are standardised, and all their
# weights are updated at every step.
Matrix: TypeAlias = NDArray | csr_array
Inputs: TypeAlias = Matrix | BlockInputs


class Data(NamedTuple):
    """Rows to learn from.

    `y` has one column per output; for several outputs it may instead hold each row's class
    position. `offset` has one column per output, and is added to the scores. `merged_rows` counts
    the rows that were folded into the weights of identical ones.
    """

    X: Inputs
    y: NDArray
    weight: NDArray | None = None
    offset: NDArray | None = None
    merged_rows: int = 0

    def take(self, rows: NDArray | slice) -> "Data":
        weight, offset = (
            None if part is None else part[rows] for part in (self.weight, self.offset)
        )
        return Data(take_rows(self.X, rows), self.y[rows], weight, offset)


class Scaling:
    """The network sees (x − centre)·scale."""

    def __init__(self, centre: NDArray, scale: NDArray) -> None:
        count = len(centre)
        self._padded = np.zeros((2, padded(count + 1, np.float32)))
        # One more column, which reads as 0 and so comes out as the 1 that the biases meet.
        self._padded[:, :count] = centre, scale
        self._padded[:, count] = -1.0, 1.0
        self._centre, self._scale = self._padded
        self.centre, self.scale = self._padded[:, :count]

    def source(self, X: Matrix) -> Source:
        centre = self._centre
        if isinstance(X, np.ndarray):
            X = by_rows(X)
            stride = max(1, X.strides[0] // X.itemsize)
            values = X.ravel() if X.flags.c_contiguous else as_strided(X, (1,), (X.itemsize,))
            columns, starts = _NO_COLUMNS, _NO_STARTS
        else:
            X, centre = self._without_large_offsets(X)
            stride, values = 0, np.ascontiguousarray(X.data).view()
            columns = np.require(X.indices, np.int32, ["C", "W"])
            starts = np.require(X.indptr, np.intp, ["C", "W"])
        # Always read-only, so that both kinds of array share one compiled kernel.
        values.flags.writeable = False
        return Source(values, stride, columns, starts, centre, self._scale)

    def _without_large_offsets(self, X: csr_array) -> tuple[csr_array, NDArray]:
        """Centre the sparse columns that are far from 0, and return the centres that remain.

        The kernels centre after multiplying, which would cancel these columns' digits away. They
        hold hardly any zeros, so X stays as sparse as it was.
        """
        offsets = np.where(np.abs(self._centre * self._scale) > _LARGE_OFFSET, self._centre, 0.0)
        if not offsets.any():
            return X, self._centre
        ones = csr_array(np.ones((X.shape[0], 1)))
        X = X - (ones @ csr_array(offsets[None, : X.shape[1]])).sorted_indices()
        return X, self._centre - offsets


def _are_blocks(X: Inputs) -> TypeGuard[BlockInputs]:
    return not (isinstance(X, np.ndarray) or issparse(X))


def matrix_of(X: Inputs) -> Matrix:
    """The columns that are not looked up."""
    return X.dense if _are_blocks(X) else X


def take_rows(X: Inputs, rows: NDArray | slice) -> Inputs:
    return X.take(rows) if _are_blocks(X) else matrix_of(X)[rows]


def lookups_of(X: Inputs, features: int, dtype: np.dtype) -> Lookups:
    """The looked-up part of the inputs, checked to lie within a table of this many features."""
    if _are_blocks(X):
        return _lookups(X.index, X.sizes, X.sparse, features, dtype)
    return _no_lookups(features, dtype)


@functools.cache
def _no_lookups(features: int, dtype: np.dtype) -> Lookups:
    """Made once, since making it takes as long as predicting a row."""
    return _lookups(_NO_SLOTS, np.empty(0, np.intp), None, features, dtype)


def _lookups(
    slots: NDArray, sizes: NDArray, stored: csr_array | None, features: int, dtype: np.dtype
) -> Lookups:
    firsts = np.array([0, *accumulate(sizes.tolist())], np.intp)
    found = firsts[-1] + (0 if stored is None else stored.shape[1])
    if found != features or np.count_nonzero(slots >= sizes):
        raise InputError(f"The rows do not match a network that looks up {features} features.")
    slots = _for_kernel(slots, np.int32)
    if stored is None:
        return Lookups(slots, firsts, np.empty(0, dtype), np.empty(0, np.int32), firsts[:0])
    values, columns = _for_kernel(stored.data, dtype), _for_kernel(stored.indices, np.int32)
    return Lookups(slots, firsts, values, columns, _for_kernel(stored.indptr, np.intp))


def _for_kernel(array: NDArray, dtype: DTypeLike) -> NDArray:
    """Contiguous and writable. `np.require` takes as long as a network does for one row."""
    return np.array(array, dtype, order="C", copy=None if array.flags.writeable else True)


def by_rows(X: Matrix) -> Matrix:
    """X with each row in one piece; copied only if it is stored by columns."""
    if not isinstance(X, np.ndarray) or (X.strides[1] == X.itemsize and X.strides[0] > 0):
        return X
    return np.ascontiguousarray(X)


def row_weights(weight: NDArray | None) -> NDArray:
    return _NO_WEIGHTS if weight is None else np.require(weight, np.float64, ["C", "W"])


def standardisation(X: Matrix, weight: NDArray | None = None) -> tuple[NDArray, NDArray, NDArray]:
    """The centre and scale that give each column mean 0 and variance 1, and which are constant.

    A constant column gets scale 1. The centres are not finite if X is not.
    """
    with np.errstate(all="ignore"):
        centre, spread = (_sparse_moments if issparse(X) else _dense_moments)(X, weight)
        # Below this, a column's spread is the rounding of its values and means nothing.
        constant = spread <= 4 * np.finfo(np.float64).eps * np.abs(centre)
        return centre, 1.0 / np.where(constant, 1.0, spread), constant


def _dense_moments(X: NDArray, weight: NDArray | None) -> tuple[NDArray, NDArray]:
    count, columns = X.shape
    # Sums are taken about a row that counts, and in the units of a few rows, so that neither
    # a large offset nor extreme units cost digits.
    origin = X[0 if weight is None else weight.argmax()].astype(np.float64)
    unit = np.abs(X[:: max(1, count // 8)]).max(axis=0).astype(np.float64)
    unit[unit == 0] = 1.0
    source, weights = Scaling(origin, 1 / unit).source(X), row_weights(weight)
    step = max(256, _VALUES_PER_PART // columns)

    def column_sums(start: int) -> NDArray:
        sums = np.zeros((2, columns))
        add_column_sums(source, weights, start, min(start + step, count), *sums)
        return sums

    total = count if weight is None else weight.sum()
    mean, square = np.sum(map_parts(column_sums, range(0, count, step)), axis=0) / total
    return origin + mean * unit, np.sqrt(np.maximum(square - mean * mean, 0.0)) * unit


def _sparse_moments(X: csr_array, weight: NDArray | None) -> tuple[NDArray, NDArray]:
    share = np.full(X.shape[0], 1 / X.shape[0]) if weight is None else weight / weight.sum()
    share = np.repeat(share, np.diff(X.indptr))

    def by_column(values: NDArray | float) -> NDArray:
        # With no entries at all, `bincount` gives integers.
        return np.bincount(X.indices, share * values, X.shape[1]).astype(np.float64, copy=False)

    mean = by_column(X.data)
    mean += by_column(X.data - mean[X.indices]) - mean * (
        unstored := _unstored_share(by_column(1.0))
    )
    return mean, np.sqrt(by_column((X.data - mean[X.indices]) ** 2) + unstored * mean**2)


def _unstored_share(stored: NDArray) -> NDArray:
    """The share of each column's rows that hold no entry; exactly 0 for a full column."""
    return np.where(stored > 1 - 1e-10, 0.0, 1 - stored)
