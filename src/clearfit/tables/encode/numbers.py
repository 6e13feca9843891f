"""Dense steps: standardised numbers, and the powers and products that ``--degree`` adds."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables.columns.dates import DAY
from clearfit.tables.encode.steps import Feature
from clearfit.tables.encode.summary import Summary
from clearfit.tables.limits import MAX_DEGREE, MAX_PRODUCTS, require_within
from clearfit.tables.table import Rows, Table

_NEARLY_ALL = 0.98


@dataclass(frozen=True, eq=False)
class Numbers:
    """Numbers and dates (in seconds) as (value - centre) / scale, with ``fill`` for gaps."""

    columns: list[str]
    fill: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    is_date: np.ndarray

    @classmethod
    def learn(cls, summaries: dict[str, Summary]) -> "Numbers":
        fill, centre, scale = np.array([_standard(s) for s in summaries.values()]).T.copy()
        is_date = np.array([summary.kind == "date" for summary in summaries.values()])
        return cls(list(summaries), fill, centre, scale, is_date)

    @property
    def width(self) -> int:
        return len(self.columns)

    @property
    def origins(self) -> list[str]:
        return self.columns

    @cached_property
    def names(self) -> pl.Series:
        return pl.Series([self.feature(position).name for position in range(self.width)])

    def feature(self, position: int) -> Feature:
        column = self.columns[position]
        name, unit = (f"{column} (days)", DAY) if self.is_date[position] else (column, 1)
        centre, scale = float(self.centre[position]), float(self.scale[position])
        return Feature(name, (column,), "number", centre / unit, scale / unit)

    def values(self, table: Table, rows: Rows) -> np.ndarray:
        values = table.numbers(self.columns, rows)
        fill, centre, factor = self._by_row
        np.copyto(values, fill, where=np.isnan(values))
        values -= centre
        values *= factor
        return values

    @cached_property
    def _by_row(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.fill[:, None], self.centre[:, None], 1 / self.scale[:, None]


def _standard(summary: Summary) -> tuple[float, float, float]:
    """The median, and the mean and standard deviation once it has filled the gaps."""
    count, gaps, fill = summary.count, summary.gaps, summary.median
    shift, rows, span = fill - summary.mean, count + gaps, summary.high - summary.low
    scale = ((summary.squares + shift**2 * (count * gaps / rows)) / rows) ** 0.5
    if np.count_nonzero(summary.sample == fill) >= _NEARLY_ALL * len(summary.sample):
        # Standardised, its few other values would be huge, and so escape the penalty.
        scale = max(scale, span / 2)
    # The squares of tiny numbers underflow.
    return fill, summary.mean + shift * gaps / rows, max(scale or span, 1e-300)


@dataclass(frozen=True, eq=False)
class Products:
    """Each feature is the product of some ``numbers``, given by position, over its ``scale``."""

    numbers: Numbers
    factors: list[list[int]]
    scale: np.ndarray

    @classmethod
    def learn(cls, summaries: dict[str, Summary], degree: int) -> "Products":
        """Every product of two to ``degree`` standardised numbers, with a size of about one."""
        count = len(summaries)
        require_within(
            math.comb(count + degree, degree) - count - 1,
            MAX_PRODUCTS,
            f"features from --degree {degree} on {count} numeric columns",
            "Lower --degree, or leave out some columns with --drop.",
        )
        numbers = Numbers.learn(summaries)
        standard = zip(summaries.values(), numbers.centre, numbers.scale, strict=True)
        sizes = [_power_sizes((s.sample - centre) / scale, degree) for s, centre, scale in standard]
        factors, scales = [], []
        for order in range(2, degree + 1):
            for chosen in combinations_with_replacement(range(count), order):
                powers = Counter(chosen).items()
                if all(power in sizes[index] for index, power in powers):
                    factors.append(list(chosen))
                    scales.append(math.prod(sizes[index][power] for index, power in powers))
        return cls(numbers, factors, np.array(scales))

    @property
    def width(self) -> int:
        return len(self.factors)

    @property
    def origins(self) -> list[str]:
        return [self.numbers.columns[factors[0]] for factors in self.factors]

    @cached_property
    def names(self) -> pl.Series:
        return pl.Series([self.feature(position).name for position in range(self.width)])

    def feature(self, position: int) -> Feature:
        factors = self.factors[position]
        powers = Counter(self.numbers.columns[factor] for factor in factors)
        name = " × ".join(f"{c}^{power}" if power > 1 else c for c, power in powers.items())
        scale = self.scale[position] * self.numbers.scale[factors].prod()
        return Feature(name, tuple(powers), "product", 0.0, float(scale))

    def values(self, table: Table, rows: Rows) -> np.ndarray:
        numbers = self.numbers.values(table, rows)
        products = np.empty((self.width, numbers.shape[1]))
        for (first, *others), scale, out in zip(self.factors, self.scale, products, strict=True):
            np.multiply(numbers[first], 1 / scale, out=out)
            for factor in others:
                out *= numbers[factor]
        return products


def require_degree(degree: int) -> None:
    if not 1 <= degree <= MAX_DEGREE:
        raise InputError(f"--degree must be from 1 to the limit of {MAX_DEGREE}, not {degree}.")


def _power_sizes(values: np.ndarray, degree: int) -> dict[int, float]:
    """The root mean square of each power. k distinct values have k - 1 independent powers."""
    highest = min(degree, len(np.unique(values)) - 1)
    sizes = {power: float(np.mean(values ** (2 * power)) ** 0.5) for power in range(2, highest + 1)}
    return {1: 1.0, **sizes}
