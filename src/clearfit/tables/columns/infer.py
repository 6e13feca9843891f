"""Decide whether a column of a training table holds numbers, dates or text."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables.columns.cells import GAP_WORDS, Places, without_gap_words
from clearfit.tables.columns.dates import (
    SERIAL_DAYS,
    find_first_year,
    in_century,
    may_hold_dates,
    read_dates,
    repeated_iso_dates,
    require_clear_order,
)
from clearfit.tables.columns.levels import as_text, text_column
from clearfit.tables.columns.numerals import (
    CLOCK,
    DIGIT_CODE,
    SPELLED,
    Marks,
    agreed_mark,
    are_durations,
    are_spelled_durations,
    find_marks,
    find_unit,
    has_percents,
    is_sign,
    looks_numeric,
    plain_columns,
    read_numbers,
)
from clearfit.tables.columns.typed import (
    clear_mark,
    not_a_date,
    require_clear_scale,
    stray_cells,
    unread_note,
    usual_mark,
)
from clearfit.tables.names import names_a_birth, names_a_date, names_a_key, quoted
from clearfit.tables.options import ReadOptions
from clearfit.tables.table import Column, ColumnFormat, spell_number

_SAMPLE = 300
_DIGIT_SOON = re.compile(r"\s*[^a-z]{0,8}[\d-]")
# With this share of numbers, the other cells are more likely slips than levels.
_MOSTLY = 0.8
# Up to this many different numbers beside some words are levels: 1, 2, 3, "4+".
_FEW_NUMBERS = 12
# Words of up to this many kinds among numbers are markers: "ND", "<0.5", "12.3 p".
_FEW_MARKERS = 6
_FIVE_DIGITS, _NEVER = 10_000, 99991231

Typed = tuple[Column, ColumnFormat]


@dataclass
class Typist:
    """Types the columns of one table, with what the user said and what the other columns show."""

    options: ReadOptions
    separator: str | None
    categorical: set[str]
    numeric: set[str]
    target: str | None = None
    serial_shift: int = 0
    decimal: str = ""
    notes: list[str] = field(default_factory=list)

    def settle(self, frame: pl.DataFrame) -> dict[str, ColumnFormat]:
        """The formats of the columns that the first block shows to be numbers, beyond doubt."""
        texts = [c for c in frame if c.name not in self.categorical and c.dtype == pl.String]
        plain = {} if self.options.decimal == "," else plain_columns(texts)
        written = {}
        for cells in texts:
            unit, marks = ("", plain[cells.name]) if cells.name in plain else self._spelling(cells)
            if unit is not None:
                written[cells.name] = cells, unit, marks
        self.decimal = self.options.decimal or agreed_mark(m for _, _, m in written.values())
        formats = {}
        for name, (cells, unit, marks) in written.items():
            decimal = marks.decimal or self.decimal or usual_mark(self.separator, cells, marks)
            if not decimal or unit == "%" or (unit and not is_sign(unit)):
                continue
            if name in plain or not len(read_numbers(cells, decimal, unit).unread):
                formats[name] = ColumnFormat("number", name in self.numeric, decimal, unit)
        return formats

    def infer(self, cells: pl.Series, places: Places) -> Typed:
        """Type a whole column."""
        name = cells.name
        if name in self.categorical:
            return text_column(name, cells, True), ColumnFormat("text", True)
        if cells.dtype.is_integer() and names_a_key(name) and name not in self.numeric:
            # Floats would merge long ids that differ in their last digits.
            cells = cells.cast(pl.String) if (cells > 2**53).any() else cells
        if isinstance(cells.dtype, pl.Categorical):
            if name not in self.numeric and not self._may_hold_values(cells):
                return text_column(name, cells), ColumnFormat("text")
            may_be_iso = name not in self.numeric and not self.options.date_format
            if may_be_iso and cells.count() and (seconds := repeated_iso_dates(cells)) is not None:
                return Column(name, "date", seconds), ColumnFormat("date")
            cells = cells.cast(pl.String)
        typed = (
            self._as_durations(cells, places)
            or self._as_numbers(cells, places)
            or self._as_dates(cells, places)
        )
        return typed or (text_column(name, cells), ColumnFormat("text"))

    def finish_numbers(self, name: str, values: np.ndarray, form: ColumnFormat) -> Typed:
        """A column of numbers, unless they are all dates like 20240131 or a spreadsheet's 45322."""
        if not form.declared and not form.unit and self._may_be_dates(name, values):
            pattern = self.options.date_format or ""
            dates = read_dates(pl.Series(values), pattern, serial_shift=self.serial_shift)
            if not len(dates.unread):
                form = ColumnFormat("date", dates=dates.spelling)
                return Column(name, "date", dates.values), form
        fraction = not form.unit and _mostly_fractions(values)
        form = ColumnFormat("number", form.declared, form.decimal, form.unit, fraction)
        return Column(name, "number", values, declared=form.declared), form

    def _may_be_dates(self, name: str, values: np.ndarray) -> bool:
        if np.fmin.reduce(values[:_SAMPLE]) < _FIVE_DIGITS:
            return False
        low, high = np.fmin.reduce(values), np.fmax.reduce(values[values != _NEVER], initial=0)
        if re.fullmatch(r"(%\w){3,}", self.options.date_format or "") and low >= _FIVE_DIGITS:
            return True
        serials = SERIAL_DAYS[0] <= low and high <= SERIAL_DAYS[1] and names_a_date(name)
        return bool(serials or 19000101 <= low <= high <= 20991231)

    def _may_hold_values(self, cells: pl.Series) -> bool:
        sample = _sample(cells).cast(pl.String)
        words = without_gap_words(sample).drop_nulls()
        return (
            self._spelling(sample)[0] is not None
            or may_hold_dates(words, self.options.date_format)
            or are_spelled_durations(sample)
        )

    def _as_durations(self, cells: pl.Series, places: Places) -> Typed | None:
        """Cells such as 2h 50m; or such as 1:54:00, if no times of day or wanted as numbers."""
        name = cells.name
        wanted = name == self.target or name in self.numeric
        cells = as_text(cells) if cells.dtype == pl.Time else cells
        if cells.dtype != pl.String:
            return None
        unit = SPELLED if are_spelled_durations(sample := _sample(cells)) else CLOCK
        if unit == CLOCK and not (
            are_durations(sample, may_be_times=False) and are_durations(cells, not wanted)
        ):
            return None
        values, unread = read_numbers(cells, ".", unit)
        form = ColumnFormat("number", name in self.numeric, ".", unit)
        if len(unread) and not form.declared:
            column = Column(name, "number", values, doubt=stray_cells(cells, unread, places))
            return column, replace(form, strays=True)
        row = int(np.isfinite(values).argmax())
        example = f"{quoted(cells[row])} is {spell_number(values[row])}"
        self.notes += [f"Read column {quoted(name)} as durations: {example}."]
        self.notes += unread_note(cells, unread, places)
        return Column(name, "number", values, declared=form.declared), form

    def _spelling(self, cells: pl.Series) -> tuple[str | None, Marks]:
        """The unit and decimal mark of text that may be numbers; no unit at all if it is not."""
        declared = cells.name in self.numeric
        sample = _sample(cells)
        # However many cells are markers, they are few beside the different numbers.
        if len(distinct := sample.unique(maintain_order=True)) > _FEW_NUMBERS:
            sample = sample if _mostly_words(distinct) else distinct
        if not declared and (_mostly_words(sample) or cells.str.contains(DIGIT_CODE).any()):
            return None, Marks("", None)
        unit = ""
        if sample.cast(pl.Float64, strict=False).has_nulls():
            sample = without_gap_words(sample).drop_nulls()
            unit = find_unit(sample)
            bare = sample.str.strip_chars_start("<>≤≥= ")
            if not declared and 2 * looks_numeric(bare, unit).sum() < len(sample):
                return None, Marks("", None)
        # The sample may miss a few percentages, which are on another scale than the rest.
        unit = unit or ("%" if has_percents(cells) else "")
        given = self.options.decimal
        return unit, Marks(given, None) if given else find_marks(cells, unit)

    def _as_numbers(self, cells: pl.Series, places: Places) -> Typed | None:
        name, declared = cells.name, cells.name in self.numeric
        if not (cells.dtype.is_numeric() or cells.dtype == pl.String or declared):
            return None
        cells = as_text(cells) if cells.dtype.is_temporal() else cells
        unit, marks = self._spelling(cells) if cells.dtype == pl.String else ("", Marks("", None))
        if unit is None:
            return None
        fallback = self.decimal or usual_mark(self.separator, cells, marks)
        values, unread = read_numbers(cells, marks.decimal or fallback, unit)
        read = ~np.isnan(values)
        if unit and not declared and not is_sign(unit) and cells.n_unique() <= _FEW_NUMBERS:
            return None  # 2WD and 4WD
        if len(unread) and not declared:
            if cells.dtype == pl.String and _are_levels(values[read], cells.gather(unread)):
                return None
            column = Column(name, "number", values, doubt=stray_cells(cells, unread, places))
            return column, ColumnFormat(
                "number", False, marks.decimal or fallback, unit, strays=True
            )
        if not read.any() and cells.count() and cells.dtype == pl.String:
            if declared:
                raise InputError(f"Column {quoted(name)} holds no numbers, so --numeric is wrong.")
            return None
        decimal = clear_mark(marks, fallback, cells, places)
        require_clear_scale(cells, values, unit, places)
        self.notes += unread_note(cells, unread, places)
        return self.finish_numbers(name, values, ColumnFormat("number", declared, decimal, unit))

    def _as_dates(self, cells: pl.Series, places: Places) -> Typed | None:
        pattern = self.options.date_format
        if not cells.dtype.is_temporal():
            if cells.dtype != pl.String:
                return None
            if not may_hold_dates(without_gap_words(_sample(cells)).drop_nulls(), pattern):
                return None
        dates = read_dates(cells, pattern or "", insist=True, serial_shift=self.serial_shift)
        read = np.count_nonzero(~np.isnan(dates.values))
        if read < len(dates.unread):
            return None
        if len(dates.unread):
            hint = f" If they are labels, say --categorical {quoted(cells.name)}."
            raise InputError(not_a_date(cells, dates.unread, places) + hint)
        require_clear_order(dates, cells, places)
        some = slice(None, None, len(cells) // (10 * _SAMPLE) + 1)
        first_year = find_first_year(cells[some], dates.values[some], names_a_birth(cells.name))
        if first_year:
            self.notes.append(
                f"Took the two-digit years of column {quoted(cells.name)} to be from "
                f"{first_year} to {first_year + 99}."
            )
        column = Column(cells.name, "date", in_century(cells, dates.values, first_year))
        return column, ColumnFormat("date", dates=dates.spelling, first_year=first_year)


def _sample(cells: pl.Series) -> pl.Series:
    """Filled cells from all over the column."""
    filled = cells.drop_nulls()
    return filled.gather_every(max(1, len(filled) // _SAMPLE))


def _mostly_fractions(values: np.ndarray) -> bool:
    """Shares and growth rates are mostly below 1, though 150% is 1.5. A zero shows nothing."""
    sizes = np.abs(values[:: max(1, len(values) // (10 * _SAMPLE))])
    return bool(np.sum(sizes > 1) < (1 - _MOSTLY) * np.sum(sizes > 0))


def _mostly_words(sample: pl.Series) -> bool:
    """A quick test, which spares ordinary text the patterns for numbers."""
    cells = Counter(sample.to_list())
    filled = [cell for cell in cells if cell.strip().lower() not in GAP_WORDS]
    words = sum(cells[cell] for cell in filled if not _DIGIT_SOON.match(cell))
    return 2 * words > sum(cells[cell] for cell in filled)


def _are_levels(numbers: np.ndarray, words: pl.Series) -> bool:
    """Whether a mixture of numbers and words is a text column, and not numbers with markers."""
    distinct = np.unique(numbers)
    few_codes = len(distinct) <= _FEW_NUMBERS and bool(np.all(distinct % 1 == 0))
    if names_a_key(words.name) or (few_codes and len(words) > 1):
        return True
    if len(numbers) >= _MOSTLY * (len(numbers) + len(words)):
        return False
    kinds = words.unique().str.strip_chars().str.replace_all(r"-?[\d.,]*\d", "0")
    kinds = kinds.str.replace(r"^0 [a-z]{1,3}$", "0 p").unique()  # statistical offices' flags
    are_limits = kinds.str.contains("^[<>≤≥]=? *0$").all()
    has_variety = len(distinct) > _FEW_NUMBERS or (are_limits and not few_codes)
    return len(kinds) > _FEW_MARKERS or not has_variety
