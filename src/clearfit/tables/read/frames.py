"""Data frames, whose columns already have types."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables.columns.cells import (
    GAP_WORDS,
    Block,
    Places,
    Source,
    duration_seconds,
    without_gap_words,
)
from clearfit.tables.limits import MAX_COLUMNS, require_within
from clearfit.tables.names import match_names
from clearfit.tables.read.forks import require_threads, threads_are_lost
from clearfit.tables.read.layout import unique_names

if TYPE_CHECKING:
    import narwhals as nw

# pandas counts its periods from 1970, in steps of this many of these NumPy units.
_PERIODS = {
    "Y": (1, "Y"),
    "A": (1, "Y"),
    "Q": (3, "M"),
    "M": (1, "M"),
    "W": (7, "D"),
    "D": (1, "D"),
}
_PERIODS |= {"h": (1, "h"), "min": (1, "m"), "s": (1, "s")}
# How the gaps of NumPy, pandas and Decimal print.
_GAP_OBJECTS = {"nan", "NaN", "NaT", "<NA>"}


def open_frame(data: object) -> Source:
    """A frame of any library that Narwhals knows, a dict of columns, or a list of dicts."""
    stored, column_at = _columns_of(data)
    names = column_names(stored, "the frame")
    index = _index_of_dates(data, names)

    def blocks(wanted: list[str], plain: Mapping[str, str]) -> Iterator[Block]:
        position = {name: place for place, name in enumerate(names)}
        columns = (index[name] if name in index else column_at(position[name]) for name in wanted)
        yield typed_block([cells.alias(n) for cells, n in zip(columns, wanted, strict=True)])

    return Source("The frame", [*names, *index], blocks, index=tuple(index), typed=True)


def _index_of_dates(data: object, names: list[str]) -> dict[str, pl.Series]:
    """pandas keeps the times of a time series in its index, and the split must know of them."""
    index: Any = getattr(data, "index", None)
    for level in (index.get_level_values(n) for n in range(getattr(index, "nlevels", 0))):
        times = level.to_timestamp() if level.inferred_type == "period" else level
        if times.dtype.kind == "M" or times.inferred_type in ("date", "datetime"):
            (name,) = unique_names([str(level.name or "index")], "the frame")
            if not match_names([name], names):
                return {name: _columns_of(times.to_frame(index=False, name=name))[1](0)}
    return {}


def column_names(stored: Sequence[object], place: str) -> list[str]:
    require_within(len(stored), MAX_COLUMNS, "columns", "")
    if not stored:
        raise InputError("The table is empty: it has no columns.")
    return unique_names([str(name) for name in stored], place)


def _columns_of(data: Any) -> tuple[Sequence[object], Callable[[int], pl.Series]]:
    if isinstance(data, list) and all(isinstance(row, Mapping) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        data = {key: [row.get(key) for row in data] for key in keys}
    if isinstance(data, Mapping):
        columns = [list(cells) if _is_column(cells) else [cells] for cells in data.values()]
        if len(set(map(len, columns))) > 1:
            raise InputError("The columns differ in length.")
        return list(data), lambda position: _from_objects(columns[position])
    if isinstance(data, pl.DataFrame):
        return data.columns, data.to_series
    import narwhals as nw  # spared on the way from a file to its predictions

    try:
        frame = nw.from_native(data)
    except nw.exceptions.DuplicateError:
        unique_names([str(name) for name in data.columns], "the frame")
        raise
    except TypeError:
        raise InputError(
            f"A table is a path or a data frame with named columns, not {type(data).__name__}."
        ) from None
    if isinstance(frame, nw.LazyFrame):
        require_threads()
    eager = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    stored = eager.columns
    return stored, lambda position: _from_narwhals(eager.get_column(stored[position]))


def _is_column(cells: object) -> bool:
    return (
        isinstance(cells, Iterable) and not isinstance(cells, str) and getattr(cells, "ndim", 1) > 0
    )


def _from_narwhals(cells: "nw.Series[Any]") -> pl.Series:
    if getattr(cells.dtype, "time_zone", None):
        cells = cells.dt.convert_time_zone("UTC")  # Polars knows no zone such as +05:30
    # These fail for mixed objects, and for a type that Polars takes only through PyArrow.
    with suppress(ImportError, NotImplementedError, OverflowError, TypeError, ValueError):
        if not isinstance((converted := cells.to_polars()).dtype, pl.BaseExtension):
            return converted
    gaps = cells.is_null().to_list()
    return _from_objects([None if g else c for c, g in zip(cells.to_list(), gaps, strict=True)])


def _from_objects(cells: list[object]) -> pl.Series:
    if all(cell is None or _is_exact_float(cell) for cell in cells):
        return pl.Series(cells, dtype=pl.Float64, strict=False)
    require_threads()
    texts = (None if cell is None else str(cell) for cell in cells)
    pairs = zip(cells, texts, strict=True)
    column = pl.Series(
        [None if t in _GAP_OBJECTS and not isinstance(c, str) else t for c, t in pairs],
        dtype=pl.String,
    )
    if any(isinstance(c, str) and c.strip().lower() not in GAP_WORDS for c in cells):
        return column
    # As text, the number 1.125 would be 1125 to a model that was trained on decimal commas.
    filled = without_gap_words(column)
    numbers = filled.cast(pl.Float64, strict=False)
    has_points = filled.str.contains(".", literal=True).any()
    return numbers if has_points and numbers.count() == filled.count() else column


def _is_exact_float(cell: object) -> bool:
    return type(cell) in (float, np.float64) or (type(cell) is int and abs(cell) <= 2**53)


def typed_block(columns: list[pl.Series], start: int = 0, last: bool = True) -> Block:
    # Plain numbers pass through without Polars' threads, so a forked child can predict from them.
    if not threads_are_lost() or not all(c.dtype.is_numeric() for c in columns):
        require_threads()
    frame = pl.DataFrame([_simple(cells) for cells in columns])
    return Block(frame, Places("row", start + 1 + np.arange(frame.height)), last=last)


def _simple(cells: pl.Series) -> pl.Series:
    """The column as numbers, dates, booleans or text."""
    dtype = cells.dtype
    if getattr(dtype, "time_zone", None):
        return cells.dt.convert_time_zone("UTC")
    if isinstance(dtype, pl.BaseExtension) and dtype.ext_name() == "pandas.period":
        return _period_starts(cells, json.loads(dtype.ext_metadata() or "{}").get("freq", ""))
    if dtype == pl.Duration:
        return duration_seconds(cells)
    if dtype in (pl.Decimal, pl.Int128, pl.UInt128):
        # Databases store ids as wide whole numbers, whose last digits a float would lose.
        return cells.cast(pl.Float64 if getattr(dtype, "scale", 0) else pl.String)
    if dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.Boolean, pl.String):
        return cells
    if isinstance(dtype, pl.Categorical | pl.Enum | pl.Null):
        return cells.cast(pl.String)
    if dtype == pl.Object:
        return _from_objects(cells.to_list()).alias(cells.name)
    raise InputError(
        f"Column {cells.name!r} holds {dtype.base_type()} values, which are neither numbers, "
        "dates nor text. Leave it out with --drop."
    )


def _period_starts(cells: pl.Series, frequency: str) -> pl.Series:
    """The first moment of each of pandas' periods."""
    counts, (unit, _, anchor) = cells.to_physical(), frequency.lstrip("0123456789").partition("-")
    if unit not in _PERIODS:
        return counts
    size, step = _PERIODS[unit]
    steps = counts.fill_null(0).to_numpy() * size
    if unit == "W":
        # Week 0 of those that end on Sundays starts on 22 December 1969, which is day -10.
        steps += "SUNMONTUEWEDTHUFRISAT".find(anchor or "SUN") // 3 - 10
    elif anchor:
        # A fiscal year has the number of the year in which it ends.
        month = "JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC".find(anchor) // 3
        steps, step = steps * (1 if unit == "Q" else 12) + month - 11, "M"
    starts = pl.Series(cells.name, steps.astype(f"datetime64[{step}]").astype("datetime64[us]"))
    return starts.set(counts.is_null(), None)
