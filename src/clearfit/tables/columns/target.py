"""The column to predict: its task, its classes, and the rows that have a value."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables.columns.levels import as_text, level_keys, text_column
from clearfit.tables.limits import MAX_CLASSES, require_within
from clearfit.tables.names import listed, names_a_class, names_a_count, quoted
from clearfit.tables.table import Column

Label = str | bool | int | float
GAP, UNSEEN = -1, -2
_FEW_VALUES = 10
_LARGEST_SMALL_COUNT = 40
# "None" and "unknown" are left out: they are usual names of classes.
NO_LABEL = {"?", "na", "n/a", "#n/a", "<na>", "nan", "null"}


@dataclass(frozen=True, eq=False)
class Target:
    """``values`` are numbers with NaN for gaps, or positions in ``classes`` with -1 for gaps."""

    name: str
    task: str
    reason: str
    values: np.ndarray
    known: np.ndarray
    classes: list[Label]


def read_target(column: Column, task: str | None = None) -> Target:
    """Choose the task, unless it is given, and clean the labels."""
    name = quoted(column.name)
    if task not in (None, "regression", "classification"):
        raise InputError(f"--task is regression or classification, not {quoted(task)}.")
    if column.doubt:
        raise InputError(column.doubt)
    if column.kind == "date":
        raise InputError(f"The target {name} holds dates. Predict a number, such as days elapsed.")
    if column.kind == "text" and task == "regression":
        raise InputError(
            f"Regression needs numbers, but the target {name} holds text such as "
            f"{listed(column.levels.head(3))}. With --numeric {name} such cells count as gaps."
        )
    known = ~column.gaps
    if not known.any():
        raise InputError(f"The target {name} is empty in every row.")
    guess, reason = _guess_task(column, known)
    reason = reason if task is None else "--task says so"
    if (task or guess) == "regression":
        values = column.values[known]
        _require_variety(name, {values.min().item(), values.max().item()})
        return Target(column.name, "regression", reason, column.values, known, [])
    classes = _text_classes(column) if column.kind == "text" else _number_classes(column, known)
    _require_variety(name, set(classes))
    indices = class_indices(column, classes)
    return Target(column.name, "classification", reason, indices, indices >= 0, classes)


def class_indices(column: Column, classes: Sequence[Label]) -> np.ndarray:
    """Each row's position in ``classes``: ``GAP`` for no label, ``UNSEEN`` for another one."""
    if column.kind != "text":
        # Both are spelled by Polars, as Python differs from it on 1e-05. Adding 0 clears -0.0.
        column = text_column(column.name, pl.Series(column.values + 0.0))
        classes = as_text(pl.Series(classes)).to_list()
    position = {key: index for index, key in enumerate(level_keys(classes))}
    if list(position) == ["false", "true"]:
        position |= {"0": 0, "1": 1}
    found = [position.get(key, GAP if key in NO_LABEL else UNSEEN) for key in column.keys]
    return np.array([*found, GAP], np.intp)[column.values]


def _guess_task(column: Column, known: np.ndarray) -> tuple[str, str]:
    if column.kind == "text":
        is_truth = set(column.keys.head(10)) - NO_LABEL == {"true", "false"}
        return "classification", f"the target is {'true or false' if is_truth else 'text'}"
    values = column.values[known]
    distinct = np.unique(values[:1000])
    if len(distinct) <= _FEW_VALUES:
        distinct = np.unique(values)
    if len(distinct) == 2:
        return "classification", "the target has two values"
    if len(distinct) <= _FEW_VALUES and np.all(distinct % 1 == 0):
        if _is_count(column.name, values):
            return (
                "regression",
                "the target looks like a count; for classes, say --task classification",
            )
        return "classification", (
            f"the target is whole numbers with {len(distinct)} values; for a number, say "
            "--task regression"
        )
    return "regression", "the target is a number"


def _is_count(name: str, values: np.ndarray) -> bool:
    """Whether a few whole numbers start at 0 or 1 and grow ever rarer past an early peak."""
    low, high = values.min(), values.max()
    if low < 0 or names_a_class(name):
        return False
    if names_a_count(name):
        return True
    if low > 1 or high > _LARGEST_SMALL_COUNT:
        return False
    rows = np.bincount((values - low).astype(np.intp))
    peak = int(rows.argmax())
    tail = rows[peak:]
    # By chance, two counts of rows differ by about the root of their sum.
    falls = np.all(np.diff(tail) <= 2 * np.sqrt(tail[1:] + tail[:-1]))
    # A count has no last value, so it fades out. Classes and ratings end with a full one.
    fades = tail[-1] <= max(tail[0] / 12, min(2, tail[0] / 4))
    # Codes and ratings often start at 1, so more is asked of such a column.
    starts = 2 * peak < len(rows) if low == 0 else peak == 0 and len(rows) > 4
    return bool(falls and fades and starts)


def _text_classes(column: Column) -> list[Label]:
    used = np.flatnonzero(np.bincount(column.values + 1, minlength=len(column.keys) + 1)[1:])
    _require_few(len(used), column.name)
    labels = dict(zip(column.keys.gather(used), column.levels.gather(used), strict=True))
    real = {key: label for key, label in labels.items() if key not in NO_LABEL}
    # Beside EU and APAC, NA is a region.
    codes = all(label.isupper() and len(label) > 1 for label in real.values())
    if "na" in labels and codes and not real.keys() & {"yes", "no", "true", "false"}:
        real["na"] = labels["na"]
    if real.keys() == {"true", "false"}:
        return [False, True]
    return [real[key] for key in sorted(real)]


def _number_classes(column: Column, known: np.ndarray) -> list[Label]:
    distinct = np.unique(column.values[known]) + 0.0
    _require_few(len(distinct), column.name)
    whole = np.all(distinct % 1 == 0) and np.abs(distinct).max() < 2**53
    return (distinct.astype(np.int64) if whole else distinct).tolist()


def _require_few(count: int, name: str) -> None:
    remedy = "If it is meant to be a number, say --numeric and --task regression."
    require_within(count, MAX_CLASSES, f"classes in the target {quoted(name)}", remedy)


def _require_variety(name: str, values: set[Label]) -> None:
    if len(values) < 2:
        holds = f"has only one value, {listed(values)}" if values else "is empty in every row"
        raise InputError(f"The target {name} {holds}, so there is nothing to learn.")
