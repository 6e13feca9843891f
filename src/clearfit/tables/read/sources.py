"""Open a path, standard input or a frame as a source of untyped cells."""

import gzip
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, cast

from clearfit.errors import InputError
from clearfit.tables.columns.cells import Source
from clearfit.tables.options import ReadOptions
from clearfit.tables.read.delimited import open_delimited
from clearfit.tables.read.frames import open_frame, open_parquet
from clearfit.tables.read.size import GZIP_MARK, PARQUET_MARK

_USUAL_GZIP_RATIO = 4
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def resolved(data: Any) -> Iterator[tuple[Any, str]]:
    """The data in a form that can be read more than once, and its name for messages.

    What comes through a pipe is kept in a temporary file, so that memory stays bounded.
    """
    if not isinstance(data, str | os.PathLike):
        yield data, ""
        return
    path, label = Path(data).expanduser(), os.fspath(data)
    if path.is_file() and label != "-":
        yield path, label
        return
    if label != "-" and (path.is_dir() or not path.exists()):
        raise InputError(f"{label} is a folder." if path.exists() else f"There is no file {label}.")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "input")
        source = nullcontext(sys.stdin.buffer) if label == "-" else path.open("rb")
        with source as pipe, copy.open("wb") as file:
            shutil.copyfileobj(pipe, file)
        yield copy, "standard input" if label == "-" else label


def open_source(data: Any, label: str, options: ReadOptions, expected: Sequence[str]) -> Source:
    """Open what ``resolved`` gave. A file's first bytes tell its format, whatever its name."""
    if not isinstance(data, Path):
        return open_frame(data)
    try:
        with data.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise InputError(f"Cannot read {label}: {error.strerror}.") from None
    if magic == PARQUET_MARK:
        return open_parquet(data, label)
    if magic in _WORKBOOKS:
        from clearfit.tables.read.workbook import open_workbook

        return open_workbook(data.read_bytes(), label, options, expected)
    packed = magic.startswith(GZIP_MARK)
    opener = gzip.open if packed else io.open
    size = data.stat().st_size * (_USUAL_GZIP_RATIO if packed else 1)
    return open_delimited(
        lambda: cast(BinaryIO, opener(data, "rb")), size, label, options, expected
    )
