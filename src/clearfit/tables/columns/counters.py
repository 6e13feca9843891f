"""Tell a measurement that takes each value once (day 1, 2, 3, ...) from a row number."""

import numpy as np

from clearfit.tables.names import names_a_measure
from clearfit.tables.table import Column, Rows, Table

_SAMPLE = 2_000
_MOST_RIVALS = 50
# In standard errors: a column unrelated to the target passes about once in 2,000 tables.
_SIGNIFICANT = 3.7
# Of the steps from row to row, a sorted file has at most this share going the wrong way.
_OUT_OF_ORDER = 0.05


def predicts_target(table: Table, column: Column, rows: Rows = None) -> bool:
    """Whether a column of whole numbers with no repeats tells something real about the target.

    A row number also follows the target if the file is sorted by it, or by a column that it
    depends on. So unless its name is that of a measurement, such a column does not count.
    """
    target = table.columns.get(table.schema.target or "")
    if target is None or target is column or column.kind != "number":
        return False
    index = np.arange(table.rows) if rows is None else np.arange(table.rows)[rows]
    index = index[:: len(index) // _SAMPLE + 1]
    values = column.values[index]
    if len(np.unique(values)) < len(values):
        return False
    index = index[np.argsort(values)]
    if not _follows_order(target, index):
        return False
    if names_a_measure(column.name):
        return True
    rivals = [other for other in table.columns.values() if other not in (column, target)]
    in_file_order = bool(np.all(np.diff(index) > 0) or np.all(np.diff(index) < 0))
    return not _is_sorted(target, index) and not (
        in_file_order and any(_follows_order(other, index) for other in rivals[:_MOST_RIVALS])
    )


def _filled(column: Column, index: np.ndarray) -> np.ndarray:
    values = column.values[index]
    return values[values >= 0 if column.kind == "text" else ~np.isnan(values)]


def _follows_order(column: Column, index: np.ndarray) -> bool:
    """Whether the cells, taken in this order, have a trend or resemble their neighbours.

    These are Spearman's correlation with the position and the ranks' autocorrelation at lag 1.
    By chance each has a standard error of 1 / sqrt(n).
    """
    _, level, counts = np.unique(_filled(column, index), return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return False
    ranks = (np.cumsum(counts) - counts / 2)[level]
    ranks -= ranks.mean()
    trend = np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]
    likeness = ranks[1:] @ ranks[:-1] / (ranks @ ranks)
    return bool(max(abs(trend), likeness) * len(ranks) ** 0.5 > _SIGNIFICANT)


def _is_sorted(column: Column, index: np.ndarray) -> bool:
    """Whether the values rise or fall throughout, or each class stands in a run or two."""
    values = _filled(column, index)
    steps = np.diff(values)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    classes = len(np.unique(values))
    in_runs = rises + falls < 2 * classes <= len(values) / 4
    return bool(in_runs or min(rises, falls) <= _OUT_OF_ORDER * (rises + falls))
