"""Values that stand for gaps: those that the user names, and the likes of -999 and 9999-12-31."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables.columns.cells import evaluate
from clearfit.tables.columns.dates import DAY
from clearfit.tables.columns.levels import as_text
from clearfit.tables.names import counted, names_a_key, quoted
from clearfit.tables.options import ReadOptions
from clearfit.tables.table import Column, ColumnFormat, spell_date, spell_number

# Surveys use 97 and 98, or 777 and 888, for further kinds of gap beside 99 or 999.
_NINES = re.compile(r"-9|-?(?:9+[6-9](?:\.9+)?|7{3,}|8{3,})|-(?:77|88)|99991231")
# The likes of -200. Not -100, which is a whole loss in percent.
_ROUND_NEGATIVE = re.compile(r"-(?:[2-9]00+|1000+)")
# Where databases and spreadsheets put "never" and "not yet".
_CODE_DAYS = {"1753-01-01", "1800-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1970-01-01"}
_CODE_DAYS |= {"2099-01-01", "2099-12-31", "2100-01-01", "2199-12-31", "2262-04-11"}
_REAL_DATES = tuple(np.array(["0002", "2900"], "datetime64[s]").astype(float))
# A code lies this many times the range of the other values away from them. A cap lies nearer:
# the census caps capital gains at 99999, which is 1.4 ranges above the next value.
_RANGES_AWAY = 3
_MOST_CODES = 4  # at each end of a column
_FEWEST_REPEATS = 3
_MANY_VALUES = 12
_SAMPLE = 5_000


def without_named_gaps(cells: pl.Series, codes: Sequence[str]) -> pl.Series:
    """The cells with null for each of the codes, as a text or as the number that it spells."""
    if not codes:
        return cells
    cell, numbers = pl.first(), list(_numbers_among(codes))
    if cells.dtype.is_numeric():
        # A float32 cell holds the float32 nearest to its code.
        dtype = cells.dtype if cells.dtype.is_float() else pl.Float64
        is_code = cells.cast(dtype).is_in(pl.Series(numbers, dtype=dtype).implode())
        return evaluate(cells, pl.when(~is_code).then(cell))
    text = as_text(cells).str.strip_chars()
    is_code = text.str.to_lowercase().is_in([code.lower() for code in codes])
    if numbers:
        is_code |= text.cast(pl.Float64, strict=False).is_in(numbers).fill_null(False)
    return evaluate(cells, pl.when(~is_code).then(cell))


def named_codes(kind: str, codes: Sequence[str]) -> tuple[float, ...]:
    """The values of the codes in a column of numbers or dates, however its cells spell them."""
    if kind == "number" or not codes:
        return _numbers_among(codes)
    days = pl.Series(codes).str.to_date("%Y-%m-%d", strict=False).drop_nulls()
    return tuple(DAY * day for day in days.to_physical()) if kind == "date" else ()


def with_gaps_for(column: Column, codes: Sequence[float]) -> Column:
    if not codes:
        return column
    return replace(column, values=np.where(np.isin(column.values, codes), np.nan, column.values))


def settle_codes(
    column: Column, form: ColumnFormat, options: ReadOptions, is_target: bool, notes: list[str]
) -> tuple[Column, ColumnFormat]:
    """Turn a training column's codes into gaps. Those of a target are left to the user, since
    rows would be lost."""
    codes = named_codes(column.kind, options.gap_codes)
    column = with_gaps_for(column, codes)
    searched = options.finds_codes and column.kind != "text" and not names_a_key(column.name)
    if found := find_codes(column.values, column.kind == "date") if searched else ():
        spell = spell_date if column.kind == "date" else spell_number
        name, values = quoted(column.name), " and ".join(map(spell, found))
        rows = counted(int(np.isin(column.values, found).sum()), "row")
        if is_target:
            flags = " ".join(f"--missing {spell(code)}" for code in found)
            raise InputError(
                f"The target {name} is {values} in {rows}, far from its other values, which looks "
                f"like a code for a gap. Say {flags} to leave those rows out, or --missing none "
                "if the value is real."
            )
        notes.append(
            f"Took {values} in column {name} ({rows}) as a code for a gap, since it lies far from "
            "the other values. If it is real, say --missing none."
        )
        column, codes = with_gaps_for(column, found), codes + found
    return column, replace(form, codes=codes)


def find_codes(values: np.ndarray, are_dates: bool = False) -> tuple[float, ...]:
    """The extreme values that are spelled like codes and lie apart from all the others."""
    looks_like, lies_apart = (
        (_is_code_date, _date_lies_apart) if are_dates else (_is_code_number, _number_lies_apart)
    )
    extremes = [end.reduce(values, initial=np.nan) for end in (np.fmin, np.fmax)]
    if not any(map(looks_like, extremes)):
        return ()
    # An extreme that lies close to a sample of the values lies close to them all.
    if len(values) > 2 * _SAMPLE:
        sample = np.append(values[:: len(values) // _SAMPLE], np.repeat(extremes, _FEWEST_REPEATS))
        if len(np.unique(sample)) > _MANY_VALUES + 2 and not _peeled(
            sample, looks_like, lies_apart
        ):
            return ()
    return _peeled(values, looks_like, lies_apart)


def _peeled(
    values: np.ndarray,
    looks_like: Callable[[float], bool],
    lies_apart: Callable[[float, int, np.ndarray], bool],
) -> tuple[float, ...]:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    ends = [
        next(
            (k for k, value in enumerate(side[:_MOST_CODES]) if not looks_like(value)), _MOST_CODES
        )
        for side in (distinct, distinct[::-1])
    ]
    # Peel off all the suspects; the innermost ones that lie close to the rest rejoin it.
    low, high = ends[0], len(distinct) - ends[1]
    while high - low >= 2:
        rest = distinct[low:high]
        if low and not lies_apart(distinct[low - 1], counts[:low].sum(), rest):
            low -= 1
        elif high < len(distinct) and not lies_apart(distinct[high], counts[high:].sum(), rest):
            high += 1
        else:
            return (*distinct[:low].tolist(), *distinct[high:].tolist())
    return ()


def _numbers_among(codes: Sequence[str]) -> tuple[float, ...]:
    return tuple(float(code) for code in codes if re.fullmatch(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", code))


def _is_code_number(value: float) -> bool:
    text = spell_number(float(f"{value:.7g}") if value % 1 else value)
    return bool(_NINES.fullmatch(text) or _ROUND_NEGATIVE.fullmatch(text))


def _number_lies_apart(code: float, rows: int, rest: np.ndarray) -> bool:
    """``rest`` holds the other values, distinct and sorted."""
    span, distance = rest[-1] - rest[0], max(rest[0] - code, code - rest[-1])
    far, repeated = distance > _RANGES_AWAY * span, rows >= _FEWEST_REPEATS
    if code > 0:
        if code == 99991231 and rest[0] > 18000000:
            return True
        # Prices end in nines, and in a long tail each value is a multiple of the one before.
        prices = np.mean(np.isin(np.floor(rest) % 10, 9)) > 0.5 or np.mean(rest % 1 > 0.94) > 0.5
        sizes = rest[rest > 0]
        long_tail = len(sizes) > 0 and code / sizes[-1] < sizes[-1] / np.median(sizes)
        return bool(far and not prices and not long_tail)
    only_negative = rest[0] >= 0
    if code == -9 or _ROUND_NEGATIVE.fullmatch(spell_number(code)):
        varied = code == -9 or len(rest) > _MANY_VALUES
        return bool(repeated and (far or (only_negative and varied)))
    return bool(far or only_negative or (repeated and distance > span / 4))


def _is_code_date(seconds: float) -> bool:
    real = _REAL_DATES[0] <= seconds <= _REAL_DATES[1]
    return not np.isnan(seconds) and (not real or spell_date(seconds)[:10] in _CODE_DAYS)


def _date_lies_apart(code: float, rows: int, rest: np.ndarray) -> bool:
    distance = max(rest[0] - code, code - rest[-1])
    return bool(distance > max((rest[-1] - rest[0]) / 4, 15 * 365 * DAY))
