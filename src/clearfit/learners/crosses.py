"""Crossed features: a linear model of the cells of grids, each over a few columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clearfit.errors import InputError
from clearfit.tables.encode.blocks import Blocks

RANKS = 1024


class Coding(NamedTuple):
    """Turns some features into whole numbers.

    The first `len(edges)` of the `sources` are dense features, and the code of one is how many of
    its 1,023 `edges` lie below it. The others are groups of levels, whose code is the slot + 1.
    """

    sources: np.ndarray
    edges: np.ndarray

    def numbers_and_groups(self) -> list[np.ndarray]:
        return np.split(self.sources, [len(self.edges)])

    def codes(self, blocks: Blocks) -> np.ndarray:
        """(sources, rows)."""
        from clearfit.kernels.crosses import fill_codes

        codes = np.empty((len(self.sources), len(blocks)), np.int32)
        fill_codes(blocks.dense, blocks.index, self.sources, self.edges, codes)
        return codes


@dataclass(eq=False)
class Crosses:
    """A row gets the effect of its cell in each cross, or none if that cell is not listed.

    Cross k has the rows `starts[k]:starts[k + 1]` of `axes`, each (source, bins, shift, stride).
    With the `coding` of a row, the key of its cell is

        Σ ⌊(code[source]·bins + shift)/1024⌋·stride, modulo 2³²

    So a number is cut into about `bins` quantile bins, and 1,024 bins keep all levels apart. The
    strides are random, which makes the key a hash. The cross's cells are those from
    `cell_starts[k]` to `cell_starts[k + 1]` of the `keys`, in rising order, and of the `effects`.
    """

    coding: Coding
    axes: np.ndarray
    starts: np.ndarray
    cell_starts: np.ndarray
    keys: np.ndarray
    effects: np.ndarray

    def __post_init__(self) -> None:
        # The kernels trust these, and they may come from a file.
        (sources, edges), cells = self.coding, len(self.keys)
        ranges = (self.starts, len(self.axes)), (self.cell_starts, cells)
        if not (
            all(ends[0] == 0 and ends[-1] == n and (np.diff(ends) >= 0).all() for ends, n in ranges)
            and len(self.starts) == len(self.cell_starts)
            and (self.axes.shape[1:], edges.shape[1:]) == ((4,), (RANKS - 1,))
            and np.isin(self.axes[:, 0], range(len(sources))).all()
            and len(edges) <= len(sources)
            and (sources >= 0).all()
            and (self.keys.dtype, len(self.effects)) == (np.uint32, cells)
        ):
            raise InputError("The crossed features are malformed.")

    def __len__(self) -> int:
        return len(self.starts) - 1

    def features(self, offsets: np.ndarray) -> np.ndarray:
        """The feature of each axis. A group's is its first, which `offsets` gives."""
        numbers, groups = self.coding.numbers_and_groups()
        return np.append(numbers, offsets[groups])[self.axes[:, 0]]

    def add_to(self, scores: np.ndarray, blocks: Blocks) -> None:
        """`scores` is (rows, 1, scores) for the sum, or (rows, crosses, scores) for its terms."""
        from clearfit.kernels.crosses import add_effects

        (numbers, groups), lookup = self._for_kernel
        if numbers > blocks.dense.shape[1] or groups > blocks.index.shape[1]:
            raise InputError("The crossed features do not match the columns.")
        keys = np.empty(len(blocks), np.uint32)
        add_effects(self.coding.codes(blocks), self.axes, self.starts, lookup, keys, scores)

    @cached_property
    def _for_kernel(self) -> tuple[list[int], tuple[np.ndarray, ...]]:
        """How many numbers and groups the rows must have, and the table for `add_effects`."""
        counts = np.diff(self.cell_starts)
        ranges = self.keys * counts.repeat(counts) >> 32
        ranges += self.cell_starts[:-1].repeat(counts)
        firsts = np.append(0, np.bincount(ranges, minlength=len(ranges)).cumsum()).astype(np.int32)
        needed = [int(part.max(initial=-1)) + 1 for part in self.coding.numbers_and_groups()]
        return needed, (self.cell_starts, firsts, self.keys, self.effects)
