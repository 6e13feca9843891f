"""How large a file's table is, judged without reading it."""

import contextlib
import gzip
import zlib
from pathlib import Path

import polars as pl

GZIP_MARK, PARQUET_MARK = b"\x1f\x8b", b"PAR1"
_SAMPLE_BYTES = 2**20
_BYTES_PER_CELL = 8


def size_in_memory(file: Path) -> float:
    """About how many bytes the table takes once it is read."""
    with file.open("rb") as stream:
        start = stream.read(_SAMPLE_BYTES)
        taken = len(start)
        if start.startswith(GZIP_MARK):
            stream.seek(0)
            # The reader explains a damaged file.
            with contextlib.suppress(OSError, EOFError, zlib.error):
                start = gzip.open(stream).read(8 * _SAMPLE_BYTES)  # noqa: SIM115
                taken = stream.tell()
    if start.startswith(PARQUET_MARK):
        scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
        with contextlib.suppress(pl.exceptions.PolarsError):
            rows = scan.select(pl.len()).collect().item()
            return _BYTES_PER_CELL * len(scan.collect_schema()) * rows
    cells = len(start) - len(start.translate(None, b",;\t|\n"))
    # Long cells are text, much of which is kept as it is.
    return max(_BYTES_PER_CELL * cells, len(start) / 2) * file.stat().st_size / max(taken, 1)
