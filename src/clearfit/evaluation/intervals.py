"""Prediction intervals from held-out residuals (split conformal prediction)."""

import math
from dataclasses import dataclass

import numpy as np

from clearfit.errors import InputError

_MOST_KEPT = 2000


@dataclass
class ErrorSizes:
    """`sizes[i]` is the `ranks[i]`-th smallest absolute residual. The largest is always kept."""

    ranks: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, residuals: np.ndarray) -> "ErrorSizes":
        count = len(residuals)
        ranks = np.linspace(count, 1, min(count, _MOST_KEPT)).round().astype(np.int64)[::-1]
        return cls(ranks.copy(), np.sort(np.abs(residuals))[ranks - 1])

    def half_width(self, level: float) -> float:
        """The size that a new row's error stays within, with probability `level` or more."""
        if not 0 < level < 1:
            raise InputError(f"--interval must lie between 0 and 1, such as 0.9; got {level:g}.")
        count = int(self.ranks[-1])
        # A new error is equally likely to take any of count + 1 places among the known ones.
        rank = math.ceil(round(level * (count + 1), 9))
        if rank > count:
            most = math.floor(1000 * count / (count + 1)) / 1000
            raise InputError(
                f"This model was checked on {count:,} held-out rows, too few for an interval of "
                f"{level:g}. Ask for {most:g} or less, or fit on more rows."
            )
        return float(self.sizes[np.searchsorted(self.ranks, rank)])
