"""A table whose columns have been typed, and the record of how they were."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from clearfit.tables.names import find_name
from clearfit.tables.options import ReadOptions

Kind = Literal["number", "date", "text"]
Rows = np.ndarray | slice | None
_NO_LEVELS = pl.Series(dtype=pl.String)


@dataclass(frozen=True)
class ColumnFormat:
    """How the cells of one column are read."""

    kind: Kind
    declared: bool = False  # by --numeric or --categorical
    decimal: str = ""  # "" while the file has shown neither mark
    unit: str = ""  # a currency, a percent sign or a unit written beside the numbers
    fraction: bool = False  # most training values lay in [-1, 1], so a later "12%" means 0.12
    strays: bool = False  # some training cells were not numbers: see ``Column.doubt``
    dates: str = ""  # "dmy", "mdy", a strftime pattern, or "" when no date needed one
    first_year: int = 0  # two-digit years are moved into the century from here on; 0 moves none
    codes: tuple[float, ...] = ()  # values that stand for gaps; dates as seconds since 1970


@dataclass(frozen=True)
class Schema:
    """What a model remembers of its training file, to read later files the same way."""

    names: list[str]  # every column of the file, in order
    formats: dict[str, ColumnFormat]
    target: str | None
    header: bool
    separator: str | None
    reading: ReadOptions = field(default_factory=ReadOptions)  # what the user said of the file
    total_is_level: bool = False  # real rows are called "Total", so a last such row is data


@dataclass(eq=False, slots=True)
class Column:
    """Numbers, or dates as seconds since 1970, with NaN for gaps; or codes, with -1 for gaps.

    A code is a position in ``levels`` (the commonest spelling) and in ``keys`` (what all the
    spellings of that level have in common).
    """

    name: str
    kind: Kind
    values: np.ndarray
    levels: pl.Series = field(default_factory=lambda: _NO_LEVELS)
    keys: pl.Series = field(default_factory=lambda: _NO_LEVELS)
    declared: bool = False
    # The error about stray cells among numbers. It waits until the column is put to use, since a
    # slip in a column of row numbers does no harm.
    doubt: str = ""

    @property
    def gaps(self) -> np.ndarray:
        return self.values < 0 if self.kind == "text" else np.isnan(self.values)

    @property
    def comparable(self) -> np.ndarray:
        """The cells in a form that is the same in every table, as codes are not."""
        if self.kind != "text":
            return self.values
        return np.append(self.keys.hash().to_numpy(), np.uint64(0))[self.values]

    def at(self, rows: Rows) -> np.ndarray:
        """The values at some positions, or all of them for ``None``."""
        return self.values if rows is None else self.values[rows]

    def labels(self, rows: Rows = None) -> list[str]:
        """The cells as text, blank for gaps."""
        values = self.at(rows)
        if self.kind == "text":
            return self.levels.clone().extend_constant("", 1).gather(values).to_list()
        spell = spell_number if self.kind == "number" else spell_date
        return ["" if np.isnan(value) else spell(value) for value in values.tolist()]


@dataclass(eq=False)
class Table:
    """Typed columns of equal length. ``notes`` tell what was skipped or assumed in reading."""

    columns: dict[str, Column]
    rows: int
    schema: Schema
    notes: list[str] = field(default_factory=list)
    dropped: dict[str, str] = field(default_factory=dict)
    verbatim: dict[str, pl.Series] = field(default_factory=dict)
    # Those of the notes that tell how columns were typed, which chunks of the file do not repeat.
    typing_notes: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def __getitem__(self, name: str) -> Column:
        return self.columns.get(name) or self.columns[find_name(name, self.columns)]

    def numbers(self, names: Sequence[str], rows: Rows = None) -> np.ndarray:
        """A copy of some columns of numbers or dates, as (columns, rows)."""
        columns = [(self.columns.get(name) or self[name]).values for name in names]
        return np.array(columns if rows is None else [values[rows] for values in columns], float)

    def take(self, rows: np.ndarray | slice) -> "Table":
        """The rows at some positions, under a mask, or in a slice (which copies nothing)."""
        if isinstance(rows, slice):
            count = len(range(self.rows)[rows])
        else:
            rows = positions(rows)
            count = len(rows)
        columns = {name: replace(c, values=c.values[rows]) for name, c in self.columns.items()}
        verbatim = {name: cells[rows] for name, cells in self.verbatim.items()}
        return Table(
            columns, count, self.schema, self.notes, self.dropped, verbatim, self.typing_notes
        )


def positions(rows: np.ndarray) -> np.ndarray:
    """Row positions, given either those or a mask."""
    rows = np.asarray(rows)
    return np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)


def spell_number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def spell_date(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s")).replace("T", " ").removesuffix(" 00:00:00")


def is_plain(form: ColumnFormat) -> bool:
    """Whether the CSV parser can read this column's numbers by itself."""
    return form.kind == "number" and bool(form.decimal) and not form.unit


def has_points(form: ColumnFormat) -> bool:
    """Whether the column holds plain numbers with a decimal point."""
    return is_plain(form) and form.decimal == "."
