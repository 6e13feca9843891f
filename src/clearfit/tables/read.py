"""Read a training table, deciding what each column holds."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables.cells import Block, Places, Source, skipped_notes
from clearfit.tables.infer import Typist
from clearfit.tables.names import find_name, listed, quoted
from clearfit.tables.numerals import read_numbers
from clearfit.tables.options import ReadOptions
from clearfit.tables.sources import open_source, resolved
from clearfit.tables.table import ColumnFormat, Schema, Table, is_plain

_SCHEMA_BLOCKS = 5


def read_table(
    source: Any,
    options: ReadOptions | None = None,
    *,
    target: str | None = None,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
    time: str | None = None,
    most_blocks: int | None = None,
) -> Table:
    """Read a path, ``"-"`` (standard input) or a frame. ``time`` must hold dates or numbers."""
    options = options or ReadOptions()
    with resolved(source) as (data, label):
        opened = open_source(data, label, options, [] if target is None else [target])
        target = None if target is None else find_name(target, opened.names)
        dropped, texts, numbers = (
            {find_name(name, opened.names) for name in names}
            for names in (drop, categorical, numeric)
        )
        if texts & numbers:
            raise InputError(f"{listed(texts & numbers)} cannot be --categorical and --numeric.")
        if target in dropped:
            raise InputError(f"The target {quoted(target)} cannot be dropped.")
        time = None if time is None else find_name(time, opened.names)
        names = [name for name in opened.names if name not in dropped or name == time]
        typist = Typist(options, opened.separator, texts, numbers)
        table = _read_columns(opened, names, target, typist, most_blocks)
    table.dropped.update({name: "left out by --drop" for name in opened.names if name in dropped})
    if time is not None and table[time].doubt:
        raise InputError(table[time].doubt)
    if time is not None and table[time].kind == "text":
        raise InputError(
            f"--time needs dates or numbers, but column {quoted(time)} holds text such as "
            f"{listed(table[time].levels.head(1))}. If those are dates, give their --date-format."
        )
    return table


def read_schema(source: Any, options: ReadOptions | None = None, **columns: Any) -> Schema:
    """Type the columns from the start of a file that may not fit in memory."""
    return read_table(source, options, most_blocks=_SCHEMA_BLOCKS, **columns).schema


def _read_columns(
    source: Source, names: list[str], target: str | None, typist: Typist, most_blocks: int | None
) -> Table:
    """Turn the columns that start as numbers into floats block by block; keep the rest as text.

    A column that stops being numbers further down is fetched again as text.
    """
    plain: set[str] = set()
    blocks = islice(source.blocks(names, plain), most_blocks)
    first = next(blocks)
    settled = typist.settle(pl.DataFrame([first.frame[name] for name in names]))
    plain.update(name for name, form in settled.items() if is_plain(form))
    floats: dict[str, list[np.ndarray]] = {name: [] for name in settled}
    texts: dict[str, list[pl.Series]] = {name: [] for name in names if name not in settled}
    seen = list(_gather(chain([first], blocks), settled, floats, texts))
    places = Places(first.places.unit, np.concatenate([block.places.numbers for block in seen]))
    if not len(places.numbers):
        raise InputError(f"{source.label} is empty: it has column names but no rows.")
    if late := {name: [] for name in settled if name not in floats}:  # type: ignore[var-annotated]
        list(_gather(islice(source.blocks(list(late), ()), most_blocks), {}, {}, late))
        texts |= late
    columns, formats = {}, {}
    for name in names:
        if name in floats:
            typed = typist.finish_numbers(name, np.concatenate(floats.pop(name)), settled[name])
        else:
            typed = typist.infer(pl.concat(texts.pop(name)), places)
        columns[name], formats[name] = typed
    schema = Schema(source.names, formats, target, source.header, source.separator)
    notes = [*source.notes, *skipped_notes(seen), *typist.notes]
    return Table(columns, len(places.numbers), schema, notes)


def _gather(
    blocks: Iterable[Block],
    formats: dict[str, ColumnFormat],
    floats: dict[str, list[np.ndarray]],
    texts: dict[str, list[pl.Series]],
) -> Iterator[Block]:
    """Add each block's cells to ``floats`` and ``texts``, and yield it without them."""
    for block in blocks:
        for name, pieces in texts.items():
            pieces.append(block.frame[name])
        for name in list(floats):
            form = formats[name]
            values, unread = read_numbers(block.frame[name], form.decimal, form.unit)
            floats[name].append(values)
            if len(unread):
                del floats[name]
        yield block._replace(frame=pl.DataFrame())
