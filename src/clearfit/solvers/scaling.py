"""The shift and scale of the columns under which gradient steps work well."""

import numpy as np

from clearfit.kernels.linear.gather import shifted_rows
from clearfit.solvers.design import Matrix
from clearfit.solvers.moments import Moments


def centre_and_spread(
    moments: Moments, fit_intercept: bool, is_sparse: bool
) -> tuple[np.ndarray, np.ndarray]:
    """What to take off each column, and its mean square then; 0 if the column tells nothing."""
    mean, variance = moments.mean, moments.squares * (moments.varies / moments.weight)
    if fit_intercept and not is_sparse:
        return mean, variance
    # A sparse column is only shifted if it is far from zero, and then it is mostly filled.
    centre, spread = np.zeros(len(mean)), mean * mean
    far = np.flatnonzero((spread > variance) & fit_intercept)
    centre[far], spread[far] = mean[far], 0.0
    spread += variance
    return centre, spread


def centred(X: Matrix, centre: np.ndarray) -> Matrix:
    """A sparse matrix less `centre`, which is 0 for all but its well-filled columns.

    An array is given back as it is, since the kernels centre it as they go.
    """
    if isinstance(X, np.ndarray) or not centre.any():
        return X
    return shifted_rows(X.tocsr(), centre)
