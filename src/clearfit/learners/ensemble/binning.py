"""Learn how numbers become a network's inputs: their scales, and their bins."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from clearfit.learners.inputs import InputMap

# Edges nearer than this, in standard deviations, differ by little more than rounding.
_NARROWEST_BIN = 1e-4
_TINY = 1e-12

# A number's position, and the standardised values between which the bin's input rises from 0 to 1.
Bin = tuple[int, float, float]


def standardising(X: np.ndarray, extremes: np.ndarray) -> InputMap:
    """Standardise the numbers, and hold them in the range of X and of the `extremes`.

    A number of only two values gets a gap of 1 between them instead.
    """
    ordered = np.sort(X.T).astype(np.float64)
    low, high, tail = ordered[:, :1], ordered[:, -1:], min(1 + len(X) // 100, (len(X) - 1) // 2)
    # A few wild values must not squeeze all the others into a point.
    bulk = ordered.clip(ordered[:, [tail]], ordered[:, [-1 - tail]])
    spread, bulk_spread = ordered.std(axis=1), bulk.std(axis=1)
    spread = np.where(bulk_spread > _TINY, np.minimum(spread, 2 * bulk_spread), spread)
    is_flag = ((ordered == low) | (ordered == high)).all(axis=1)
    spread = np.where(is_flag, (high - low)[:, 0], spread)
    centre, scale = bulk.mean(axis=1), 1 / np.where(spread > _TINY, spread, 1.0)
    both = np.vstack([X, extremes])
    ends = ((end - centre) * scale for end in (both.min(axis=0), both.max(axis=0)))
    centre, scale, low, high = np.array([centre, scale, *ends], np.float32)
    none = np.empty(0, np.float32)
    return InputMap(centre, scale, low, high, np.empty(0, np.intp), none, none)


def quantile_bins(z: np.ndarray, claims: np.ndarray, per_number: int, total: int) -> list[Bin]:
    """Share out about `total` quantile bins among the standardised numbers, by their claims."""
    columns = np.sort(z.T)
    room = np.minimum((np.diff(columns) > _NARROWEST_BIN).sum(axis=1), per_number)
    counts = share_out(total, claims, np.where((room > 1) & (claims > 0), room, 0))
    edges = {
        number: quantile_edges(columns[number], counts[number])
        for number in np.flatnonzero(counts > 1).tolist()
    }
    return [
        (n, *pair) for n, values in edges.items() if len(values) > 2 for pair in pairwise(values)
    ]


def with_bins(inputs: InputMap, bins: list[Bin]) -> InputMap:
    source, start, end = np.reshape(bins, (-1, 3)).T
    steepness = 1 / np.maximum(end - start, _NARROWEST_BIN)
    return replace(
        inputs,
        source=source.astype(np.intp),
        start=start.astype(np.float32),
        steepness=steepness.astype(np.float32),
    )


def share_out(total: int, claims: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Whole shares in proportion to the claims, none beyond its room (D'Hondt's method)."""
    turns = np.arange(1, room.max(initial=0) + 1)
    quotients = np.where(turns <= room[:, None], claims[:, None] / turns, 0.0)
    winners = np.argsort(-quotients, axis=None, kind="stable")[: min(total, room.sum())]
    return np.bincount(np.unravel_index(winners, quotients.shape)[0], minlength=len(room))


def quantile_edges(ordered: np.ndarray, bins: int) -> np.ndarray:
    """Quantiles. A common value counts for one bin at most, so that it leaves bins to the rest."""
    values, counts = np.unique(ordered, return_counts=True)
    if len(values) > bins + 1:
        ranks = np.minimum(counts, len(ordered) / bins).cumsum()
        values = values[np.searchsorted(ranks, np.linspace(0, ranks[-1], bins + 1))]
    return values[np.diff(values, prepend=-np.inf) > _NARROWEST_BIN]
