"""Dates in an ONNX graph, which has no operator for them: from text to seconds and to parts."""

import numpy as np

from clearfit.formats.onnx.graph import Tensor
from clearfit.tables.columns.dates import DAY
from clearfit.tables.encode.calendar import EPOCH_DAY, PARTS, days_before
from clearfit.tables.names import quoted

_MONTH, _DAY = "(0?[1-9]|1[0-2])", "(0?[1-9]|[12][0-9]|3[01])"
_DAYS = {
    "ymd": rf"\d{{4}}[-/.]{_MONTH}[-/.]{_DAY}",
    "dmy": rf"{_DAY}[-/.]{_MONTH}[-/.]\d{{4}}",
    "mdy": rf"{_MONTH}[-/.]{_DAY}[-/.]\d{{4}}",
}
_CLOCK = r"([ T]([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?"


def read_seconds(text: Tensor, column: str, order: str) -> Tensor:
    """Seconds since 1970, or NaN for "". Dates are year first, or in the training file's `order`.

    Other text stops the run, since a wrong date would give a wrong prediction.
    """
    orders = "|".join(_DAYS[name] for name in {"ymd": 0, order or "ymd": 0})
    is_spelled = text.matches(f"(({orders}){_CLOCK})?")
    day, clock = _pieces(_replaced(is_spelled.choose(text, "", object), "T", " ", 1), " ", 2)
    year, month, date = _numbers(_replaced(_replaced(day, "/", "-", 2), ".", "-", 2), "-", 3)
    is_gap = month.equals(0)
    if order in ("dmy", "mdy"):
        year_last = date > 31
        parts = (date, month, year) if order == "dmy" else (date, year, month)
        year, month, date = map(year_last.choose, parts, (year, month, date))
    midnight = _days(year, month, date) * DAY
    # The 31st of February would fall in March.
    exists = calendar_part(midnight, "month").equals(month - 1).op("Or", is_gap)
    zero = is_spelled.op("And", exists).required(
        f"Column {quoted(column)} needs dates like 2024-01-31 or 2024-01-31 18:30:00"
    )
    return is_gap.choose(np.nan, midnight + _clock_seconds(clock)) + zero


def calendar_part(seconds: Tensor, part: str) -> Tensor:
    return PARTS[part].code(seconds // PARTS[part].unit)


def _days(year: Tensor, month: Tensor, day: Tensor) -> Tensor:
    years, since_march = (month > 2).choose(year, year - 1), (month + 9) % 12
    return days_before(years) + (since_march * 153 + 2) // 5 + day - (1 + EPOCH_DAY)


def _clock_seconds(clock: Tensor) -> Tensor:
    clock, east = _pieces(_pieces(clock, "Z", 1)[0], "+", 2)
    clock, west = _pieces(clock, "-", 2)
    local, ahead, behind = (
        (hours * 60 + minutes) * 60 + seconds
        for hours, minutes, seconds in (_numbers(text, ":", 3) for text in (clock, east, west))
    )
    return local - ahead + behind


def _pieces(text: Tensor, separator: str, count: int) -> list[Tensor]:
    return text.split(count, delimiter=separator)[0]


def _replaced(text: Tensor, old: str, new: str, times: int) -> Tensor:
    joined, *rest = _pieces(text, old, times + 1)
    for piece in rest:
        joined = joined.then(new).then(piece)
    return joined


def _numbers(text: Tensor, separator: str, count: int) -> list[Tensor]:
    zero = text.like("0")
    return [zero.then(p).cast(np.float64) for p in _pieces(text, separator, count)]
