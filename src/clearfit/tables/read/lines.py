"""Cut a stream of text into blocks that end where a row ends."""

import codecs
import io
from collections.abc import Callable, Iterator
from itertools import chain
from typing import BinaryIO, NamedTuple

import numpy as np

from clearfit.errors import InputError
from clearfit.tables.limits import MAX_LINE_BYTES
from clearfit.tables.read.formats import READ_ERRORS, unreadable

# The first block is read as text in order to type the columns, so it is kept small.
FIRST_BLOCK_BYTES = 2**20
BLOCK_BYTES = 8 * 2**20
# So many lines repay the calls for each column. Parsed, short cells take several times their bytes,
# so the block of a narrow table is smaller, down to a quarter.
_BLOCK_LINES = 16_000
_LONGEST_QUOTED_BYTES = 2**18


class Lines(NamedTuple):
    """Whole lines in UTF-8."""

    data: bytes
    size: int  # in lines
    first: int  # the number of the first line
    final: bool

    def ends(self) -> np.ndarray:
        """The positions of the line feeds."""
        return np.flatnonzero(np.frombuffer(self.data, np.uint8) == ord("\n"))

    def after(self, line: int) -> "Lines":
        """The lines that follow the one with this number."""
        skip = min(line - self.first + 1, self.size)
        if skip <= 0:
            return self
        rest = self.data[self.ends()[skip - 1] + 1 :]
        return Lines(rest, self.size - skip, self.first + skip, self.final)


def count_of(character: str, data: bytes) -> int:
    """Several times as fast as ``bytes.count``, by comparing in stretches that fit the cache."""
    view = np.frombuffer(data, np.uint8)
    stretches = (view[start : start + 2**18] for start in range(0, len(view), 2**18))
    return sum(int(np.count_nonzero(stretch == ord(character))) for stretch in stretches)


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
    except READ_ERRORS as error:
        raise unreadable(label, error) from None


def _pieces(stream: BinaryIO, encoding: str | None, label: str) -> Iterator[bytes]:
    """UTF-8 bytes, each piece ending with a row."""
    start = stream.read(FIRST_BLOCK_BYTES)
    stream.seek(0)
    if encoding is None and b"\0" in start[:100]:
        raise InputError(
            f"{label} is not UTF-8 text: line 1 has a zero byte. If it is text, name its "
            "encoding, such as --encoding utf-16."
        )
    reader: BinaryIO | io.TextIOWrapper = stream
    if encoding is not None or (b"\r" in start and b"\n" not in start):
        reader = io.TextIOWrapper(stream, encoding or "utf-8")

    def read_line() -> bytes:
        line = _in_utf8(reader.readline(MAX_LINE_BYTES + 1))
        if len(line) > MAX_LINE_BYTES:
            raise InputError(f"{label} has a line over the limit of {MAX_LINE_BYTES >> 20} MiB.")
        return line

    size, wanted = FIRST_BLOCK_BYTES, _BLOCK_LINES * len(start) // (count_of("\n", start) + 1)
    while data := _in_utf8(reader.read(_to_line_end(reader, size))):
        rest = b"".join(_rest_of_row(data, read_line))
        yield data + rest if rest else data
        size = min(max(wanted, BLOCK_BYTES // 4), BLOCK_BYTES)


def _in_utf8(piece: bytes | str) -> bytes:
    return piece.encode() if isinstance(piece, str) else piece


def _to_line_end(reader: BinaryIO | io.TextIOWrapper, size: int) -> int:
    """In a plain file, stretch a size to the end of a line, which saves copying the block."""
    if not isinstance(reader, io.BufferedReader):
        return size
    start = reader.tell()
    reader.seek(start + size)
    tail = reader.readline(_LONGEST_QUOTED_BYTES)
    reader.seek(start)
    return size + len(tail)


def _rest_of_row(data: bytes, read_line: Callable[[], bytes]) -> Iterator[bytes]:
    """The rest of the line, and further lines while a quoted cell is open."""
    quotes = count_of('"', data) if b'"' in data else 0
    line, size = data, 0
    # A quote that stays open for long is a stray one, as in 5" nails.
    while (quotes % 2 and size < _LONGEST_QUOTED_BYTES) or not line.endswith(b"\n"):
        if not (line := read_line()):
            return
        yield line
        size += len(line)
        quotes += line.count(b'"')


def _blocks(pieces: Iterator[bytes]) -> Iterator[Lines]:
    data, first = next(pieces, b"").removeprefix(codecs.BOM_UTF8), 1
    for following in chain(pieces, [b""]):
        # Blank lines at the very end are no rows, not even empty ones.
        if not following and (data := data.rstrip(b"\r\n")):
            data += b"\n"
        lines = Lines(data, count_of("\n", data), first, not following)
        yield lines
        data, first = following, first + lines.size
