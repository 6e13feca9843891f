"""Cut a stream of text into blocks that end where a row ends."""

import codecs
import io
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from clearfit.errors import InputError
from clearfit.tables.limits import MAX_LINE_BYTES

# The first block is read as text in order to type the columns, so it is kept small.
FIRST_BLOCK_BYTES = 2**20
BLOCK_BYTES = 8 * 2**20
_LONGEST_QUOTED_BYTES = 2**18


class Lines(NamedTuple):
    """Whole lines in UTF-8. ``ends`` are the positions of their line feeds."""

    data: bytes
    ends: np.ndarray
    first: int  # the number of the first line
    final: bool

    def after(self, line: int) -> "Lines":
        """The lines that follow the one with this number."""
        skip = min(line - self.first + 1, len(self.ends))
        if skip <= 0:
            return self
        start = self.ends[skip - 1] + 1
        return Lines(self.data[start:], self.ends[skip:] - start, self.first + skip, self.final)


def read_lines(
    opener: Callable[[], BinaryIO], label: str, encoding: str | None, skip: int
) -> Iterator[Lines]:
    """Blocks of the lines that follow the first ``skip``. There is always at least one."""
    try:
        with opener() as stream:
            for lines in _blocks(_pieces(stream, encoding, label)):
                lines = lines.after(skip)
                if lines.data or lines.final:
                    yield lines
    except UnicodeError as error:
        message = f"{label} is not {encoding or 'UTF-8'} text ({error}). Name its --encoding."
        raise InputError(message) from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {label}: {error}.") from None


def _pieces(stream: BinaryIO, encoding: str | None, label: str) -> Iterator[bytes]:
    """UTF-8 bytes, each piece ending with a row."""
    start = stream.read(FIRST_BLOCK_BYTES)
    stream.seek(0)
    if encoding is None and b"\0" in start[:100]:
        raise InputError(
            f"{label} is not UTF-8 text: line 1 has a zero byte. If it is text, name its "
            "encoding, such as --encoding utf-16."
        )
    reader: Any = stream
    as_bytes: Callable[[Any], bytes] = bytes
    if encoding is not None or (b"\r" in start and b"\n" not in start):
        reader, as_bytes = io.TextIOWrapper(stream, encoding or "utf-8"), str.encode

    def read_line() -> bytes:
        line = as_bytes(reader.readline(MAX_LINE_BYTES + 1))
        if len(line) > MAX_LINE_BYTES:
            raise InputError(f"{label} has a line over the limit of {MAX_LINE_BYTES >> 20} MiB.")
        return line

    size = FIRST_BLOCK_BYTES
    while data := as_bytes(reader.read(size)):
        yield b"".join([data, *_rest_of_row(data, read_line)])
        size = BLOCK_BYTES


def _rest_of_row(data: bytes, read_line: Callable[[], bytes]) -> Iterator[bytes]:
    """The rest of the line, and further lines while a quoted cell is open."""
    quotes = np.count_nonzero(np.frombuffer(data, np.uint8) == ord('"')) if b'"' in data else 0
    size = 0
    # A quote that stays open for long is a stray one, as in 5" nails.
    while size < _LONGEST_QUOTED_BYTES and (line := read_line()):
        yield line
        size += len(line)
        quotes += line.count(b'"')
        if quotes % 2 == 0:
            return


def _blocks(pieces: Iterator[bytes]) -> Iterator[Lines]:
    data, first = next(pieces, b"").removeprefix(codecs.BOM_UTF8), 1
    for following in chain(pieces, [b""]):
        if data and not data.endswith(b"\n"):
            data += b"\n"
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        yield Lines(data, ends, first, not following)
        data, first = following, first + len(ends)
