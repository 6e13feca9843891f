"""A job's table, whole or a chunk at a time, from a file, a folder of files or a frame."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from clearfit.cluster.connection import is_lazy
from clearfit.cluster.memory import local_memory
from clearfit.errors import InputError
from clearfit.tables import Table, read_chunks, read_table
from clearfit.tables.stream import concatenate
from clearfit.workflow.options import Options

_SUFFIXES = {".csv", ".tsv", ".txt", ".gz", ".parquet", ".pq"}
_USUAL_GZIP_RATIO = 4
# A fit in memory takes a few times the table's size, for its encodings and folds.
_MEMORY_PER_BYTE = 6
# A table up to this size goes to one worker whole; a larger one is shared among them all.
_LARGEST_TO_SEND = 100e6
_BLOCKS_TO_TYPE_BY = 5


def memory_for(options: Options) -> float:
    return local_memory() if options.memory is None else options.memory * 1e9


def is_large(data: Any, options: Options) -> bool:
    """Whether the table should not be held in this process's memory."""
    if is_lazy(data):
        return True
    if not isinstance(data, str | os.PathLike) or not Path(data).expanduser().exists():
        return False
    size = sum(map(_size_in_memory, _files(data)))
    too_large_to_send = options.scheduler is not None and size > _LARGEST_TO_SEND
    return too_large_to_send or size * _MEMORY_PER_BYTE > memory_for(options)


def read_in_chunks(data: Any, target: str, options: Options) -> tuple[Table, Iterator[Table]]:
    """The start of the table, by which its columns are typed, and then all of it in chunks."""
    parts = list(data.partitions) if is_lazy(data) else _files(data)

    def opened(part: Any) -> Any:
        return part.compute() if is_lazy(part) else part

    first = next((part for part in parts if isinstance(part, Path) or len(part)), parts[0])
    start = _read_start(opened(first), target, options, _BLOCKS_TO_TYPE_BY)

    def chunks() -> Iterator[Table]:
        for part in parts:
            for chunk in read_chunks(opened(part), start.schema, start.names, options.reading):
                if chunk.rows:
                    yield chunk

    return start, chunks()


def read_whole(data: Any, target: str, options: Options) -> Table:
    """All of a file, a frame or a folder of files, in memory."""
    if not (
        is_lazy(data) or (isinstance(data, str | os.PathLike) and Path(data).expanduser().is_dir())
    ):
        return _read_start(data, target, options)
    start, chunks = read_in_chunks(data, target, options)
    return as_whole(concatenate(list(chunks)), start)


def _read_start(data: Any, target: str, options: Options, most_blocks: int | None = None) -> Table:
    return read_table(
        data,
        options.reading,
        target=target,
        # The column of groups is read, though it is no feature.
        drop=[name for name in options.drop if name.casefold() != str(options.group).casefold()],
        categorical=options.categorical,
        numeric=options.numeric,
        time=options.time,
        most_blocks=most_blocks,
    )


def as_whole(table: Table, start: Table) -> Table:
    """Rows from the chunks, with what was noted about the columns when they were typed."""
    return replace(
        table, dropped=start.dropped, notes=list(dict.fromkeys(start.notes + table.notes))
    )


def _files(data: Any) -> list[Path]:
    path = Path(data).expanduser()
    if not path.is_dir():
        return [path] if path.is_file() else []
    # Spark and others leave files such as _SUCCESS and .part.crc beside the data.
    files = sorted(
        file
        for file in path.rglob("*")
        if file.is_file() and not any(name[0] in "._" for name in file.relative_to(path).parts)
    )
    if strangers := [file for file in files if file.suffix.lower() not in _SUFFIXES]:
        raise InputError(f"{data} holds {strangers[0].name}, which is no CSV, TSV or Parquet file.")
    if partitioned := [file for file in files if "=" in str(file.relative_to(path).parent)]:
        raise InputError(
            f"{partitioned[0].parent} keeps a column's value in its name, which would be lost. "
            "Pass dask.dataframe.read_parquet(folder) to clearfit.fit."
        )
    if not files:
        raise InputError(f"The folder {data} holds no CSV, TSV or Parquet file.")
    return files


def _size_in_memory(file: Path) -> int:
    size, suffix = file.stat().st_size, file.suffix.lower()
    if suffix in (".parquet", ".pq"):
        scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
        with contextlib.suppress(pl.exceptions.PolarsError):
            return 8 * len(scan.collect_schema()) * scan.select(pl.len()).collect().item()
    return size * (_USUAL_GZIP_RATIO if suffix == ".gz" else 1)
