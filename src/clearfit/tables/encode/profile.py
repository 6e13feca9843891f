"""What a model remembers of each training column, to tell when new rows are unlike them."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clearfit.tables.encode.summary import Summary, thinned
from clearfit.tables.encode.terms import Terms
from clearfit.tables.table import Rows, Table, spell_date

# The chance that a sound file, of any size, has some column named.
FALSE_ALARMS = 1e-3
# Shares are measured on so many rows, which gives them to about 0.02.
SAMPLE_ROWS = 2_000
_QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_TAIL_VALUES = 50
_COMMON_LEVELS = 5


@dataclass(frozen=True, eq=False)
class NumberProfile:
    """The numeric and date columns. Each array's last axis runs over ``columns``.

    ``shares`` are those of the filled cells under the ``quantiles``. ``tails`` has, for the low and
    the high side, the γ in P(distance from the median > d) ∝ d^(-1/γ).
    """

    columns: list[str]
    is_date: np.ndarray
    count: np.ndarray
    gaps: np.ndarray
    low: np.ndarray
    median: np.ndarray
    high: np.ndarray
    spread: np.ndarray
    leeway: np.ndarray
    quantiles: np.ndarray
    shares: np.ndarray
    tails: np.ndarray

    @classmethod
    def learn(cls, summaries: dict[str, Summary]) -> "NumberProfile":
        each = list(summaries.values())
        count, gaps, low, median, high, squares, leeway = np.array(
            [(s.count, s.gaps, s.low, s.median, s.high, s.squares, s.leeway) for s in each]
        ).T.copy()
        samples = [thinned(summary.ordered, SAMPLE_ROWS) for summary in each]
        sizes = np.array([len(sample) for sample in samples])
        ordered = np.full((len(each), sizes.max()), np.nan)
        ordered[np.arange(sizes.max()) < sizes[:, None]] = np.concatenate(samples)
        quantiles = ordered[np.arange(len(each)), np.outer(_QUANTILES, sizes).astype(np.intp)]
        deviations = ordered - median[:, None]
        return cls(
            list(summaries),
            np.array([summary.kind == "date" for summary in each]),
            count,
            gaps,
            low,
            median,
            high,
            # The squares of tiny numbers underflow.
            np.maximum(np.sqrt(squares / count), (high - low) / count),
            leeway,
            quantiles,
            counts_under(ordered, quantiles) / sizes,
            np.array([_tail_index(-deviations), _tail_index(deviations)]),
        )

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.low[:, None], self.high[:, None]

    def outside(self, values: np.ndarray) -> np.ndarray:
        low, high = self.bounds
        return (values < low) | (values > high)

    def distance(self, table: Table, rows: Rows, without: Collection[str]) -> np.ndarray:
        values, (low, high) = table.numbers(self.columns, rows), self.bounds
        beyond = np.fmax(np.fmax(low - values, values - high), 0) / self.spread[:, None]
        counts = ~self.is_date & [column not in without for column in self.columns]
        return beyond[counts].max(axis=0, initial=0)

    def spell(self, place: int, value: float) -> str:
        return spell_date(value) if self.is_date[place] else f"{value:.7g}"

    def range(self, place: int) -> str:
        return f"{self.spell(place, self.low[place])} to {self.spell(place, self.high[place])}"


@dataclass(frozen=True, eq=False)
class TextProfile:
    """A category or free text. ``step`` is the place of its levels among the index steps.

    ``unknown`` is the share of new rows that should have a level with no slot of its own, and
    ``shares`` are those of the commonest ``slots``. In free text, ``unknown_words`` is the share
    of a new cell's words that should have no term.
    """

    column: str
    step: int
    count: int
    gaps: int
    leeway: float
    unknown: float
    slots: np.ndarray
    shares: np.ndarray
    unknown_words: float = 1.0

    @classmethod
    def learn(
        cls, column: str, summary: Summary, step: int, counts: np.ndarray, words: Terms | None
    ) -> "TextProfile":
        """``counts`` has the rows of each level that has a slot, which may be none."""
        slots = np.argsort(-counts, kind="stable")[:_COMMON_LEVELS]
        # Left out in turn, a level's only row is unknown; so is one of two, if those are pooled.
        fewest = 3 if len(counts) < summary.distinct else 2
        unknown, shares = 1 - summary.share_in_levels_of(fewest), counts[slots] / summary.count
        count, gaps, leeway = summary.count, summary.gaps, summary.leeway
        of_words = words.expected_unknown(summary.texts) if words else 1.0
        return cls(column, step, count, gaps, leeway, unknown, slots, shares, of_words)


def counts_under(values: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """How many values, given as (columns, rows), are below each quantile; then, at most each.

    With ties, either can change alone.
    """
    marked = (
        under(values, edge[:, None]) for under in (np.less, np.less_equal) for edge in quantiles
    )
    return np.array([np.count_nonzero(marks, axis=1) for marks in marked])


def _tail_index(deviations: np.ndarray) -> np.ndarray:
    """Hill's estimate γ = mean ln(dᵢ / dₖ) from the k largest positive deviations.

    It is raised by a standard error and by 2/k, so that few values make no bold claim.
    """
    largest = -np.sort(-deviations, axis=1)[:, :_TAIL_VALUES]
    k = np.clip(np.count_nonzero(deviations > 0, axis=1) // 4, 1, largest.shape[1])
    used = (np.arange(largest.shape[1]) < k[:, None]) & (largest > 0)
    logs = np.log(largest, out=np.zeros_like(largest), where=used)
    hill = logs.sum(axis=1) / k - logs[np.arange(len(k)), k - 1]
    return np.where(used[:, 0], hill * (1 + 1 / np.sqrt(k)) + 2 / k, 0.0)
