"""Numbers as people write them: 1,234.5 and 1.234,5 and $12 and (3) and 45%."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from clearfit.tables.columns.cells import evaluate, without_gap_words

_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|INR)"
_SIGN = rf"(?:{_CURRENCY}|%)"
# Such as kg, minutes, sq ft and m2. A long word is a unit only after a space.
_MEASURE = r"(?:sq\.? ?|cu\.? )?[\p{L}°][\p{L}/]{0,5}|(?:[\p{L}/]{0,5}m|ft)[23]"
_UNIT = rf"^[-+( ]*({_CURRENCY})|[0-9](?: ?({_SIGN}|{_MEASURE})| ([a-z]{{7,12}}))[-)]?$"
_SAMPLE = 1_000
# The unit of a column of durations such as 1:54:00, which are counted in their last part.
CLOCK = ":"
_DURATION = r"^(\d+):([0-5]\d)(?::([0-5]\d))?([.,]\d+)?$"
# The unit of durations such as 2h 50m and 1 days 02:50:00, which are counted in seconds.
SPELLED = "dhms"
_PARTS = (
    r"(?i)^(?:(\d+) ?d(?:ays?)?,? ?)?(?:(\d+)(?: ?h(?:rs?|ours?)? ?|:))?"
    r"(?:(\d+)(?: ?m(?:ins?|inutes?)? ?|:))?(?:(\d+(?:\.\d+)?) ?(?:s|secs?|seconds?)?)?$"
)
# The last number has its unit too, or is part of a clock: 2h50 might be anything.
_WHOLLY_SPELLED = r"(?i)\d ?[a-z]+$|days?,? \d+:\d\d:[\d.]+$"
# A leading zero marks a postcode or the like, and float64 cannot tell 17 digits apart.
DIGIT_CODE = r"^\s*(?:0[0-9]+|[0-9]{17,})\s*$"


class Numbers(NamedTuple):
    """Values with NaN for gaps, and the rows that hold neither a finite number nor a gap."""

    values: np.ndarray
    unread: np.ndarray


class Marks(NamedTuple):
    """Which decimal mark a column shows ("" for neither), and a row that either could read."""

    decimal: str
    doubtful_row: int | None


def read_numbers(cells: pl.Series, decimal: str, unit: str = "", fraction: bool = False) -> Numbers:
    """Read cells with the given decimal mark. ``unit`` may stand beside any of them."""
    if cells.dtype != pl.String:
        values = cells.to_numpy().astype(np.float64, copy=False)
        unread = np.isinf(values).nonzero()[0]
        return Numbers(
            np.where(np.isinf(values), np.nan, values) if len(unread) else values, unread
        )
    if unit in (CLOCK, SPELLED):
        cells, decimal, unit = (_in_last_part if unit == CLOCK else _in_seconds)(cells), ".", ""
    plain = plain_numbers(cells, decimal)
    if plain.null_count() > cells.null_count():
        plain = plain_numbers(cells.str.strip_chars(" "), decimal)
    values = plain.to_numpy()
    finite = np.isfinite(values)
    if finite.all():
        return Numbers(values, np.empty(0, np.intp))
    rest = np.flatnonzero(~finite)
    text = without_gap_words(cells.gather(rest))
    written = text.is_not_null().to_numpy()
    values = np.where(finite, values, np.nan)
    rest = rest[written]
    if len(rest):
        values[rest] = _decorated(_normalised(text.drop_nulls()), decimal, unit, fraction)
    unread = rest[np.isnan(values[rest])]
    if unit and len(unread):
        # A program that adds the unit to every cell adds it to the gaps too: " kg", "null kg".
        bare = cells.gather(unread).str.replace(unit, "", literal=True)
        unread = unread[without_gap_words(bare).is_not_null().to_numpy()]
    return Numbers(values, unread)


def are_durations(cells: pl.Series, may_be_times: bool) -> bool:
    """Whether most cells are like 1:54:00. If they ``may_be_times`` of day, one must not fit."""
    filled = without_gap_words(cells).drop_nulls()
    first_parts = filled.str.extract(_DURATION).drop_nulls().cast(pl.Float64)
    tenths = filled.str.contains(r"^\d+:\d\d[.,]\d").any()  # 1:34.9 has minutes and seconds
    mostly = 2 * len(first_parts) > len(filled)
    return mostly and (not may_be_times or (first_parts >= 24).any() or tenths)


def are_spelled_durations(sample: pl.Series) -> bool:
    """Whether most cells are like 2h 50m or 19h, and some have two parts."""
    if not sample.str.contains(r"(?i)^\s*\d+ ?[dhm][a-z]*,? ?\d").any():
        return False
    filled = without_gap_words(sample).drop_nulls()
    return 2 * (filled.str.contains(_PARTS) & filled.str.contains(_WHOLLY_SPELLED)).sum() > len(
        filled
    )


def _in_seconds(cells: pl.Series) -> pl.Series:
    """2h 50m as 10200, still as text. Other cells stay as they are."""
    text = pl.first().str.strip_chars()
    parts = text.str.extract_groups(_PARTS).struct
    sizes = enumerate((86_400, 3_600, 60, 1))
    seconds = pl.sum_horizontal(parts[place].cast(pl.Float64) * size for place, size in sizes)
    fits = text.str.contains(_PARTS) & text.str.contains(_WHOLLY_SPELLED)
    return evaluate(cells, pl.when(fits).then(seconds.cast(pl.String)).otherwise(pl.first()))


def _in_last_part(cells: pl.Series) -> pl.Series:
    """1:54:00 as 6840 and 1:54 as 114, still as text. Other cells stay as they are."""
    parts = cells.str.strip_chars().str.extract_groups(_DURATION).struct.unnest()
    first, second, third, rest = (
        part.str.replace(",", ".", literal=True).cast(pl.Float64) for part in parts
    )
    whole = 60 * first + second
    amounts = (60 * whole + third).fill_null(whole) + rest.fill_null(0)
    return amounts.cast(pl.String).fill_null(cells).alias(cells.name)


def find_marks(cells: pl.Series, unit: str = "") -> Marks:
    """Work out the decimal mark from the cells that can be read in only one way."""
    if cells.dtype != pl.String:
        return Marks("", None)
    rows = cells.str.contains("[.,]").arg_true()
    if not len(rows):
        return Marks("", None)
    text = _normalised(cells.gather(rows))
    point, comma = (text.str.contains(_pattern(mark, unit)) for mark in ".,")
    votes = (point & ~comma).sum(), (comma & ~point).sum()
    either = rows.filter(point & comma)
    decimal = "" if not any(votes) else "." if votes[0] >= votes[1] else ","
    return Marks(decimal, either[0] if len(either) else None)


def plain_columns(columns: Sequence[pl.Series]) -> dict[str, Marks]:
    """The marks of those text columns that hold plain numbers, with no doubt about their mark.

    They are examined end to end as one column, since a wide table would spend its time on calls.
    """
    columns = [cells for cells in columns if _may_be_plain(cells[0] if len(cells) else None)]
    if not columns:
        return {}
    cell = pl.first()
    flags = (
        pl.concat(columns, rechunk=True)
        .str.strip_chars_start(" ")
        .to_frame()
        .select(
            other=cell.cast(pl.Float64, strict=False).is_finite().fill_null(cell.is_null()).not_()
            | cell.str.contains(DIGIT_CODE),
            point=cell.str.contains(".", literal=True),
            proof=cell.str.contains(_pattern(",", "")).not_(),
        )
    )
    other, point, proof = (
        flag.fill_null(False).to_numpy().reshape(len(columns), -1).sum(axis=1) for flag in flags
    )
    return {
        cells.name: Marks("." if point[index] else "", None)
        for index, cells in enumerate(columns)
        if not other[index] and (proof[index] or not point[index])
    }


def _may_be_plain(cell: str | None) -> bool:
    """A first cell that starts with a letter spares its column the search."""
    return not (cell and cell[0].isalpha())


def cast_together(columns: Sequence[pl.Series]) -> dict[str, pl.Series]:
    """As floats, those text columns whose cells are all blank or numbers with a decimal point.

    They are cast end to end as one column, since a wide table would spend its time on calls.
    """
    texts = [cells for cells in columns if cells.dtype == pl.String and len(cells)]
    if not texts:
        return {}
    joined = pl.concat(texts, rechunk=True)
    values = plain_numbers(joined, ".").to_numpy().reshape(len(texts), -1)
    are_read = np.isfinite(values) | joined.is_null().to_numpy().reshape(values.shape)
    return {
        texts[at].name: pl.Series(texts[at].name, values[at])
        for at in np.flatnonzero(are_read.all(axis=1))
    }


def agreed_mark(marks: Iterable[Marks]) -> str:
    """The decimal mark of a file, if all the columns that show one show the same."""
    shown = {mark.decimal for mark in marks} - {""}
    return shown.pop() if len(shown) == 1 else ""


def find_unit(cells: pl.Series) -> str:
    """The commonest currency or percent sign among the first cells, or the unit of them all."""
    if cells.dtype != pl.String:
        return ""
    text = _normalised(cells.drop_nulls().head(_SAMPLE))
    if not text.str.contains(_UNIT).any():
        return ""
    units = text.str.extract_groups(_UNIT).struct.unnest().select(pl.coalesce(pl.all())).to_series()
    commonest = units.drop_nulls().mode().sort()[0]
    on_most = 2 * (units == commonest).sum() > without_gap_words(text).count()
    return commonest if on_most or is_sign(commonest) else ""


def has_percents(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and cells.str.contains("%", literal=True).any()


def is_sign(unit: str) -> bool:
    """Whether a unit is a currency or a percent sign."""
    return bool(pl.Series([unit]).str.contains(f"^{_SIGN}$")[0])


def looks_numeric(cells: pl.Series, unit: str = "") -> pl.Series:
    """Whether each cell is a number under either decimal mark."""
    either = "|".join(_pattern(mark, sign) for mark in ".," for sign in {"", unit})
    return _normalised(cells).str.contains(either).fill_null(False)


def plain_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """The cells that hold a number and nothing else; null for the others."""
    if decimal == ",":
        cells = cells.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def _normalised(cells: pl.Series) -> pl.Series:
    cells = cells.str.strip_chars()
    if cells.str.contains(r"[^\x00-\x7f€£]").any():
        cells = cells.str.normalize("NFKC").str.replace_many(["−", "–", "’"], ["-", "-", "'"])
    return cells


def _pattern(decimal: str, unit: str) -> str:
    """A whole cell that holds one number, with its sign, grouping and unit."""
    point, group = (",", r"\.") if decimal == "," else (r"\.", ",")
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+"
    # Groups of two are India's lakhs and crores.
    grouped += rf"|[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}"
    digits = rf"(?:(?:{grouped}|[0-9]+)(?:{point}[0-9]*)?|{point}[0-9]+)"
    sign = re.escape(unit) if unit else _SIGN
    # 1 year stands among 2 years and 3 years.
    sign = f"(?:{sign}?)" if len(unit) > 2 and unit.endswith("s") else sign
    amount = rf"(?:{sign} *)?{digits}(?: *{sign})?"
    signed = rf"[-+]? *{amount}|{sign} *-{digits}|{amount}-|(?:{sign} *)?\({amount}\)"
    # A spreadsheet's accounting format writes zero as "$ -".
    return rf"^(?:{signed}|[-+]?{digits}[eE][-+]?[0-9]+|{sign} *-|- *{sign})$"


def _decorated(text: pl.Series, decimal: str, unit: str, fraction: bool) -> np.ndarray:
    cell = pl.first()
    mark = "," if decimal == "," else "."
    # The 2 of m2 and the point of sq.ft are no part of the number.
    bare = cell.str.replace_all(unit, "", literal=True) if unit else cell
    size = bare.str.replace_all(f"[^0-9{mark}]+", "").str.replace(",", ".", literal=True)
    amount = size.cast(pl.Float64, strict=False).fill_null(0)
    amount = pl.when(cell.str.contains("[-(]") & (amount > 0)).then(-amount).otherwise(amount)
    if fraction:
        amount = pl.when(cell.str.contains("%")).then(amount / 100).otherwise(amount)
    valid = cell.str.contains(_pattern(mark, unit)) & ~cell.str.contains("[0-9.,][eE][-+]?[0-9]")
    values = (
        plain_numbers(text, mark).fill_null(evaluate(text, pl.when(valid).then(amount))).to_numpy()
    )
    return np.where(np.isfinite(values), values, np.nan)
