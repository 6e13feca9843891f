"""Rows of a table with their targets: some that are in memory, or all of them in blocks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import NamedTuple, TypeVar

import numpy as np

from clearfit.evaluation.targets import Targets
from clearfit.tables.table import Table

T = TypeVar("T")


def sample_positions(count: int, most: int, seed: int) -> np.ndarray:
    """All of `count` positions, or a random `most` of them, in rising order."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, most, replace=False))


@dataclass(frozen=True)
class Rows:
    """The rows at the positions `index` of a table. `targets` has those rows alone."""

    table: Table
    index: np.ndarray
    targets: Targets

    def __len__(self) -> int:
        return len(self.index)

    @property
    def y(self) -> np.ndarray:
        return self.targets.y

    def take(self, positions: np.ndarray | slice) -> "Rows":
        return Rows(self.table, self.index[positions], self.targets.take(positions))

    def sample(self, most: int, seed: int) -> "Rows":
        return self.take(sample_positions(len(self), most, seed))

    def part(self, part: int = 0, parts: int = 1) -> "Rows":
        """One of `parts` equal stretches of the rows."""
        return self.take(slice(len(self) * part // parts, len(self) * (part + 1) // parts))


class Scored(NamedTuple):
    """Some rows' targets and a model's outputs. Rows of one cluster count as one observation."""

    targets: Targets
    outputs: np.ndarray
    clusters: np.ndarray | None = None


# Loads a block, or one of some equal parts of it: `load(part, parts)`. It can be pickled.
Loader = Callable[[int, int], Rows]


@dataclass(frozen=True)
class RowStore:
    """`count` rows in blocks, each of which fits in memory, and a `sample` of them that is there.

    A table in memory is one block, and its sample is all of it. A block on disk is a stretch of
    the file with its rows in random order, so each of its parts is a fair draw from that stretch.
    """

    sample: Rows
    loaders: Sequence[Loader]
    count: int

    @classmethod
    def of(cls, rows: Rows) -> "RowStore":
        return cls(rows, [rows.part], len(rows))

    @property
    def in_memory(self) -> bool:
        return len(self.sample) == self.count

    def then(self, change: Callable[[Rows], Rows]) -> "RowStore":
        """The same rows, with `change` made to their targets."""
        if self.in_memory:
            return RowStore.of(change(self.sample))
        loaders = [partial(_changed, change, load) for load in self.loaders]
        return replace(self, sample=change(self.sample), loaders=loaders)

    def blocks(self, parts: int = 1) -> Iterator[Rows]:
        """Each block in this process, or just the first of its `parts`."""
        return (rows for load in self.loaders if len(rows := load(0, parts)))

    def sum(self, function: Callable[[Rows], T], combine: Callable[[T, T], T] = add) -> T:
        """`function` of each block that has rows, combined. Dask works on those on disk."""
        if self.in_memory:
            return function(self.sample)
        from clearfit.cluster.blocks import Blocks

        return Blocks.listing(self.loaders).then(_loaded).sum(function, combine=combine)


def _changed(change: Callable[[Rows], Rows], load: Loader, part: int, parts: int) -> Rows:
    return change(load(part, parts))


def _loaded(load: Loader) -> Rows | None:
    return load(0, 1) or None
