"""Read a column in a known format, and refuse the cells that do not fit it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables.columns.cells import Places
from clearfit.tables.columns.dates import in_century, read_dates, require_clear_order
from clearfit.tables.columns.gap_codes import with_gaps_for
from clearfit.tables.columns.levels import as_text, text_column
from clearfit.tables.columns.numerals import Marks, find_marks, read_numbers
from clearfit.tables.names import counted, quoted
from clearfit.tables.table import Column, ColumnFormat

# Beside 1.2k, a bare 900 is the smaller number.
_MULTIPLES = {"k", "K", "M", "mn", "Mio", "B", "bn"}


def typed_column(
    name: str,
    cells: pl.Series,
    form: ColumnFormat,
    places: Places,
    notes: list[str],
    serial_shift: int = 0,
) -> Column:
    """The cells as a column of the format's kind."""
    if form.kind == "text":
        return text_column(name, cells, form.declared)
    if form.kind == "date":
        dates = read_dates(cells, form.dates, insist=True, serial_shift=serial_shift)
        if len(dates.unread):
            raise InputError(not_a_date(cells, dates.unread, places))
        require_clear_order(dates, cells, places)
        seconds = in_century(cells, dates.values, form.first_year)
        return with_gaps_for(Column(name, "date", seconds), form.codes)
    if cells.dtype.is_temporal():
        cells = as_text(cells)
    if not form.decimal:
        form = replace(form, decimal=clear_mark(find_marks(cells, form.unit), "", cells, places))
    values, unread = read_numbers(cells, form.decimal, form.unit, form.fraction)
    column = with_gaps_for(Column(name, "number", values, declared=form.declared), form.codes)
    if len(unread) and form.strays:
        return replace(column, doubt=stray_cells(cells, unread, places))
    if len(unread) and not form.declared:
        raise InputError(
            f"{places.point_at(cells, unread[0])}, where the model needs a finite number. "
            "Correct the cell or leave it blank, name it with --missing if it stands for a gap, or "
            "say --decimal if the decimal mark is the cause."
        )
    require_clear_scale(cells, values, form.unit, places)
    notes += unread_note(cells, unread, places)
    return column


def whole_number_columns(
    cells: Mapping[str, pl.Series], formats: Mapping[str, ColumnFormat]
) -> dict[str, Column]:
    """What ``typed_column`` gives for the stored integers, which need no checks.

    They share one array: the system takes longer to hand out many small ones than to fill them.
    """
    names = [n for n in cells if formats[n].kind == "number" and cells[n].dtype.is_integer()]
    stack, columns = np.empty((len(names), len(cells[names[0]]) if names else 0)), {}
    for name, values in zip(names, stack, strict=True):
        values[:], form = cells[name].to_numpy(), formats[name]
        column = Column(name, "number", values, declared=form.declared)
        columns[name] = with_gaps_for(column, form.codes)
    return columns


def clear_mark(marks: Marks, fallback: str, cells: pl.Series, places: Places) -> str:
    """The column's decimal mark. Refuses to guess whether 1.234 is about one or a thousand."""
    decimal = marks.decimal or fallback
    if not decimal and marks.doubtful_row is not None:
        raise InputError(
            f"{places.point_at(cells, marks.doubtful_row)}, and nothing shows whether that mark "
            "starts decimals or separates thousands. Name the decimal mark: --decimal . or "
            "--decimal ,"
        )
    return decimal


def require_clear_scale(cells: pl.Series, values: np.ndarray, unit: str, places: Places) -> None:
    """Refuse to guess the scale of a number that lacks the mark which the others have."""
    if unit == "%":
        _require_clear_percents(cells, values, places)
    elif unit in _MULTIPLES and cells.dtype == pl.String:
        marked = cells.str.contains(unit, literal=True).fill_null(False).to_numpy()
        bare = ~marked & (np.abs(values) > 0)
        if marked.any() and bare.any():
            raise InputError(
                f"{places.point_at(cells, int(bare.argmax()))}, among numbers that end in "
                f"{quoted(unit)}, so they may be on different scales. Write them all in one way."
            )


def _require_clear_percents(cells: pl.Series, values: np.ndarray, places: Places) -> None:
    """0.12 among percentages may be 12%, as a spreadsheet stores it."""
    bare = np.isfinite(values)
    if cells.dtype == pl.String:
        bare &= ~cells.str.contains("[%％]").fill_null(False).to_numpy()
    small = bare & (values % 1 != 0)
    if small.any() and np.abs(values[bare]).max() <= 1:
        raise InputError(
            f"{places.point_at(cells, int(small.argmax()))}, in a column of percentages, so it may "
            "be a fraction or a percentage. Write such cells with their % sign."
        )


def usual_mark(separator: str | None, cells: pl.Series, marks: Marks) -> str:
    """The decimal mark to assume where the numbers show none, or "" if it would be a guess."""
    if separator == ",":
        return "."
    doubtful = "" if marks.doubtful_row is None else cells[marks.doubtful_row]
    return "." if separator != ";" and "." in doubtful else ""


def not_a_date(cells: pl.Series, unread: np.ndarray, places: Places) -> str:
    return (
        f"{places.point_at(cells, unread[0])}, which is not a date like the column's others. "
        "Correct the cell or leave it blank, give the spelling with --date-format, or name it with "
        "--missing if it stands for a gap."
    )


def stray_cells(cells: pl.Series, unread: np.ndarray, places: Places) -> str:
    """The message about cells that are not numbers in a training column of numbers."""
    name = quoted(cells.name)
    return (
        f"{places.point_at(cells, unread[0])}, among numbers "
        f"({counted(len(unread), 'such cell')}). Correct it, or say --numeric {name} to take such "
        f"cells as gaps, or --categorical {name}."
    )


def unread_note(cells: pl.Series, unread: np.ndarray, places: Places) -> list[str]:
    """What became of the cells of a --numeric column that are not numbers."""
    if not len(unread):
        return []
    first = f"{quoted(cells[int(unread[0])])} in {places.unit} {places.numbers[unread[0]]}"
    count = counted(len(unread), "cell")
    return [f"Took {count} of column {quoted(cells.name)} as gaps, starting with {first}."]
