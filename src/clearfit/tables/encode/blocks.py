"""Encoded rows, held so that their size follows the table's cells and not its levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from clearfit.kernels.threads import map_parts
from clearfit.tables.limits import MAX_MATRIX_BYTES, require_within

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NO_SLOT = -1
# A dense product does about this many entries in the time that a sparse one does one.
_DENSE_ADVANTAGE = 8
# A matrix of this many entries stays in the cache, whatever share of them are zeros.
_FEW_ENTRIES = 2**18
# The effects of so many levels, and their positions, stay in the cache until they are added up.
_LOOKUPS = 2**16
# These rows tell the share of a column's commonest value to within 0.03.
_ROWS_FOR_MODES = 255


@dataclass(eq=False, slots=True)
class Blocks:
    """The matrix [dense | one-hot(index) | sparse], which is never built unless it is asked for.

    Column g of ``index`` stands for ``sizes[g]`` features, of which a row sets the one at its
    slot, or none for ``NO_SLOT``. ``sparse`` is None where there are no such features, which spares
    most models the import of SciPy.
    """

    dense: np.ndarray  # (rows, numbers), in C order
    index: np.ndarray  # (rows, groups) of int32, in C order
    sizes: np.ndarray  # (groups,)
    sparse: "csr_array | None" = None

    @classmethod
    def of(cls, dense: np.ndarray) -> "Blocks":
        """A plain matrix as blocks."""
        none = np.empty((len(dense), 0), np.int32)
        return cls(np.ascontiguousarray(dense), none, np.empty(0, np.intp))

    @classmethod
    def joined(cls, parts: "Sequence[Blocks]") -> "Blocks":
        """The rows of several blocks from one encoder."""
        sparse = parts[0].sparse
        if sparse is not None:
            from scipy.sparse import vstack

            sparse = vstack([part.sparse for part in parts], format="csr")
        dense, index = zip(*((part.dense, part.index) for part in parts), strict=True)
        return cls(np.concatenate(dense), np.concatenate(index), parts[0].sizes, sparse)

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def offsets(self) -> np.ndarray:
        """The first feature of each group, and then that of the sparse block."""
        return _offsets(self.dense.shape[1], *self.sizes.tolist())

    @property
    def width(self) -> int:
        return int(self.offsets[-1]) + (0 if self.sparse is None else self.sparse.shape[1])

    @property
    def entries(self) -> int:
        """How many values are held, which is the work of one product."""
        return self.dense.size + self.index.size + (0 if self.sparse is None else self.sparse.nnz)

    @property
    def narrow(self) -> bool:
        """Whether the matrix is better held dense."""
        return self._is_narrow_with(self.entries)

    def _is_narrow_with(self, entries: float) -> bool:
        return len(self) * self.width <= max(_DENSE_ADVANTAGE * entries, _FEW_ENTRIES)

    def shifted_to_sparse(self) -> "tuple[csr_array, np.ndarray] | None":
        """X − shift in CSR and the dense features' shift, if that spares most of their entries.

        Standardising fills in the zeros of counts and flags, of which a wide table is often made.
        """
        some = self.dense[:: max(1, len(self) // _ROWS_FOR_MODES)]
        if self._is_narrow_with(0) or not some[1:].size:
            return None
        # Where half of the cells are their column's commonest, a quarter equal their neighbour.
        if np.mean(some[1:] == some[:-1]) < 0.25:
            return None
        shift = np.quantile(some, 0.5, axis=0, method="lower")
        spared = self.dense.size * float(np.mean(some == shift))
        if 2 * spared < self.entries or self._is_narrow_with(self.entries - spared):
            return None
        return self._csr(self.dense, shift), shift

    def take(self, rows: np.ndarray | slice) -> "Blocks":
        sparse = None if self.sparse is None else self.sparse[rows]
        return Blocks(self.dense[rows], self.index[rows], self.sizes, sparse)

    def dot(self, coef: np.ndarray) -> np.ndarray:
        """X @ coef, for ``coef`` of shape (width,) or (width, outputs)."""
        scores = _product(self.dense, coef[: self.dense.shape[1]])
        if len(self.dense) == 1:
            # For one row, Python's arithmetic is done sooner than NumPy can set to work.
            start, features = self.dense.shape[1], []
            for slot, size in zip(self.index.tolist()[0], self.sizes.tolist(), strict=True):
                if slot != NO_SLOT:
                    features.append(start + slot)
                start += size
            scores += np.add.reduce(coef.take(features, axis=0))
        elif len(self.sizes):
            # A zero before each group is the effect of `NO_SLOT`.
            firsts = self.offsets[:-1] - self.offsets[0]
            effects = np.insert(coef[self.offsets[0] : self.offsets[-1]], firsts, 0, axis=0)
            firsts = (firsts + np.arange(1, len(firsts) + 1))[:, None]
            step = _LOOKUPS // (len(firsts) * scores[:1].size + 1) + 1
            for start in range(0, len(self), step):
                places = np.add(self.index[start : start + step].T, firsts, order="C")
                scores[start : start + step] += np.add.reduce(effects.take(places, axis=0))
        if self.sparse is not None:
            scores += self.sparse @ coef[self.offsets[-1] :]
        return scores

    def means(self) -> np.ndarray:
        """Each feature's mean over these rows."""
        return np.append(self.dense.mean(axis=0, dtype=np.float64), self._lookup_means(1))

    def spreads(self) -> np.ndarray:
        """Each feature's standard deviation over these rows."""
        variances = np.maximum(self._lookup_means(2) - self._lookup_means(1) ** 2, 0)
        return np.append(self.dense.std(axis=0, dtype=np.float64), np.sqrt(variances))

    def _lookup_means(self, power: int) -> np.ndarray:
        groups = zip(self.index.T, self.sizes, strict=True)
        sums = [np.bincount(slots + 1, minlength=size + 1)[1:] for slots, size in groups]
        if (sparse := self.sparse) is not None:
            sums.append(np.bincount(sparse.indices, sparse.data**power, sparse.shape[1]))
        return np.concatenate([[], *sums]) / len(self)

    def matrix(self) -> "np.ndarray | csr_array":
        """X for a solver: dense when it is narrow, and otherwise CSR."""
        return self.toarray() if self.narrow else self.tocsr()

    def toarray(self) -> np.ndarray:
        count, width, numbers = len(self), self.width, self.dense.shape[1]
        if width == numbers:
            return self.dense
        require_matrix_fits(count * width * self.dense.itemsize)
        X, step = np.zeros((count, width), self.dense.dtype), _FEW_ENTRIES // width + 1

        def fill(start: int) -> None:
            rows, part = self.take(slice(start, start + step)), X[start : start + step]
            part[:, :numbers] = rows.dense
            places = np.arange(0, part.size, width)[:, None] + self.offsets[:-1] + rows.index
            part.reshape(-1)[places[rows.index != NO_SLOT]] = 1
            if rows.sparse is not None:
                part[:, self.offsets[-1] :] = rows.sparse.toarray()

        map_parts(fill, range(0, count, step))
        return X

    def tocsr(self) -> "csr_array":
        return self._csr(self.dense)

    def lookups(self) -> "csr_array":
        """The features after the dense ones: the rows that a network's first layer looks up."""
        return self._csr(self.dense[:, :0])

    def _csr(self, dense: np.ndarray, shift: np.ndarray | float = 0.0) -> "csr_array":
        from scipy.sparse import csr_array, hstack

        (count, numbers), groups = dense.shape, len(self.sizes)
        offsets = (self.offsets - self.offsets[0] + numbers).astype(np.int32)
        step = _FEW_ENTRIES // (numbers + groups + 1) + 1
        # Room that is never written costs no memory.
        values = np.empty(count * (numbers + groups), dense.dtype)
        features = np.empty(len(values), np.int32)
        starts = np.zeros(count + 1, np.int32 if len(values) < 2**31 else np.int64)
        for first in range(0, count, step):
            index = self.index[first : first + step]
            cells = np.empty((len(index), numbers + groups), dense.dtype)
            np.subtract(dense[first : first + step], shift, out=cells[:, :numbers])
            cells[:, numbers:] = index != NO_SLOT
            places = np.empty(cells.shape, np.int32)
            places[:, :numbers], places[:, numbers:] = np.arange(numbers), index + offsets[:-1]
            held = np.flatnonzero(cells != 0)
            ends = held.searchsorted(np.arange(1, len(index) + 1) * (numbers + groups))
            starts[first + 1 : first + step + 1] = starts[first] + ends
            room = slice(starts[first], starts[first] + len(held))
            values[room], features[room] = cells.take(held), places.take(held)
        entries = values[: starts[-1]], features[: starts[-1]], starts
        X = csr_array(entries, shape=(count, offsets[-1]))
        return X if self.sparse is None else hstack([X, self.sparse], format="csr")


@lru_cache(maxsize=64)
def _offsets(*widths: int) -> np.ndarray:
    offsets = np.cumsum(widths)
    offsets.flags.writeable = False
    return offsets


def _product(dense: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """In parts too small for BLAS's threads, which would go on to spin on the reader's cores."""
    step = max(256, _FEW_ENTRIES // (coef.size + 1))
    if len(dense) <= step:
        return dense.dot(coef)
    return np.concatenate([dense[at : at + step] @ coef for at in range(0, len(dense), step)])


def require_matrix_fits(size: int) -> None:
    remedy = "Use fewer rows or columns, a lower --degree, or a cluster (--scheduler)."
    require_within(size, MAX_MATRIX_BYTES, "bytes in the encoded table", remedy)
