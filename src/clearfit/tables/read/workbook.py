"""One sheet of an Excel or OpenDocument workbook."""

import fnmatch
import io
import logging
import re
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import fastexcel
import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables.columns.cells import Block, Places, Source, duration_seconds, without_gap_words
from clearfit.tables.columns.numerals import find_marks, find_unit
from clearfit.tables.limits import (
    MAX_SHEET_CELLS,
    MAX_UNPACKED_BYTES,
    require_within,
)
from clearfit.tables.names import fold, listed, match_names, quoted
from clearfit.tables.options import ReadOptions
from clearfit.tables.read.layout import (
    HEAD_ROWS,
    Record,
    find_layout,
    without_empty_rows,
)
from clearfit.tables.read.sheet_xml import column_number, counts_from_1904, merged_ranges
from clearfit.tables.read.strays import without_strays

_Types = fastexcel.DType | fastexcel.DTypeMap
_REMEDY = "Save the table as CSV."
# A time of day comes with the workbook's day zero, or one just after if it has run past midnight.
_DAY_ZERO, _FIRST_DAYS = r"^(1899-12-31|1904-01-01) ", r"^(1899-12-31|190[04]-01-\d\d) "
_DAYS_TO_1904 = 1_462
_STATED_CORNER = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^<>/]*>')

# It warns of every empty column, and Python prints what no handler takes.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


def open_workbook(data: bytes, label: str, options: ReadOptions, expected: Sequence[str]) -> Source:
    """Read the sheet that ``--sheet`` names, or else the first that has an expected column."""
    try:
        _check_size(data)
        return _open_sheet(data, label, options, expected)
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{label} is not a readable workbook or zip archive ({cause}).") from None


def _check_size(data: bytes) -> None:
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        require_within(unpacked, MAX_UNPACKED_BYTES, "bytes in the unpacked workbook", _REMEDY)
        # The reader allocates the whole rectangle, however few of its cells are filled.
        for name in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            with archive.open(name) as member:
                stated = _cells_up_to(_STATED_CORNER.findall(member.read(4096)))
            # Formatting alone can stretch the stated range over a whole sheet.
            if not 0 < stated <= MAX_SHEET_CELLS:
                cells = _cells_up_to(_FILLED_CELL.findall(archive.read(name)))
                require_within(cells, MAX_SHEET_CELLS, "cells in a sheet's used range", _REMEDY)


def _cells_up_to(references: list[tuple[bytes, bytes]]) -> int:
    """The size of the rectangle from A1 that takes in cells given by letters and row number."""
    letters = max({column for column, _ in references}, key=lambda c: (len(c), c), default=b"")
    return column_number(letters) * max((int(row) for _, row in references), default=0)


def _open_sheet(data: bytes, label: str, options: ReadOptions, expected: Sequence[str]) -> Source:
    book = fastexcel.read_excel(data)
    sheet, text, left = _choose_sheet(book, options, expected)
    merged = [(column - left, top, end) for column, top, end in merged_ranges(data, sheet)]
    head = pl.DataFrame(_filled_down(text.get_columns(), merged, 0))
    layout = find_layout(_head(head, options), options, expected, label, "row")
    text = text[(skip := layout.lines_above) :]
    columns = _typed(book, sheet, text, skip) if text.height else text.get_columns()
    frame = pl.DataFrame(dict(zip(layout.names, _filled_down(columns, merged, skip), strict=True)))
    rows = Places("row", skip + 1 + np.arange(frame.height))
    block = without_strays(without_empty_rows(Block(frame, rows)), layout.top, True)
    notes = layout.notes
    if options.sheet is None and len(book.sheet_names) > 1:
        sheets = listed(book.sheet_names)
        notes += (f"Read sheet {quoted(sheet)} of {sheets}; --sheet chooses another.",)
    source = Source(label, layout.names, lambda *_: iter([block]), layout.header, None, notes)
    return replace(source, serial_shift=_DAYS_TO_1904 * counts_from_1904(data))


def _filled_down(
    columns: list[pl.Series], merged: list[tuple[int, int, int]], skip: int
) -> list[pl.Series]:
    """Give every row of a merged cell its value. The columns start below ``skip`` rows."""
    origins: dict[int, np.ndarray] = {}
    for position, top, end in merged:
        if 0 <= position < len(columns) and top >= skip:
            if position not in origins:
                origins[position] = np.arange(len(columns[position]))
            origins[position][top - skip : end - skip] = top - skip
    return [c.gather(origins[j]) if j in origins else c for j, c in enumerate(columns)]


def _choose_sheet(
    book: fastexcel.ExcelReader, options: ReadOptions, expected: Sequence[str]
) -> tuple[str, pl.DataFrame, int]:
    """The sheet's name, its cells as text, and how many empty columns lie to their left."""
    names = book.sheet_names
    if options.sheet is not None:
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        given = str(options.sheet)
        name = match_names([given], names).get(given) or numbered.get(given)
        if name is None:
            raise InputError(f"There is no sheet {quoted(given)}. The sheets are {listed(names)}.")
        names = [name]
    wanted = {fold(name) for name in expected}
    best, best_rank = ("", pl.DataFrame(), 0), (False, False, 0)
    for name in names:
        sheet = _sheet(book, name, 0, "string")
        text, is_visible = sheet.to_polars(), sheet.visible == "visible"
        has_names = any(
            wanted & set(map(fold, row.cells)) and row.filled > 1 for row in _head(text, options)
        )
        left = min((column.absolute_index for column in sheet.selected_columns), default=0)
        if has_names and is_visible:
            return name, text, left
        cells = text.height * text.width
        if (rank := (has_names, is_visible and cells > 0, cells)) > best_rank:
            best, best_rank = (name, text, left), rank
    return best


def _sheet(
    book: fastexcel.ExcelReader, name: str, skip: int, dtype: _Types
) -> fastexcel.ExcelSheet:
    return book.load_sheet(
        name, header_row=None, skip_rows=skip, schema_sample_rows=None, dtypes=dtype
    )


def _load(book: fastexcel.ExcelReader, sheet: str, skip: int, dtype: _Types) -> pl.DataFrame:
    return _sheet(book, sheet, skip, dtype).to_polars()


def _stored(book: fastexcel.ExcelReader, sheet: str, skip: int) -> pl.DataFrame:
    """The reader finds a type for every mixture of cells, save durations beside anything else."""
    durations: fastexcel.DTypeMap = {}
    while True:
        try:
            return _load(book, sheet, skip, durations)
        except fastexcel.UnsupportedColumnTypeCombinationError as error:
            column = re.search(r"__UNNAMED__(\d+)", str(error))
            if column is None or int(column[1]) in durations:
                raise
            durations[int(column[1])] = "duration"


def _head(text: pl.DataFrame, options: ReadOptions) -> list[Record]:
    skip = options.skip_rows or 0
    records = (
        Record(number, number, [(cell or "").strip() for cell in row])
        for number, row in enumerate(text.slice(skip, 10 * HEAD_ROWS).iter_rows(), skip + 1)
    )
    return [record for record in records if record.filled][:HEAD_ROWS]


def _typed(
    book: fastexcel.ExcelReader, sheet: str, text: pl.DataFrame, skip: int
) -> list[pl.Series]:
    """Each column in its stored type if it has just one, and as text otherwise."""
    stored = _stored(book, sheet, skip)
    loaded = cache(partial(_load, book, sheet, skip))
    columns = []
    for position, cells in enumerate(text.iter_columns()):
        typed = stored.to_series(position)
        if typed.dtype == pl.Float64:
            cells = typed
        elif typed.dtype == pl.Duration and typed.count() == without_gap_words(cells).count():
            cells = duration_seconds(typed)
        elif _are_times_of_day(cells):
            cells = cells.str.replace(_FIRST_DAYS, "")
        elif cells.str.contains(r"^-?(?:\d+\.\d+|0)$").any():
            cells = _with_exact_numbers(cells, loaded("float").to_series(position))
            if cells.dtype == pl.String and cells.str.contains(r"\d,\d").any():
                # A stored number converts to a boolean, and text that spells one does not.
                cells = _with_one_mark(cells, loaded("boolean").to_series(position).is_not_null())
        columns.append(cells)
    return columns


def _are_times_of_day(cells: pl.Series) -> bool:
    """Among later dates, 1 January 1904 is a date like them."""
    dated = cells.filter(cells.str.contains(r"^\d{4}-"))
    in_1899 = dated.str.starts_with("1899-12-31").any()
    return in_1899 or (
        dated.str.contains(_DAY_ZERO).any() and dated.str.contains(_FIRST_DAYS).all()
    )


def _with_exact_numbers(cells: pl.Series, exact: pl.Series) -> pl.Series:
    """Numbers among text are rounded to nine decimals on their way to text; this undoes it."""
    numbers = cells.cast(pl.Float64, strict=False)
    only_gaps_beside = cells.count() > without_gap_words(cells).count() == numbers.count()
    if only_gaps_beside and not cells.str.contains(r"^0\d").any():
        return exact
    return exact.cast(pl.String).zip_with((numbers != exact).fill_null(False), cells)


def _with_one_mark(cells: pl.Series, is_stored: pl.Series) -> pl.Series:
    """Beside cells typed with a decimal comma, the point of a stored 1.125 would mark thousands."""
    written = cells.filter(~is_stored)
    if find_marks(written, find_unit(written)).decimal != ",":
        return cells
    return cells.str.replace(".", ",", literal=True).zip_with(is_stored, cells)
