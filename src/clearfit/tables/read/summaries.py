"""Rows that are computed from the others: totals, subtotals, means and the like.

Its label or size only makes a row a suspect, as a shop may be called "Total". Arithmetic decides.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from clearfit.tables.columns.cells import Places, evaluate, left_out_note
from clearfit.tables.columns.levels import text_column
from clearfit.tables.table import Column, Table

_SUMS = (
    r"(?:grand |sub-? ?|sous-)?totals?|sum|totale?|totaal|(?:zwischen|gesamt)?summe|(?:ins)?gesamt"
    r"|合計|合计|小計|小计|итого"
)
_MEANS = r"(?:grand |overall )?(?:mean|average|avg)|mittelwert|durchschnitt|moyenne|promedio"
TOTAL = rf"(?i)(?:^\s*|\s)(?:{_SUMS}|{_MEANS})(?:[\s:]|$)"
_LABEL = rf"(?:^|\s)(?:{_SUMS}|{_MEANS}|all|overall)(?:[\s:]|$)"
_BARE_TOTAL = rf"^(?:{_SUMS}):?$"
_STATISTICS: dict[str, Callable[[np.ndarray], float | np.floating]] = {
    _MEANS: np.mean,
    "median": np.median,
    r"s\.?d\.?|std\.? ?(?:dev\.?)?|st\.? ?dev\.?|standard deviation": partial(np.std, ddof=1),
    "var|variance": partial(np.var, ddof=1),
    "se|sem|standard error": lambda values: np.std(values, ddof=1) / len(values) ** 0.5,
    "min|minimum": np.min,
    "max|maximum": np.max,
    "n|count": len,
}
STATISTIC = re.compile(f"(?:{'|'.join(_STATISTICS)}):?", re.IGNORECASE)
_LABEL_COLUMNS, _NUMBER_COLUMNS, _FOOTER_ROWS = 4, 12, 10
_FEWEST_SUMMED = 5  # for a total with no label
_TRIAL_ROWS, _SAMPLE = 20, 2_000
_NO_ROWS = np.empty(0, np.intp)
_SMALL = 1_000  # whole numbers below this may add up by chance
_OUTGROWN = 1.5  # a total of two like parts is twice each
_TOWERING = 3  # a total with no label must have this many parts, and be as many times one of them
# A sum of rounded cells differs a little from the rounded sum.
_ROUNDING = 1e-4


def summary_labels(cells: pl.Series) -> Column:
    """Of a column that is not read otherwise, the cells that may label a summary."""
    pattern = f"(?i){_LABEL}|^{STATISTIC.pattern}$"
    return text_column(
        "", evaluate(cells, pl.when(pl.first().str.contains(pattern)).then(pl.first()))
    )


def has_total_level(table: Table) -> bool:
    """Whether a row of the table is called just "Total"."""
    texts = [column for column in table.columns.values() if column.kind == "text"]
    return any(len(_rows_matching(column, _BARE_TOTAL)) for column in texts[:_LABEL_COLUMNS])


def without_summaries(
    table: Table,
    places: Places,
    labels: Sequence[Column] = (),
    *,
    last: bool = True,
    new: bool = False,
    only_at_end: bool = False,
) -> Table:
    """Leave out and report the summary rows. ``labels`` are further columns that may name them.

    ``last`` says that no rows follow. In ``new`` rows, a last one called "Total" needs no proof,
    since the model would know of such a level.
    """
    if table.rows < 3 or table.schema.reading.keep_summaries:
        return table
    columns = [*labels, *table.columns.values()]
    texts = [column for column in columns if column.kind == "text"][:_LABEL_COLUMNS]
    target_first = sorted(columns, key=lambda column: column.name != table.schema.target)
    numbers = [c.values for c in target_first if c.kind == "number"][:_NUMBER_COLUMNS]
    found = np.zeros(table.rows, bool)
    for rows in _subtotals(texts, numbers):
        found[rows] = True
    if last:
        found[list(_statistics(texts, numbers, found))] = True
        found[-1] |= _ends_with_total(texts, numbers, found, new)
        if not only_at_end:
            found[list(_unlabelled_totals(numbers, found))] = True
    if only_at_end:
        found = np.logical_and.accumulate(found[::-1])[::-1] & last
    if not found.any():
        return table
    note = left_out_note(places.unit, places.numbers[found], "a total or other summary of rows")
    note += " If that is wrong, say --keep-summaries."
    return replace(table.take(~found), notes=[*table.notes, note])


def _rows_matching(column: Column, pattern: str) -> np.ndarray:
    return _rows_with(column, column.keys.str.contains(pattern))


def _rows_with(column: Column, levels: pl.Series) -> np.ndarray:
    if not levels.any():
        return _NO_ROWS
    return np.flatnonzero(np.append(levels.to_numpy(), False)[column.values])


def _subtotals(texts: list[Column], numbers: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Rows that are labelled alike are judged together, so one chance match convicts none.

    A plain label is "Total" or "North Total", with North a level. Rows with any other such
    label, as in "Total Sports", with none, or that only tower over the rest, must meet a stricter
    test.
    """
    plain, others = [], []
    for column in texts if numbers else ():
        if (worded := column.keys.str.contains(_LABEL)).any():
            rest = column.keys.str.replace(_LABEL + "(?:for |of )?", " ").str.strip_chars(" :-()")
            known = pl.concat([pl.Series([""]), *(text.keys for text in texts)])
            is_plain = worded & rest.is_in(known.implode())
            is_mean = column.keys.str.contains(rf"\b(?:{_MEANS})\b")
            for kind, levels in (("sum", is_plain & ~is_mean), ("mean", is_plain & is_mean)):
                rows = _rows_with(column, levels)
                plain.append((column, kind, rows, _statistics_beside(column, rows)))
            others.append(_rows_with(column, worded & ~is_plain))
        if 3 * np.count_nonzero(gaps := column.gaps) <= len(gaps):
            others.append(np.flatnonzero(gaps))
    suspects = np.concatenate([_NO_ROWS, *(np.append(*entry[2:]) for entry in plain)])
    for column, kind, rows, beside in plain:
        if (proven := _proven(rows, numbers, suspects, kind)).any():
            bare = np.isin(rows, _rows_matching(column, _BARE_TOTAL))
            # Cells that were suppressed, or lie in another block, spoil the sums of the rest.
            yield np.append(rows[proven | bare | _stand_out(rows, numbers, suspects)], beside)
    for rows in others:
        yield rows[_proven(rows, numbers, suspects, "unlabelled")]
    for rows in _towering(numbers[0]) if len(numbers) > 1 else ():
        yield rows[_proven(rows, numbers, suspects, "large")]


def _statistics_beside(column: Column, rows: np.ndarray) -> np.ndarray:
    """The rows called "SD", "N" or the like, if such a row follows each of these and no other."""
    found = [_NO_ROWS]
    while len(rows) > 1 and (rows := rows + 1)[-1] < len(column.values):
        (label,), level = column.labels(rows[:1]), column.values[rows[0]]
        if not STATISTIC.fullmatch(label) or re.match(_MEANS, label, re.IGNORECASE):
            break
        if not np.array_equal(np.flatnonzero(column.values == level), rows):
            break
        found.append(rows)
    return np.concatenate(found)


def _towering(values: np.ndarray) -> Iterator[np.ndarray]:
    """The rows that are far larger than most, and then the one that is far larger than all."""
    some = values[:: len(values) // _SAMPLE + 1]
    if not len(some := some[some > 0]):
        return
    large = np.flatnonzero(values > _TOWERING * np.median(some))
    largest = large[_TOWERING * values[large] > values[large].max(initial=0)]
    for rows in (large, largest) if len(largest) == 1 < len(large) else (large,):
        # Totals hold half of the column's sum, or a little less where some groups have none.
        if 0 < 3 * len(rows) <= len(values) and 3 * values[rows].sum() > np.nansum(values):
            yield rows


def _proven(
    rows: np.ndarray, numbers: list[np.ndarray], suspects: np.ndarray, kind: str
) -> np.ndarray:
    """Which rows sum up the run above or below them, or all rows; none unless half of them do.

    ``kind`` says why they are suspects, and so how many of their numbers must agree.
    """
    nothing = np.zeros(len(rows), bool)
    if not len(rows):
        return nothing
    if len(rows) > 2 * _TRIAL_ROWS:
        end = rows[_TRIAL_ROWS]
        trial = rows[:_TRIAL_ROWS], [values[:end] for values in numbers], suspects[suspects < end]
        if not _proven(*trial, kind).any():
            return nothing
    matches, filled = np.zeros((4, len(rows))), np.zeros(len(rows))
    for values in numbers:
        stated, parts = values[rows], np.nan_to_num(values)
        parts[rows] = parts[suspects] = 0
        counted = ~np.isnan(values) if kind == "mean" else parts != 0
        counted[rows] = counted[suspects] = False
        sums, counts = _runs(parts, rows), _runs(counted, rows)
        rounding = _last_digit(stated) / 2 * (kind == "mean" or stated % 1 != 0)
        tolerance = rounding + _ROUNDING * np.abs(stated)
        if kind == "mean":
            # Among small whole numbers, many a row lies near the mean.
            telling = counted.any() and 20 * tolerance < values[counted].std()
            match = (np.abs(sums / np.maximum(counts, 1) - stated) <= tolerance) & telling
        else:
            match = np.abs(sums - stated) <= tolerance
        matches += match & (stated != 0) & (counts >= (2 if kind in ("sum", "mean") else _TOWERING))
        filled += np.nan_to_num(stated) != 0
    # A row of totals may hold rates and years too, which do not add up.
    needed = {"sum": filled / 4, "mean": filled / 2}.get(kind, filled // 2 + 1)
    above, below, all_above, whole = matches >= np.maximum(needed, 2 if kind == "large" else 1)
    proven = max(above | all_above, below, key=np.count_nonzero) | whole
    if 2 * proven.sum() < len(rows):
        return nothing
    # Small whole numbers add up by chance, but only true totals outgrow every other row.
    exact = np.abs([np.nan_to_num(values[rows[proven]]) for values in numbers])
    if kind == "mean" or exact.max() >= _SMALL or np.any(exact % 1):
        return proven
    has_support = kind != "large" or proven.sum() >= _TOWERING
    outgrow = _stand_out(rows, numbers, suspects, _OUTGROWN)[proven].any()
    return proven if has_support and outgrow else nothing


def _runs(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each row, the sums back to the previous one, on to the next, of all above, and of all."""
    between = np.add.reduceat(values, np.append(0, rows), dtype=float)
    so_far = np.cumsum(between)
    return np.array([between[:-1], between[1:], so_far[:-1], np.full(len(rows), so_far[-1])])


def _last_digit(values: np.ndarray) -> np.ndarray:
    """The place value of each number's last decimal: 0.1 for 49.3, and 1 for 50."""
    unit = np.zeros(len(values))
    for decimals in range(6, -1, -1):
        unit[np.round(values, decimals) == values] = 10.0**-decimals
    return unit


def _stand_out(
    rows: np.ndarray, numbers: list[np.ndarray], ignored: np.ndarray, times: float = 1
) -> np.ndarray:
    """Whether each row has a number beyond so many times those of all ordinary rows."""
    beyond = np.zeros(len(rows), bool)
    for values in numbers:
        ordinary = np.abs(np.delete(values, np.append(ignored, rows)))
        beyond |= np.abs(values[rows]) > times * np.fmax.reduce(ordinary, initial=0)
    return beyond


def _statistics(texts: list[Column], numbers: list[np.ndarray], found: np.ndarray) -> Iterator[int]:
    """Last rows that hold the statistic which they are named after."""
    first = max(len(found) - _FOOTER_ROWS, 2)
    for column in texts:
        labels = dict(enumerate(column.labels(slice(first, None)), first))
        named = {row: text for row, text in labels.items() if STATISTIC.fullmatch(text)}
        for row, text in named.items():
            if np.count_nonzero(column.values == column.values[row]) > 1:
                continue
            (name,) = (n for n in _STATISTICS if re.fullmatch(f"(?:{n}):?", text, re.IGNORECASE))
            agree = []
            for values in numbers:
                stated, body = values[row : row + 1], values[: min(named)][~found[: min(named)]]
                if (
                    len(body := body[~np.isnan(body)]) > 1
                    and np.ptp(body)
                    and np.isfinite(stated[0])
                ):
                    # A spreadsheet's deviation may divide by n or by n - 1.
                    slack = 1 / len(body) if name[0] in "sv" else _ROUNDING
                    tolerance = _last_digit(stated)[0] / 2 + slack * abs(stated[0])
                    agree.append(abs(_STATISTICS[name](body) - stated[0]) <= tolerance)
            if sum(agree) > 2 / 3 * len(agree):
                yield row


def _ends_with_total(
    texts: list[Column], numbers: list[np.ndarray], found: np.ndarray, new: bool
) -> bool:
    """Whether the last row alone is called "Total", and is not just like the other rows."""
    last = np.array([len(found) - 1])
    for column in texts:
        named = re.match(_BARE_TOTAL, column.labels(last)[0], re.IGNORECASE)
        if named and np.count_nonzero(column.values == column.values[-1]) == 1:
            has_gaps = any(other.values[-1] < 0 for other in texts if other.name) or any(
                np.isnan(values[-1]) for values in numbers
            )
            beyond = _stand_out(last, numbers, np.flatnonzero(found))[0]
            return bool(new or not numbers or has_gaps or beyond)
    return False


def _unlabelled_totals(numbers: list[np.ndarray], found: np.ndarray) -> Iterator[int]:
    """Last rows whose first number (the target's), or most numbers, sum up all those above."""
    found = found.copy()
    for row in range(max(len(found) - _FOOTER_ROWS, _FEWEST_SUMMED), len(found)):
        sums = [_is_sum_of_all_above(values, row, found) for values in numbers]
        if any(sums[:1]) or 2 * sum(sums) > len(sums):
            found[row] = True
            yield row


def _is_sum_of_all_above(values: np.ndarray, row: int, ignored: np.ndarray) -> bool:
    # In a series that doubles, each value is about the sum of the others, and twice the last.
    for end in (min(row, 1_000), row):
        above = values[:end][~ignored[:end]]
        if not abs(values[row]) > 3 * np.fmax.reduce(np.abs(above), initial=0):
            return False
    return bool(np.isclose(np.nansum(above), values[row], rtol=_ROUNDING, atol=0))
