"""Learn the map from encoded rows to a network's inputs."""

from dataclasses import replace

import numpy as np

from clearfit.learners.ensemble.predictor import NetworkInputs

# Edges nearer than this, in standard deviations, differ by little more than rounding.
_NARROWEST_BIN = 1e-4
_TINY = 1e-12


def learn_inputs(X: np.ndarray) -> NetworkInputs:
    """Standardise the columns. One of only two values gets a gap of 1 between them instead."""
    ordered = np.sort(X.T).astype(np.float64)
    low, high, tail = ordered[:, :1], ordered[:, -1:], min(1 + len(X) // 100, (len(X) - 1) // 2)
    # A few wild values must not squeeze all the others into a point.
    bulk = ordered.clip(ordered[:, [tail]], ordered[:, [-1 - tail]])
    spread, bulk_spread = ordered.std(axis=1), bulk.std(axis=1)
    spread = np.where(bulk_spread > _TINY, np.minimum(spread, 2 * bulk_spread), spread)
    is_flag = ((ordered == low) | (ordered == high)).all(axis=1)
    spread = np.where(is_flag, (high - low)[:, 0], spread)
    centre, scale = bulk.mean(axis=1), 1 / np.where(spread > _TINY, spread, 1.0)
    none = np.empty(0, np.float32)
    return NetworkInputs(
        centre.astype(np.float32), scale.astype(np.float32), np.empty(0, np.intp), none, none
    )


def with_ramps(
    inputs: NetworkInputs, X: np.ndarray, relevance: np.ndarray, per_column: int, total: int
) -> NetworkInputs:
    """Share out about `total` quantile bins among the columns, by their relevance."""
    columns = np.sort(((X - inputs.centre) * inputs.scale).T)
    room = np.minimum((np.diff(columns) > _NARROWEST_BIN).sum(axis=1), per_column)
    source, start, width = [], [], []
    for column, bins in enumerate(share_out(total, relevance, np.where(room > 1, room, 0))):
        edges = _edges(columns[column], bins) if bins > 1 else np.empty(0)
        if len(edges) > 2:
            source += [column] * (len(edges) - 1)
            start += edges[:-1].tolist()
            width += np.diff(edges).tolist()
    return replace(
        inputs,
        source=np.array(source, np.intp),
        start=np.array(start, np.float32),
        slope=1 / np.array(width, np.float32),
    )


def share_out(total: int, claims: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Whole shares in proportion to the claims, none beyond its room (D'Hondt's method)."""
    turns = np.arange(1, room.max() + 1)
    quotients = np.where(turns <= room[:, None], claims[:, None] / turns, 0.0)
    winners = np.argsort(-quotients, axis=None, kind="stable")[: min(total, room.sum())]
    return np.bincount(np.unravel_index(winners, quotients.shape)[0], minlength=len(room))


def _edges(ordered: np.ndarray, bins: int) -> np.ndarray:
    """Quantiles. A common value counts for one bin at most, so that it leaves bins to the rest."""
    values, counts = np.unique(ordered, return_counts=True)
    if len(values) > bins + 1:
        ranks = np.minimum(counts, len(ordered) / bins).cumsum()
        values = values[np.searchsorted(ranks, np.linspace(0, ranks[-1], bins + 1))]
    return values[np.diff(values, prepend=-np.inf) > _NARROWEST_BIN]
