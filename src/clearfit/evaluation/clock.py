"""How time runs in a table: its span, its step, its season, and how far ahead to look."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from clearfit.evaluation.rows import Rows

DAY = 86_400.0
YEAR = 365.2425 * DAY
_SHORTEST_MONTH = 28 * DAY
_FIRST_YEAR, _LAST_YEAR = 1700, 2100
_ROWS_IN_STEP = 2000
# A few slips in a column of years leave it this close to its own sorted values.
_IN_STEP = 0.99


@dataclass(frozen=True)
class Clock:
    """In the units of `column`: the rows `span` the time up to `end`, usually a `step` apart.

    `year` is None where the column is no date, and no year with a fraction, as in 2024.25.
    """

    column: str
    end: float
    span: float
    step: float
    year: float | None

    @classmethod
    def of(cls, rows: Rows, column: str) -> "Clock":
        times = np.unique(rows.table[column].values[rows.index]).astype(np.float64)
        times = times[~np.isnan(times)]
        if len(times) < 2:
            return cls(column, float(times.sum()), 1.0, 1.0, None)
        is_year = times[0] >= 1000 and times[-1] < 3000 and (times % 1).any()
        year = YEAR if rows.table[column].kind == "date" else 1.0 if is_year else None
        step = float(np.median(np.diff(times)))
        return cls(column, float(times[-1]), float(np.ptp(times)), step, year)

    @property
    def horizon(self) -> float:
        """How far ahead a user will look: a year, or a quarter of a short or coarse table."""
        if self.year is None:
            return self.span / 8
        return min(max(self.year, 3 * self.step), self.span / 4)

    @property
    def is_finer_than_a_year(self) -> bool:
        return self.year is not None and self.step < self.year / 1.5

    @property
    def period(self) -> float | None:
        """The season's length in horizons."""
        return self.year and self.year / self.horizon

    def times(self, rows: Rows) -> np.ndarray:
        return rows.table[self.column].values[rows.index]

    def horizons(self, times: np.ndarray) -> np.ndarray:
        """Times in horizons since the end. Where a step is months, they count as equally long."""
        if self.year == YEAR and self.step >= _SHORTEST_MONTH:
            return (_months(times) - _months(np.array(self.end))) * (YEAR / 12 / self.horizon)
        return (times - self.end) / self.horizon


def are_fractional_years(values: np.ndarray) -> bool:
    """Whether numbers are quarters, months, weeks or days written as years, such as 2024.25."""
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    if not _FIRST_YEAR <= low < high < _LAST_YEAR:
        return False
    steps = np.diff(np.unique(values[~np.isnan(values)]))
    return any(np.mean(np.abs(steps * count - 1) < 0.1) > 0.9 for count in (4, 12, 52, 365))


def in_step(rows: Rows, column: str, numbers: Iterable[str]) -> list[str]:
    """Those of the `numbers` that only rise or only fall with time, as a year or a counter does."""
    rows = rows.sample(_ROWS_IN_STEP, seed=0)
    times, found = rows.table[column].at(rows.index), []
    for name in numbers:
        values = rows.table[name].at(rows.index)
        known = np.isfinite(times) & np.isfinite(values)
        values = values[known][np.argsort(times[known], kind="stable")]
        if name != column and len(values) and np.ptp(values):
            values = (values - values.mean()) / np.ptp(values)
            rising = np.sort(values)
            if max(values @ rising, values @ rising[::-1]) > _IN_STEP * (values @ values):
                found.append(name)
    return found


def _months(seconds: np.ndarray) -> np.ndarray:
    """Since 1970, with the share of the month that has passed."""
    month = np.nan_to_num(seconds).astype("M8[s]").astype("M8[M]")
    start, end = (m.astype("M8[s]").astype(np.float64) for m in (month, month + 1))
    return month.astype(np.float64) + (seconds - start) / (end - start)
