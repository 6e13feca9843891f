"""The encoded rows that a linear model is fitted to."""

from typing import Any, NamedTuple

import numpy as np

from clearfit.solvers.moments import Moments
from clearfit.tables import Encoder
from clearfit.tables.encode.moments import encoded_moments
from clearfit.workflow.job import Rows

# A larger matrix is held in float32, which still has seven digits for a standardised column.
_MOST_FLOAT64_CELLS = 2**24
_FEWEST_CELLS_TO_CONDENSE = 2**20


class Sample(NamedTuple):
    """Encoded rows that stand for `rows` rows of the table, each for an equal share of them."""

    X: Any  # an array, or for a table on disk a design
    y: np.ndarray
    rows: int

    @property
    def weights(self) -> dict[str, Any]:
        """The keyword that tells a fit how much each row stands for."""
        if self.rows == len(self.y):
            return {}
        return {"sample_weight": np.full(len(self.y), self.rows / len(self.y))}


def encode_sample(rows: Rows, y: np.ndarray, encoder: Encoder, least_squares: bool) -> Sample:
    """For least squares a tall table is condensed, and its matrix is never built."""
    cells = len(rows) * encoder.width
    if least_squares and len(rows) > 20 * encoder.width and cells > _FEWEST_CELLS_TO_CONDENSE:
        return condensed(encoded_moments(encoder, rows.table, y, rows.index))
    dtype = np.float64 if cells <= _MOST_FLOAT64_CELLS else np.float32
    return Sample(rows.encode(encoder, dtype), y, len(rows))


def condensed(moments: Moments) -> Sample:
    """A few made-up rows with the means and covariances of the real ones.

    Least squares sees nothing else of its rows, so every such fit comes out the same. The rows
    lie in pairs on the principal axes, one on each side of the mean.
    """
    scatter = np.block(
        [[moments.gram, moments.cross.T], [moments.cross, moments.target_squares[None]]]
    )
    covariance = scatter / moments.weight
    units = np.sqrt(np.maximum(covariance.diagonal(), 0))
    divisors = np.where(units > 0, units, 1.0)
    variances, axes = np.linalg.eigh(covariance / np.outer(divisors, divisors))
    # An axis with no spread but rounding must stay flat, or a weak penalty would fit along it.
    variances[variances < len(units) * np.finfo(float).eps * variances[-1]] = 0.0
    offsets = (axes * np.sqrt(variances * len(units))).T * units
    both = np.append(moments.mean, moments.target_mean) + np.vstack([offsets, -offsets])
    return Sample(np.ascontiguousarray(both[:, :-1]), both[:, -1].copy(), round(moments.weight))
