"""The cycles of a date that can serve as categories."""

import calendar
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, Protocol, Self, TypeVar

import numpy as np

from clearfit.tables.columns.dates import DAY

# The calendar repeats after 400 years, weekdays and all.
_ERA_DAYS = 146_097
# Years are counted from March, which puts the leap day last. This is 1970-01-01 on that count.
EPOCH_DAY = 719_468
_MONTHS, _WEEKDAYS = list(calendar.month_abbr)[1:], list(calendar.day_abbr)
_ORDINALS = ["1st", "2nd", "3rd", "4th", "5th"]


class _Whole(Protocol):
    """Whole numbers, in a NumPy array or in an ONNX graph."""

    def __add__(self, other: Self | int, /) -> Self: ...
    def __sub__(self, other: Self | int, /) -> Self: ...
    def __mul__(self, other: Self | int, /) -> Self: ...
    def __floordiv__(self, other: int, /) -> Self: ...
    def __mod__(self, other: int, /) -> Self: ...


Whole = TypeVar("Whole", bound=_Whole)


def days_before(years: Whole) -> Whole:
    return years * 365 + years // 4 - years // 100 + years // 400


def month_and_day(days: Whole) -> tuple[Whole, Whole]:
    """Both from 0, for days since 1970, by Hinnant's civil_from_days."""
    in_era = (days + EPOCH_DAY) % _ERA_DAYS
    years = (in_era - in_era // 1460 + in_era // 36_524 - in_era // 146_096) // 365
    since_march = in_era - days_before(years)
    months = (since_march * 5 + 2) // 153
    return (months + 2) % 12, since_march - (months * 153 + 2) // 5


def _weekday(days: Whole) -> Whole:
    return (days + 3) % 7


def _day_of_year(days: Whole) -> Whole:
    month, day = month_and_day(days)
    return month * 31 + day


def _weekday_of_month(days: Whole) -> Whole:
    month, day = month_and_day(days)
    return month * 35 + day // 7 * 7 + _weekday(days)


def _last_weekday(days: Whole) -> Whole:
    month = month_and_day(days)[0]
    is_last = (month_and_day(days + 7)[0] - month) % 12
    return (month * 7 + _weekday(days) + 1) * is_last - 1


class Part(NamedTuple):
    """``code`` turns whole ``unit``s of seconds since 1970 into a place in ``labels``, or -1.

    It repeats after ``period`` units.
    """

    unit: float
    period: int
    code: Callable[[Whole], Whole]
    labels: list[str]


PARTS = {
    "month": Part(DAY, _ERA_DAYS, lambda days: month_and_day(days)[0], _MONTHS),
    "weekday": Part(DAY, 7, _weekday, _WEEKDAYS),
    "hour": Part(3600, 24, lambda hours: hours % 24, [str(hour) for hour in range(24)]),
    # Holidays: Dec 25, the 4th Thu of Nov, the last Mon of May.
    "day": Part(
        DAY, _ERA_DAYS, _day_of_year, [f"{m} {day}" for m in _MONTHS for day in range(1, 32)]
    ),
    "weekday of month": Part(
        DAY,
        _ERA_DAYS,
        _weekday_of_month,
        [f"{nth} {day} of {m}" for m in _MONTHS for nth in _ORDINALS for day in _WEEKDAYS],
    ),
    "last weekday": Part(
        DAY, _ERA_DAYS, _last_weekday, [f"{day} of {m}" for m in _MONTHS for day in _WEEKDAYS]
    ),
}


def part_codes(seconds: np.ndarray, name: str) -> np.ndarray:
    """Each date's place in the part's labels, or -1; for a gap, one past the last."""
    unit, period, _, _ = PARTS[name]
    units = np.floor(seconds / unit)
    units -= period * np.floor(units / period)  # several times faster than %
    return _cycle(name).take(np.fmin(units, period).astype(np.intp))


@cache
def _cycle(name: str) -> np.ndarray:
    _, period, code, labels = PARTS[name]
    return np.append(code(np.arange(period, dtype=np.int32)), len(labels))
