"""Turn a block of delimited lines into columns.

Polars parses the regular blocks. It pads short rows and does not say where a row is wrong, so a
block that it refuses, or that fails a count of its separators, is read row by row.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import mode

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables.columns.cells import GAP_WORDS, Block, Places
from clearfit.tables.columns.numerals import plain_numbers
from clearfit.tables.names import counted
from clearfit.tables.read.layout import without_empty_rows, without_total_row
from clearfit.tables.read.lines import Lines, count_of
from clearfit.tables.read.records import decode, records


@dataclass
class Parser:
    """Columns come as text, or as floats where that is known to give the same values sooner."""

    names: list[str]
    separator: str
    label: str
    total_is_level: bool
    decimal: str = "."
    # The columns to try as floats, each with the word, if any, that stands for its gaps.
    floats: Mapping[str, str] = field(default_factory=dict)

    def expect_numbers(self, decimals: Mapping[str, str], text: pl.DataFrame) -> None:
        """Take note of columns of plain numbers, given their decimal marks and a sample."""
        self.decimal = mode(decimals.values()) if decimals and self.separator != "," else "."
        self.floats = {name: "" for name, mark in decimals.items() if mark == self.decimal}
        self._learn_from(text)

    def parse(self, lines: Lines) -> Block:
        if len(self.names) == 1:
            return self._one_column(lines)
        block = self._at_once(lines) or self._row_by_row(lines)
        if block.empty_rows:
            block = self._telling_blank_lines(block, lines)
        return without_total_row(block) if lines.final and not self.total_is_level else block

    def _telling_blank_lines(self, block: Block, lines: Lines) -> Block:
        """A line with separators is a row of empty cells. One without is no row."""
        text, mark = lines.data.split(b"\n"), self.separator.encode()
        rows = tuple(line for line in block.empty_rows if mark in text[line - lines.first])
        return block._replace(empty_rows=rows, blank_lines=len(block.empty_rows) - len(rows))

    def _at_once(self, lines: Lines) -> Block | None:
        data, floats = lines.data, self.floats
        if self.separator == " ":
            return None
        frame = self._by_polars(data, floats)
        if frame is None and floats and (frame := self._by_polars(data, {})) is not None:
            self._learn_from(frame)
        if frame is None or _has_spaced_quotes(data, frame):
            return None
        numbers = self._line_numbers(lines, frame)
        return (
            None if numbers is None else without_empty_rows(Block(frame, Places("line", numbers)))
        )

    def _by_polars(self, data: bytes, floats: Mapping[str, str]) -> pl.DataFrame | None:
        comma = self.decimal == "," and bool(floats)
        try:
            frame = pl.read_csv(
                data,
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

    def _one_column(self, lines: Lines) -> Block:
        """With no other column, a blank line above the last row is a gap and no empty row."""
        block, count = self._row_by_row(lines), lines.size
        # Cells that span lines, or bare carriage returns, leave rows and lines out of step.
        stray_returns = lines.data.count(b"\r") > lines.data.count(b"\r\n")
        if stray_returns or len(block.empty_rows) + block.frame.height < count:
            return block
        cells = pl.repeat(None, count, dtype=pl.String, eager=True).alias(self.names[0])
        cells.scatter(block.places.numbers - lines.first, block.frame.to_series())
        return Block(cells.to_frame(), Places("line", lines.first + np.arange(count)))

    def _row_by_row(self, lines: Lines) -> Block:
        width = len(self.names)
        rows, numbers, used = [], [], set[int]()
        for first, last, cells in records(
            decode(lines, self.label), lines.first, self.separator, self.label
        ):
            if len(cells) < width or any(cells[width:]):
                raise InputError(
                    f"Line {first} of {self.label} has {counted(len(cells), 'field')} where the "
                    f"table has {counted(width, 'column')}. Correct the ragged row, or say "
                    f"--separator (taken to be {self.separator!r}) or --skip-rows if one is wrong."
                )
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
        return Block(frame, Places("line", np.array(numbers, int)), (), tuple(empty))


def _has_spaced_quotes(data: bytes, frame: pl.DataFrame) -> bool:
    """Polars takes a quote that follows a space for part of the cell."""
    texts = (cells for cells in frame if cells.dtype == pl.String)
    return b'"' in data and b' "' in data and any(c.str.contains('^ +"').any() for c in texts)


def _count_in_text(frame: pl.DataFrame, character: str) -> int:
    texts = (cells for cells in frame if cells.dtype == pl.String)
    return sum(int(cells.str.count_matches(character, literal=True).sum()) for cells in texts)
