"""Untyped cells, as each kind of source hands them over."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from clearfit.tables.names import counted, quoted

# Among numbers or dates these words mean "no value". Among text they may be real levels.
GAP_WORDS = [
    *("", "?", "??", "-", "--", "---", "–", "—", ".", "..", "...", "\\n"),
    *("na", "n/a", "n.a.", "n.a", "<na>", "nan", "-nan", "nat", "null", "(null)", "none", "nil"),
    *(":", "*", "**", "***", "…", "(x)", "[x]", "(na)"),  # as statistical offices write them
    *("missing", "unknown", "(blank)", "0000-00-00", "0000-00-00 00:00:00"),
    *("#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
]
_VALUE = re.compile(
    r"[-+−(<>$€£¥ ]*[.,]?\d[\d.,:/' \u00a0T+-]*(?:[eE][-+]?\d+)?[ %)$€£Z]*(?:[ap]m|[AP]M)?"
)
# Up to here, plain Python codes a column sooner than Polars can set to work.
_FEW_CELLS = 50


class Places(NamedTuple):
    """Where each row stands in its source."""

    unit: str  # "line" or "row"
    numbers: np.ndarray

    def take(self, rows: np.ndarray) -> "Places":
        return Places(self.unit, self.numbers[rows])

    def point_at(self, cells: pl.Series, row: int) -> str:
        """The start of a message about one cell."""
        return (
            f"Column {quoted(cells.name)} has {quoted(cells[int(row)])} "
            f"in {self.unit} {self.numbers[row]}"
        )


class Block(NamedTuple):
    """Consecutive rows. A column is text unless its source stores or was asked for a type."""

    frame: pl.DataFrame
    places: Places
    notes: tuple[str, ...] = ()
    # Left out, by their numbers: rows of empty cells, lines with no cells, headings and notes.
    empty_rows: tuple[int, ...] = ()
    blank_lines: tuple[int, ...] = ()
    stray_rows: tuple[int, ...] = ()
    last: bool = True


@dataclass(frozen=True)
class Source:
    """An open file or frame.

    ``blocks(names, plain)`` gives at least the named columns. After the first block, the caller
    may put into ``plain`` the decimal marks of the columns that it found to hold plain numbers.
    """

    label: str
    names: list[str]
    blocks: Callable[[list[str], Mapping[str, str]], Iterator[Block]]
    header: bool = True
    separator: str | None = None
    notes: tuple[str, ...] = ()
    likely_rows: int = 0
    index: tuple[str, ...] = ()  # those of the names that label the rows of a frame
    typed: bool = False  # a frame or the like, which is made of records and has no layout
    serial_shift: int = 0  # days to add to a serial date to count it from 1900


def is_value(cell: str) -> bool:
    """Whether a stripped cell looks like a number, a date or a time. Quick, and rough."""
    return _VALUE.fullmatch(cell) is not None


def left_out_note(unit: str, numbers: np.ndarray, what: str) -> str:
    shown = ", ".join(map(str, numbers[:8])) + (", ..." if len(numbers) > 8 else "")
    if len(numbers) == 1:
        return f"Left out {unit} {shown}, which is {what}."
    return f"Left out {counted(len(numbers), unit)} ({shown}), each of which is {what}."


def duration_seconds(durations: pl.Series) -> pl.Series:
    return durations.dt.total_microseconds() / 1e6


def without_gap_words(cells: pl.Series) -> pl.Series:
    """The cells stripped of outer spaces, and null where they say "no value"."""
    text = pl.first().str.strip_chars()
    return evaluate(cells, pl.when(~text.str.to_lowercase().is_in(GAP_WORDS)).then(text))


def evaluate(cells: pl.Series, expression: pl.Expr) -> pl.Series:
    """An expression of ``pl.first()``, evaluated on one column."""
    return cells.to_frame().select(expression.alias(cells.name)).to_series()


def new_categories() -> pl.Categorical:
    """A categorical type of its own: the global one would keep every text it has ever seen."""
    return pl.Categorical(pl.Categories.random())


def distinct_codes(cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct texts in sorted order, and each cell's position among them (-1 for null).

    The cells are text, or all that has been cast to one ``new_categories()``.
    """
    if cells.dtype == pl.String and len(cells) <= _FEW_CELLS:
        texts = cells.to_list()
        found = sorted(set(texts) - {None})
        positions = [-1 if text is None else found.index(text) for text in texts]
        return pl.Series(cells.name, found, pl.String), np.array(positions, np.int32)
    coded = cells.cast(new_categories()) if cells.dtype == pl.String else cells
    distinct = cast(pl.Categorical, coded.dtype).categories.to_series().alias(cells.name)
    if len(distinct) <= _FEW_CELLS:
        texts = distinct.to_list()
        order = np.array(sorted(range(len(texts)), key=texts.__getitem__), np.intp)
        distinct = pl.Series(cells.name, sorted(texts), pl.String)
    else:
        order = distinct.arg_sort().to_numpy()
        distinct = distinct.gather(order)
    position = np.full(len(order) + 1, -1, np.int32)
    position[order] = np.arange(len(order))
    codes = coded.to_physical()
    codes = codes.fill_null(len(order)) if codes.has_nulls() else codes
    return distinct, position.take(codes.to_numpy())


def skipped_notes(blocks: Collection[Block]) -> list[str]:
    """Report the rows that these blocks left out."""
    empty = sum(len(block.empty_rows) + len(block.blank_lines) for block in blocks)
    notes = [note for block in blocks for note in block.notes]
    return [f"Skipped {counted(empty, 'empty row')}.", *notes] if empty else notes
