"""Open a path, standard input or a frame as a source of untyped cells."""

import os
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO

from clearfit.errors import InputError
from clearfit.tables.columns.cells import Source
from clearfit.tables.options import ReadOptions
from clearfit.tables.read.delimited import open_delimited
from clearfit.tables.read.forks import require_threads
from clearfit.tables.read.formats import READ_ERRORS, find_format, table_in, unpacking, unreadable
from clearfit.tables.read.frames import open_frame
from clearfit.tables.read.size import unpacked_size
from clearfit.tables.read.typed_files import open_typed


@contextmanager
def resolved(data: object) -> Iterator[tuple[object, str]]:
    """The data in a form that can be read more than once, and its name for messages.

    What comes through a pipe or out of a zip archive is kept in a temporary file, so that memory
    stays bounded.
    """
    if not isinstance(data, str | os.PathLike):
        yield data, ""
        return
    path, label = Path(data).expanduser(), os.fspath(data)
    if label != "-" and (path.is_dir() or not path.exists()):
        raise InputError(f"{label} is a folder." if path.exists() else f"There is no file {label}.")
    with ExitStack() as stack:
        if label == "-" or not path.is_file():
            with nullcontext(sys.stdin.buffer) if label == "-" else path.open("rb") as pipe:
                path, label = _copied(pipe, stack), "standard input" if label == "-" else label
        if find_format(path, label) == "zip":
            try:
                with (
                    zipfile.ZipFile(path) as archive,
                    archive.open(table_in(archive, label)) as file,
                ):
                    path = _copied(file, stack)
            # A RuntimeError is about a password or a method of compression.
            except (*READ_ERRORS, RuntimeError) as error:
                raise unreadable(label, error) from None
        yield path, label


def _copied(stream: IO[bytes], stack: ExitStack) -> Path:
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "input")
    with copy.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return copy


def open_source(data: object, label: str, options: ReadOptions, expected: Sequence[str]) -> Source:
    """Open what ``resolved`` gave. A file's first bytes tell its format, whatever its name."""
    if not isinstance(data, Path):
        return open_frame(data)
    require_threads()
    kind = find_format(data, label)
    if kind == "text":
        opener = partial(unpacking, data)
        return open_delimited(opener, unpacked_size(data), label, options, expected)
    if kind == "zip":
        raise InputError(f"{label} is a zip archive within an archive. Unpack it first.")
    if kind == "workbook":
        from clearfit.tables.read.workbook import open_workbook

        return open_workbook(data.read_bytes(), label, options, expected)
    return open_typed(data, kind, label)
