"""How time runs in a table: its span, its step, its season, and how far ahead to look."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from clearfit.evaluation.rows import Rows
from clearfit.tables.columns.dates import DAY

YEAR = 365.2425 * DAY
_SHORTEST_MONTH = 28 * DAY
_FIRST_YEAR, _LAST_YEAR = 1700, 2100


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


def repeating_time(rows: Rows, column: str, others: Iterable[str]) -> list[str]:
    """Those of the `others` that only count the years of the time `column`, or its steps.

    Their next values are new to a model, so whatever it has learned through them is lost.
    """
    rows, time = rows.take(np.flatnonzero(~rows.table[column].gaps[rows.index])), rows.table[column]
    times = time.at(rows.index)
    years = np.floor(_months(times) / 12 if time.kind == "date" else times)
    counts = [years, np.unique(times, return_inverse=True)[1]]

    def is_linear_in(count: np.ndarray, values: np.ndarray) -> bool:
        first, last = count.argmin(), count.argmax()
        # With two values, it is the flag of a change that lasts.
        if count[last] - count[first] < 2 or values[first] == values[last]:
            return False
        slope = (values[last] - values[first]) / (count[last] - count[first])
        return np.array_equal(values, values[first] + slope * (count - count[first]))

    return [
        name
        for name in others
        if name != column
        and rows.table[name].kind == "number"
        and any(is_linear_in(count, rows.table[name].at(rows.index)) for count in counts)
    ]


def _months(seconds: np.ndarray) -> np.ndarray:
    """Since 1970, with the share of the month that has passed."""
    month = np.nan_to_num(seconds).astype("M8[s]").astype("M8[M]")
    start, end = (m.astype("M8[s]").astype(np.float64) for m in (month, month + 1))
    return month.astype(np.float64) + (seconds - start) / (end - start)
