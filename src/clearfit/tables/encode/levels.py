"""Index steps: a 0/1 feature for each level of a text, of a whole number or of a calendar part."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from clearfit.tables.columns.cells import GAP_WORDS
from clearfit.tables.encode.blocks import NO_SLOT
from clearfit.tables.encode.calendar import PARTS, part_codes
from clearfit.tables.encode.keys import ABSENT, find, remembered
from clearfit.tables.encode.steps import Feature
from clearfit.tables.table import Rows, Table

_TWO_TRUTHS = pl.Series(["false", "true"])


@dataclass(frozen=True, eq=False)
class _Group:
    """One feature for each of ``labels``; a row sets at most one of them, its slot.

    ``keys[i]``, which are sorted, goes to slot i, a gap to ``gap`` and anything else to ``other``.
    """

    column: str
    keys: pl.Series | np.ndarray
    labels: pl.Series
    gap: int = NO_SLOT
    other: int = NO_SLOT

    def __post_init__(self) -> None:
        # Kernels look up rows by slot, and check no bounds.
        slots = (self.gap, self.other, len(self.keys) - 1)
        if min(slots) < NO_SLOT or max(slots) >= self.width:
            raise ValueError(f"column {self.column!r} has a slot with no level")

    @property
    def width(self) -> int:
        return len(self.labels)

    @property
    def origins(self) -> list[str]:
        return [self.column]

    @property
    def title(self) -> str:
        return self.column

    @property
    def flags_gaps(self) -> bool:
        return self.gap >= len(self.keys) and self.gap != self.other

    @cached_property
    def names(self) -> pl.Series:
        names = f"{self.title}=" + self.labels
        return names.scatter(self.gap, f"{self.column} is missing") if self.flags_gaps else names

    def feature(self, position: int) -> Feature:
        is_gap = self.flags_gaps and position == self.gap
        return Feature(self.names[position], (self.column,), "gap" if is_gap else "level")


@dataclass(frozen=True, eq=False)
class Levels(_Group):
    """The levels of a text column."""

    keys: pl.Series

    def slots(self, table: Table, rows: Rows) -> np.ndarray:
        column = table[self.column]
        return self.slots_of_keys(column.keys).take(column.at(rows))

    @remembered
    def slots_of_keys(self, keys: pl.Series) -> np.ndarray:
        """The slot of each of a column's keys, and then that of a gap."""
        slots = np.append(find(self.keys, keys), np.int32(self.gap))
        if len(absent := np.flatnonzero(slots[:-1] == ABSENT)):
            spellings, their_slots = self.spellings
            wanted = keys.gather(absent)
            found = find(spellings, wanted)
            found = np.where(found == ABSENT, find(spellings, _unpadded(wanted)), found)
            slots[absent] = np.append(their_slots, self.other)[found]
        return slots

    @cached_property
    def spellings(self) -> tuple[pl.Series, np.ndarray]:
        """The sorted texts, other than ``keys``, that a frame or a spreadsheet makes of a level or
        a gap, and their slots. Whole numbers are among them, for a code that has gained zeros.
        """
        digits = self.keys.str.contains(r"^[0-9]+$").arg_true()
        codes = self.keys.gather(digits)
        truths = ["0", "1"] if self.keys.equals(_TWO_TRUTHS) else []
        words = pl.Series([*GAP_WORDS, *truths])
        texts = pl.concat([words, _unpadded(codes), codes])
        slots = np.r_[[self.gap] * len(GAP_WORDS), : len(truths), digits, digits].astype(np.int32)
        latest = pl.DataFrame({"text": texts, "slot": slots}).unique("text", keep="last")
        texts, chosen = latest.sort("text").get_columns()
        return texts, chosen.to_numpy()


def _unpadded(keys: pl.Series) -> pl.Series:
    """Codes as they come back from a program that took them for numbers."""
    return keys.str.replace(r"^0+([0-9]+)$", "$1")


@dataclass(frozen=True, eq=False)
class Codes(_Group):
    """The whole numbers of a column, or one of the calendar ``PARTS`` of its dates."""

    keys: np.ndarray
    part: str = "code"

    @property
    def title(self) -> str:
        return self.column if self.part == "code" else f"{self.column} {self.part}"

    @cached_property
    def _intervals(self) -> tuple[np.ndarray, np.ndarray]:
        """Edges that give each key, and NaN, an interval of its own; and each interval's slot."""
        edges = np.column_stack([self.keys, np.nextafter(self.keys, np.inf)])
        slots = np.full(edges.size + 2, self.other, np.int32)
        slots[1:-1:2], slots[-1] = np.arange(len(self.keys)), self.gap
        return np.append(edges, np.nan), slots

    @cached_property
    def _span(self) -> float:
        return float(self.keys[-1] - self.keys[0] + 1)

    @cached_property
    def _slots_of_parts(self) -> np.ndarray:
        return self._search(np.r_[: len(PARTS[self.part].labels), np.nan, -1])

    def slots(self, table: Table, rows: Rows) -> np.ndarray:
        values = table[self.column].at(rows)
        if self.part != "code":
            return self._slots_of_parts.take(part_codes(values, self.part))
        if not len(self.keys):
            return np.where(np.isnan(values), np.int32(self.gap), np.int32(self.other))
        if len(values) < 16 * self._span:
            return self._search(values)
        # With many rows to a code, a table of the codes is several times as fast as the search.
        whole = self.keys[0] + np.arange(self._span)
        with np.errstate(invalid="ignore"):
            nearest = (values - whole[0]).astype(np.intp)
        slots = self._search(whole).take(nearest, mode="clip")
        odd = np.flatnonzero(whole.take(nearest, mode="clip") != values)
        slots[odd] = self._search(values[odd])
        return slots

    def _search(self, values: np.ndarray) -> np.ndarray:
        edges, slots = self._intervals
        return slots.take(edges.searchsorted(values, "right"))
