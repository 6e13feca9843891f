"""Read new rows the way that a model's training rows were read."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables.columns.cells import Block, Source, skipped_notes
from clearfit.tables.columns.dates import read_dates
from clearfit.tables.columns.gap_codes import named_codes, without_named_gaps
from clearfit.tables.columns.levels import as_text, join_text
from clearfit.tables.columns.numerals import agreed_mark, cast_together, find_marks, plain_columns
from clearfit.tables.columns.typed import typed_column, usual_mark, whole_number_columns
from clearfit.tables.names import counted, find_name, fold, listed, match_names
from clearfit.tables.options import ReadOptions
from clearfit.tables.read.folders import parts_of, placed, placing_errors
from clearfit.tables.read.forks import require_threads, threads_are_lost
from clearfit.tables.read.layout import with_rows_in_place
from clearfit.tables.read.sources import open_source, resolved
from clearfit.tables.read.summaries import summary_labels, without_summaries
from clearfit.tables.table import Column, ColumnFormat, Schema, Table, has_points, is_plain

_EXTRA = "the first file does not have it"
_LAYOUT_OPTIONS = ("header", "separator", "skip_rows", "sheet")


class MissingColumnsError(InputError):
    """New rows lack these ``columns``."""

    def __init__(self, message: str, columns: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.columns = list(columns)


def read_chunks(
    source: object,
    schema: Schema,
    columns: Sequence[str],
    options: ReadOptions | None = None,
    verbatim: Sequence[str] = (),
    keep_empty_rows: bool = False,
) -> Iterator[Table]:
    """The named columns, some rows at a time, under their training names and types.

    There is always a chunk, though it may have no rows. ``verbatim`` columns come as text. With
    ``keep_empty_rows``, every row above the last real one keeps its place.
    """
    options = options or ReadOptions()
    if (
        verbatim
        or not threads_are_lost()
        or any(schema.formats[n].kind != "number" for n in columns)
    ):
        require_threads()
    for part in parts_of(source):
        with placing_errors(part, source), _recalling_options(schema.reading, options, part):
            for chunk in _chunks(part, schema, columns, options, verbatim, keep_empty_rows):
                yield _with_place(chunk, part, source)


@contextmanager
def _recalling_options(fitted: ReadOptions, given: ReadOptions, part: object) -> Iterator[None]:
    """Add to an error about a file those options of the fit that have not been given again."""
    try:
        yield
    except InputError as error:
        unsaid = {name: said for name, said in vars(fitted).items() if getattr(given, name) is None}
        flags = ReadOptions(**unsaid | {"missing": None, "keep_summaries": None}).flags()
        if flags and isinstance(part, str | Path):
            error.args = (f"{error} The training file was read with {shlex.join(flags)}.",)
        raise


def _with_place(chunk: Table, part: object, source: object) -> Table:
    doubted = {
        name: replace(column, doubt=placed(column.doubt, part, source))
        for name, column in chunk.columns.items()
        if column.doubt
    }
    notes = [placed(note, part, source) for note in chunk.notes]
    return replace(chunk, columns=chunk.columns | doubted, notes=notes)


def _chunks(
    source: object,
    schema: Schema,
    columns: Sequence[str],
    options: ReadOptions,
    verbatim: Sequence[str],
    keep_empty_rows: bool,
) -> Iterator[Table]:
    with resolved(source) as (data, label):
        opened, stored = _open_as_fitted(data, label, schema, columns, options)
        gap_codes = [*schema.reading.gap_codes, *options.gap_codes]
        copied = {name: find_name(name, opened.names) for name in verbatim}
        wanted = list(dict.fromkeys([*stored.values(), *copied.values()])) or opened.names[:1]
        plain: dict[str, str] = {}
        formats = None
        notes = list(opened.notes)
        others = set(opened.names if opened.header else ()) - set(schema.names)
        known = set(map(fold, schema.names)) if others else set()
        extra = {
            name: _EXTRA for name in opened.names if name in others and fold(name) not in known
        }
        blocks = opened.blocks(wanted, plain)
        for block in with_rows_in_place(blocks) if keep_empty_rows else blocks:
            cells = {
                name: without_named_gaps(block.frame[stored[name]], gap_codes) for name in columns
            }
            if formats is None:
                formats = _adapt(cells, schema, opened.separator, options, block.last)
                plain |= {
                    stored[name]: form.decimal
                    for name, form in formats.items()
                    if is_plain(form) and stored[name] not in copied.values()
                }
            notes += skipped_notes([block])
            cells |= cast_together(
                [cells[name].alias(name) for name in columns if has_points(formats[name])]
            )
            whole = whole_number_columns(cells, formats)
            typed = {
                name: whole.get(name)
                or typed_column(
                    name, cells[name], formats[name], block.places, notes, opened.serial_shift
                )
                for name in columns
            }
            texts = {name: as_text(block.frame[found]) for name, found in copied.items()}
            chunk = Table(typed, block.frame.height, schema, notes, extra, texts)
            # A prediction is owed to every record of a frame, and to each row above a real one.
            searched = (block.last and not opened.typed) if keep_empty_rows else True
            if searched and not (options.keep_summaries or threads_are_lost()):
                chunk = _without_summaries(chunk, block, stored, keep_empty_rows)
            yield chunk
            notes = []


def _without_summaries(chunk: Table, block: Block, stored: dict[str, str], at_end: bool) -> Table:
    if chunk.schema.total_is_level or chunk.rows < 3:
        return chunk
    corner = block.frame.to_series(0)
    unread = corner.dtype == pl.String and corner.name not in stored.values()
    labels = [summary_labels(corner)] if unread else []
    return without_summaries(
        chunk, block.places, labels, last=block.last, new=True, only_at_end=at_end
    )


def read_like(
    source: object,
    schema: Schema,
    columns: Sequence[str],
    options: ReadOptions | None = None,
    verbatim: Sequence[str] = (),
) -> Table:
    """All the chunks of ``read_chunks`` as one table."""
    return concatenate(list(read_chunks(source, schema, columns, options, verbatim)))


def concatenate(chunks: list[Table]) -> Table:
    """Chunks of one table, joined. They are emptied on the way, so that memory is not doubled."""
    schema, verbatim = chunks[0].schema, chunks[0].verbatim
    if len(chunks) == 1:
        return chunks[0]
    return Table(
        {name: _joined([chunk.columns.pop(name) for chunk in chunks]) for name in chunks[0].names},
        sum(chunk.rows for chunk in chunks),
        schema,
        [note for chunk in chunks for note in chunk.notes],
        {name: why for chunk in chunks for name, why in chunk.dropped.items()},
        {name: pl.concat([chunk.verbatim[name] for chunk in chunks]) for name in verbatim},
    )


def _joined(pieces: list[Column]) -> Column:
    if pieces[0].kind == "text":
        return join_text(pieces)
    doubt = next((piece.doubt for piece in pieces if piece.doubt), "")
    values = np.concatenate([piece.values for piece in pieces])
    return replace(pieces[0], values=values, doubt=doubt)


def _open_as_fitted(
    data: object, label: str, schema: Schema, columns: Sequence[str], options: ReadOptions
) -> tuple[Source, dict[str, str]]:
    """Open a file by its own looks; where that misses the columns, as the training file was."""
    try:
        return _open_like(data, label, schema, columns, options)
    except InputError:
        unsaid = [name for name in _LAYOUT_OPTIONS if getattr(options, name) is None]
        as_fitted = replace(options, **{name: getattr(schema.reading, name) for name in unsaid})
        if as_fitted != options:
            with suppress(InputError):
                return _open_like(data, label, schema, columns, as_fitted)
        raise


def _open_like(
    data: object, label: str, schema: Schema, columns: Sequence[str], options: ReadOptions
) -> tuple[Source, dict[str, str]]:
    """Open the data, and find what each needed column is called there."""
    if options.header is None and not schema.header and isinstance(data, Path):
        bare = open_source(data, label, replace(options, header=False), ())
        options = replace(options, header=_starts_with_names(bare, schema))
    opened = open_source(data, label, options, columns)
    stored = match_names(columns, opened.names)
    if not opened.header or not (schema.header or stored):
        stored = _by_position(opened, schema, columns)
    if missing := [name for name in columns if name not in stored]:
        raise MissingColumnsError(
            f"{opened.label} lacks {counted(len(missing), 'column')} that the model needs: "
            f"{listed(missing)}. It has {listed(opened.names)}.",
            missing,
        )
    return opened, stored


def _starts_with_names(bare: Source, schema: Schema) -> bool:
    """Whether a file for a model trained without a header has column_1, column_2, ... on top."""
    top = next(bare.blocks(bare.names, {})).frame.head(1).rows()
    return bool(top) and bool(match_names(schema.names, [str(cell) for cell in top[0]]))


def _by_position(opened: Source, schema: Schema, columns: Sequence[str]) -> dict[str, str]:
    """Match nameless columns to the training file's, of which the target may be absent."""
    names = schema.names
    if len(opened.names) == len(names) - 1:
        names = [name for name in names if name != schema.target]
    if len(opened.names) != len(names):
        raise InputError(
            f"{opened.label} has {counted(len(opened.names), 'column')} and no header. It needs "
            f"the {len(schema.names)} of the training file in their order, with or without "
            "the target."
        )
    stored = dict(zip(names, opened.names, strict=True))
    return {name: stored[name] for name in columns if name in stored}


def _adapt(
    cells: dict[str, pl.Series],
    schema: Schema,
    separator: str | None,
    options: ReadOptions,
    only_block: bool,
) -> dict[str, ColumnFormat]:
    """The training formats, changed where the first block shows another dialect."""
    formats = {name: schema.formats[name] for name in cells}
    numbers = [name for name, form in formats.items() if form.kind == "number"]
    texts = [cells[name].alias(name) for name in numbers if cells[name].dtype == pl.String]
    plain = plain_columns(texts)
    marks = {n: plain.get(n) or find_marks(cells[n], formats[n].unit) for n in numbers}
    shown = agreed_mark(marks.values())
    same_dialect = separator in (None, schema.separator) and all(
        marks[name].decimal in ("", formats[name].decimal) for name in numbers
    )
    for name in numbers:
        remembered = formats[name].decimal if same_dialect else ""
        decimal = options.decimal or marks[name].decimal or remembered or shown
        decimal = decimal or usual_mark(separator, cells[name], marks[name])
        if decimal != formats[name].decimal:
            formats[name] = replace(formats[name], decimal=decimal)
    for name, form in formats.items():
        # With no order to overrule or to hand on to later blocks, the dates are read just once.
        if form.kind == "date" and (options.date_format or form.dates or not only_block):
            spelling = options.date_format or read_dates(cells[name], form.dates).spelling
            formats[name] = form = replace(form, dates=spelling)
        if options.missing:
            formats[name] = replace(
                form, codes=form.codes + named_codes(form.kind, options.gap_codes)
            )
    return formats
