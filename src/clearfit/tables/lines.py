"""Cut a stream of text into blocks that end where a row ends."""

import codecs
import io
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from clearfit.errors import InputError
from clearfit.tables.limits import MAX_LINE_BYTES

# The first block is read as text in order to type the columns, so it is kept small.
FIRST_BLOCK_BYTES = 2**20
BLOCK_BYTES = 8 * 2**20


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
            for lines in _blocks(_utf8_reader(stream, encoding), label):
                lines = lines.after(skip)
                if lines.data or lines.final:
                    yield lines
    except UnicodeError as error:
        raise InputError(f"{label} is not {encoding} text ({error}). Check --encoding.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {label}: {error}.") from None


def _utf8_reader(stream: BinaryIO, encoding: str | None) -> Callable[[int], bytes]:
    if encoding is None:
        return stream.read
    text = io.TextIOWrapper(stream, encoding, newline="")
    return lambda size: text.read(size).encode()


def _blocks(read: Callable[[int], bytes], label: str) -> Iterator[Lines]:
    data = read(FIRST_BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
    if b"\0" in data[:100]:
        raise InputError(
            f"{label} is not UTF-8 text: line 1 has a zero byte. If it is text, name its "
            "encoding, such as --encoding utf-16."
        )
    old_mac = b"\n" not in data and b"\r" in data
    first = 1
    while True:
        more = read(BLOCK_BYTES)
        if old_mac:
            data = data.replace(b"\r", b"\n")
        if not more and data and not data.endswith(b"\n"):
            data += b"\n"
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        if more:
            ends = _up_to_last_row(data, ends)
        cut = ends[-1] + 1 if len(ends) else 0
        if len(data) - cut > MAX_LINE_BYTES:
            raise InputError(
                f"Line {first + len(ends)} of {label} is longer than the limit of "
                f"{MAX_LINE_BYTES // 2**20} MiB."
            )
        if cut or not more:
            yield Lines(data[:cut], ends, first, not more)
        if not more:
            return
        first += len(ends)
        data = data[cut:] + more


def _up_to_last_row(data: bytes, ends: np.ndarray) -> np.ndarray:
    """Drop the last line ends if they lie inside a quoted cell."""
    if b'"' not in data or not len(ends):
        return ends
    quotes = np.flatnonzero(np.frombuffer(data, np.uint8) == ord('"'))
    outside = np.flatnonzero(np.searchsorted(quotes, ends) % 2 == 0)
    # A quote that stays open for long is a stray one, as in 5" nails.
    if len(outside) and ends[-1] - ends[outside[-1]] < FIRST_BLOCK_BYTES // 2:
        return ends[: outside[-1] + 1]
    return ends
