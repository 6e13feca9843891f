"""Dates and times in the usual spellings, as seconds since 1970 in UTC."""

from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables.columns.cells import Places, distinct_codes, evaluate, without_gap_words
from clearfit.tables.columns.levels import as_text

DAY = 86_400.0
# A spreadsheet counts days, and these are its numbers for 1950 to 2049.
SERIAL_DAYS = (18_264, 54_789)
_SERIAL_OF_1970 = 25_569
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_CLOCK = (
    r"(?:^|t|,? +)(?<hour>[01]?[0-9]|2[0-3]):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:\.[0-9]+)?))? ?(?<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?<sign>[+-])(?<hours>[0-9]{2}):?(?<minutes>[0-9]{2})?)?$"
)
_TIME = r"\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?"
_SHORT_YEAR = r"^\D*\d\d?[-/. ]+(?:\d\d?|\p{L}+)[-/., ]+\d\d(?:\D|$)|^\D+\d\d?,? \d\d(?:[ ,]|$)"
# Two-digit years that come this close to both ends of their century run across its edge.
_YEARS_APART = 5
_ISO_SHAPES = {
    r"^\d{4}-\d\d-\d\d$": "%Y-%m-%d",
    r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$": "%Y-%m-%d %H:%M:%S",
    r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d$": "%Y-%m-%dT%H:%M:%S",
}
# Matched after every separator has become a dash.
_CLEAR_SHAPES = {
    r"^\d{4}-\d\d?-\d\d?$": "%Y-%m-%d",
    r"^((19|20)\d{6}|99991231)$": "%Y%m%d",
    rf"^\d\d?-{_MONTH}-\d{{4}}$": "%d-%b-%Y",
    rf"^{_MONTH}-\d\d?-\d{{4}}$": "%b-%d-%Y",
    rf"^\d{{4}}-{_MONTH}-\d\d?$": "%Y-%b-%d",
}
_MONTH_SHAPES = {
    r"^(19|20)\d\d-\d\d$": "%Y-%m",
    r"^\d\d?-(19|20)\d\d$": "%m-%Y",
    rf"^{_MONTH}-\d{{4}}$": "%b-%Y",
}
_ORDERS = {"dmy": "%d-%m-%Y", "mdy": "%m-%d-%Y"}
_MAYBE_DATE = rf"(?i)^[a-z, ]*(?:\d{{1,4}}[-/.: ]+\w|\d+(?:st|nd|rd|th) |{_MONTH}\w*[-/. ]+\d)"


class Dates(NamedTuple):
    """Seconds with NaN for gaps, and what was found on the way."""

    values: np.ndarray
    unread: np.ndarray
    spelling: str  # the order or pattern used
    doubtful_row: int | None = None  # another order of day, month and year fits as well


def may_hold_dates(sample: pl.Series, pattern: str | None) -> bool:
    """A quick test on a few cells, which spares most text the real reading."""
    likely = sample.str.contains(_MAYBE_DATE)
    if pattern:
        likely |= _by_pattern(sample, pattern).is_not_null()
    return 2 * likely.sum() > len(sample)


def read_dates(
    cells: pl.Series, spelling: str = "", insist: bool = False, serial_shift: int = 0
) -> Dates:
    """Read dates. ``spelling`` settles day or month first: always with ``insist``, and otherwise
    only where the cells do not. ``serial_shift`` is added to a spreadsheet's serial numbers."""
    if cells.dtype.is_temporal():
        return Dates(_seconds(cells).to_numpy(), np.empty(0, np.intp), spelling)
    cells = as_text(cells)
    if "%" not in spelling and (seconds := _iso(cells)) is not None:
        return Dates(seconds.to_numpy(), np.empty(0, np.intp), spelling)
    distinct, codes = distinct_codes(cells)
    text = without_gap_words(distinct)
    seconds, spelling, doubtful = _read_distinct(text, spelling, insist, serial_shift)
    unread = np.append((seconds.is_null() & text.is_not_null()).to_numpy(), False)
    doubtful_row = None if doubtful is None else int(np.argmax(codes == doubtful))
    values = np.append(seconds.to_numpy(), np.nan)[codes]
    return Dates(values, np.flatnonzero(unread[codes]), spelling, doubtful_row)


def repeated_iso_dates(cells: pl.Series) -> np.ndarray | None:
    """The seconds of coded cells that are all ISO dates, each distinct one being read once."""
    distinct, codes = distinct_codes(cells)
    seconds = _iso(distinct)
    return None if seconds is None else np.append(seconds.to_numpy(), np.nan)[codes]


def require_clear_order(dates: Dates, cells: pl.Series, places: Places) -> None:
    """Refuse to guess the order of day, month and year."""
    if dates.doubtful_row is not None:
        raise InputError(
            f"{places.point_at(cells, dates.doubtful_row)}, and no date there shows whether the "
            "day, the month or the year comes first. Say which with --date-format and %d/%m/%Y, "
            "%m/%d/%Y or %y/%m/%d."
        )


def find_first_year(cells: pl.Series, seconds: np.ndarray, are_births: bool) -> int:
    """Where the century of a column's two-digit years starts, or 0 if they are right as read.

    Births lie in the past. Other years are kept together: 30 to 99 is one run, and not 1950 to
    1999 with 2030 to 2049.
    """
    years = np.unique(_years(seconds[_has_short_year(cells) & ~np.isnan(seconds)]))
    if not len(years):
        return 0
    if are_births:
        return date.today().year - 99
    steps, across = np.diff(years), years[0] + 100 - years[-1]
    if across > _YEARS_APART or steps.max() <= 2 * _YEARS_APART:
        return 0
    start = years[steps.argmax() + 1]
    # The run starts in the past, and half of the free years are left before it.
    return int(start - 100 * (start > date.today().year) - steps.max() // 2)


def in_century(cells: pl.Series, seconds: np.ndarray, first_year: int) -> np.ndarray:
    """Move the dates whose year has two digits into the century from ``first_year``, unless 0."""
    if not first_year:
        return seconds
    rows = np.flatnonzero(_has_short_year(cells) & ~np.isnan(seconds))
    months = seconds[rows].astype("datetime64[s]").astype("datetime64[M]")
    moved = months - (_years(seconds[rows]) - first_year) // 100 * 1200
    seconds = seconds.copy()
    seconds[rows] += (moved.astype("datetime64[s]") - months).astype(float)
    return seconds


def _has_short_year(cells: pl.Series) -> np.ndarray:
    if cells.dtype != pl.String:
        return np.zeros(len(cells), bool)
    return cells.str.contains(_SHORT_YEAR).fill_null(False).to_numpy()


def _years(seconds: np.ndarray) -> np.ndarray:
    return seconds.astype("datetime64[s]").astype("datetime64[Y]").astype(int) + 1970


def order_of(spelling: str) -> str:
    """Whether a spelling puts the day first ("dmy"), the month ("mdy"), or a short year ("ymd").

    It is "" where the dates need no such word.
    """
    if "%" not in spelling:
        return spelling
    day, month = (spelling.replace("%-", "%").find(part) for part in ("%d", "%m"))
    if min(day, month) < 0 or spelling.startswith("%Y"):
        return ""
    if spelling.startswith("%y"):
        return "ymd"
    return "dmy" if day < month else "mdy"


def _seconds(stamps: pl.Series) -> pl.Series:
    if stamps.dtype == pl.Time:
        return stamps.to_physical() / 1e9
    return stamps.dt.epoch("us") / 1e6


def _iso(cells: pl.Series) -> pl.Series | None:
    """The common case, read without the search for a spelling."""
    first = cells.drop_nulls().head(1)
    for shape, pattern in _ISO_SHAPES.items():
        if first.str.contains(shape).all():
            seconds = _by_pattern(cells, pattern)
            if seconds.null_count() == cells.null_count() and cells.str.contains(shape).all():
                return seconds
    return None


def _by_pattern(text: pl.Series, pattern: str) -> pl.Series:
    try:
        return _seconds(text.str.to_datetime(pattern, strict=False, time_unit="us"))
    except pl.exceptions.PolarsError:
        raise InputError(
            f"--date-format {pattern!r} is not a usable pattern. One that is: %d/%m/%Y %H:%M."
        ) from None


def _read_distinct(
    text: pl.Series, spelling: str, insist: bool, serial_shift: int
) -> tuple[pl.Series, str, int | None]:
    order = order_of(spelling)
    if "%" in spelling:
        # %Y would take the 20 of 1/2/20 for the year 20.
        exact = _by_pattern(text, spelling)
        exact = evaluate(exact, pl.when(pl.first() > -900 * 365 * DAY).then(pl.first()))
        if exact.null_count() == text.null_count():
            return exact, spelling, None
    clear, by_order = _readings(text)
    read = {name: by_order[name].count() for name in _ORDERS}
    doubtful = None
    if read["dmy"] != read["mdy"] and not (order and insist):
        order = max(read, key=read.__getitem__)
    elif not order:
        differing = (by_order["dmy"] != by_order["mdy"]).arg_true()
        doubtful = differing[0] if len(differing) else None
    if not spelling and doubtful is None:
        doubtful = _likely_year_first(by_order[order or "dmy"], by_order["ymd"])
    seconds = clear.fill_null(by_order[order or "dmy"])
    if "%" in spelling:
        return (
            exact.fill_null(seconds),
            spelling,
            None if doubtful is None or exact[doubtful] else doubtful,
        )
    return seconds.fill_null(_serial_seconds(text, serial_shift)), order, doubtful


def _likely_year_first(year_last: pl.Series, year_first: pl.Series) -> int | None:
    """A date to ask about, if the likes of 24/01/13 lie much closer together read year first."""
    is_read = year_last.is_not_null()
    if not is_read.any() or year_first.filter(is_read).has_nulls():
        return None
    last, first = (np.ptp(dates.filter(is_read).to_numpy()) for dates in (year_last, year_first))
    return is_read.arg_max() if last > 2 * first else None


def _serial_seconds(text: pl.Series, shift: int) -> pl.Series:
    """Dates that a spreadsheet saved without their format."""
    days = pl.first().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False) + shift
    seconds = ((days - _SERIAL_OF_1970) * DAY).round()
    return evaluate(text, pl.when(days.is_between(*SERIAL_DAYS)).then(seconds))


def _readings(text: pl.Series) -> tuple[pl.Series, dict[str, pl.Series]]:
    """The dates that have one reading, and the others under each order."""
    text = (
        text.str.normalize("NFKC")
        .str.to_lowercase()
        # Timetables add the day, with no year, to a time that falls after midnight.
        .str.replace(rf"^({_TIME}),? +(?:\d\d? {_MONTH}[a-z]*|{_MONTH}[a-z]* \d\d?)$", "$1")
        .str.replace(rf"^({_TIME}),? +(\w+[-/. ]\w+[-/., ]+\d+)$", "$2 $1")
    )
    day = (
        text.str.replace(_CLOCK, "")
        .str.replace(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +", "")
        .str.replace(r"(\d)(?:st|nd|rd|th)\b", "$1")
        .str.replace(rf"({_MONTH})[a-z]*", "$1")
        # One-digit parts with points or dashes and a short year are versions or scores: 1.2.10.
        .str.replace(r"^(?:\d[.-]\d\d?|\d\d[.-]\d)[.-]\d\d$", "?")
        .str.replace_all(r"[-/., ]+", "-")
        # A short year is from 1950 to 2049.
        .str.replace(r"^(\d\d?-\w+)-([0-4]\d)$", "$1-20$2")
        .str.replace(r"^(\d\d?-\w+)-([5-9]\d)$", "$1-19$2")
    )
    clock = _clock_seconds(text)
    days, codes = distinct_codes(day)
    rows = pl.Series(codes).replace(-1, None)
    clear = _by_shapes(days, _CLEAR_SHAPES)
    months = _by_shapes(days, _MONTH_SHAPES, complete=("-1", "-%d"))
    time_alone = evaluate(days, pl.when(pl.first() == "").then(0.0))
    by_order = {
        order: _by_shapes(days, {r"^\d\d?-\d\d?-\d{4}$": pattern}).gather(rows) + clock
        for order, pattern in _ORDERS.items()
    }
    # Years have been widened by now, so the day of 24/01/13 has become 2013.
    turned = days.str.replace(r"^(\d\d)-(\d\d)-20(\d\d)$", "20$1-$2-$3")
    is_short = text.str.contains(r"^\d\d\D\d\d\D\d\d(?:\D|$)")
    by_order["ymd"] = (_by_shapes(turned, _CLEAR_SHAPES).gather(rows) + clock).set(~is_short, None)
    return clear.fill_null(months).fill_null(time_alone).gather(rows) + clock, by_order


def _by_shapes(
    days: pl.Series, shapes: dict[str, str], complete: tuple[str, str] = ("", "")
) -> pl.Series:
    day = pl.first()
    readings = [
        pl.when(day.str.contains(shape))
        .then(day + complete[0])
        .str.to_date(pattern + complete[1], strict=False)
        for shape, pattern in shapes.items()
    ]
    return _seconds(evaluate(days, pl.coalesce(readings)))


def _clock_seconds(text: pl.Series) -> pl.Series:
    """The time of day, less its offset from UTC; 0 for a date alone."""
    hour, minute, second, hours, minutes = (
        pl.col(name).cast(pl.Float64).fill_null(0)
        for name in ("hour", "minute", "second", "hours", "minutes")
    )
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    offset = (60 * hours + minutes) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    parts = text.str.extract_groups(_CLOCK).struct.unnest()
    return parts.select(60 * (60 * hour + minute - offset) + second).to_series()
