"""Recognise the columns from which nothing can be learned about new rows."""

import numpy as np

from clearfit.tables.encode.summary import Summary
from clearfit.tables.names import names_a_key, names_a_row_number, names_an_index

# n measurements among R possible values all differ with probability exp(-n² / 2R).
_IMPLAUSIBLE = 12.0
_YEARS = (1500, 2200)
_UNIX_TIMES = (6e8, 2.2e9)
_FEW_LEVELS = 20
# With a smaller share of rows in levels of two or more, few new rows will have a known level.
_FEW_REPEATED = 0.4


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
    if span < summary.count or len(np.unique(summary.sample)) < size:
        return ""
    dense = span <= 2 * summary.count
    if dense and names_a_row_number(name):
        return "a row number"
    first, last = _UNIX_TIMES if summary.low > _YEARS[1] and not dense else _YEARS
    if first <= summary.low and summary.high <= last:
        return ""
    if names_an_index(name):
        return "a row number"
    if (summary.count if dense else size) ** 2 / (2 * span) > _IMPLAUSIBLE:
        return "a row number or id: whole numbers close together, with no repeats"
    return ""


def _text_reason(summary: Summary) -> str:
    if summary.distinct == summary.count:
        return "an id: every value is different"
    if summary.distinct > _FEW_LEVELS and summary.repeated < _FEW_REPEATED:
        return f"an id: {summary.distinct:,} different values in {summary.count:,} rows"
    return ""
