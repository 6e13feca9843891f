"""A design whose rows live in Dask blocks. Workers run the usual passes and return their sums."""

from collections.abc import Callable

import numpy as np

from clearfit.cluster.blocks import Blocks, has_room_for
from clearfit.cluster.memory import can_gather
from clearfit.errors import InputError
from clearfit.solvers.design import Design, Result, Rows, select_columns

# Rough nanoseconds that a pass costs before any arithmetic.
_PER_PASS, _PER_BLOCK, _PER_ENTRY_READ = 2e7, 2e6, 5
_MOST_COPIED_ENTRIES = 2_000_000


class BlockDesign(Design):
    """`blocks` are `Rows`, none of them empty."""

    def __init__(
        self, blocks: Blocks, n_rows: int, n_columns: int, n_entries: int | None = None
    ) -> None:
        """`n_entries` is given for sparse blocks only."""
        self.blocks, self.n_rows, self.n_columns = blocks, n_rows, n_columns
        self.is_sparse = n_entries is not None
        self.n_entries = n_rows * n_columns if n_entries is None else n_entries
        reading = 0 if blocks.is_kept else _PER_ENTRY_READ * self.n_entries
        self.pass_overhead = _PER_PASS + _PER_BLOCK * len(blocks) + reading

    def map_rows(self, function: Callable[..., Result], *args: object) -> list[Result]:
        return self.blocks.map(function, *args)

    def sum_over_rows(self, function: Callable[..., Result], *args: object) -> Result:
        return self.blocks.sum(function, *args)

    def take(self, rows: slice | np.ndarray) -> "BlockDesign":
        chosen = np.arange(*rows.indices(self.n_rows)) if isinstance(rows, slice) else np.sort(rows)
        return self._with(self.blocks.then(_take, chosen), len(chosen))

    def of_columns(self, columns: np.ndarray) -> Design:
        entries = self.n_entries * len(columns) // self.n_columns
        if entries + self.n_rows <= _MOST_COPIED_ENTRIES:
            return super().of_columns(columns)
        blocks = self.blocks.then(select_columns, columns)
        return BlockDesign(blocks, self.n_rows, len(columns), entries if self.is_sparse else None)

    def then(self, function: Callable[..., Rows], *args: object) -> "BlockDesign":
        """The design with each block's y or weights changed by `function(rows, *args)`."""
        return self._with(self.blocks.then(function, *args), self.n_rows)

    def kept_if_room(self) -> "BlockDesign":
        """Held in the workers' memory where it fits; otherwise read afresh on every pass."""
        return self._with(self.blocks.kept(), self.n_rows) if has_room_for(self._bytes()) else self

    def gather(self, columns: np.ndarray | None = None) -> Rows:
        share = 1 if columns is None else (len(columns) + 2) / self.n_columns
        if not can_gather(self._bytes() * share):
            raise InputError(
                f"This fit would have to gather {self._bytes() * share / 1e9:.1f} GB of X in one "
                "process. On Dask data, use a penalty, fewer columns, or the default scoring."
            )
        return super().gather(columns)

    def _bytes(self) -> int:
        return self.n_entries * (12 if self.is_sparse else 8) + 16 * self.n_rows

    def _with(self, blocks: Blocks, n_rows: int) -> "BlockDesign":
        entries = self.n_entries * n_rows // self.n_rows if self.is_sparse else None
        return BlockDesign(blocks, n_rows, self.n_columns, entries)


def _take(rows: Rows, chosen: np.ndarray) -> Rows | None:
    first, last = chosen.searchsorted([rows.start, rows.start + len(rows.y)])
    return rows.take(chosen[first:last] - rows.start, int(first)) if first < last else None
