"""Read what belongs to each row of a table: its target, its weight and its exposure."""

from typing import NamedTuple

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.evaluation.rows import Rows
from clearfit.evaluation.targets import Targets
from clearfit.tables import Table, class_indices
from clearfit.tables.columns.levels import text_column
from clearfit.tables.columns.target import GAP
from clearfit.tables.names import listed


class RowCounts(NamedTuple):
    """Rows are `empty` if they have a target, but no weight or exposure."""

    rows: int
    without_target: int
    empty: int

    @property
    def notes(self) -> list[str]:
        causes = {"having no target": self.without_target, "a weight or exposure of 0": self.empty}
        return [
            f"Rows left out for {cause}: {count:,}." for cause, count in causes.items() if count
        ]


class Roles(NamedTuple):
    """The names of those columns, and the target's classes if it has any."""

    target: str
    classes: np.ndarray | None = None
    weight: str | None = None
    exposure: str | None = None

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.target, self.weight, self.exposure) if name is not None]

    def read(self, table: Table, numbers: np.ndarray | None = None) -> tuple[Rows, RowCounts]:
        """The rows that count. A class that is not among the `classes` gets the index -1.

        `numbers` are the rows' positions in their source, where the table is only a part of it.
        """
        if self.classes is None:
            y = table[self.target].values
            index = np.flatnonzero(~np.isnan(y))
        else:
            y = class_indices(table[self.target], self.classes.tolist())
            y, index = np.maximum(y, -1), np.flatnonzero(y != GAP)
        places = index if numbers is None else numbers[index]
        weights = sizes("--weight", self.weight, table, index, places)
        exposure = sizes("--exposure", self.exposure, table, index, places)
        rows = Rows(table, index, Targets(y[index], weights, exposure))
        counts = np.ones(len(index), bool) if weights is None else weights > 0
        if exposure is not None:
            problem = f"is 0, though the target {self.target!r} is not,"
            is_wrong = counts & (exposure == 0) & (rows.y != 0)
            refuse_rows(f"--exposure {self.exposure!r} {problem}", places[is_wrong])
            counts &= exposure > 0
        tally = RowCounts(table.rows, table.rows - len(rows), int(np.count_nonzero(~counts)))
        return rows.take(np.flatnonzero(counts)) if tally.empty else rows, tally

    def require_some(self, counts: RowCounts) -> None:
        if counts.empty and counts.empty == counts.rows - counts.without_target:
            names = " or ".join(map(repr, self.columns[1:]))
            raise InputError(f"{names} is 0 in every row, from row 1 on, so no row counts.")


def sizes(
    flag: str, name: str | None, table: Table, index: np.ndarray, places: np.ndarray
) -> np.ndarray | None:
    """A column of weights or exposures, checked. `places` number its rows for a message."""
    if name is None:
        return None
    column, subject = table[name], f"{flag} {name!r}"
    if column.doubt:
        raise InputError(column.doubt)
    if column.kind != "number":
        refuse_rows(f"{subject} must hold numbers, but has none", places)
    values = column.values[index]
    refuse_rows(f"{subject} has no value", places[~np.isfinite(values)])
    refuse_rows(f"{subject} is negative", places[values < 0])
    return values


def refuse_rows(problem: str, places: np.ndarray, remedy: str = "") -> None:
    """Raise if there are any `places`, and name the first."""
    if len(places):
        more = f" and in {len(places) - 1:,} more" * (len(places) > 1)
        place = f"row {places.min() + 1} (not counting the header){more}"
        raise InputError(f"{problem} in {place}. {remedy}".strip())


def class_position(classes: np.ndarray, label: object) -> int:
    """The position of the class that a user named with --positive."""
    labels = [str(each) for each in classes]
    (index,) = class_indices(text_column("", pl.Series([str(label)])), labels)
    if index < 0:
        raise InputError(f"--positive {str(label)!r} is not one of the classes: {listed(labels)}.")
    return int(index)
