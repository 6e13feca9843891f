"""Propose which features to cross, and into how many bins.

The search is lazy greedy (Minoux, 1978). Each set of features keeps the gain that it last showed,
which can only have fallen since. So the best are tried again, beside a few variations and a few
random sets.
"""

import heapq
import math
from itertools import accumulate, combinations_with_replacement
from random import Random

import numpy as np

from clearfit.diagnosis.matrices import largest
from clearfit.learners.crosses import RANKS
from clearfit.learners.ensemble.coding import Coded

# The bins of each source. A group of levels has `RANKS`, which keeps all its levels apart.
Grid = dict[int, float]

# At first, every pair of this many sources is tried, coarsely and finely.
_LEADING, _FIRST_BINS = 14, (6, 48)
_AGAIN, _VARIED, _RANDOM = 3, 3, 2
_MOST_RANDOM_BINS = 128
# The standard deviation of the change in log₂ of the bins, when a grid is tried again.
_JITTER = 0.5
# One poor try may be a poor draw of the bins, so a set keeps this share of its earlier gain.
_MEMORY = 0.5


class Grids:
    def __init__(self, coded: Coded, seed: int) -> None:
        self._random, self._claims, self._counts = Random(seed), coded.claims, coded.counts
        self._numbers, self._odds = len(coded.coding.edges), list(accumulate(coded.claims.tolist()))
        self._known: dict[frozenset[int], tuple[float, Grid]] = {}

    def propose(self) -> list[Grid]:
        if not self._known:
            leading = largest(self._claims, _LEADING).tolist()
            pairs = combinations_with_replacement(leading, 2)
            cuts = (tuple(self._cut(s, bins) for s in p) for p in pairs for bins in _FIRST_BINS)
            return list(map(dict, dict.fromkeys(cuts)))
        random = self._random
        best = [grid for _, grid in heapq.nlargest(_AGAIN, self._known.values(), lambda k: k[0])]
        return [
            *({source: self._jittered(source, n) for source, n in g.items()} for g in best),
            *(self._varied(random.choice(best)) for _ in range(_VARIED)),
            *(dict(self._drawn() for _ in range(random.randint(2, 3))) for _ in range(_RANDOM)),
        ]

    def note(self, grid: Grid, gain: float) -> None:
        earlier, its_grid = self._known.get(frozenset(grid), (-math.inf, grid))
        is_better = gain > _MEMORY * earlier
        self._known[frozenset(grid)] = (gain, grid) if is_better else (_MEMORY * earlier, its_grid)

    def axes(self, grid: Grid) -> np.ndarray:
        """As in `Crosses`. Each time the bins are shifted anew, so that their sum is smooth."""
        random = self._random
        return np.array(
            [
                (source, round(bins), random.randrange(RANKS), random.getrandbits(32) | 1)
                for source, bins in grid.items()
            ]
        )

    def _cut(self, source: int, bins: float) -> tuple[int, float]:
        return source, min(bins, 1.5 * self._counts[source]) if source < self._numbers else RANKS

    def _drawn(self) -> tuple[int, float]:
        """A source by its claim, with bins that are uniform in their logarithm."""
        (source,) = self._random.choices(range(len(self._odds)), cum_weights=self._odds)
        most = min(_MOST_RANDOM_BINS, 1.5 * self._counts[source])
        return self._cut(source, most ** self._random.random())

    def _jittered(self, source: int, bins: float) -> float:
        bins *= 2 ** self._random.gauss(0, _JITTER) if source < self._numbers else 1
        return min(max(bins, 1), RANKS)

    def _varied(self, grid: Grid) -> Grid:
        """With a source less, a source more, or one in the place of another."""
        grid = dict(grid)
        if len(grid) > 1 and self._random.random() < 1 / 3:
            del grid[self._random.choice(list(grid))]
        if len(grid) < 2 or self._random.random() < 4 / 5:
            grid.update([self._drawn()])
        return grid
