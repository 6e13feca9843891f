"""Decide from the table and the options which rows stay together in a split, and which are late."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from clearfit.errors import InputError
from clearfit.evaluation.clock import are_fractional_years
from clearfit.evaluation.rows import Rows
from clearfit.evaluation.splits import Splitter, number_by_appearance, target_bands
from clearfit.tables.encode.learn import is_identifier
from clearfit.tables.encode.summary import summarise
from clearfit.workflow.options import Options

_ROWS_TO_SPOT_IDS = 2000
_COARSE_VALUES = 50
# A pattern this many times as common as the usual one, and this share of the rows, is no copy: it
# is what rows look like when little is known of them, and new rows will look so too.
_COMMON_TIMES, _COMMON_SHARE = 10, 0.01
# The odd number nearest 2⁶⁴/φ, as in Fibonacci hashing.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class SplitRule:
    """Gives each row a key and a time, from that row alone, so that it serves rows on disk too.

    Rows that agree in the columns `together` share a key, unless it is among the `common` ones.
    `starts` has the groups' sorted keys and their first times, which then stand for their rows'.
    """

    seed: int
    description: str
    together: tuple[str, ...] = ()
    time: str | None = None
    grouped: bool = False
    common: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    starts: tuple[np.ndarray, np.ndarray] | None = None

    def keys(self, rows: Rows, numbers: np.ndarray | None = None) -> np.ndarray:
        """`numbers` are the positions of the table's rows in their source."""
        places = rows.index if numbers is None else numbers[rows.index]
        apart = _mixed(places.astype(np.uint64) + np.uint64(self.seed))
        if not self.together:
            return apart
        keys = _hashes(rows, self.together, self.seed)
        return np.where(np.isin(keys, self.common), apart, keys)

    def times(self, rows: Rows) -> np.ndarray:
        if self.time is None:
            return np.zeros(len(rows))
        if self.starts is not None:
            return self.starts[1][self.starts[0].searchsorted(self.keys(rows))]
        # A row of unknown time counts as old, so that it is never passed off as the future.
        return np.fmax(rows.table[self.time].values[rows.index], -np.inf)

    def splitter(self, keys: np.ndarray, times: np.ndarray, strata: np.ndarray) -> Splitter:
        blocks = number_by_appearance(keys)
        if self.time is not None:
            return Splitter("chronological", blocks, strata, times, self.seed)
        return Splitter(
            "grouped" if self.grouped else "stratified", blocks, strata, None, self.seed
        )


def choose_split(
    rows: Rows, target: str, classifies: bool, columns: list[str], options: Options
) -> tuple[SplitRule, Splitter]:
    """The rule that suits these rows, and its splitter for them."""
    group, seed = options.group, options.seed
    time = options.time or (None if group else _ordering_date(rows, target))
    if group and time:
        how = f"the groups of {group!r} that start last by {time!r} are held out"
        rule = SplitRule(seed, how, (group,), time, grouped=True)
    elif group:
        how = f"rows with the same {group!r} stay on one side"
        rule = SplitRule(seed, how, (group,), grouped=True)
    elif time:
        how = f"the latest rows by {time!r} are held out"
        how += "" if options.time else ", since the table is in that order"
        rule = SplitRule(seed, how, (time,), time)
    else:
        rule = SplitRule(seed, "", (*_without_ids(rows, columns, options), target))
    keys, times = rule.keys(rows), rule.times(rows)
    if group and keys.min() == keys.max():
        raise InputError(f"--group {group!r} has a single value, so no group can be held out.")
    if time and times.min() == times.max():
        raise InputError(f"--time {time!r} has a single value, so no rows come later.")
    if not (group or time) and len(np.unique_counts(keys).counts) < len(keys):
        rule = _for_copies(rule, rows, [*filter(None, [options.weight, options.exposure])])
        keys = rule.keys(rows)
    # Bands of the groups' means would keep the extreme groups, alone in theirs, from the test.
    strata = rows.y if classifies else np.zeros(len(rows)) if group else target_bands(rows.y)
    return rule, rule.splitter(keys, times, strata)


def _for_copies(rule: SplitRule, rows: Rows, amounts: list[str]) -> SplitRule:
    """The rule for a table in which some rows are alike in all that a model can see.

    Rows that differ in the `amounts`, their weight or exposure, are no copies.
    """
    cells = [rows.table[name].values[rows.index] for name in rule.together]
    if len(cells) == 1 or _repeats_by_chance(cells):
        how = "the columns take so few values that equal rows count as separate cases"
        return SplitRule(rule.seed, how)
    rule = replace(rule, together=tuple(dict.fromkeys([*rule.together, *amounts])))
    patterns, sizes = np.unique_counts(rule.keys(rows))
    is_common = sizes > max(_COMMON_TIMES * np.median(sizes), _COMMON_SHARE * len(rows))
    copies = int((sizes[~is_common] - 1).sum())
    how = f"rows that are alike in every column used ({copies:,} repeats) stay together"
    return replace(rule, description=how if copies else "", common=patterns[is_common])


def _hashes(rows: Rows, names: Sequence[str], seed: int = 0) -> np.ndarray:
    """A hash of each row's cells that is the same in every table, and in every release."""
    hashes = np.full(len(rows), seed, np.uint64)
    for name in names:
        column = rows.table[name]
        cells = column.values[rows.index]
        if column.kind == "text":
            levels = (zlib.crc32(key.encode()) for key in column.keys)
            cells = np.fromiter([*levels, -1], np.float64)[cells]
        # Every NaN becomes the same bits, and so do 0 and -0.
        hashes ^= (np.fmin(cells, np.inf) + 0.0).view(np.uint64)
        _mixed(hashes)
    return hashes


def _mixed(values: np.ndarray) -> np.ndarray:
    """In place, by xorshift and multiplication."""
    for _ in range(2):
        values ^= values >> np.uint64(32)
        values *= _MIXER
    return values


def _ordering_date(rows: Rows, target: str) -> str | None:
    """The first column of dates, or of years such as 2024.25, by which the rows are sorted."""
    for name in rows.table.names:
        kind, dates = rows.table[name].kind, rows.table[name].values
        if kind == "date" or (kind == "number" and name != target and are_fractional_years(dates)):
            dates = dates[rows.index]
            known = dates[~np.isnan(dates)]
            steps = np.diff(known)
            forward, back = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
            # A stray row, or an hour that the clocks repeated, does not undo the order.
            in_order = min(forward, back) <= max(forward, back) // 100
            if in_order and max(forward, back) >= 2 and 2 * len(known) > len(dates):
                return name
    return None


def count_copies(test: Rows, train: Rows, columns: list[str]) -> int:
    """How many rows of another table are training rows too, unless that would happen by chance."""
    copies = int(np.isin(_hashes(test, columns), _hashes(train, columns)).sum())
    cells = (train.table[name].values[train.index] for name in columns)
    return 0 if not copies or _repeats_by_chance(list(cells)) else copies


def _without_ids(rows: Rows, columns: list[str], options: Options) -> list[str]:
    summaries = summarise(rows.table, columns, rows.index[:_ROWS_TO_SPOT_IDS])
    return [
        name
        for name, summary in summaries.items()
        if name in (*options.keep, *options.text) or not is_identifier(name, summary)
    ]


def _repeats_by_chance(columns: list[np.ndarray]) -> bool:
    """Whether a row would have twins even if every cell were drawn on its own.

    In such a table, say of class, sex and survival, new rows will repeat old ones too. Holding
    out whole patterns would train on a table with holes in it and test on the holes.
    """
    expected_twins = float(len(columns[0]))
    for values in columns:
        counts = np.unique(values, return_counts=True)[1]
        expected_twins *= ((counts / len(values)) ** 2).sum()
        if len(counts) > _COARSE_VALUES or expected_twins < 1:
            return False
    return True
