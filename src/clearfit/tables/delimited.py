"""CSV and TSV, a block of lines at a time.

Polars parses the regular blocks. It pads short rows and does not say where a row is wrong, so a
block that fails a count of its separators goes to the ``csv`` module, which does.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables.cells import Block, Places, Source
from clearfit.tables.layout import (
    HEAD_ROWS,
    Record,
    find_layout,
    without_empty_rows,
    without_total_row,
)
from clearfit.tables.lines import Lines, read_lines
from clearfit.tables.names import counted, fold
from clearfit.tables.options import ReadOptions

_BLOCKS_AHEAD = 2
_SEPARATORS = ",;\t|"
_NEWLINE, _QUOTE = b'\n"'


def open_delimited(
    opener: Callable[[], BinaryIO],
    size: int,
    label: str,
    options: ReadOptions,
    expected: Sequence[str],
) -> Source:
    """Find the separator and the header. ``opener`` gives about ``size`` bytes, from their start."""
    pieces = read_lines(opener, label, options.encoding, options.skip_rows or 0)
    head = next(pieces)
    text = _decode(head, label)
    separator = options.separator or _find_separator(text, expected)
    records = list(islice(_records(text, head.first, separator, label), HEAD_ROWS))
    layout = find_layout(records, options, expected, label, "line")
    parser = _Parser(layout.names, separator, label)
    unread = [(head.after(layout.lines_above), pieces)]

    def blocks(names: list[str], plain: Collection[str]) -> Iterator[Block]:
        if unread:
            first, rest = unread.pop()
        else:
            rest = read_lines(opener, label, options.encoding, layout.lines_above)
            first = next(rest)
        awkward: set[str] = set()
        yield parser.parse(first, plain, awkward)
        # Later blocks are parsed while the caller works on this one.
        with ThreadPoolExecutor(_BLOCKS_AHEAD) as pool:
            pending: deque[Future[Block]] = deque()
            for lines in rest:
                pending.append(pool.submit(parser.parse, lines, plain, awkward))
                if len(pending) > _BLOCKS_AHEAD:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    rows = len(head.ends) if head.final else int(1.1 * size * len(head.ends) / len(head.data))
    rows = min(rows, size // len(layout.names) + len(head.ends))
    return Source(label, layout.names, blocks, layout.header, separator, layout.notes, rows)


def _find_separator(text: str, expected: Sequence[str]) -> str:
    lines = [line for line in islice(io.StringIO(text), HEAD_ROWS) if line.strip()]
    wanted = {fold(name) for name in expected}
    for line in lines:
        # A header that holds an expected name shows the separator better than the data can.
        present = [separator for separator in _SEPARATORS if separator in line]
        cells = line.split(present[0]) if len(present) == 1 else []
        if len(cells) > 2 and wanted.intersection(fold(cell).strip('"') for cell in cells):
            return present[0]
    sample = "".join(line[:2000].rstrip("\n") + "\n" for line in lines[:10] + lines[10:][-15:])
    present = [separator for separator in _SEPARATORS if separator in sample]
    if len(present) < 2:
        return (present or [","])[0]
    import clevercsv  # takes a tenth of a second, and most files leave no doubt

    dialect = clevercsv.Sniffer().sniff(sample, delimiters=present)
    return (dialect and dialect.delimiter) or ","


def _decode(lines: Lines, label: str) -> str:
    try:
        return lines.data.decode()
    except UnicodeDecodeError as error:
        line = lines.first + lines.data.count(b"\n", 0, error.start)
        raise InputError(
            f"{label} is not UTF-8 text: line {line} has the byte {lines.data[error.start]:#04x}. "
            "Name its encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from None


def _records(text: str, first: int, separator: str, label: str) -> Iterator[Record]:
    """The rows that are not empty, with their cells stripped."""
    if '" ' in text and separator != " ":
        text = re.sub(f'" +(?=[{re.escape(separator)}\r\n]|$)', '"', text)
    stream = io.StringIO(text, newline=None)
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
    start = first
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield Record(start, first + reader.line_num - 1, cells)
            start = first + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"The row at line {start} of {label} has an unclosed or misplaced quote, or an "
            f"overlong cell ({error}). Correct it, or name the --separator."
        ) from None


@dataclass(frozen=True)
class _Parser:
    names: list[str]
    separator: str
    label: str

    def parse(self, lines: Lines, plain: Collection[str], awkward: set[str]) -> Block:
        """Parse a block, adding to ``awkward`` the plain columns that turn out not to be."""
        if len(self.names) == 1:
            return self._one_column(lines)
        numbers = self._row_starts(lines)
        block = None
        if numbers is not None and len(numbers):
            floats = set(plain) - awkward
            frame = self._by_polars(lines.data, floats)
            if frame is None and floats:
                frame = self._by_polars(lines.data, set())
                awkward.update(() if frame is None else _not_plain(frame, floats))
            if frame is not None and frame.height == len(numbers):
                block = without_empty_rows(Block(frame, Places("line", numbers)))
        block = block or self._row_by_row(lines)
        return without_total_row(block) if lines.final else block

    def _one_column(self, lines: Lines) -> Block:
        """With no other column, a blank line above the last row is a gap and no empty row."""
        block = self._row_by_row(lines)
        count = len(lines.ends)
        if lines.final:
            count = np.searchsorted(lines.ends, len(lines.data.rstrip())) + bool(lines.data.strip())
        if block.empty_rows + block.frame.height < len(lines.ends):  # cells that span lines
            return block
        cells = pl.repeat(None, count, dtype=pl.String, eager=True).alias(self.names[0])
        cells.scatter(block.places.numbers - lines.first, block.frame.to_series())
        return Block(cells.to_frame(), Places("line", lines.first + np.arange(count)))

    def _row_starts(self, lines: Lines) -> np.ndarray | None:
        """The line on which each row starts, or ``None`` unless the rows are regular."""
        data = np.frombuffer(lines.data, np.uint8)
        is_separator = data == ord(self.separator)
        ends, numbers = lines.ends, lines.first + np.arange(len(lines.ends))
        if b'"' in lines.data:
            quotes = np.flatnonzero(data == _QUOTE)
            before = data[quotes[::2] - 1]
            if (
                len(quotes) % 2
                or not np.isin(before, [ord(self.separator), _NEWLINE, _QUOTE]).all()
            ):
                return None
            separators = np.diff(np.searchsorted(np.flatnonzero(is_separator), quotes))[::2]
            count = np.count_nonzero(is_separator) - separators.sum()
            outside = np.searchsorted(quotes, ends) % 2 == 0
            ends, numbers = ends[outside], np.append(lines.first, numbers[outside][:-1] + 1)
        else:
            count = np.count_nonzero(is_separator)
        lengths = np.diff(ends, prepend=-1) - (data[ends - 1] == ord("\r"))
        # Polars refuses a long row, so the right total rules out a short one.
        regular = count == np.count_nonzero(lengths > 1) * (len(self.names) - 1)
        return numbers if regular and self.separator != " " else None

    def _by_polars(self, data: bytes, floats: Collection[str]) -> pl.DataFrame | None:
        schema = {name: pl.Float64 if name in floats else pl.String for name in self.names}
        try:
            frame = pl.read_csv(data, has_header=False, schema=schema, separator=self.separator)
            return frame.rechunk()
        except pl.exceptions.PolarsError:
            return None

    def _row_by_row(self, lines: Lines) -> Block:
        width = len(self.names)
        rows, numbers, used = [], [], 0
        for first, last, cells in _records(
            _decode(lines, self.label), lines.first, self.separator, self.label
        ):
            if len(cells) < width or any(cells[width:]):
                raise InputError(
                    f"Line {first} of {self.label} has {counted(len(cells), 'field')} where the "
                    f"table has {counted(width, 'column')}. Correct the ragged row, or say "
                    f"--separator (taken to be {self.separator!r}) or --skip-rows if one is wrong."
                )
            rows.append(cells)
            numbers.append(first)
            used += last - first + 1
        columns = zip(*rows, strict=False) if rows else [()] * width
        frame = pl.DataFrame(
            [
                pl.Series(name, cells, dtype=pl.String).replace("", None)
                for name, cells in zip(self.names, columns, strict=False)
            ]
        )
        return Block(frame, Places("line", np.array(numbers, int)), (), len(lines.ends) - used)


def _not_plain(frame: pl.DataFrame, floats: Collection[str]) -> list[str]:
    return [
        name
        for name in floats
        if frame[name].cast(pl.Float64, strict=False).null_count() > frame[name].null_count()
    ]
