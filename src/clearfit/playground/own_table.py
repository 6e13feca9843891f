"""The user's own table as points: two columns of numbers, and one to predict."""

import os
from typing import Any

import numpy as np

from clearfit.errors import InputError
from clearfit.playground.datasets import Axis, Points
from clearfit.playground.features import REACH
from clearfit.playground.settings import MAX_POINTS, Settings
from clearfit.tables import Column, ReadOptions, Table, read_table, read_target

MAX_COLUMNS = 1000
MIN_POINTS = 4
# As many as there are colours that colour-blind people can tell apart.
MAX_CLASSES = 8
# The share of the map that the points span, leaving a border.
FILL = 0.92
_TARGET_NAMES = ("target", "label", "class", "species", "outcome")


class OwnTable:
    """`numbers` are the columns that can be drawn, and `targets` those that can be predicted."""

    def __init__(self, name: str, table: Table, header: bool | None) -> None:
        self.name, self.table, self.header = name, table, header
        if len(table.names) > MAX_COLUMNS:
            raise InputError(f"{name} has over {MAX_COLUMNS:,} columns, the playground's limit.")
        columns = table.columns.values()
        self.numbers = [column.name for column in columns if _is_drawable(column)]
        spare_numbers = self.numbers if len(self.numbers) > 2 else []
        self.targets = [c.name for c in columns if c.name in spare_numbers or _has_few_labels(c)]
        if len(self.numbers) < 2 or not self.targets:
            doubt = next((column.doubt for column in columns if column.doubt), "")
            raise InputError(
                "The playground needs two columns of numbers to draw, and a third to predict: "
                f"numbers, or up to {MAX_CLASSES} classes. {name} lacks them. {doubt}".strip()
            )

    @classmethod
    def read(cls, source: Any, header: bool | None) -> "OwnTable":
        name = os.fspath(source) if isinstance(source, str | os.PathLike) else "table.csv"
        return cls(name, read_table(source, ReadOptions(header=header)), header)

    def fitting(self, settings: Settings) -> Settings:
        """`settings` turned to this table, keeping their columns only if it has them all."""
        if settings.target in self.targets and {settings.x1, settings.x2} <= set(self.numbers):
            return settings.changed(dataset="file")
        return settings.changed(dataset="file", x1="", x2="", target="", task="auto")

    def with_columns(self, settings: Settings) -> Settings:
        """`settings` with three different columns, choosing those that are blank or repeated."""
        usual = [name for name in self.targets if name.lower() in _TARGET_NAMES]
        guess = (usual or self.targets)[-1]
        target = self.table[settings.target or guess].name
        first, second = (name and self.table[name].name for name in (settings.x1, settings.x2))
        if unfit := {first, second} - {"", *self.numbers}:
            raise InputError(
                f"The column {min(unfit)!r} cannot be drawn: it needs numbers that vary."
            )
        if len(set(self.numbers) - {target}) < 2:
            raise InputError(f"Beside the target {target!r}, two columns of numbers are needed.")
        if first in ("", target):
            first = self._best_axis(besides=(second, target))
        if second in ("", first, target):
            second = self._best_axis(besides=(first, target))
        return settings.changed(x1=first, x2=second, target=target)

    def points(self, settings: Settings) -> Points:
        task = None if settings.task == "auto" else settings.task
        column = self.table[settings.target]
        if task == "regression" and column.kind == "text":
            raise InputError(f"{column.name!r} holds text, so it can only be predicted as classes.")
        target = read_target(column, task)
        if len(target.classes) > MAX_CLASSES and task is None and column.kind == "number":
            target = read_target(column, "regression")
        if len(target.classes) > MAX_CLASSES:
            raise InputError(
                f"{target.name!r} has {len(target.classes):,} classes; the playground draws up to "
                f"{MAX_CLASSES}."
            )
        pairs = np.column_stack([self.table[name].values for name in (settings.x1, settings.x2)])
        complete = np.flatnonzero(target.known & np.isfinite(pairs).all(axis=1))
        if len(complete) < MIN_POINTS:
            raise InputError(
                f"Fewer than {MIN_POINTS} rows have all three of these columns filled in."
            )
        rows = np.random.default_rng(settings.data_seed).permutation(complete)[:MAX_POINTS]

        notes = list(self.table.notes)
        if gaps := self.table.rows - len(complete):
            notes.append(f"Rows left out for a gap: {gaps:,}.")
        if len(rows) < len(complete):
            notes.append(f"A sample of {len(rows):,} of the {len(complete):,} rows is used.")
        across, first = _centred(settings.x1, pairs[rows, 0], FILL)
        up, second = _centred(settings.x2, pairs[rows, 1], FILL)
        targets, span = target.values[rows], Axis(target.name, -1.0, 1.0)
        if not target.classes:
            targets, span = _centred(target.name, targets, 1.0)
        # An estimator takes no fractions as classes.
        classes = [str(each) if isinstance(each, float) else each for each in target.classes]
        coordinates = REACH * np.column_stack([across, up])
        return Points(coordinates, targets, classes or None, (first, second), span, tuple(notes))

    def _best_axis(self, besides: tuple[str, str]) -> str:
        return min((name for name in self.numbers if name not in besides), key=self._is_poor_axis)

    def _is_poor_axis(self, name: str) -> bool:
        """Row numbers and columns with few values make dull pictures."""
        values = self.table[name].values
        return bool(np.all(np.diff(values) == 1)) or len(np.unique(values)) < min(
            10, len(values) / 2
        )


def _is_drawable(column: Column) -> bool:
    if column.kind != "number" or column.doubt:
        return False
    known = column.values[np.isfinite(column.values)]
    return len(known) > 1 and known.min() < known.max()


def _has_few_labels(column: Column) -> bool:
    return column.kind == "text" and 2 <= len(column.levels) <= MAX_CLASSES


def _centred(name: str, values: np.ndarray, fill: float) -> tuple[np.ndarray, Axis]:
    """`values` moved into the range from −`fill` to `fill`, and what −1 and 1 stand for."""
    low, high = float(values.min()) / 2, float(values.max()) / 2
    middle, reach = low + high, (high - low) / fill or 1.0
    if not 1e-150 < reach < 1e150:
        raise InputError(f"The numbers of {name!r} are too large or too close together to draw.")
    return (values - middle) / reach, Axis(name, middle - reach, middle + reach)
