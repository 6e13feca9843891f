"""Find the new values that lie further out than a column's training tail can explain."""

from dataclasses import dataclass, field

import numpy as np

from clearfit.tables.columns.dates import DAY
from clearfit.tables.encode.profile import FALSE_ALARMS, SAMPLE_ROWS, NumberProfile
from clearfit.tables.names import counted
from clearfit.tables.table import Table

# A value is far only from this many times the largest training distance from the median.
_NEAREST_FENCE = 3.0
# Dates are meant to run on past the training rows.
_FAR_DATES = 50 * 365 * DAY
_NINES = np.array([sign * (10**power - 1) for sign in (-1, 1) for power in range(2, 13)])
_ROWS_TO_NAME = 5


@dataclass
class Far:
    """The far values of the column at ``place``: the first one, and the first rows, from 1."""

    place: int
    example: float
    is_code: bool
    count: int = 0
    rows: list[int] = field(default_factory=list)

    def describe(self, profile: NumberProfile, total: int) -> str:
        first, *others = self.rows
        more = "".join(f", {row}" for row in others) + (", …" if self.count > _ROWS_TO_NAME else "")
        return (
            f"is far outside its training range ({profile.range(self.place)}) in {self.count:,} of "
            f"{counted(total, 'row')} ({'rows' if others else 'row'} {first}{more}), with values "
            f"such as {profile.spell(self.place, self.example)}"
        )


def far_values(
    profile: NumberProfile, chunk: Table, rows_before: int, found: dict[int, Far]
) -> None:
    """Add the chunk's far values to those ``found`` in the rows before it."""
    outside = profile.outside(_extremes(profile, chunk))
    if not np.count_nonzero(outside):
        return
    lowest, highest = _fences(profile, rows_before + chunk.rows)
    for place in np.flatnonzero(outside.any(axis=1)).tolist():
        values, low, high = (
            chunk[profile.columns[place]].values,
            profile.low[place],
            profile.high[place],
        )
        rows = np.flatnonzero((values < low) | (values > high))
        cells = values[rows]
        codes = _are_gap_codes(cells, low, high)
        far = np.flatnonzero(codes | (cells < lowest[place]) | (cells > highest[place]))
        if len(far):
            entry = found.setdefault(place, Far(place, cells[far[0]], codes[far[0]]))
            entry.count += len(far)
            entry.rows += (rows[far[: _ROWS_TO_NAME - len(entry.rows)]] + rows_before + 1).tolist()


def _extremes(profile: NumberProfile, chunk: Table) -> np.ndarray:
    """Some cells of each column, with its least and greatest among them."""
    if chunk.rows <= SAMPLE_ROWS:
        return chunk.numbers(profile.columns)
    columns = (chunk[name].values for name in profile.columns)
    return np.array([(np.fmin.reduce(values), np.fmax.reduce(values)) for values in columns])


def _fences(profile: NumberProfile, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The values that none of so many sound rows should pass.

    One value in n passes the furthest of n training values, and the share t^(-1/γ) of those go t
    times as far from the median.
    """
    odds = np.maximum(rows * len(profile.columns) / (FALSE_ALARMS * profile.count), 1)
    reach = np.abs(np.array([profile.low, profile.high]) - profile.median)
    # A side with no values of its own is given the other's reach.
    reach = np.maximum(np.where(reach > 0, reach, reach[::-1]), profile.spread)
    with np.errstate(over="ignore"):
        reach *= np.maximum(odds**profile.tails, _NEAREST_FENCE)
    reach = np.where(profile.is_date, profile.high - profile.low + _FAR_DATES, reach)
    return profile.median - reach[0], profile.median + reach[1]


def _are_gap_codes(cells: np.ndarray, low: float, high: float) -> np.ndarray:
    """Which values are all nines, and a whole range away or of a sign that training never had."""
    apart = (cells < 2 * low - high) | (cells > 2 * high - low) | ((cells < 0) & (low >= 0))
    return apart & np.isin(cells, _NINES)
