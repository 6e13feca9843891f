"""The learned map from a table's columns to the matrix that a model sees."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from clearfit.tables.columns.cells import GAP_WORDS
from clearfit.tables.encode.blocks import Blocks
from clearfit.tables.encode.steps import NO_SLOT, Feature, Levels, Number, Product
from clearfit.tables.limits import MAX_MATRIX_BYTES, require_within
from clearfit.tables.names import quoted
from clearfit.tables.options import ReadOptions
from clearfit.tables.read.layout import TOTAL
from clearfit.tables.table import Rows, Table, positions

# Rows are encoded in blocks whose numbers stay in the cache until they are transposed.
_BLOCK_ROWS = 8_192
_ROWS_TO_SHOW_A_LEVEL = 20


@dataclass(frozen=True)
class Encoder:
    """Features come in this order: numbers, products, then each group of levels."""

    numbers: list[Number]
    products: list[Product]
    levels: list[Levels]
    numeric: list[str]
    categorical: list[str]
    dropped: dict[str, str]  # why, by column
    descriptions: dict[str, str]  # what was done, by column used

    @property
    def columns(self) -> list[str]:
        """The columns that new rows must have."""
        return list(self.descriptions)

    @cached_property
    def offsets(self) -> list[int]:
        """Where each group of levels starts, and then the width."""
        sizes = (len(group.labels) for group in self.levels)
        return list(accumulate(sizes, initial=len(self.numbers) + len(self.products)))

    @property
    def width(self) -> int:
        return self.offsets[-1]

    @cached_property
    def features(self) -> list[Feature]:
        return [
            *(number.feature() for number in self.numbers),
            *(product.feature(self.numbers) for product in self.products),
            *(feature for group in self.levels for feature in group.features()),
        ]

    def encode(self, table: Table, rows: Rows = None, dtype: Any = np.float64) -> Blocks:
        rows, count = selection(table, rows)
        dense = np.empty((count, self.offsets[0]), dtype)
        for block, numbers in self.dense_blocks(table, rows):
            dense[block] = numbers.T
        index = np.array(self.slots(table, rows), np.int32).reshape(len(self.levels), count)
        return Blocks(dense, np.ascontiguousarray(index.T), np.diff(self.offsets))

    def transform(self, table: Table, rows: Rows = None, dtype: Any = np.float64) -> np.ndarray:
        """The encoded rows, in C order."""
        rows, count = selection(table, rows)
        require_matrix_fits(count, self.width, dtype)
        matrix = np.zeros((count, self.width), dtype)
        slots = self.slots(table, rows)
        for block, dense in self.dense_blocks(table, rows):
            part = matrix[block]
            part[:, : len(dense)] = dense.T
            starts = np.arange(len(part)) * self.width
            for offset, group in zip(self.offsets, slots, strict=False):
                chosen = group[block]
                part.reshape(-1)[(starts + chosen)[chosen != NO_SLOT] + offset] = 1
        return matrix

    def dot(self, table: Table, coef: np.ndarray, rows: Rows = None) -> np.ndarray:
        """``transform(table, rows) @ coef``, without building the matrix."""
        rows, count = selection(table, rows)
        coef = np.asarray(coef, np.float64)
        scores = np.empty((count, *coef.shape[1:]))
        for block, dense in self.dense_blocks(table, rows):
            np.matmul(dense.T, coef[: len(dense)], out=scores[block])
        nothing = np.zeros((1, *coef.shape[1:]))
        for index, group in enumerate(self.levels):
            effects = np.concatenate([coef[self.offsets[index] : self.offsets[index + 1]], nothing])
            scores += effects.take(group.slots(table[group.column], rows), axis=0)
        return scores

    def reading(self, options: ReadOptions) -> ReadOptions:
        """For new rows, of which the last is no row of totals if training had such a level."""
        keys = (key for group in self.levels if group.part == "text" for key in group.keys)
        return replace(options, total_is_level=any(map(re.compile(TOTAL).match, keys)))

    def noting_unseen(self, chunks: Iterable[Table]) -> Iterator[Table]:
        """The chunks, with a note the first time that a column's unseen levels are a surprise.

        Where rare levels were pooled, that is when there are no others.
        """
        watched = [group for group in self.levels if group.part == "text" and group.keys]
        for chunk in chunks:
            for group in list(watched):
                column = chunk[group.column]
                slots = zip(column.keys.to_list(), group.slots_of_levels(column), strict=True)
                filled = [(key, slot) for key, slot in slots if key not in GAP_WORDS]
                unseen = [key for key, slot in filled if slot == group.other]
                only_unseen = len(unseen) == len(filled) and chunk.rows >= _ROWS_TO_SHOW_A_LEVEL
                if unseen and (group.other == NO_SLOT or only_unseen):
                    watched.remove(group)
                    chunk.notes.append(
                        f"Column {quoted(group.column)} has levels that training did not see, such "
                        f"as {quoted(unseen[0])}. They count as none of the known ones."
                    )
            yield chunk

    def slots(self, table: Table, rows: Rows = None) -> list[np.ndarray]:
        """For each group of levels, the slot that each row sets (-1 for none)."""
        return [group.slots(table[group.column], rows) for group in self.levels]

    def dense_blocks(self, table: Table, rows: Rows = None) -> Iterator[tuple[slice, np.ndarray]]:
        """The numbers and products of consecutive rows, as (features, rows) in one reused array."""
        rows, count = selection(table, rows)
        columns = [table[number.column].values for number in self.numbers]
        buffer = np.empty((self.offsets[0], min(count, _BLOCK_ROWS)))
        for start in range(0, count, _BLOCK_ROWS):
            block = slice(start, min(start + _BLOCK_ROWS, count))
            dense = buffer[:, : block.stop - start]
            chosen = block if rows is None else rows[block]
            for number, values, out in zip(self.numbers, columns, dense, strict=False):
                number.write(values[chosen], out)
            for product, out in zip(self.products, dense[len(columns) :], strict=True):
                product.write(dense, out)
            yield block, dense


def require_matrix_fits(height: int, width: int, dtype: Any) -> None:
    remedy = "Use fewer rows or columns, a lower --degree, or a cluster (--scheduler)."
    size = height * width * np.dtype(dtype).itemsize
    require_within(size, MAX_MATRIX_BYTES, "bytes in the encoded table", remedy)


def selection(table: Table, rows: Rows) -> tuple[np.ndarray | None, int]:
    """The chosen rows as positions, or ``None`` for all, and their number."""
    if rows is None:
        return None, table.rows
    rows = np.arange(*rows.indices(table.rows)) if isinstance(rows, slice) else positions(rows)
    return rows, len(rows)
