"""Stop a fit whose target a few columns reproduce exactly."""

import shlex
from collections.abc import Collection, Sequence

import numpy as np

from clearfit.diagnosis.leakage import SEARCHED_ROWS, exact_leaks
from clearfit.diagnosis.study import Columns
from clearfit.errors import InputError
from clearfit.evaluation.rows import Rows


def columns_of(rows: Rows, names: Sequence[str]) -> Columns:
    columns = [rows.table[name] for name in names]
    is_category = np.array([column.kind == "text" for column in columns])
    values = np.array([column.at(rows.index) for column in columns], np.float64).T
    values[is_category & (values < 0)] = np.nan
    return Columns(names, values, is_category)


def flags(option: str, values: Sequence[object]) -> str:
    """Options that can be pasted into a shell, whatever the values contain."""
    return shlex.join(word for value in values for word in (option, str(value)))


def stop_on_leak(rows: Rows, columns: list[str], target: str, kept: Collection[str]) -> None:
    """Raise if some of `columns` give the target away, unless the user kept all of them.

    A sample of the rows is searched, and each suspect is confirmed on all of them.
    """
    sample = rows.sample(SEARCHED_ROWS, seed=0)
    for leak in exact_leaks(columns_of(sample, columns), sample.y):
        names = [columns[at] for at in leak.columns]
        undecided = [name for name in names if name not in kept]
        if (
            undecided
            and len(names) < len(columns)
            and any(exact_leaks(columns_of(rows, names), rows.y))
        ):
            verb, them = ("gives", "it") if len(names) == 1 else ("give", "them")
            drop, keep = flags("--drop", undecided), flags("--keep", undecided)
            raise InputError(
                f"{' and '.join(map(repr, names))} {verb} away the target {target!r} exactly "
                f"({leak.evidence}): a leak, whose perfect score would say nothing about new "
                f"rows.\nLeave {them} out with {drop}\n"
                f"or, if you will really know {them} when you predict, say {keep}"
            )
