"""The pieces of an encoder. Each turns one column, or a few, into features."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from clearfit.tables.columns.cells import GAP_WORDS
from clearfit.tables.columns.dates import DAY, calendar_part
from clearfit.tables.table import Column, Rows

NO_SLOT = -1


class Feature(NamedTuple):
    """One column of the encoded matrix.

    A number is (value - centre) / scale, so its coefficient over ``scale`` is per unit of the
    original column (per day for a date). A product multiplies numbers that are centred already.
    """

    name: str
    columns: tuple[str, ...]
    kind: Literal["number", "level", "gap", "product"]
    centre: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True)
class Number:
    """A number or a date (in seconds), standardised, with ``fill`` for gaps."""

    column: str
    fill: float
    centre: float
    scale: float
    date: bool = False

    def feature(self) -> Feature:
        if self.date:
            name = f"{self.column} (days)"
            return Feature(name, (self.column,), "number", self.centre / DAY, self.scale / DAY)
        return Feature(self.column, (self.column,), "number", self.centre, self.scale)

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        np.subtract(values, self.centre, out=out)
        np.copyto(out, self.fill - self.centre, where=np.isnan(out))
        out *= 1 / self.scale


@dataclass(frozen=True)
class Product:
    """The product of standardised numbers, given by their positions, over ``scale``."""

    factors: list[int]
    scale: float

    def feature(self, numbers: list[Number]) -> Feature:
        powers = Counter(numbers[factor].column for factor in self.factors)
        name = " × ".join(f"{c}^{power}" if power > 1 else c for c, power in powers.items())
        scale = self.scale * float(np.prod([numbers[factor].scale for factor in self.factors]))
        return Feature(name, tuple(powers), "product", 0.0, scale)

    def write(self, numbers: np.ndarray, out: np.ndarray) -> None:
        np.multiply(numbers[self.factors[0]], 1 / self.scale, out=out)
        for factor in self.factors[1:]:
            out *= numbers[factor]


@dataclass(frozen=True)
class Levels:
    """One 0/1 feature for each of ``labels``; a row sets at most one of them, its slot.

    ``keys[i]`` goes to slot i, a gap to the slot ``gap`` and anything else to ``other``.
    """

    column: str
    part: str  # "text", "code" (the number itself), "month", "weekday" or "hour"
    keys: list[Any]
    labels: list[str]
    gap: int = NO_SLOT
    other: int = NO_SLOT

    def features(self) -> list[Feature]:
        name = self.column if self.part in ("text", "code") else f"{self.column} {self.part}"
        features = [Feature(f"{name}={label}", (self.column,), "level") for label in self.labels]
        if self.gap >= len(self.keys) and self.gap != self.other:
            features[self.gap] = Feature(f"{self.column} is missing", (self.column,), "gap")
        return features

    @cached_property
    def slot_of_key(self) -> dict[str, int]:
        """The slots of text, with the other spellings that a frame or a spreadsheet gives it."""
        slots = dict.fromkeys(GAP_WORDS, self.gap)
        if self.keys == ["false", "true"]:
            slots |= {"0": 0, "1": 1}
        slots |= {_unpadded(key): slot for slot, key in enumerate(self.keys)}
        return slots | {key: slot for slot, key in enumerate(self.keys)}

    def slots_of_levels(self, column: Column) -> list[int]:
        known = self.slot_of_key
        return [
            known[key] if key in known else known.get(_unpadded(key), self.other)
            for key in column.keys.to_list()
        ]

    def slots(self, column: Column, rows: Rows) -> np.ndarray:
        values = column.at(rows)
        if self.part == "text":
            return np.array([*self.slots_of_levels(column), self.gap], np.int32).take(values)
        if self.part != "code":
            values = calendar_part(values, self.part)
        slots = self._slots_of_numbers(values)
        if self.gap != self.other:
            slots[np.isnan(values)] = self.gap
        return slots

    def _slots_of_numbers(self, values: np.ndarray) -> np.ndarray:
        if not self.keys:
            return np.full(len(values), self.other, np.int32)
        keys = np.array(self.keys)
        span = keys[-1] - keys[0] + 1
        if span > 2**16:
            nearest = np.searchsorted(keys[:-1], values).astype(np.int32)
        else:
            lookup = np.zeros(int(span), np.int32)
            lookup[(keys - keys[0]).astype(np.intp)] = np.arange(len(keys))
            with np.errstate(invalid="ignore"):
                nearest = lookup.take((values - keys[0]).astype(np.intp), mode="clip")
        nearest[keys.take(nearest) != values] = self.other
        return nearest


def _unpadded(key: str) -> str:
    """A code as it comes back from a program that took it for a number."""
    return key.lstrip("0") or "0" if key.isdecimal() else key
