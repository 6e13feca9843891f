"""A design: the training rows, seen only through sums over them.

A pass over the data is written once, as a function of one block of `Rows`. The design runs it on
every block, wherever the blocks live, and adds up the results. Solvers never touch X itself.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from clearfit.errors import InputError
from clearfit.kernels.linear.gram import COLUMNS_PER_BAND
from clearfit.kernels.linear.layout import splits_by_columns
from clearfit.kernels.linear.products import column_sums
from clearfit.kernels.threads import map_parts, thread_count

# With fewer stored entries, waking a thread for a block costs more than a pass over it.
MIN_ENTRIES_PER_BLOCK = 200_000
# The processor cannot foresee where a sparse row ends, and loses this much by it.
_ENTRIES_PER_SPARSE_ROW = 15
# From this many columns, a Gram matrix outgrows a core's own cache.
_WIDE = 500


SparseMatrix: TypeAlias = sparse.csr_array | sparse.csc_array
Matrix: TypeAlias = np.ndarray | SparseMatrix
Result = TypeVar("Result")


@dataclass(slots=True)
class Rows:
    """A block of consecutive rows, with everything that belongs to each.

    X is float32 or float64: CSR, CSC, or an array with unit stride along at least one axis.
    The least-squares passes take an array of integers too. y has one entry (or row) per row.
    `weight` is float64, or None for all ones. `start` is the position of the block's first row in
    the whole design. `offset` is float64, and is added to the linear score. `group` numbers each
    row's group from 0, alike in every block.
    """

    X: Any
    y: np.ndarray
    weight: np.ndarray | None = None
    start: int = 0
    offset: np.ndarray | None = None
    group: np.ndarray | None = None

    def take(self, rows: slice | np.ndarray, start: int = 0) -> "Rows":
        """Some of the rows; a slice of an array or of a CSR matrix is not copied."""
        weight, offset, group = (
            None if values is None else values[rows]
            for values in (self.weight, self.offset, self.group)
        )
        return Rows(_take_rows(self.X, rows), self.y[rows], weight, start, offset, group)

    def chunks(self, size: int) -> Iterator["Rows"]:
        """The block in even pieces of at most `size` rows, to keep temporary arrays small."""
        n_rows = self.X.shape[0]
        count = -(-n_rows // max(size, 1))
        if count == 1:
            yield self
            return
        for first, last in pairwise(n_rows * edge // count for edge in range(count + 1)):
            yield self.take(slice(first, last), self.start + first)


def _take_rows(X: Matrix, rows: slice | np.ndarray) -> Matrix:
    if isinstance(X, np.ndarray) and splits_by_columns(X) and not isinstance(rows, slice):
        # Picking within each short column reads memory in order.
        return X.T.take(np.arange(len(X))[rows], axis=1).T
    if isinstance(X, np.ndarray) or X.format != "csr" or not isinstance(rows, slice):
        return X[rows]
    first, last, _ = rows.indices(X.shape[0])
    entries = slice(X.indptr[first], X.indptr[last])
    # SciPy's constructor would copy a view that is under half of its base.
    view = sparse.csr_array((last - first, X.shape[1]), dtype=X.dtype)
    view.data, view.indices = X.data[entries], X.indices[entries]
    view.indptr = X.indptr[first : last + 1] - X.indptr[first]
    return view


def select_columns(rows: Rows, columns: np.ndarray | None) -> Rows:
    """The block with only some columns, in ascending order; None stands for all."""
    if columns is None:
        return rows
    by_rows = isinstance(rows.X, np.ndarray) and rows.X.flags.c_contiguous
    return replace(rows, X=rows.X.take(columns, axis=1) if by_rows else rows.X[:, columns])


def group_codes(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct groups in order, and each row's position among them."""
    try:
        if groups.ndim == 1 and (groups == groups).all():
            return np.unique(groups, return_inverse=True)
    except TypeError:
        pass
    raise InputError("groups must hold one label for each row, all of one type and none missing.")


def _thinned(rows: Rows, every: int) -> Rows:
    return rows.take(np.arange(-rows.start % every, len(rows.y), every))


def sums_with(rows: Rows, vectors: np.ndarray) -> np.ndarray:
    """The block's share of ``vectors @ X``, for vectors that cover all rows of the design."""
    return column_sums(rows.X, vectors[:, rows.start : rows.start + len(rows.y)])


def add(left: Any, right: Any) -> Any:
    """The sum of two blocks' results: plain tuples add entry by entry, and None adds nothing."""
    if left is None or right is None:
        return right if left is None else left
    if type(left) is tuple:
        return tuple(map(add, left, right))
    return left + right


class Design(ABC):
    n_rows: int
    n_columns: int
    n_entries: int
    is_sparse: bool
    # Rough nanoseconds that a pass costs before any arithmetic, where the rows are elsewhere.
    pass_overhead = 0.0

    @abstractmethod
    def map_rows(self, function: Callable[..., Result], *args: object) -> list[Result]:
        """``function(rows, *args)`` for each block, in row order.

        Blocks may run at the same time or in other processes, so `function` is defined at the
        top level of a module, and changes neither the rows nor its arguments.
        """

    @abstractmethod
    def take(self, rows: slice | np.ndarray) -> "Design":
        """The design of some rows: a range without a step, or their positions."""

    def sum_over_rows(self, function: Callable[..., Result], *args: object) -> Result:
        """The sum of `map_rows`. Results are numbers, arrays, anything with ``+``, or tuples."""
        return reduce(add, self.map_rows(function, *args))

    def gather(self, columns: np.ndarray | None = None) -> Rows:
        """All rows, or some of their columns, as one block in this process."""
        return self._joined(self.map_rows(select_columns, columns))

    def of_columns(self, columns: np.ndarray) -> "Design":
        """The design of some columns, in ascending order."""
        return LocalDesign.of(self.gather(columns))

    def for_products(self, width: int) -> "Design":
        """The same rows, in the blocks that suit a Gram matrix of `width` columns."""
        return self

    def sample(self, every: int) -> Rows:
        """One row in `every`, as one block in this process."""
        return self._joined(self.map_rows(_thinned, every))

    def _joined(self, blocks: list[Rows]) -> Rows:
        def joined(name: str) -> np.ndarray | None:
            parts = [getattr(block, name) for block in blocks]
            return None if parts[0] is None else np.concatenate(parts)

        X = sparse.vstack([b.X for b in blocks], format="csr") if self.is_sparse else joined("X")
        y = np.concatenate([block.y for block in blocks])
        return Rows(X, y, joined("weight"), 0, joined("offset"), joined("group"))

    def labels(self) -> Rows:
        """What belongs to each row, without the columns, as one block in this process."""
        return self.gather(np.zeros(0, np.intp))

    def locate(self, columns: np.ndarray) -> tuple[Rows, np.ndarray]:
        """A block in this process that has all rows of these columns, and their places in it."""
        return self.gather(columns), np.arange(len(columns))


class LocalDesign(Design):
    """Rows in this process's memory, cut into one block per thread where that pays."""

    def __init__(
        self,
        X: Matrix,
        y: np.ndarray,
        weight: np.ndarray | None = None,
        offset: np.ndarray | None = None,
        group: np.ndarray | None = None,
    ) -> None:
        self.rows = Rows(X, y, weight, 0, offset, group)
        self.n_rows, self.n_columns = X.shape
        self.is_sparse = not isinstance(X, np.ndarray)
        self.n_entries = X.size
        work = X.size + _ENTRIES_PER_SPARSE_ROW * self.n_rows * self.is_sparse
        count = min(work // MIN_ENTRIES_PER_BLOCK, self.n_rows)
        if count < 2 or splits_by_columns(X):
            self.blocks = [self.rows]
        else:
            self.blocks = list(self.rows.chunks(-(-self.n_rows // min(count, thread_count()))))

    @classmethod
    def of(cls, rows: Rows) -> "LocalDesign":
        return cls(rows.X, rows.y, rows.weight, rows.offset, rows.group)

    def map_rows(self, function: Callable[..., Result], *args: object) -> list[Result]:
        return map_parts(lambda block: function(block, *args), self.blocks)

    def take(self, rows: slice | np.ndarray) -> "LocalDesign":
        return LocalDesign.of(self.rows.take(rows))

    def for_products(self, width: int) -> "LocalDesign":
        # With enough columns, threads share those instead, and so need no matrix each.
        if self.is_sparse or width < max(_WIDE, COLUMNS_PER_BAND * len(self.blocks)):
            return self
        whole = copy.copy(self)
        whole.blocks = [self.rows]
        return whole

    def gather(self, columns: np.ndarray | None = None) -> Rows:
        X = self.rows.X
        if columns is None or self.is_sparse or len(self.blocks) == 1 or not X.flags.c_contiguous:
            return select_columns(self.rows, columns)
        # Picking entries out of rows waits on memory for each, so the threads share it.
        out = np.empty((len(X), len(columns)), X.dtype)

        def pick(block: Rows) -> None:
            # Any mode but the default writes straight into `out`.
            block.X.take(columns, 1, out[block.start : block.start + len(block.y)], "wrap")

        map_parts(pick, self.blocks)
        return replace(self.rows, X=out)

    def locate(self, columns: np.ndarray) -> tuple[Rows, np.ndarray]:
        return self.rows, columns
