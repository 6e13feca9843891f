"""Split rows into training and test rows, and training rows into folds, all in one way.

Rows that must stay together form a block. The blocks are put in a line, and the line is cut: a
random line in which every stretch has the same mix of targets, or one from the earliest time to
the latest.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

FOLDS = 5
_TARGET_BANDS = 10
_STRETCHES_OF_TIME = 20


class Fold(NamedTuple):
    """Positions among the training rows, in rising order."""

    fit: np.ndarray
    validation: np.ndarray


def number_by_appearance(keys: np.ndarray) -> np.ndarray:
    """Number equal keys alike, so that the result depends on their pattern and not their values."""
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        return np.arange(len(keys))
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def target_bands(y: np.ndarray) -> np.ndarray:
    """Strata for a numeric target: bands that hold equal numbers of rows."""
    bands = min(_TARGET_BANDS, max(1, len(y) // (2 * FOLDS)))
    return np.searchsorted(np.quantile(y, np.arange(1, bands) / bands), y)


@dataclass(frozen=True)
class Splitter:
    """How to split some rows. Each array has one entry per row.

    `blocks` numbers the rows that stay together, `strata` the classes or bands of the target,
    and `times`, if given, orders the rows.
    """

    kind: Literal["stratified", "chronological", "grouped"]
    blocks: np.ndarray
    strata: np.ndarray
    times: np.ndarray | None
    seed: int

    def take(self, rows: np.ndarray) -> "Splitter":
        times = None if self.times is None else self.times[rows]
        return replace(self, blocks=self.blocks[rows], strata=self.strata[rows], times=times)

    def row_by_row(self) -> "Splitter":
        return replace(self, kind="stratified", blocks=np.arange(len(self.blocks)), times=None)

    def hold_out(self, share: float) -> Fold:
        """Keep about `share` of the rows apart. With two or more blocks, neither side is empty."""
        part = self._cut(np.array([1 - share]))
        return Fold(np.flatnonzero(part == 0), np.flatnonzero(part == 1))

    def folds(self) -> list[Fold]:
        """Up to five folds. In time, each is fitted on its past only, and the latest is first."""
        if self.times is None:
            part = self._cut(np.arange(1, FOLDS) / FOLDS)
            masks = [(part != index, part == index) for index in range(FOLDS)]
        else:
            # Half of the past is the least that says much about a fit on all of it.
            part = self._cut(0.5 + np.arange(FOLDS) / (2 * FOLDS))
            masks = [(part < index, part == index) for index in range(FOLDS, 0, -1)]
        return [
            Fold(np.flatnonzero(fit), np.flatnonzero(validation))
            for fit, validation in masks
            if fit.any() and validation.any()
        ]

    def clusters(self) -> np.ndarray:
        """Numbers for the sets of rows whose errors may be alike, for honest standard errors."""
        if self.times is None:
            return self.blocks
        return self._cut(np.arange(1, _STRETCHES_OF_TIME) / _STRETCHES_OF_TIME)

    def _cut(self, shares: np.ndarray) -> np.ndarray:
        """Each row's part, once the line is cut between blocks at these shares of its rows."""
        sizes = np.bincount(self.blocks)
        line = self._line(sizes)
        middles = (np.cumsum(sizes[line]) - sizes[line] / 2) / len(self.blocks)
        parts = np.searchsorted(shares, middles)
        # One huge block must not leave the first or the last part empty.
        parts[-1], parts[0] = len(shares), 0
        part_of_block = np.empty(len(sizes), dtype=np.intp)
        part_of_block[line] = parts
        return part_of_block[self.blocks]

    def _line(self, sizes: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(self.seed)
        line = rng.permutation(np.flatnonzero(sizes))
        if self.times is not None:
            starts = np.full(len(sizes), np.inf)
            np.minimum.at(starts, self.blocks, self.times)
            return line[np.argsort(starts[line], kind="stable")]
        # A block of mixed strata counts as the one nearest its mean.
        strata = (np.bincount(self.blocks, self.strata)[line] / sizes[line]).round()
        by_stratum = np.argsort(strata.astype(np.int16), kind="stable")
        line, strata = line[by_stratum], strata[by_stratum].astype(np.intp)
        # Spread each stratum evenly along the line. A lone block lands midway, in training.
        totals = np.bincount(strata, sizes[line])
        before = np.cumsum(sizes[line]) - sizes[line] / 2 - (np.cumsum(totals) - totals)[strata]
        tie_breaks = 1e-12 * rng.random(len(totals))
        return line[np.argsort(before / totals[strata] + tie_breaks[strata], kind="stable")]
