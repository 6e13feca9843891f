"""Find where a number's effect jumps: a threshold, a tariff, a value with a meaning of its own.

A smooth network leaves such jumps in its residuals. Each number's range is cut into the stretches
that best explain those, by optimal partitioning (Jackson et al., 2005): the greatest sum of the
stretches' score statistics G²/V, less a price for each cut.
"""

import numpy as np

from clearfit.learners.ensemble.binning import quantile_edges

_CANDIDATES = 192
# In units of χ². Noise alone then gives a cut in about one number of twenty.
_PRICE, _PRICE_PER_SCORE = 11.0, 2.0


def find_steps(
    values: np.ndarray, gradients: np.ndarray, variances: np.ndarray
) -> list[tuple[float, float]]:
    """The values just below and just above each cut. The other arrays are (rows, scores)."""
    order = np.argsort(values, kind="stable")
    values, gradients = values[order], gradients[order]
    edges = values.searchsorted(quantile_edges(values, _CANDIDATES), "right")
    ends = np.union1d([0, len(values)], edges)
    parts = np.array([gradients, gradients**2, variances[order]])
    sums = np.insert(np.add.reduceat(parts, ends[:-1], axis=1).cumsum(axis=1), 0, 0.0, axis=1)
    price = _PRICE + _PRICE_PER_SCORE * gradients.shape[1]
    best, previous = np.zeros(len(ends)), np.zeros(len(ends), np.intp)
    for end in range(1, len(ends)):
        total, squares, variance = sums[:, end, None] - sums[:, :end]
        # The larger of the two estimates of the variance, so that one wild row makes no step.
        gains = total**2 / (np.maximum(squares, variance) + np.finfo(float).tiny)
        gains = best[:end] + gains.sum(axis=1) - price
        previous[end] = gains.argmax()
        best[end] = gains[previous[end]]
    cuts, end = [], len(ends) - 1
    while end := previous[end]:
        cuts.append(ends[end])
    return [(values[cut - 1], values[cut]) for cut in cuts]
