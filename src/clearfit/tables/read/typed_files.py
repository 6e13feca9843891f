"""Files whose cells already have types: Parquet, Arrow and JSON."""

import codecs
import io
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from clearfit.errors import InputError
from clearfit.tables.columns.cells import Block, Source
from clearfit.tables.limits import MAX_UNPACKED_BYTES, require_within
from clearfit.tables.read.formats import READ_ERRORS, unpacking
from clearfit.tables.read.frames import column_names, typed_block
from clearfit.tables.read.json_records import read_records

_BLOCK_CELLS = 4_000_000
# Without this switch, Polars panics at a time zone such as +05:30.
_ANY_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_switch = threading.Lock()


def open_typed(file: Path, kind: str, label: str) -> Source:
    """A file of this kind, handed on some rows at a time."""
    scan, stored, rows = scan_typed(file, kind, label)
    names = column_names(stored, label)

    def blocks(wanted: list[str], plain: Mapping[str, str]) -> Iterator[Block]:
        position = {name: index for index, name in enumerate(names)}
        chosen = scan.select(pl.nth(position[name]).alias(name) for name in wanted)
        step = max(1_000, _BLOCK_CELLS // max(len(wanted), 1))
        for start in range(0, max(rows, 1), step):
            with _reading(kind, label):
                columns = chosen.slice(start, step).collect().get_columns()
                block = typed_block(columns, start, start + step >= rows)
            yield block

    return Source(label, names, blocks, typed=True)


def scan_typed(file: Path, kind: str, label: str) -> tuple[pl.LazyFrame, list[str], int]:
    """The file as a lazy frame, with its names and its number of rows."""
    with _reading(kind, label):
        scan = _scan(file, kind, label)
        return scan, scan.collect_schema().names(), scan.select(pl.len()).collect().item()


def _scan(file: Path, kind: str, label: str) -> pl.LazyFrame:
    with unpacking(file) as stream:
        source: Path | bytes = file
        if kind.startswith("JSON") or not isinstance(stream, io.BufferedReader):
            size = stream.seek(0, os.SEEK_END) if isinstance(stream, io.BufferedReader) else 0
            while size <= MAX_UNPACKED_BYTES and (piece := stream.read(2**24)):
                size += len(piece)
            require_within(size, MAX_UNPACKED_BYTES, f"bytes in {label}", "Save it as Parquet.")
            stream.seek(0)
            source = stream.read().removeprefix(codecs.BOM_UTF8)
    if kind == "Parquet":
        return pl.scan_parquet(source, glob=False, hive_partitioning=False)
    if kind == "Arrow":
        return pl.scan_ipc(source, glob=False, hive_partitioning=False)
    if kind == "Arrow stream":
        return pl.read_ipc_stream(source).lazy()
    assert isinstance(source, bytes)
    return read_records(source, kind == "JSON Lines", label).lazy()


@contextmanager
def _reading(kind: str, label: str) -> Iterator[None]:
    with _switch:
        was_set = _ANY_ZONE in os.environ
        os.environ.setdefault(_ANY_ZONE, "1")
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, *READ_ERRORS) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{label} is not a readable {kind} file ({cause}).") from None
        finally:
            if not was_set:
                del os.environ[_ANY_ZONE]
