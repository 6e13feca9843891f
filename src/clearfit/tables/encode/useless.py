"""Recognise the columns from which nothing can be learned about new rows."""

import numpy as np

from clearfit.tables.encode.summary import Summary
from clearfit.tables.encode.terms import unknown_share
from clearfit.tables.names import (
    hints_at_an_id,
    may_name_people,
    names_a_key,
    names_a_row_number,
    names_an_index,
)

# n measurements among R possible values all differ with probability exp(-n² / 2R).
_IMPLAUSIBLE = 12.0
_YEARS = (1500, 2200)
_UNIX_TIMES = (6e8, 2.2e9)
_FEW_LEVELS = 20
_SMALLEST_ID = 10_000
_NEARLY_ALL = 0.95
# With a smaller share of rows in levels of two or more, few new rows will have a known level.
_FEW_REPEATED = 0.4
# Capitalised words, with the particles that surnames have.
_PROPER_NAME = r"^(?:\p{Lu}[^\s\d]*(?:\s+|$)|(?:[vd][aeiou]\w?|l[ae]|bin|al|y)\s+|[-(\x22])+$"
_LONGEST_NAME, _MOST_NAMES = 5, 0.8  # in words, on average; and a share of the cells
# People's names keep bringing new words. Titles that are put together from a catalogue do not.
_NEW_SURNAMES = 0.05


def sameness_reason(summary: Summary) -> str:
    """Why the filled cells cannot tell rows apart, or ""."""
    if not summary.count:
        return "empty: no training row has a value"
    same = summary.distinct == 1 if summary.kind == "text" else summary.low == summary.high
    return "constant: one value in all training rows" if same else ""


def identifier_reason(name: str, summary: Summary) -> str:
    """Why the column names its rows and does not describe them, or ""."""
    if summary.kind == "text":
        return _text_reason(summary)
    if summary.kind == "date" or not summary.whole:
        return ""
    size, span = len(summary.sample), summary.high - summary.low + 1
    if names_a_key(name) and size > 4 and summary.repeated < _FEW_REPEATED:
        return "an id: its name says so, and few rows share a value"
    are_years = _YEARS[0] <= summary.low and summary.high <= _YEARS[1]
    dense = span <= 2 * summary.count
    are_times = not dense and _UNIX_TIMES[0] <= summary.low and summary.high <= _UNIX_TIMES[1]
    # Frames that were joined, or sampled with replacement, have an index with repeats.
    if names_an_index(name) and summary.low >= 0 and not (are_years or are_times):
        return "a row number"
    distinct = 1 + np.count_nonzero(np.diff(summary.ordered))
    if names_a_row_number(name) and dense and (distinct == size or _is_reset_index(name, summary)):
        return "a row number"
    # Ids are drawn from a wide range, in which they have about the same number of digits.
    like_ids = size > _FEW_LEVELS and _SMALLEST_ID <= summary.low > summary.high / 100
    if hints_at_an_id(name) and like_ids and distinct >= _NEARLY_ALL * size:
        return "an id: its name suggests so, and hardly any rows share a value"
    if span < summary.count or distinct < size or are_years or are_times:
        return ""
    if summary.predictive and not hints_at_an_id(name):
        return ""
    if (summary.count if dense else size) ** 2 / (2 * span) > _IMPLAUSIBLE:
        return "a row number or id: whole numbers close together, with no repeats"
    return ""


def holds_names(name: str, summary: Summary) -> bool:
    """Whether the cells are proper names, one to a row. Their words would tell who is there."""
    if not _text_reason(summary) or summary.words > _LONGEST_NAME:
        return False
    cells, is_called_so = summary.examples, may_name_people(name)
    is_one_case = cells.equals(cells.str.to_lowercase())
    fits = cells.str.contains(r"^\D+$" if is_called_so and is_one_case else _PROPER_NAME)
    if fits.sum() < _MOST_NAMES * len(cells):
        return False
    return is_called_so or unknown_share(summary.texts) > _NEW_SURNAMES


def _is_reset_index(name: str, summary: Summary) -> bool:
    """pandas' ``reset_index`` makes a column "index" that counts from 0, maybe a few times."""
    spread = summary.high > max(_FEW_LEVELS, summary.count / 20)
    return name in ("index", "level_0") and summary.low <= summary.high / 20 and spread


def _text_reason(summary: Summary) -> str:
    if summary.distinct == summary.count:
        return "an id: every value is different"
    if summary.distinct > _FEW_LEVELS and summary.repeated < _FEW_REPEATED:
        return f"an id: {summary.distinct:,} different values in {summary.count:,} rows"
    return ""
