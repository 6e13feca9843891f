"""Learn the map from encoded rows to a network's inputs."""

import numpy as np

from clearfit.workflow.recipe_predictor import NetworkInputs

# Edges nearer than this, in standard deviations, differ by little more than rounding.
_NARROWEST_BIN = 1e-4


def learn_inputs(X: np.ndarray, bins: int) -> NetworkInputs:
    """Standardise the columns, and cut those of three or more values into up to `bins` bins."""
    centre, spread = X.mean(axis=0, dtype=np.float64), X.std(axis=0, dtype=np.float64)
    scale = 1 / np.where(spread > 0, spread, 1.0)
    edges = (np.quantile(X, np.linspace(0, 1, bins + 1), axis=0, method="nearest") - centre) * scale
    widths = np.diff(edges, axis=0).T
    is_bin = widths > _NARROWEST_BIN
    is_bin[is_bin.sum(axis=1) < 2] = False
    source, start, slope = is_bin.nonzero()[0], edges[:-1].T[is_bin], 1 / widths[is_bin]
    centre, scale, start, slope = (a.astype(np.float32) for a in (centre, scale, start, slope))
    return NetworkInputs(centre, scale, source, start, slope)
