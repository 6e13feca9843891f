"""The user's own table as points: two columns of numbers, and one to predict."""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from clearfit.errors import InputError
from clearfit.playground.datasets import Axis, Points
from clearfit.playground.features import REACH
from clearfit.playground.settings import MAX_POINTS, Settings
from clearfit.tables import Table, read_table, read_target

MAX_FILE_BYTES = 5_000_000
MAX_COLUMNS = 1000
MIN_POINTS = 4
# As many as there are colours that colour-blind people can tell apart.
MAX_CLASSES = 8
# The share of the map that the points span, leaving a border.
FILL = 0.92
_TARGET_NAMES = ("target", "label", "class", "species", "outcome")


class OwnTable:
    def __init__(self, name: str, table: Table) -> None:
        self.name, self.table = name, table
        if len(table.names) > MAX_COLUMNS:
            raise InputError(f"{name} has over {MAX_COLUMNS:,} columns, the playground's limit.")
        columns = table.columns.values()
        self.numbers = [
            c.name for c in columns if c.kind == "number" and not c.doubt and _varies(c.values)
        ]
        self.names = [
            c.name
            for c in columns
            if c.name in self.numbers or (c.kind == "text" and 2 <= len(c.levels) <= MAX_CLASSES)
        ]
        if len(self.numbers) < 2 or len(self.names) < 3:
            doubts = "".join(f" {column.doubt}" for column in columns if column.doubt)
            raise InputError(
                "The playground needs two columns of numbers to draw, and a third column to "
                "predict: numbers, "
                f"or up to {MAX_CLASSES} classes. {name} has no such three.{doubts[:400]}"
            )

    @classmethod
    def read(cls, source: Any) -> "OwnTable":
        name = os.fspath(source) if isinstance(source, str | os.PathLike) else "table.csv"
        return cls(name, read_table(source))

    @classmethod
    def received(cls, name: str, content: bytes) -> "OwnTable":
        """An upload. Only text is taken, since a small compressed file can unpack to any size."""
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"{name} is over the playground's limit of {MAX_FILE_BYTES:,} bytes.")
        if b"\0" in content or content.decode(errors="ignore").encode() != content:
            raise InputError(f"{name} is not UTF-8 text. Save it as CSV UTF-8.")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "upload.csv")
            path.write_bytes(content)
            try:
                return cls(name, read_table(path))
            except InputError as error:
                raise InputError(str(error).replace(str(path), name)) from None

    def fitting(self, settings: Settings) -> Settings:
        """`settings` turned to this table, keeping their columns only if it has them all."""
        if settings.target in self.names and {settings.x1, settings.x2} <= set(self.numbers):
            return settings.changed(dataset="file")
        return settings.changed(dataset="file", x1="", x2="", target="", task="auto")

    def with_columns(self, settings: Settings) -> Settings:
        """`settings` with three different columns, choosing those that are blank or repeated."""
        usual = [name for name in self.names if name.lower() in _TARGET_NAMES]
        labels = [name for name in self.names if name not in self.numbers]
        guess = (usual or (labels if len(self.numbers) == 2 else self.names))[-1]
        target = self.table[settings.target or guess].name
        asked = [self.table[name].name for name in (settings.x1, settings.x2) if name]
        if unfit := set(asked) - set(self.numbers):
            raise InputError(
                f"The column {min(unfit)!r} cannot be drawn: it needs numbers that vary."
            )
        spare = sorted(self.numbers, key=self._is_poor_axis)
        axes = [name for name in dict.fromkeys([*asked, *spare]) if name != target]
        if len(axes) < 2:
            raise InputError(f"Beside the target {target!r}, two columns of numbers are needed.")
        return settings.changed(x1=axes[0], x2=axes[1], target=target)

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
        coordinates = REACH * np.column_stack([across, up])
        return Points(
            coordinates, targets, target.classes or None, (first, second), span, tuple(notes)
        )

    def _is_poor_axis(self, name: str) -> bool:
        """Row numbers and columns with few values make dull pictures."""
        values = self.table[name].values
        return bool(np.all(np.diff(values) == 1)) or len(np.unique(values)) < min(
            10, len(values) / 2
        )


def _varies(values: np.ndarray) -> bool:
    known = values[np.isfinite(values)]
    return len(known) > 1 and known.min() < known.max()


def _centred(name: str, values: np.ndarray, fill: float) -> tuple[np.ndarray, Axis]:
    """`values` moved into the range from −`fill` to `fill`, and what −1 and 1 stand for."""
    low, high = float(values.min()) / 2, float(values.max()) / 2
    middle, reach = low + high, (high - low) / fill or 1.0
    if not 1e-150 < reach < 1e150:
        raise InputError(f"The numbers of {name!r} are too large or too close together to draw.")
    return (values - middle) / reach, Axis(name, middle - reach, middle + reach)
