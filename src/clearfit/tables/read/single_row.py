"""Read one record, as a service sends it, without the setting up that pays for many rows.

A plain number or ISO date is its own value. Any other cell is read the usual way once, and its
typed column is kept for the next record that has the same cell.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from functools import cached_property
from typing import Any

import numpy as np

from clearfit.tables.read.stream import read_like
from clearfit.tables.table import Column, ColumnFormat, Rows, Schema, Table

_ISO = re.compile(r"[1-9]\d{3}-\d\d-\d\d([ T]([01]\d|2[0-3]):\d\d:\d\d)?", re.ASCII)
_EPOCH = datetime(1970, 1, 1)
_NUMBERS = {float, int, np.float64, np.int64}
_KEPT = {str, np.str_, bool, type(None), *_NUMBERS}
# Whole numbers beyond this are not exact as floats.
_LARGEST = 2**53
# A kept cell takes about 2 KB. A long one is free text, and is seldom seen again.
_MOST_CELLS, _LONGEST_CELL = 20_000, 80


class _Row(Table):
    """One row, whose numbers and dates are one array. Few of them are ever wanted as columns."""

    def __init__(
        self,
        made: dict[str, Column],
        places: dict[str, int],
        stack: np.ndarray,
        schema: Schema,
        notes: list[str],
    ) -> None:
        self._made, self._places, self._stack = made, places, stack
        self.rows, self.schema, self.notes = 1, schema, notes
        self.dropped, self.verbatim, self.typing_notes = {}, {}, []

    @cached_property
    def columns(self) -> dict[str, Column]:  # type: ignore[override]
        return {name: self[name] for name in self._places} | self._made

    def __getitem__(self, name: str) -> Column:
        if name not in self._made and name in self._places:
            form, values = self.schema.formats[name], self._stack[self._places[name]]
            self._made[name] = Column(name, form.kind, values, declared=form.declared)
        return self._made.get(name) or super().__getitem__(name)

    def numbers(self, names: Sequence[str], rows: Rows = None) -> np.ndarray:
        if rows is not None:
            return super().numbers(names, rows)
        if names == list(self._places):
            return self._stack.copy()
        return self._stack.take([self._places[name] for name in names], axis=0)


class RowReader:
    def __init__(self, schema: Schema, columns: Sequence[str]) -> None:
        self._schema, self._names = schema, set(columns)
        forms = {name: schema.formats[name] for name in columns}
        stacked = (name for name, form in forms.items() if form.kind != "text")
        self._places = {name: place for place, name in enumerate(stacked)}
        self._formats = [(name, form, _plain_reader(form, schema)) for name, form in forms.items()]
        # Numbers with no rules of their own are checked all at once, and the others one by one.
        bare = {n: 0 for n, form, plain in self._formats if plain is _number and not form.codes}
        self._bare, self._ruled = list(bare), [e for e in self._formats if e[0] not in bare]
        self._kept: dict[tuple[str, type, object], Column] = {}

    def read(self, record: Mapping[str, Any]) -> Table | None:
        """What ``read_like([record])`` gives, or None if it takes that to tell."""
        if not self._names <= record.keys():
            return None
        bare = [record[name] for name in self._bare]
        are_plain = _NUMBERS.issuperset(map(type, bare)) and max(map(abs, [0, *bare])) <= _LARGEST
        columns, values, new = {}, {}, []
        for name, form, plain in self._ruled if are_plain else self._formats:
            cell = record[name]
            value = plain(cell) if plain else None
            if value is not None and -_LARGEST <= value <= _LARGEST and value not in form.codes:
                values[name] = value
            # How a number is spelled may depend on the other columns.
            elif type(cell) not in _KEPT or (form.kind == "number" and isinstance(cell, str)):
                return None
            elif column := self._kept.get(_key(name, cell)):
                columns[name] = column
            else:
                new.append(name)
        notes = self._read_new(record, new, columns) if new else []
        if not are_plain or len(bare) < len(self._places):
            bare = [
                columns[name].values[0] if name in columns else values.get(name, record[name])
                for name in self._places
            ]
        return _Row(columns, self._places, np.array(bare, float)[:, None], self._schema, notes)

    def _read_new(
        self, record: Mapping[str, object], names: list[str], columns: dict[str, Column]
    ) -> list[str]:
        table = read_like([{name: record[name] for name in names}], self._schema, names)
        columns |= table.columns
        if len(self._kept) > _MOST_CELLS:
            self._kept.clear()
        for name in () if table.notes else names:
            if len(str(record[name])) <= _LONGEST_CELL:
                self._kept[_key(name, record[name])] = table[name]
        return table.notes


def _key(name: str, cell: object) -> tuple[str, type, object]:
    """True equals 1, and NaN does not equal itself."""
    return name, type(cell), cell if cell == cell else None


def _plain_reader(form: ColumnFormat, schema: Schema) -> Callable[[object], float | None] | None:
    """What gives the value of a plain cell, unless the column has rules that could change it."""
    if form.kind == "number" and form.unit != "%":
        return _number
    is_plain_date = form.kind == "date" and "%" not in form.dates and not schema.reading.gap_codes
    return _seconds if is_plain_date else None


def _number(cell: object) -> float | None:
    return cell if type(cell) in _NUMBERS else None  # type: ignore[return-value]


def _seconds(cell: object) -> float | None:
    if type(cell) is date or (type(cell) is str and _ISO.fullmatch(cell)):
        try:
            cell = datetime.fromisoformat(str(cell))
        except ValueError:
            return None
    if type(cell) is datetime and cell.tzinfo is None and not cell.microsecond:
        return (cell - _EPOCH).total_seconds()
    return None
