"""Untyped cells, as each kind of source hands them over."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from clearfit.tables.names import counted, quoted

# Among numbers or dates these words mean "no value". Among text they may be real levels.
GAP_WORDS = [
    *("", "?", "??", "-", "--", "---", "–", "—", ".", "..", "...", "\\n"),
    *("na", "n/a", "n.a.", "n.a", "<na>", "nan", "-nan", "nat", "null", "(null)", "none", "nil"),
    *("missing", "unknown", "(blank)", "0000-00-00", "0000-00-00 00:00:00"),
    *("#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
]


class Places(NamedTuple):
    """Where each row stands in its source."""

    unit: str  # "line" or "row"
    numbers: np.ndarray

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
    empty_rows: int = 0  # left out


@dataclass(frozen=True)
class Source:
    """An open file or frame.

    ``blocks(names, plain)`` gives at least the named columns. ``plain`` may be filled, even
    between blocks, with columns that are worth trying as plain numbers at once.
    """

    label: str
    names: list[str]
    blocks: Callable[[list[str], Collection[str]], Iterator[Block]]
    header: bool = True
    separator: str | None = None
    notes: tuple[str, ...] = ()


def without_gap_words(cells: pl.Series) -> pl.Series:
    """The cells stripped of outer spaces, and null where they say "no value"."""
    text = pl.first().str.strip_chars()
    return evaluate(cells, pl.when(~text.str.to_lowercase().is_in(GAP_WORDS)).then(text))


def evaluate(cells: pl.Series, expression: pl.Expr) -> pl.Series:
    """An expression of ``pl.first()``, evaluated on one column."""
    return cells.to_frame().select(expression.alias(cells.name)).to_series()


def distinct_codes(cells: pl.Series) -> tuple[pl.Series, np.ndarray]:
    """The distinct texts, and each cell's position among them (-1 for null)."""
    distinct = cells.unique(maintain_order=True).drop_nulls()
    codes = cells.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1)
    return distinct, codes.to_numpy()


def skipped_notes(blocks: Collection[Block]) -> list[str]:
    """Report the rows that these blocks left out."""
    empty = sum(block.empty_rows for block in blocks)
    notes = [note for block in blocks for note in block.notes]
    return [f"Skipped {counted(empty, 'empty row')}.", *notes] if empty else notes
