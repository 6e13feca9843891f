"""What the encoder needs to know about each column. Summaries of chunks can be merged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.kernels.threads import map_parts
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
# Columns are summarised this many cells at a time, or a wide table would spend its time on calls.
_CELLS_AT_ONCE = 2**16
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

    @cached_property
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
    chosen, found = [table[name] for name in columns], {}
    numbers = [column for column in chosen if column.kind != "text"]
    step = _CELLS_AT_ONCE // (table.rows + 1) + 1
    groups = [numbers[start : start + step] for start in range(0, len(numbers), step)]
    # Only the work on long columns leaves Python's lock to other threads.
    each = map_parts if step == 1 else map
    for pairs in each(lambda group: list(_of_numbers(group, rows)), groups):
        for column, summary in pairs:
            found[column.name] = _tried_as_counter(table, column, rows, summary)
    return {c.name: found.get(c.name) or _of_text(c, c.at(rows)) for c in chosen}


def merge(first: dict[str, Summary], second: dict[str, Summary]) -> dict[str, Summary]:
    """The summaries of two sets of rows together."""
    return {name: _merged(summary, second[name]) for name, summary in first.items()}


def commonest(counts: np.ndarray, fewest: int, most: int = MOST_LEVELS) -> np.ndarray:
    """Where the counts reach ``fewest``, in order; at most the ``most`` largest."""
    enough = np.flatnonzero(counts >= fewest)
    if len(enough) <= most:
        return enough
    return np.sort(enough[np.argsort(-counts[enough], kind="stable")[:most]])


def _tried_as_counter(table: Table, column: Column, rows: Rows, summary: Summary) -> Summary:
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


def _of_numbers(columns: list[Column], rows: Rows) -> Iterator[tuple[Column, Summary]]:
    cells = [column.at(rows) for column in columns]
    block = cells[0][None] if len(cells) == 1 else np.array(cells)
    has_gaps = np.isnan(block.min(axis=1, initial=np.inf)) | (block.size == 0)
    if full := [column for column, gaps in zip(columns, has_gaps, strict=True) if not gaps]:
        yield from _of_filled(full, block[~has_gaps] if has_gaps.any() else block, 0)
    for at in np.flatnonzero(has_gaps).tolist():
        column, values = columns[at], cells[at][~np.isnan(cells[at])]
        gaps = len(cells[at]) - len(values)
        if len(values):
            yield from _of_filled([column], values[None], gaps)
        else:
            yield column, Summary(column.kind, column.declared, 0, gaps, doubt=column.doubt)


def _of_filled(
    columns: list[Column], block: np.ndarray, gaps: int
) -> Iterator[tuple[Column, Summary]]:
    """``block`` has a row for each column, with the cells that are left beside its ``gaps``."""
    lows, highs = block.min(axis=1), block.max(axis=1)
    for at in np.flatnonzero(np.maximum(-lows, highs) > _LARGEST).tolist():
        raise InputError(
            f"Column {quoted(columns[at].name)} holds {max(lows[at], highs[at], key=abs):g}, which "
            "is too large to compute with. Rescale it, or leave it out with --drop."
        )
    means = block.mean(axis=1)
    deviations = block - means[:, None]
    squares = np.einsum("ci,ci->c", deviations, deviations)
    serials = np.einsum("ci,ci->c", deviations[:, 1:], deviations[:, :-1])
    samples = np.array(thinned(block.T, _SAMPLE).T, order="C")
    may_be_whole = (samples == np.rint(samples)).all(axis=1)
    figures = np.column_stack([means, squares, lows, highs, serials, may_be_whole]).tolist()
    for column, values, sample, own in zip(columns, block, samples, figures, strict=True):
        mean, square, low, high, serial, whole = own
        whole = bool(whole) and (
            len(sample) == len(values) or not np.any(values != np.rint(values))
        )
        summary = Summary(
            column.kind,
            column.declared,
            len(values),
            gaps,
            mean,
            square,
            low,
            high,
            whole,
            sample,
            codes=_codes(column, values, low, high) if whole or column.kind == "date" else {},
            doubt=column.doubt,
            serial=serial / (square or 1),
        )
        yield column, summary


def _codes(column: Column, values: np.ndarray, low: float, high: float) -> dict[str, CodeTally]:
    """Of dates or whole numbers."""
    if column.kind == "date":
        return {part: _tally(part_codes(values, part), -1) for part in PARTS}
    if high - low <= WIDEST_CODES:
        return {"code": _tally(values, low)}
    if names_a_key(column.name):
        return {"code": CodeTally(*np.unique(values, return_counts=True))}
    return {}


def _tally(whole: np.ndarray, low: float) -> CodeTally:
    counts = np.bincount((whole - low).astype(np.intp))
    used = np.flatnonzero(counts)
    return CodeTally(used + float(low), counts[used])


def thinned(values: np.ndarray, size: int) -> np.ndarray:
    """One value from each of ``size`` equal stretches, placed so as not to follow any period."""
    return values if len(values) <= size else values[_thinning(len(values), size)]


@lru_cache(maxsize=8)
def _thinning(count: int, size: int) -> np.ndarray:
    """Column after column asks for the same places."""
    edges = np.arange(size + 1) * count // size
    golden = np.arange(size) * 0.6180339887498949
    return edges[:-1] + ((golden - np.floor(golden)) * np.diff(edges)).astype(np.intp)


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
