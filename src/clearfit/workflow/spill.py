"""Reads a table that is too large for memory into blocks on disk, and keeps a sample of it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np

from clearfit.tables import Column, Table
from clearfit.tables.limits import MAX_CLASSES
from clearfit.tables.stream import concatenate

_BLOCK_CELLS = 4_000_000
_ROWS_PER_NEW_LABEL = 10


class Spilled(NamedTuple):
    """`blocks` are files, each with a `Table` in random order and its rows' numbers in the source.

    `sample` is in the source's order.
    """

    blocks: list[Path]
    sample: Table
    sample_numbers: np.ndarray
    rows: int
    rows_without_target: int


def spill(
    chunks: Iterable[Table], target: str, folder: Path, sample_cells: int, seed: int
) -> Spilled:
    rng, paths = np.random.default_rng(seed), list[Path]()
    sampler, notes = _Sampler(sample_cells, rng), dict[str, None]()
    rows = without_target = 0
    for block in _joined(chunks, min(_BLOCK_CELLS, sample_cells)):
        sampler.add(block, block[target], rows)
        notes |= dict.fromkeys(block.notes)
        paths.append(folder / f"block-{len(paths)}")
        order = rng.permutation(block.rows)
        joblib.dump((block.take(order), rows + order), paths[-1])
        rows, without_target = rows + block.rows, without_target + int(block[target].gaps.sum())
    sample, _, numbers = sampler.thinned()
    return Spilled(paths, replace(sample, notes=list(notes)), numbers, rows, without_target)


def load_block(path: Path) -> tuple[Table, np.ndarray]:
    """Mapped into memory, so that only the rows and columns in use are read."""
    return joblib.load(path, mmap_mode="c")


def _joined(chunks: Iterable[Table], cells: int) -> Iterator[Table]:
    waiting: list[Table] = []
    for chunk in chunks:
        waiting.append(chunk)
        if sum(table.rows for table in waiting) * len(chunk.names) >= cells:
            yield concatenate(waiting)
            waiting = []
    if waiting:
        yield concatenate(waiting)


class _Piece(NamedTuple):
    table: Table
    draws: np.ndarray
    numbers: np.ndarray


class _Sampler:
    """Every row draws a number, and those under a falling bar are kept.

    So are the first rows of each label and the target's extremes: a model must know of those.
    """

    def __init__(self, cells: int, rng: np.random.Generator) -> None:
        self._cells, self._rng, self._bar = cells, rng, 1.0
        self._pieces: list[_Piece] = []
        self._labels: set[Any] = set()
        self._low, self._high = np.inf, -np.inf

    def add(self, block: Table, target: Column, first_number: int) -> None:
        draws = self._rng.random(block.rows)
        draws[self._needed(target)] = 0.0
        self._pieces.append(self._under_the_bar(block, draws, first_number + np.arange(block.rows)))
        # Thinning only when half as much again has piled up keeps the work linear in the rows.
        if sum(piece.table.rows for piece in self._pieces) * len(block.names) > 1.5 * self._cells:
            self.thinned()

    def thinned(self) -> _Piece:
        tables, *rest = zip(*self._pieces, strict=True)
        (draws, numbers), most = map(np.concatenate, rest), self._cells // len(tables[0].names)
        if len(draws) > most:
            self._bar = np.partition(draws, most)[most]
        self._pieces = [self._under_the_bar(concatenate(list(tables)), draws, numbers)]
        return self._pieces[0]

    def _under_the_bar(self, table: Table, draws: np.ndarray, numbers: np.ndarray) -> _Piece:
        kept = draws <= self._bar
        return _Piece(_compact(table.take(kept)), draws[kept], numbers[kept])

    def _needed(self, target: Column) -> list[int]:
        known = np.flatnonzero(~target.gaps)
        values, needed = target.values[known], []
        if target.kind != "text" and len(values):
            needed += [known[values.argmin()]] * bool(values.min() < self._low)
            needed += [known[values.argmax()]] * bool(values.max() > self._high)
            self._low, self._high = min(self._low, values.min()), max(self._high, values.max())
        distinct = np.unique(values)
        if len(distinct) <= MAX_CLASSES >= len(self._labels):
            labels = target.keys.gather(distinct).to_list() if target.kind == "text" else distinct
            for value, label in zip(distinct, labels, strict=True):
                if label not in self._labels:
                    self._labels.add(label)
                    needed += known[values == value][:_ROWS_PER_NEW_LABEL].tolist()
        return needed


def _compact(table: Table) -> Table:
    """Without the levels that no row has any longer, which for ids would pile up."""
    columns = dict(table.columns)
    for name, column in columns.items():
        if column.kind == "text":
            is_used = np.bincount(column.values + 1, minlength=len(column.keys) + 1)[1:] > 0
            codes = np.append(is_used.cumsum() - 1, -1).astype(np.int32)[column.values]
            levels, keys = column.levels.filter(is_used), column.keys.filter(is_used)
            columns[name] = replace(column, values=codes, levels=levels, keys=keys)
    return replace(table, columns=columns)
