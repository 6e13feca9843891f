"""Rows that do not belong with the others by what their cells hold: headings and notes.

Rows that have the right cells but are computed from the others are found in ``summaries``.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from statistics import median_low

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables.columns.cells import GAP_WORDS, Block, is_value, left_out_note
from clearfit.tables.names import fold
from clearfit.tables.read.summaries import STATISTIC, TOTAL

_SAMPLE_ROWS = 40
_MOST_HEADINGS = 4  # below the names: questions, codes, units and types
_MOST_NOTES = 100
_SENTENCE_WORDS, _SOON = 4, 15
_LONG_BLOCK = 10_000
_ROWS_PER_LEVEL = 5
_NOTE = re.compile(
    r"[#*†‡©¹²³]|[(\[]\w[)\]]|\w\) |\(\d+ rows?\b|(sources?|notes?|footnotes?|quelle|fuente"
    r"|copyright|exported|generated|printed|downloaded|last updated?|end of)\b",
    re.IGNORECASE,
)
_UNIT = re.compile(
    r"[(\[].+[)\]]|%|°[CF]|[$€£]|[kcmµ]?[gml]|[kMG]Wh?|[A-Za-z]{1,3}/[A-Za-z0-9]{1,3}"
)
_MARKER = re.compile(r"n\.?d\.?|b\.?d\.?l\.?|tbd|x+", re.IGNORECASE)
# SQL clients and Markdown draw a line below the names. A lone dash is a gap.
_RULE = re.compile(r"(:?[-=]{2,}:?)?")
_HEADING, _REMARK, _SUMMARY = "a further header", "a note or title", "a summary of other rows"


def without_strays(
    block: Block, header: Sequence[str], first: bool, ragged: Mapping[int, int] | None = None
) -> Block:
    """Leave out and report the block's headings and notes.

    ``header`` is the row of names, if there is one, and ``first`` says that it is just above the
    block. ``ragged`` has the number of fields of each row that had too few or too many.
    """
    frame, (unit, numbers) = block.frame, block.places
    if frame.width < 2 or frame.is_empty():
        return block
    rows = _Rows(block, ragged or {})
    repeats = rows.repeats_of(header)
    depth = rows.headings_on_top(repeats) if first and header else 0
    reasons = dict.fromkeys(range(depth), _HEADING)
    for row in repeats:
        copies = (row + 1 + k for k in range(depth) if rows[row + 1 + k] == rows[k])
        reasons |= dict.fromkeys([row, *copies], _HEADING)
    end = rows.start_of_other_table(reasons) if block.last and header else frame.height
    for row in [*repeats, *([end] if block.last else [])]:
        reasons |= dict.fromkeys(rows.notes_above(row, row < frame.height), _REMARK)
    reasons |= dict.fromkeys(rows.notes_between(reasons, end), _REMARK)
    reasons = dict.fromkeys(rows.labelled_as_summaries(), _SUMMARY) | reasons
    reasons |= dict.fromkeys(range(end, frame.height), "part of another table")
    if not reasons or (first and len(reasons) == frame.height):
        return block
    notes = [
        left_out_note(unit, numbers[sorted(row for row in reasons if reasons[row] == why)], why)
        for why in dict.fromkeys(reasons.values())
    ]
    keep = np.ones(frame.height, bool)
    keep[list(reasons)] = False
    return block._replace(
        frame=frame.filter(keep),
        places=block.places.take(keep),
        notes=(*block.notes, *notes),
        stray_rows=tuple(numbers[depth:][~keep[depth:]].tolist()),
    )


class _Rows:
    """Compares a few suspect rows with a sample of the others, so a clean block costs little."""

    def __init__(self, block: Block, ragged: Mapping[int, int]) -> None:
        self.block, self.frame, self.ragged = block, block.frame, ragged

    def __getitem__(self, row: int) -> list[str]:
        cells = self.frame.row(int(row)) if row < self.frame.height else ()
        return ["" if cell is None else str(cell).strip() for cell in cells]

    @cached_property
    def sample(self) -> list[list[str]]:
        """Rows from all over the block, without the first and those with one cell."""
        spread = np.linspace(1, self.frame.height - 1, min(_SAMPLE_ROWS, self.frame.height - 1))
        rows = (self[row] for row in spread.astype(int) if row not in self.ragged)
        return [cells for cells in rows if _filled(cells) > 1]

    @cached_property
    def holds_values(self) -> list[bool]:
        """For each column, whether its cells are mostly numbers or dates."""
        columns = zip(*self.sample, strict=True) if self.sample else [()] * self.frame.width
        filled = ([cell for cell in cells if cell.lower() not in GAP_WORDS] for cells in columns)
        return [sum(map(is_value, cells)) > 0.6 * len(cells) for cells in filled]

    @cached_property
    def set_off(self) -> list[int]:
        """The rows that follow an empty one, unless that is the rule in this file."""
        empty = self.block.empty_rows + self.block.blank_lines
        rows = np.unique(np.searchsorted(self.block.places.numbers, empty))
        usual = len(rows) > min(_MOST_NOTES, max(3, self.frame.height // 4))
        return [] if usual else rows[(rows > 0) & (rows < self.frame.height)].tolist()

    def repeats_of(self, header: Sequence[str]) -> list[int]:
        """The rows that repeat the names. A stacked table may have its own title in the corner."""
        corner = 1 if len(header) > 2 else 0
        named = [(j, name) for j, name in enumerate(header) if name and j >= corner]
        words = [(j, name) for j, name in named if not is_value(name)] or named
        dtypes = self.frame.dtypes
        if not words or any(dtypes[j] != pl.String for j, _ in words):
            return []
        cells, name = self.frame.to_series(words[-1][0]), pl.escape_regex(words[-1][1])
        found = cells.str.contains(rf"(?i)^\s*{name}\s*$").arg_true()
        return [
            row
            for row, cells in ((row, self[row]) for row in found)
            if all(fold(cells[j]).lstrip("\ufeff") == fold(name) for j, name in named)
        ]

    def headings_on_top(self, repeats: list[int]) -> int:
        """How many of the first rows go on with the header."""
        for row in range(_MOST_HEADINGS):
            heads = {start + k for start in [0, *repeats] for k in range(row + 2)}
            if row not in repeats and not self._is_heading(row, heads - {row + 1} | {row}):
                return row
        return _MOST_HEADINGS

    def _is_heading(self, row: int, ignored: set[int]) -> bool:
        """Whether the row has no cell like those of its column, and two that are unlike them."""
        cells = self[row]
        if not cells or any(map(is_value, cells)) or not self.sample:
            return False
        if _filled(cells) > 1 and all(map(_RULE.fullmatch, cells)):
            return True
        others = self.frame.filter(~np.isin(np.arange(self.frame.height), list(ignored)))
        words = 0
        for cell, column, holds_values in zip(cells, others, self.holds_values, strict=True):
            if cell.lower() not in GAP_WORDS and column.dtype == pl.String:
                column = column.str.strip_chars()
                if _MARKER.fullmatch(cell) or (column[_MOST_HEADINGS - 1 :] == cell).any():
                    return False
                if holds_values:
                    words += 2 if _UNIT.fullmatch(cell) else 1
                else:
                    words += _has_no_rare_level(column[_MOST_HEADINGS:])
        lacks_label = not cells[0] and not others[_MOST_HEADINGS:, 0].has_nulls()
        return words + lacks_label >= 2

    def start_of_other_table(self, known: Mapping[int, str]) -> int:
        """Where a table with other columns begins, below an empty row; else the number of rows."""
        for row in self.set_off:
            while _filled(self[row]) == 1 and not any(map(is_value, self[row])):
                row += 1
            cells, below = self[row], self[row + 1]
            if row in known or not any(map(is_value, below)) or any(map(is_value, cells)):
                continue
            names = [cell for cell in cells if cell]
            other_width = row in self.ragged and self.ragged.get(row + 1) == self.ragged[row]
            if len(set(names)) < len(names) or not (other_width or self._is_heading(row, {row})):
                continue
            same_kinds = list(map(is_value, below)) == self.holds_values
            if same_kinds and not other_width:
                unit, numbers = self.block.places
                raise InputError(
                    f"Another table starts in {unit} {numbers[row]}, under other names. If it "
                    "goes on with the first, give it the same header. If not, delete it."
                )
            return row
        return self.frame.height

    def notes_above(self, end: int, are_titles: bool) -> range:
        """The run of notes that ends a table. Above a header, any text on its own is a title."""
        start = end
        for row in range(end - 1, max(end - _MOST_NOTES, 0) - 1, -1):
            if not self._is_sparse(row):
                break
            if self._is_note(row, True) or (are_titles and self._is_lone_text(row)):
                start = row
        return range(start, end)

    def notes_between(self, known: Mapping[int, str], end: int) -> Iterator[int]:
        """Comments and the titles of sections. The search ends at a row that is truly ragged."""
        on_top = range(min(_MOST_HEADINGS, end))
        for row in chain(on_top, self.set_off, self.ragged):
            if row < end and row not in known:
                if self._is_sparse(row) and self._is_note(row, False):
                    yield row
                elif row in self.ragged and row not in self.set_off:
                    return

    def labelled_as_summaries(self) -> Iterator[int]:
        """Rows with a word such as "Total" where the others have a year, a date or a number."""
        for position, cells in enumerate(self.frame[:, :2]):
            if self._may_hold_labels(position):
                found = cells.str.contains(TOTAL).arg_true()
                yield from found if len(found) and self.holds_values[position] else ()
        if self.block.last and (cells := self.frame.to_series(0)).dtype == pl.String:
            row = len(cells) - 1
            while row and STATISTIC.fullmatch((cells[row] or "").strip()) and self.holds_values[0]:
                if (cells == cells[row]).sum() == 1:
                    yield row
                row -= 1

    def _may_hold_labels(self, position: int) -> bool:
        """Plain numbers, and long columns of text or of dates of one length, need no search."""
        cells = self.frame.to_series(position)
        if cells.dtype != pl.String:
            return False
        if len(cells) > _LONG_BLOCK:
            if not any(is_value(cell.strip()) for cell in cells.head(_SAMPLE_ROWS) if cell):
                return False
            if (sizes := cells.str.len_bytes()).min() == sizes.max():
                return False
        return cells.cast(pl.Float64, strict=False).count() < cells.count()

    def _is_sparse(self, row: int) -> bool:
        cells = self[row]
        if row in self.ragged or (":" in cells[0] and _NOTE.match(cells[0])):
            return True
        if _filled(cells) > (len(cells) + 1) // 2 or not self.sample:
            return False
        return _filled(cells) <= (median_low(map(_filled, self.sample)) + 1) // 2

    def _is_lone_text(self, row: int) -> bool:
        return _filled(self[row]) == 1 and not any(map(is_value, self[row]))

    def _is_note(self, row: int, at_end: bool) -> bool:
        """Whether a sparse row reads as a remark, and not as a row with many gaps."""
        cells = self[row]
        position, text = next(((j, cell) for j, cell in enumerate(cells) if cell), (0, "0"))
        usual = [other[position] for other in self.sample if other != cells]
        if is_value(text) or text.lower() in GAP_WORDS:
            return False
        words, set_off = len(text.split()), row in self.set_off
        longest = max((len(cell.split()) for cell in usual), default=words)
        out_of_place = row in self.ragged or self.holds_values[position]
        if _NOTE.match(text) and 2 * sum(map(bool, map(_NOTE.match, usual))) <= len(usual):
            if row in self.ragged or set_off or (out_of_place and words > 1):
                return True
            # In a column of sentences, one may start like a note.
            if not all(cells) and (text[0] not in "#*" or self._is_lone_text(row)):
                return longest < _SENTENCE_WORDS or ":" in text[:_SOON]
        if row in self.ragged and (set_off or at_end) and words > 2:
            return True
        if any(map(is_value, cells)) or text in usual:
            return False
        if out_of_place:
            return set_off or (at_end and (words > 2 or self.ragged.get(row) == 1))
        return (set_off and words > longest) or (at_end and words > 2 * longest + 1)


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _has_no_rare_level(cells: pl.Series) -> bool:
    """In such a column, a text that occurs just once is unlikely to be a level."""
    counts = cells.drop_nulls().unique_counts().to_numpy()
    return bool(len(counts) and counts.min() > 1 and counts.mean() >= _ROWS_PER_LEVEL)
