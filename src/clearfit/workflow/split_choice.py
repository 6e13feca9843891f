"""Decide from the table and the options how its rows must be split."""

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.evaluation.old_metrics import Task
from clearfit.evaluation.splits import Splitter, number_by_appearance, target_bands
from clearfit.tables import Column
from clearfit.tables.encode.summary import summarise
from clearfit.tables.encode.useless import identifier_reason, sameness_reason
from clearfit.workflow.job import Rows
from clearfit.workflow.options import Options

_ROWS_TO_SPOT_IDS = 2000
_COARSE_VALUES = 50


def choose_splitter(
    rows: Rows, task: Task, columns: list[str], options: Options
) -> tuple[Splitter, str]:
    """The splitter for these rows, and a phrase that says how it splits them."""
    strata = rows.y if task == "classification" else target_bands(rows.y)
    groups = _groups(rows, options.group) if options.group else None
    time = options.time or (ordering_date(rows) if groups is None else None)
    if time is not None:
        times = _times(rows, rows.table[time])
        if groups is not None:
            how = f"the groups of {options.group!r} that start last by {time!r} are held out"
            return Splitter("chronological", groups, strata, times, options.seed), how
        how = f"the latest rows by {time!r} are held out"
        how += "" if options.time else ", since the table is in that order"
        moments = number_by_appearance(times)
        return Splitter("chronological", moments, strata, times, options.seed), how
    if groups is not None:
        how = f"rows with the same {options.group!r} stay on one side"
        # Bands of the groups' means would keep the extreme groups, alone in theirs, from the test.
        strata = strata if task == "classification" else np.zeros_like(strata)
        return Splitter("grouped", groups, strata, None, options.seed), how
    blocks, about_copies = _identical_rows(rows, columns, options)
    how = "at random, with the same mix of targets on both sides" + about_copies
    return Splitter("stratified", blocks, strata, None, options.seed), how


def _groups(rows: Rows, name: str) -> np.ndarray:
    """Number the groups. Rows with no group may belong together, so they form one."""
    column = rows.table[name]
    groups = number_by_appearance(np.where(column.gaps, np.inf, column.values)[rows.index])
    if groups.max() == 0:
        raise InputError(f"--group {name!r} has a single value, so no group can be held out.")
    return groups


def _times(rows: Rows, column: Column) -> np.ndarray:
    times = column.values[rows.index]
    # A row of unknown time counts as old, so that it is never passed off as the future.
    times = np.where(np.isnan(times), -np.inf, times)
    if times.min() == times.max():
        raise InputError(f"--time {column.name!r} has a single value, so no rows come later.")
    return times


def ordering_date(rows: Rows) -> str | None:
    """The first date column by which the rows are sorted, oldest or newest first."""
    for name in rows.table.names:
        if rows.table[name].kind == "date":
            dates = rows.table[name].values[rows.index]
            known = dates[~np.isnan(dates)]
            steps = np.diff(known)
            forward, back = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
            # A stray row, or an hour that the clocks repeated, does not undo the order.
            in_order = min(forward, back) <= max(forward, back) // 100
            if in_order and max(forward, back) >= 2 and 2 * len(known) > len(dates):
                return name
    return None


def _identical_rows(rows: Rows, columns: list[str], options: Options) -> tuple[np.ndarray, str]:
    """Number the rows that a model cannot tell apart: copies may well differ in their ids."""
    cells = [rows.table[name].values for name in without_ids(rows, columns, options)]
    if not cells:
        return np.arange(len(rows)), ""
    hashes = pl.DataFrame(list(map(pl.Series, cells))).hash_rows().to_numpy()[rows.index]
    blocks = number_by_appearance(pl.DataFrame({"x": hashes, "y": rows.y}).hash_rows().to_numpy())
    copies = len(rows) - blocks.max() - 1
    if copies == 0:
        return blocks, ""
    if repeats_by_chance([rows.y, *(values[rows.index] for values in cells)]):
        return np.arange(len(rows)), (
            "; the columns take so few values that equal rows count as separate cases"
        )
    return blocks, f"; rows that are alike in every column used ({copies:,} repeats) stay together"


def count_copies(test: Rows, train: Rows, columns: list[str]) -> int:
    """How many rows of another table are training rows too, unless that would happen by chance."""

    def cells(rows: Rows) -> list[np.ndarray]:
        return [rows.y, *(rows.table[name].comparable[rows.index] for name in columns)]

    trained = cells(train)
    ours, theirs = (
        pl.DataFrame(list(map(pl.Series, c))).hash_rows() for c in (trained, cells(test))
    )
    copies = int(theirs.is_in(ours.implode()).sum())
    return 0 if not copies or repeats_by_chance(trained) else copies


def without_ids(rows: Rows, columns: list[str], options: Options) -> list[str]:
    summaries = summarise(rows.table, columns, rows.index[:_ROWS_TO_SPOT_IDS])
    return [
        name
        for name, summary in summaries.items()
        if name in options.keep or sameness_reason(summary) or not identifier_reason(name, summary)
    ]


def repeats_by_chance(columns: list[np.ndarray]) -> bool:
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
