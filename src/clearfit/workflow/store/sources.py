"""A job's table, whole or a chunk at a time, from a file, a folder of files or a frame."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from clearfit.cluster.connection import is_lazy, require_dask
from clearfit.cluster.memory import local_memory
from clearfit.errors import InputError
from clearfit.tables import Column, Schema, Table, read_chunks, read_table
from clearfit.tables.columns.cells import without_gap_words
from clearfit.tables.names import fold
from clearfit.tables.read.folders import is_folder, parts_of, placing_errors
from clearfit.tables.read.size import size_in_memory
from clearfit.tables.read.stream import concatenate
from clearfit.tables.read.training import NoRowsError
from clearfit.workflow.options import Options, Source, source_name

# A fit in memory takes a few times the table's size, for its encodings and folds.
_MEMORY_PER_BYTE = 6
# The resident size of NumPy, SciPy, Polars, Dask and Numba, with the kernels loaded.
_LIBRARIES = 350e6
# A table up to this size goes to one worker whole; a larger one is shared among them all.
_LARGEST_TO_SEND = 100e6
_BLOCKS_TO_TYPE_BY = 5
_MOST_NOTES = 20


def memory_for(options: Options) -> float:
    """The bytes that are left for the table, once the libraries have theirs."""
    total = local_memory() if options.memory is None else options.memory * 1e9
    # A limit that the libraries alone would pass still scales the plan.
    return max(total - _LIBRARIES, total / 3)


def is_large(data: Source, options: Options) -> bool:
    """Whether the table should not be held in this process's memory. That takes Dask."""
    if is_lazy(data):
        require_dask("A Dask frame")
        return True
    if not isinstance(data, str | os.PathLike):
        return False
    files = (Path(str(part)).expanduser() for part in parts_of(data))
    size = sum(size_in_memory(file) for file in files if file.is_file())
    needed, memory = size * _MEMORY_PER_BYTE, memory_for(options)
    if needed > memory:
        require_dask(
            f"A fit in memory may take {needed / 1e9:.3g} GB, and {memory / 1e9:.3g} are free "
            "(--memory GB sets the total). A fit from disk"
        )
    return needed > memory or (options.scheduler is not None and size > _LARGEST_TO_SEND)


def read_in_chunks(data: Source, target: str, options: Options) -> tuple[Table, Iterator[Table]]:
    """The start of the table, by which its columns are typed, and then all of it in chunks."""
    start = _read_start(data, target, options)
    schema = _with_late_columns(start, data, options)
    # As in a table that is read whole, a stray cell is an error only in a column that is used.
    time = options.time and start[options.time].name
    lenient = {
        name: replace(form, strays=form.kind == "number" and not form.declared and name != time)
        for name, form in schema.formats.items()
    }
    chunks = read_chunks(data, replace(schema, formats=lenient), start.names, options.reading)
    return replace(start, schema=schema), (chunk for chunk in chunks if chunk.rows or chunk.notes)


def read_whole(data: Source, target: str, options: Options) -> Table:
    """All of a file, a frame or a folder of files, in memory."""
    if not (is_lazy(data) or is_folder(data)):
        return _read(data, target, options)
    start, chunks = read_in_chunks(data, target, options)
    return as_whole(concatenate(list(chunks)), start)


def as_whole(table: Table, start: Table) -> Table:
    """Rows from the chunks, with what was decided about the columns when they were typed."""
    notes, more = [*start.typing_notes, *table.notes[:_MOST_NOTES]], len(table.notes) - _MOST_NOTES
    if more > 0:
        notes.append(f"Further notes on reading, not shown: {more:,}.")
    return replace(table, schema=start.schema, dropped=table.dropped | start.dropped, notes=notes)


def _read_start(data: Source, target: str, options: Options) -> Table:
    for part in parts_of(data):
        try:
            with placing_errors(part, data):
                return _read(part, target, options, _BLOCKS_TO_TYPE_BY)
        except NoRowsError:
            continue
    raise InputError(f"{source_name(data)} is empty: it has column names but no rows.")


def _with_late_columns(start: Table, data: Source, options: Options) -> Schema:
    """Type each column that is empty at the start by the first chunk in which it is filled in."""
    formats = dict(start.schema.formats)
    empty = [name for name, column in start.columns.items() if _shows_no_type(column)]
    for chunk in read_chunks(data, start.schema, [], options.reading, empty) if empty else ():
        filled = [name for name in empty if without_gap_words(chunk.verbatim[name]).count()]
        if filled:
            cells = pl.DataFrame({name: chunk.verbatim[name] for name in filled})
            formats |= read_table(cells, options.reading).schema.formats
        if not (empty := [name for name in empty if name not in filled]):
            break
    return replace(start.schema, formats=formats)


def _shows_no_type(column: Column) -> bool:
    if column.kind == "text":
        return not column.declared and not without_gap_words(column.levels).count()
    return not column.declared and bool(column.gaps.all())


def _read(data: Source, target: str, options: Options, most_blocks: int | None = None) -> Table:
    # These columns are read, though they are no features.
    needed = {fold(name) for option, name in options.roles.items() if option != "time"}
    return read_table(
        data,
        options.reading,
        target=target,
        drop=[name for name in options.drop if fold(name) not in needed],
        categorical=[*options.categorical, *options.text],
        numeric=options.numeric,
        time=options.time,
        most_blocks=most_blocks,
    )
