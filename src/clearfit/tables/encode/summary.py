"""What the encoder needs to know about each column. Summaries of chunks can be merged."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables.columns.cells import distinct_codes
from clearfit.tables.columns.counters import predicts_target
from clearfit.tables.encode.calendar import PARTS, part_codes
from clearfit.tables.names import names_a_key, quoted
from clearfit.tables.table import Column, Kind, Rows, Table, positions

WIDEST_CODES = 64
MOST_LEVELS = 1_000_000
# Scripts that put no spaces between words.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = rf"[{UNSPACED}]|\p{{L}}[^\s{UNSPACED}]*"
_SAMPLE = 20_000
_TEXTS_TO_COUNT_WORDS = 500
# Merged summaries keep only the commonest texts, so that they do not grow with the table.
_TRACKED_LEVELS = 2 * MOST_LEVELS
_TRACKED_BYTES = 64 * 2**20
_LARGEST = 1e150  # its square must stay finite


class Tally(NamedTuple):
    """How many rows have each of the keys of a text column, which may be none."""

    keys: pl.Series
    labels: pl.Series
    counts: np.ndarray


class CodeTally(NamedTuple):
    """How many rows have each of some sorted whole numbers."""

    keys: np.ndarray
    counts: np.ndarray


_NO_TEXT = pl.Series(dtype=pl.String)
_NO_TEXTS = Tally(_NO_TEXT, _NO_TEXT, np.empty(0, np.intp))


@dataclass(frozen=True, eq=False)
class Summary:
    """One column over some rows."""

    kind: Kind
    declared: bool
    count: int  # of filled cells
    gaps: int
    mean: float = 0.0
    squares: float = 0.0  # about the mean
    low: float = np.inf
    high: float = -np.inf
    whole: bool = True
    sample: np.ndarray = field(default_factory=lambda: np.empty(0))
    texts: Tally = _NO_TEXTS
    # By part: "code" (whole numbers that are few, or named as a key) and the calendar parts.
    codes: dict[str, CodeTally] = field(default_factory=dict)
    untracked: int = 0  # levels too rare to be tallied
    doubt: str = ""
    serial: float = 0.0  # the correlation between neighbouring rows
    predictive: bool = False  # it may look like a row number, but the target follows it

    @cached_property
    def ordered(self) -> np.ndarray:
        return np.sort(self.sample)

    @property
    def median(self) -> float:
        size = len(self.ordered)
        return float(self.ordered[(size - 1) // 2] + self.ordered[size // 2]) / 2

    @property
    def leeway(self) -> float:
        """How far a share may differ in a mere slice of these rows, if they are sorted or seasonal.

        That is about the root of the serial correlation, less three of its standard errors.
        """
        return float(max(self.serial - 3 / self.count**0.5, 0) ** 0.5)

    @property
    def coded(self) -> bool:
        return "code" in self.codes

    @property
    def level_counts(self) -> np.ndarray:
        """The rows of each text or code."""
        return (self.codes["code"] if self.coded else self.texts).counts

    @property
    def distinct(self) -> int:
        return int(np.count_nonzero(self.level_counts)) + self.untracked

    @property
    def repeated(self) -> float:
        """The share of the filled rows whose text or code another row has too."""
        return self.share_in_levels_of(2)

    def share_in_levels_of(self, fewest: int) -> float:
        return float(self.level_counts.sum(where=self.level_counts >= fewest) / max(self.count, 1))

    @cached_property
    def examples(self) -> pl.Series:
        """Some of the levels, as they are spelled."""
        some = thinned(np.flatnonzero(self.texts.counts), _TEXTS_TO_COUNT_WORDS)
        return self.texts.labels.gather(some)

    @cached_property
    def words(self) -> float:
        """How many words a level has on average. The digits of a phone number are none."""
        counts = self.examples.str.count_matches(_WORD).to_numpy()
        return float(counts.sum() / max(len(counts), 1))


def summarise(table: Table, columns: Sequence[str], rows: Rows = None) -> dict[str, Summary]:
    """Summarise the named columns over the given rows."""
    if isinstance(rows, np.ndarray):
        rows = np.sort(positions(rows))
    return {table[name].name: _of_column(table, table[name], rows) for name in columns}


def merge(first: dict[str, Summary], second: dict[str, Summary]) -> dict[str, Summary]:
    """The summaries of two sets of rows together."""
    return {name: _merged(summary, second[name]) for name, summary in first.items()}


def commonest(counts: np.ndarray, fewest: int, most: int = MOST_LEVELS) -> np.ndarray:
    """Where the counts reach ``fewest``, in order; at most the ``most`` largest."""
    enough = np.flatnonzero(counts >= fewest)
    if len(enough) <= most:
        return enough
    return np.sort(enough[np.argsort(-counts[enough], kind="stable")[:most]])


def _of_column(table: Table, column: Column, rows: Rows) -> Summary:
    if column.kind == "text":
        return _of_text(column, column.at(rows))
    summary = _of_numbers(column, column.at(rows))
    may_count_rows = summary.whole and 0 < summary.count <= summary.high - summary.low + 1
    if column.kind == "number" and may_count_rows:
        return replace(summary, predictive=predicts_target(table, column, rows))
    return summary


def _of_text(column: Column, codes: np.ndarray) -> Summary:
    tally = np.bincount(codes + 1, minlength=len(column.keys) + 1)
    gaps, texts = int(tally[0]), Tally(column.keys, column.levels, tally[1:])
    # Cohen's kappa between each row and the next.
    same = np.count_nonzero(codes[1:] == codes[:-1]) / max(len(codes) - 1, 1)
    by_chance = float(np.square(tally / max(len(codes), 1)).sum())
    serial = (same - by_chance) / (1 - by_chance or 1)
    return Summary("text", column.declared, len(codes) - gaps, gaps, texts=texts, serial=serial)


def _of_numbers(column: Column, cells: np.ndarray) -> Summary:
    low = cells.min(initial=np.inf)
    values = cells[~np.isnan(cells)] if np.isnan(low) else cells
    gaps = len(cells) - len(values)
    if not len(values):
        return Summary(column.kind, column.declared, 0, gaps, doubt=column.doubt)
    low, high = float(values.min() if gaps else low), float(values.max())
    if max(-low, high) > _LARGEST:
        raise InputError(
            f"Column {quoted(column.name)} holds {max(low, high, key=abs):g}, which is too large "
            "to compute with. Rescale it, or leave it out with --drop."
        )
    mean = float(values.mean())
    deviations = values - mean
    sample = thinned(values, _SAMPLE).copy()
    whole = np.array_equal(sample, np.rint(sample)) and np.array_equal(values, np.rint(values))
    codes = {}
    if column.kind == "date":
        codes = {part: _tally(part_codes(values, part), -1) for part in PARTS}
    elif whole and high - low <= WIDEST_CODES:
        codes = {"code": _tally(values, low)}
    elif whole and names_a_key(column.name):
        codes = {"code": CodeTally(*np.unique(values, return_counts=True))}
    squares = float(np.einsum("i,i", deviations, deviations))
    return Summary(
        column.kind,
        column.declared,
        len(values),
        gaps,
        mean,
        squares,
        low,
        high,
        whole,
        sample,
        codes=codes,
        doubt=column.doubt,
        serial=float(np.einsum("i,i", deviations[1:], deviations[:-1])) / (squares or 1),
    )


def _tally(whole: np.ndarray, low: float) -> CodeTally:
    counts = np.bincount((whole - low).astype(np.intp))
    used = np.flatnonzero(counts)
    return CodeTally(used + float(low), counts[used])


def thinned(values: np.ndarray, size: int) -> np.ndarray:
    """One value from each of ``size`` equal stretches, placed so as not to follow any period."""
    if len(values) <= size:
        return values
    edges = np.arange(size + 1) * len(values) // size
    golden = np.arange(size) * 0.6180339887498949
    return values[edges[:-1] + ((golden - np.floor(golden)) * np.diff(edges)).astype(np.intp)]


def _merged(a: Summary, b: Summary) -> Summary:
    if not a.count or not b.count:
        return replace(a if a.count else b, gaps=a.gaps + b.gaps)
    count = a.count + b.count
    shift = b.mean - a.mean
    texts, lost = _merged_texts(a.texts, b.texts)
    codes = {}
    for part in (part for part in a.codes if part in b.codes):
        codes[part], lost_codes = _merged_codes(a.codes[part], b.codes[part])
        lost += lost_codes
    return replace(
        a,
        count=count,
        gaps=a.gaps + b.gaps,
        mean=a.mean + shift * b.count / count,
        squares=a.squares + b.squares + shift**2 * (a.count * b.count / count),
        low=min(a.low, b.low),
        high=max(a.high, b.high),
        whole=a.whole and b.whole,
        sample=np.concatenate(
            [thinned(s.sample, max(1, _SAMPLE * s.count // count)) for s in (a, b)]
        ),
        texts=texts,
        codes=codes,
        untracked=a.untracked + b.untracked + lost,
        doubt=a.doubt or b.doubt,
        serial=max(a.serial, b.serial),
        predictive=a.predictive or b.predictive,
    )


def _merged_codes(a: CodeTally, b: CodeTally) -> tuple[CodeTally, int]:
    """Both tallies as one, and how many keys it had no room for."""
    keys, position = np.unique(np.append(a.keys, b.keys), return_inverse=True)
    counts = np.bincount(position, np.append(a.counts, b.counts)).astype(np.intp)
    kept = commonest(counts, 1, _TRACKED_LEVELS)
    return CodeTally(keys[kept], counts[kept]), len(keys) - len(kept)


def _merged_texts(a: Tally, b: Tally) -> tuple[Tally, int]:
    """Both tallies as one, and how many keys it had no room for."""
    if a.keys is b.keys or not len(b.keys):
        return a._replace(counts=a.counts + b.counts), 0
    keys, position = distinct_codes(pl.concat([a.keys, b.keys]))
    counts = np.bincount(position, np.append(a.counts, b.counts)).astype(np.intp)
    first = np.empty(len(keys), np.intp)
    first[position[::-1]] = np.arange(len(position))[::-1]
    kept = np.flatnonzero(counts)
    used, sizes = len(kept), keys.str.len_bytes().to_numpy()
    if used > _TRACKED_LEVELS or sizes.sum() > _TRACKED_BYTES:
        # Ties go by a hash, so that free text leaves a fair sample, the same in every chunk.
        ranked = np.lexsort((keys.hash().to_numpy(), -counts))[: min(used, _TRACKED_LEVELS)]
        kept = np.sort(ranked[sizes[ranked].cumsum() <= _TRACKED_BYTES])
    labels = pl.concat([a.labels, b.labels]).gather(first[kept])
    return Tally(_compact(keys.gather(kept)), _compact(labels), counts[kept]), used - len(kept)


def _compact(texts: pl.Series) -> pl.Series:
    """A copy. Gathered texts are views, which keep all the others in memory too."""
    return texts + ""
