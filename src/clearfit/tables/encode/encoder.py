"""The learned map from a table's columns to the features that a model sees."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import overload

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from clearfit.kernels.threads import map_parts
from clearfit.tables.encode.blocks import Blocks
from clearfit.tables.encode.keys import find
from clearfit.tables.encode.numbers import Numbers
from clearfit.tables.encode.profile import NumberProfile, TextProfile
from clearfit.tables.encode.steps import DenseStep, Feature, IndexStep, SparseStep, Step
from clearfit.tables.table import Rows, Table, positions

# So many numbers stay in a cache until they are transposed. With fewer, threads would mostly wait
# for Python's lock.
_BATCH_CELLS = 2**18
_FEWEST_BATCH_ROWS = 1_024
# A thread's share at a time. The levels of so many rows stay in the cache as they are filled in.
_PART_ROWS = 2**15


@dataclass(frozen=True, eq=False)
class Encoder:
    """Steps, by the block that they give. Features come in the order dense, index, sparse."""

    dense: list[DenseStep]
    index: list[IndexStep]
    sparse: list[SparseStep]
    numeric: list[str]
    categorical: list[str]
    dropped: dict[str, str]  # why, by column
    descriptions: dict[str, str]  # what was done, by column used
    number_profile: NumberProfile | None = None
    text_profiles: list[TextProfile] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        """The columns that new rows must have."""
        return list(self.descriptions)

    @property
    def text(self) -> list[str]:
        """The columns that are used as free text."""
        return list(dict.fromkeys(name for step in self.sparse for name in step.origins))

    @property
    def steps(self) -> list[Step]:
        return [*self.dense, *self.index, *self.sparse]

    @cached_property
    def features(self) -> "Features":
        return Features(self.steps)

    @cached_property
    def width(self) -> int:
        return sum(step.width for step in self.steps)

    @cached_property
    def dense_width(self) -> int:
        return sum(step.width for step in self.dense)

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many features each index step has."""
        return np.array([step.width for step in self.index], np.intp)

    @cached_property
    def names(self) -> pl.Series:
        return pl.concat([step.names for step in self.steps]).alias("feature")

    @property
    def centres(self) -> np.ndarray:
        centres = [feature.centre for feature in self.features[: self.dense_width]]
        return np.append(centres, np.zeros(self.width - self.dense_width))

    @property
    def scales(self) -> np.ndarray:
        scales = [feature.scale for feature in self.features[: self.dense_width]]
        return np.append(scales, np.ones(self.width - self.dense_width))

    @cached_property
    def origins(self) -> np.ndarray:
        """The position in ``columns`` of each feature's column; for a product, of its first."""
        position = {name: place for place, name in enumerate(self.columns)}
        by_step = [([position[name] for name in step.origins], step.width) for step in self.steps]
        return np.concatenate([np.broadcast_to(*of_step) for of_step in by_step])

    @property
    def trends(self) -> np.ndarray:
        """The positions of the dense features that are dates."""
        first = self.dense[0] if self.dense else None
        return np.flatnonzero(first.is_date if isinstance(first, Numbers) else [])

    def positions_in(self, other: "Encoder") -> np.ndarray:
        """Where another encoder, such as a fold's, has each of these features; or -1."""
        order = other.names.arg_sort()
        return np.append(order.to_numpy().astype(np.intp), -1)[
            find(other.names.gather(order), self.names)
        ]

    def encode(self, table: Table, rows: Rows = None, dtype: DTypeLike = np.float64) -> Blocks:
        """The features of the given rows."""
        rows, count = selection(table, rows)
        index = np.empty((count, len(self.index)), np.int32)
        if count <= _FEWEST_BATCH_ROWS and len(self.dense) == 1:
            dense = np.ascontiguousarray(self.dense[0].values(table, rows).T, dtype)
            self._fill_index(index, table, rows)
        else:
            dense = np.empty((count, self.dense_width), dtype)

            def fill(start: int) -> None:
                part = slice(start, start + _PART_ROWS)
                self._fill_dense(dense[part], table, part_of(rows, part))
                self._fill_index(index[part], table, part_of(rows, part))

            map_parts(fill, range(0, count, _PART_ROWS))
        if not self.sparse:
            return Blocks(dense, index, self.sizes)
        from scipy.sparse import hstack

        entries = [step.entries(table, rows, dtype) for step in self.sparse]
        return Blocks(dense, index, self.sizes, hstack(entries, format="csr"))

    def _fill_dense(self, dense: np.ndarray, table: Table, rows: Rows) -> None:
        size = max(_BATCH_CELLS // (self.dense_width + 1), _FEWEST_BATCH_ROWS)
        for start in range(0, len(dense), size):
            batch, end = slice(start, start + size), 0
            for step in self.dense:
                values = step.values(table, part_of(rows, batch))
                dense[batch, end : (end := end + len(values))] = values.T

    def _fill_index(self, index: np.ndarray, table: Table, rows: Rows) -> None:
        for group, levels in enumerate(self.index):
            index[:, group] = levels.slots(table, rows)

    def transform(
        self, table: Table, rows: Rows = None, dtype: DTypeLike = np.float64
    ) -> np.ndarray:
        """The features as one dense matrix, in C order."""
        return self.encode(table, rows, dtype).toarray()

    def distance(
        self, table: Table, rows: Rows = None, without: Collection[str] = ()
    ) -> np.ndarray:
        """How far each row lies beyond the training range, in its furthest column's standard
        deviations. Dates and the columns ``without`` do not count.
        """
        rows, count = selection(table, rows)
        profile = self.number_profile
        return profile.distance(table, rows, without) if profile else np.zeros(count)

    def level_names(self, table: Table, column: str, rows: Rows = None) -> list[str] | None:
        """The cells as the model pools them, so that a rare value, an id or a text is never shown.

        There are none for a column that is used as a number.
        """
        if column in self.numeric:
            return None
        for step in self.index:
            if column in step.origins:
                rest = "(other)" if step.width > 1 else "(filled in)"
                labels = step.labels.clone().extend_constant(rest, 1)
                return labels.gather(step.slots(table, rows)).to_list()
        return ["(filled in)"] * selection(table, rows)[1]


class Features(Sequence[Feature]):
    """An encoder's features, each made when it is asked for, since there may be millions."""

    def __init__(self, steps: list[Step]) -> None:
        self._steps = steps
        self._starts = list(accumulate((step.width for step in steps), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, position: int) -> Feature: ...
    @overload
    def __getitem__(self, position: slice) -> list[Feature]: ...
    def __getitem__(self, position: int | slice) -> Feature | list[Feature]:
        chosen = range(len(self))[position]
        if isinstance(chosen, range):
            return [self[one] for one in chosen]
        step = bisect_right(self._starts, chosen) - 1
        return self._steps[step].feature(chosen - self._starts[step])

    def __repr__(self) -> str:
        return repr(self[:20])[:-1] + (", ...]" if len(self) > 20 else "]")


def selection(table: Table, rows: Rows) -> tuple[Rows, int]:
    """The chosen rows and their number. A run of rows stays a slice, which copies nothing."""
    if rows is None:
        return None, table.rows
    if isinstance(rows, slice):
        run = range(table.rows)[rows]
        return slice(run.start, run.stop) if run.step == 1 else np.array(run, np.intp), len(run)
    rows = positions(rows)
    return rows, len(rows)


def part_of(rows: Rows, part: slice) -> np.ndarray | slice:
    """A run of the rows of a ``selection``."""
    if isinstance(rows, slice):
        return slice(rows.start + part.start, min(rows.start + part.stop, rows.stop))
    return part if rows is None else rows[part]
