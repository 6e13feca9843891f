"""Read a training table, deciding what each column holds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables.columns.cells import Block, Places, Source, new_categories, skipped_notes
from clearfit.tables.columns.gap_codes import settle_codes, without_named_gaps
from clearfit.tables.columns.infer import Typist
from clearfit.tables.columns.levels import join_text
from clearfit.tables.columns.numerals import cast_together, has_percents, read_numbers
from clearfit.tables.names import find_name, listed, quoted
from clearfit.tables.options import ReadOptions
from clearfit.tables.read.forks import require_threads
from clearfit.tables.read.sources import open_source, resolved
from clearfit.tables.read.summaries import has_total_level, summary_labels, without_summaries
from clearfit.tables.table import ColumnFormat, Schema, Table, has_points, is_plain


class NoRowsError(InputError):
    """The table has names and nothing below them. Among other files, that is no mistake."""


def read_table(
    source: object,
    options: ReadOptions | None = None,
    *,
    target: str | None = None,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
    time: str | None = None,
    most_blocks: int | None = None,
    drop_unclear: bool = False,
) -> Table:
    """Read a path, ``"-"`` (standard input) or a frame. ``time`` must hold dates or numbers.

    With ``drop_unclear``, a column that can be read in two ways is listed as dropped, with the
    error as its reason.
    """
    options = options or ReadOptions()
    require_threads()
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
        typist = Typist(options, opened.separator, texts, numbers, target, opened.serial_shift)
        table = _read_columns(opened, names, target, typist, most_blocks, drop_unclear)
    table.dropped.update(dict.fromkeys(opened.index, "it is the frame's index"))
    table.dropped.update({name: "left out by --drop" for name in opened.names if name in dropped})
    if time is not None and table[time].doubt:
        raise InputError(table[time].doubt)
    if time is not None and table[time].kind == "text":
        raise InputError(
            f"--time needs dates or numbers, but column {quoted(time)} holds text such as "
            f"{listed(table[time].levels.head(1))}. If those are dates, give their --date-format."
        )
    return table


def _read_columns(
    source: Source,
    names: list[str],
    target: str | None,
    typist: Typist,
    most_blocks: int | None,
    drop_unclear: bool,
) -> Table:
    """Turn the columns that start as numbers into floats block by block; keep the rest as text.

    A column that stops being numbers further down is fetched again as text.
    """
    plain: dict[str, str] = {}

    def read(wanted: list[str], plain: dict[str, str]) -> Iterator[Block]:
        for block in islice(source.blocks(wanted, plain), most_blocks):
            if codes := typist.options.gap_codes:
                cleared = [without_named_gaps(block.frame[name], codes) for name in wanted]
                block = block._replace(frame=block.frame.with_columns(cleared))
            yield block

    blocks = read(names, plain)
    first = next(blocks)
    settled = typist.settle(pl.DataFrame([first.frame[name] for name in names]))
    plain |= {name: form.decimal for name, form in settled.items() if is_plain(form)}
    rows = source.likely_rows if most_blocks is None else 0
    floats = {name: _Floats(form, rows) for name, form in settled.items()}
    texts = {name: _Cells(first.frame[name]) for name in names if name not in settled}
    # A first column that is dropped may still say which rows are totals.
    corner = first.frame.to_series(0)
    unread = [corner.name] if corner.name not in names and corner.dtype == pl.String else []
    seen, labels = [], []
    for block in chain([first], blocks):
        labels += [summary_labels(block.frame[name]) for name in unread]
        seen.append(_gather(block, floats, texts))
    places = Places(first.places.unit, np.concatenate([block.places.numbers for block in seen]))
    if not len(places.numbers):
        raise NoRowsError(f"{source.label} is empty: it has column names but no rows.")
    if late := {name: _Cells(first.frame[name]) for name in settled if name not in floats}:
        for block in read(list(late), {}):
            _gather(block, {}, late)
        texts |= late
    columns, formats, unclear = {}, {}, {}
    for name in names:
        if name in floats:
            typed = typist.finish_numbers(name, floats[name].values, settled[name])
        else:
            try:
                typed = typist.infer(pl.concat(texts.pop(name).pieces), places)
            except InputError as error:
                if not drop_unclear:
                    raise
                unclear[name] = str(error)
                continue
        columns[name], formats[name] = typed
    stored = [name for name in source.names if name not in source.index]
    schema = Schema(stored, formats, target, source.header, source.separator, typist.options)
    notes = [*source.notes, *skipped_notes(seen)]
    table = Table(columns, len(places.numbers), schema, notes, unclear)
    if target is not None or not source.typed:
        labels = [join_text(labels)] if labels else []
        table = without_summaries(table, places, labels, last=seen[-1].last)
    for name, column in table.columns.items():
        table.columns[name], formats[name] = settle_codes(
            column, formats[name], typist.options, name == target, typist.notes
        )
    schema = replace(schema, total_is_level=has_total_level(table))
    return replace(
        table, schema=schema, notes=table.notes + typist.notes, typing_notes=typist.notes
    )


class _Floats:
    """A growing column of numbers. Room that is never written costs no memory."""

    def __init__(self, form: ColumnFormat, likely_rows: int) -> None:
        self.form = form
        self.room = np.empty(likely_rows)
        self.values = self.room[:0]

    def add(self, cells: pl.Series) -> bool:
        """Add the cells, and say whether all of them were gaps or numbers on one scale."""
        values, unread = read_numbers(cells, self.form.decimal, self.form.unit)
        start, stop = len(self.values), len(self.values) + len(values)
        if stop > len(self.room):
            self.room = np.empty(3 * stop if start else stop)
            self.room[:start] = self.values
        self.room[start:stop] = values
        self.values = self.room[:stop]
        return not len(unread) and not has_percents(cells)


class _Cells:
    """A growing column that is not typed yet. Text that repeats is kept as codes."""

    def __init__(self, first: pl.Series) -> None:
        repeats = first.dtype == pl.String and 2 * first.n_unique() < len(first)
        self.dtype = new_categories() if repeats else None
        self.pieces: list[pl.Series] = []

    def add(self, cells: pl.Series) -> None:
        self.pieces.append(cells if self.dtype is None else cells.cast(self.dtype))


def _gather(block: Block, floats: dict[str, _Floats], texts: dict[str, _Cells]) -> Block:
    """Move a block's cells into the columns, and give what is left of it."""
    for name, column in texts.items():
        column.add(block.frame[name])
    cells = {name: block.frame[name] for name in floats}
    cells |= cast_together([cells[name] for name in floats if has_points(floats[name].form)])
    for name in list(floats):
        if not floats[name].add(cells[name]):
            del floats[name]
    return block._replace(frame=pl.DataFrame())
