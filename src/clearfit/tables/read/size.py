"""How large a file's table is, judged without reading it."""

import io
import zipfile
from contextlib import suppress
from pathlib import Path

from clearfit.errors import InputError
from clearfit.tables.read.forks import require_threads
from clearfit.tables.read.formats import READ_ERRORS, find_format, table_in, unpacking
from clearfit.tables.read.typed_files import scan_typed

_SAMPLE_BYTES = 2**20
_BYTES_PER_CELL = 8


def size_in_memory(file: Path) -> float:
    """About how many bytes the table takes once it is read."""
    require_threads()
    # The reader explains a damaged file.
    with suppress(InputError, RuntimeError, *READ_ERRORS):
        kind = find_format(file, "")
        if kind in ("Parquet", "Arrow"):
            _, names, rows = scan_typed(file, kind, "")
            return _BYTES_PER_CELL * len(names) * rows
        if kind != "zip":
            with unpacking(file) as stream:
                return _of_text(stream.read(_SAMPLE_BYTES), unpacked_size(file))
        with zipfile.ZipFile(file) as archive, archive.open(table := table_in(archive, "")) as text:
            return _of_text(text.read(_SAMPLE_BYTES), table.file_size)
    return 0


def unpacked_size(file: Path) -> int:
    """The file's size; for a packed one, an estimate from how much its start unpacks."""
    size = file.stat().st_size
    with suppress(*READ_ERRORS), unpacking(file) as stream:
        if not isinstance(stream, io.BufferedReader):
            unpacked = len(stream.read(4 * _SAMPLE_BYTES))
            with io.FileIO(stream.fileno(), closefd=False) as packed:
                return size * unpacked // max(packed.tell(), 1)
    return size


def _of_text(start: bytes, size: int) -> float:
    cells = len(start) - len(start.translate(None, b",;\t|\n"))
    # Long cells are text, much of which is kept as it is.
    return max(_BYTES_PER_CELL * cells, len(start) / 2) * size / max(len(start), 1)
