"""Decides of each row of a large table, from that row alone, whether it is a test row."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.evaluation.splits import Splitter, number_by_appearance
from clearfit.tables import Table
from clearfit.workflow.job import Job
from clearfit.workflow.split_choice import ordering_date, repeats_by_chance, without_ids


@dataclass(frozen=True)
class RowSplit:
    """Rows whose key is above `cut` are test rows.

    The key is the row's `time`, or its group's first time, or a hash of the `hashed` columns, or,
    with none of those, a hash of its number. So copies and groups stay on one side.
    """

    seed: int
    time: str | None = None
    hashed: tuple[str, ...] = ()
    group_starts: pl.DataFrame | None = field(default=None, compare=False)
    cut: float = np.inf

    @classmethod
    def like(cls, job: Job) -> "RowSplit":
        """The kind of split that the job on the sample has."""
        options, rows = job.options, job.train
        if options.group is not None:
            return cls(options.seed, options.time, (options.group,))
        if time := options.time or ordering_date(rows):
            return cls(options.seed, time)
        names = (*without_ids(rows, job.columns, options), job.target)
        by_chance = repeats_by_chance([rows.table[name].values[rows.index] for name in names])
        return cls(options.seed, None, () if by_chance else names)

    def keys(self, table: Table, numbers: np.ndarray) -> np.ndarray:
        if self.time is None:
            return self._hashes(table, numbers).to_numpy().astype(np.float64)
        if self.group_starts is None:
            return self._times(table)
        starts = self._hashes(table, numbers).replace_strict(*self.group_starts.get_columns())
        return starts.to_numpy()

    def first_times(self, table: Table, numbers: np.ndarray) -> pl.DataFrame:
        return earliest(
            pl.DataFrame({"group": self._hashes(table, numbers), "time": self._times(table)})
        )

    def cutting(self, keys: np.ndarray, test_share: float) -> "RowSplit":
        """The split that holds out about this share of rows like these, and never all or none."""
        distinct, counts = np.unique(keys, return_counts=True)
        if len(distinct) < 2:
            raise InputError("All the rows share one time or group, so none can be held out.")
        place = np.abs(counts.cumsum()[:-1] - (1 - test_share) * len(keys)).argmin()
        return replace(self, cut=float(distinct[place]))

    def clusters(self, keys: np.ndarray) -> np.ndarray:
        """As `Splitter.clusters`, for rows with these keys."""
        blocks, times = number_by_appearance(keys), None if self.time is None else keys
        return Splitter("grouped", blocks, np.zeros_like(blocks), times, self.seed).clusters()

    def _times(self, table: Table) -> np.ndarray:
        # A row of unknown time counts as old, so that it is never passed off as the future.
        return np.nan_to_num(table[str(self.time)].values, nan=-np.inf)

    def _hashes(self, table: Table, numbers: np.ndarray) -> pl.Series:
        cells = [pl.Series(table[name].comparable) for name in self.hashed] or [pl.Series(numbers)]
        return pl.DataFrame({str(at): column for at, column in enumerate(cells)}).hash_rows(
            self.seed
        )


def earliest(*starts: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(starts).group_by("group").min()
