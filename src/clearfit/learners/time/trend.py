"""The part of a score that follows time, as a table that runs on past the training rows."""

from dataclasses import dataclass

import numpy as np

from clearfit.errors import InputError


@dataclass(frozen=True, eq=False)
class Trend:
    """At the time `start + i·step` of `column`, a score is moved by `values[i]`.

    `errors[i]` is the standard error of that forecast, and 0 within the training rows, which end
    at `end`. Between entries both are interpolated, and outside the table they stay as at its
    ends. A row with no time counts as of the time `end`. Dates are in seconds since 1970.
    """

    column: str
    start: float
    step: float
    end: float
    values: np.ndarray
    errors: np.ndarray

    def __post_init__(self) -> None:
        if self.values.shape != self.errors.shape or len(self.values) < 2:
            raise InputError("The trend's values and errors do not match.")

    def at(self, times: np.ndarray) -> np.ndarray:
        return self._interpolated(self.values, times)

    def error_at(self, times: np.ndarray) -> np.ndarray:
        return self._interpolated(self.errors, times)

    def _interpolated(self, table: np.ndarray, times: np.ndarray) -> np.ndarray:
        places = (np.where(np.isnan(times), self.end, times) - self.start) / self.step
        places = places.clip(0, len(table) - 1)
        below = np.minimum(places.astype(np.intp), len(table) - 2)
        return table[below] + (places - below) * (table[below + 1] - table[below])
