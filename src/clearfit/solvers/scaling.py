"""The shift and scale of the columns under which gradient steps work well."""

import numpy as np

from clearfit.solvers.moments import Moments


def centre_and_spread(
    moments: Moments, fit_intercept: bool, is_sparse: bool
) -> tuple[np.ndarray, np.ndarray]:
    """What to take off each column, and its mean square then; 0 if the column tells nothing."""
    mean, variance = moments.mean, moments.squares * (moments.varies / moments.weight)
    if fit_intercept and not is_sparse:
        return mean, variance
    # A sparse column is only shifted if it is far from zero, and then it is mostly filled.
    centre = mean * (mean * mean > variance) * fit_intercept
    return centre, variance + (mean - centre) ** 2
