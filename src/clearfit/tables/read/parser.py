"""Turn a block of delimited lines into columns.

Polars parses the regular blocks. It pads short rows and does not say where a row is wrong, so a
block that it refuses, or that fails a count of its separators, is read row by row.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import mode

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables.columns.cells import GAP_WORDS, Block, Places
from clearfit.tables.columns.numerals import plain_numbers
from clearfit.tables.names import counted
from clearfit.tables.read.layout import without_empty_rows
from clearfit.tables.read.lines import Lines, count_of
from clearfit.tables.read.records import WIDE_GAP, are_rows_with_stray_quotes, decode, records
from clearfit.tables.read.strays import without_strays

# Polars would take a block that starts like this for zlib, and try to unpack it.
_ZLIB_MARKS = (b"x\x01", b"x^", b"x\x9c", b"x\xda")
_MOST_RAGGED = 2_000


@dataclass
class Parser:
    """Columns come as text, or as floats where that is known to give the same values sooner."""

    names: list[str]
    separator: str
    label: str
    header: Sequence[str]  # as it is written; empty if there is none
    decimal: str = "."
    # The columns to try as floats, each with the word, if any, that stands for its gaps.
    floats: Mapping[str, str] = field(default_factory=dict)

    def expect_numbers(self, decimals: Mapping[str, str], text: pl.DataFrame) -> None:
        """Take note of columns of plain numbers, given their decimal marks and a sample."""
        self.decimal = mode(decimals.values()) if decimals and self.separator != "," else "."
        self.floats = {name: "" for name, mark in decimals.items() if mark == self.decimal}
        self._learn_from(text)

    def parse(self, lines: Lines, first: bool = False) -> Block:
        """The rows of data among the lines. ``first`` says that they follow the header."""
        regular = self._at_once(lines) if len(self.names) > 1 else None
        block, ragged = (regular, {}) if regular else self._row_by_row(lines)
        numbers, block = block.places.numbers, block._replace(last=lines.final)
        if block.empty_rows and len(self.names) > 1:
            block = self._telling_blank_lines(block, lines)
        block = without_strays(block, self.header, first, ragged)
        rows = list(ragged)
        for row in np.compress(np.isin(numbers[rows], block.places.numbers), rows) if rows else ():
            raise self._ragged_error(numbers[row], ragged[row])
        return block if len(self.names) > 1 else self._one_column(block, lines)

    def _ragged_error(self, line: int, fields: int) -> InputError:
        return InputError(
            f"Line {line} of {self.label} has {counted(fields, 'field')} where the table has "
            f"{counted(len(self.names), 'column')}. Correct the ragged row, or say --separator "
            f"(taken to be {self.separator!r}) or --skip-rows if one is wrong."
        )

    def _telling_blank_lines(self, block: Block, lines: Lines) -> Block:
        """A line with separators is a row of empty cells. One without is no row."""
        text, mark = lines.data.split(b"\n"), self.separator.encode()
        rows = tuple(line for line in block.empty_rows if mark in text[line - lines.first])
        return block._replace(empty_rows=rows, blank_lines=tuple({*block.empty_rows} - {*rows}))

    def _at_once(self, lines: Lines) -> Block | None:
        data, floats = lines.data, self.floats
        if self.separator in (" ", WIDE_GAP):
            return None
        frame = self._by_polars(data, floats)
        if frame is None and floats and (frame := self._by_polars(data, {})) is not None:
            self._learn_from(frame)
        if frame is None or _has_spaced_quotes(data, frame) or self._has_escapes(data, frame):
            return None
        numbers = self._line_numbers(lines, frame)
        if numbers is None or (frame.height < lines.size and self._joins_rows(lines, numbers)):
            return None
        return without_empty_rows(Block(frame, Places("line", numbers)))

    def _has_escapes(self, data: bytes, frame: pl.DataFrame) -> bool:
        """Polars would drop a quote that follows a backslash, and keep the backslash."""
        escaped = rb'\\"(?!["\r\n]|%s)' % re.escape(self.separator).encode()
        return pl.String in frame.dtypes and b"\\" in data and bool(re.search(escaped, data))

    def _joins_rows(self, lines: Lines, numbers: np.ndarray) -> bool:
        """Whether what Polars took for a cell of several lines is rows between two stray quotes."""
        bounds = np.append(numbers - lines.first, lines.size)
        starts = np.append(0, lines.ends() + 1)
        marks = np.flatnonzero(np.frombuffer(lines.data, np.uint8) == ord(self.separator))
        whole = np.diff(np.searchsorted(marks, starts)) == len(self.names) - 1
        suspects = (np.diff(bounds) > 1) & whole[bounds[:-1]] & whole[bounds[1:] - 1]
        texts = (
            lines.data[starts[bounds[row]] : starts[bounds[row + 1]]].decode()
            for row in np.flatnonzero(suspects)
        )
        return any(are_rows_with_stray_quotes(text.split("\n"), self.separator) for text in texts)

    def _by_polars(self, data: bytes, floats: Mapping[str, str]) -> pl.DataFrame | None:
        comma = self.decimal == "," and bool(floats)
        shielded = data.startswith(_ZLIB_MARKS)
        try:
            frame = pl.read_csv(
                b"\n" + data if shielded else data,
                skip_lines=int(shielded),
                has_header=False,
                schema={name: pl.Float64 if name in floats else pl.String for name in self.names},
                separator=self.separator,
                decimal_comma=comma,
                null_values={name: word for name, word in floats.items() if word} or None,
            ).rechunk()
        except pl.exceptions.PolarsError:
            return None
        # Even with decimal commas Polars reads 1.234 as about one, so each point must be in text.
        if comma and b"." in data and _count_in_text(frame, ".") != count_of(".", data):
            return None
        return frame

    def _learn_from(self, text: pl.DataFrame) -> None:
        """Keep the float columns that hold, beside plain numbers, at most one word for a gap."""
        if not self.floats or text.is_empty():
            return
        names = list(self.floats)
        cells = pl.concat([text[name] for name in names], rechunk=True)
        unread = plain_numbers(cells.str.strip_chars_start(" "), self.decimal).is_null()
        rows = (unread & cells.is_not_null()).arg_true()
        found = pl.DataFrame({"column": rows // text.height, "cell": cells.gather(rows)})
        found = found.unique().group_by("column").agg(pl.col("cell").head(2))
        words = {names[column]: cells for column, cells in found.iter_rows()}
        gaps = {
            n: w[0] for n, w in words.items() if not w[1:] and w[0].strip().lower() in GAP_WORDS
        }
        usual = mode(gaps.values()) if gaps else ""
        # Assigned whole, since other threads are reading it.
        self.floats = {
            name: gaps.get(name) or word or usual
            for name, word in self.floats.items()
            if name in gaps or name not in words
        }

    def _line_numbers(self, lines: Lines, frame: pl.DataFrame) -> np.ndarray | None:
        """The line on which each row starts, or ``None`` if some row is short."""
        numbers = lines.first + np.arange(lines.size)
        if frame.height == lines.size > 0 and not frame.to_series(-1).has_nulls():
            return numbers
        data, ends = np.frombuffer(lines.data, np.uint8), lines.ends()
        if frame.height != len(ends):
            outside = np.searchsorted(np.flatnonzero(data == ord('"')), ends) % 2 == 0
            ends, numbers = ends[outside], np.append(lines.first, numbers[outside][:-1] + 1)
        if frame.height != len(ends) or frame.is_empty():
            return None
        # Polars refuses a long row, so the right total rules out a short one.
        count = count_of(self.separator, lines.data)
        count -= _count_in_text(frame, self.separator) if b'"' in lines.data else 0
        filled = np.count_nonzero(np.diff(ends, prepend=-1) - (data[ends - 1] == ord("\r")) > 1)
        return numbers if count == filled * (len(self.names) - 1) else None

    def _one_column(self, block: Block, lines: Lines) -> Block:
        """With no other column, a blank line above the last row is a gap and no empty row."""
        count = lines.size
        # Cells that span lines, or bare carriage returns, leave rows and lines out of step.
        stray_returns = lines.data.count(b"\r") > lines.data.count(b"\r\n")
        if stray_returns or len(block.empty_rows) + block.frame.height < count:
            return block
        cells = pl.repeat(None, count, dtype=pl.String, eager=True).alias(self.names[0])
        cells.scatter(block.places.numbers - lines.first, block.frame.to_series())
        return Block(
            cells.to_frame(), Places("line", lines.first + np.arange(count)), last=lines.final
        )

    def _row_by_row(self, lines: Lines) -> tuple[Block, dict[int, int]]:
        """The rows, cut or padded to the table's width, and how many fields the ragged ones had."""
        width = len(self.names)
        rows: list[list[str]] = []
        numbers, used, ragged = list[int](), set[int](), dict[int, int]()
        for first, last, cells, _ in records(
            decode(lines, self.label), lines.first, self.separator, self.label
        ):
            if len(cells) < width or any(cells[width:]):
                ragged[len(rows)] = len(cells)
                # So many are no notes, and padding them all could take much memory.
                if len(ragged) > _MOST_RAGGED:
                    row = next(iter(ragged))
                    raise self._ragged_error(numbers[row], ragged[row])
                cells = cells + [""] * (width - len(cells))
            rows.append(cells)
            numbers.append(first)
            used.update(range(first, last + 1))
        columns = zip(*rows, strict=False) if rows else [()] * width
        frame = pl.DataFrame(
            [
                pl.Series(name, cells, dtype=pl.String).replace("", None)
                for name, cells in zip(self.names, columns, strict=False)
            ]
        )
        empty = (line for line in range(lines.first, lines.first + lines.size) if line not in used)
        return Block(frame, Places("line", np.array(numbers, int)), (), tuple(empty)), ragged


def _has_spaced_quotes(data: bytes, frame: pl.DataFrame) -> bool:
    """Polars takes a quote that follows a space for part of the cell."""
    texts = (cells for cells in frame if cells.dtype == pl.String)
    return b'"' in data and b' "' in data and any(c.str.contains('^ +"').any() for c in texts)


def _count_in_text(frame: pl.DataFrame, character: str) -> int:
    texts = (cells for cells in frame if cells.dtype == pl.String)
    return sum(int(cells.str.count_matches(character, literal=True).sum()) for cells in texts)
