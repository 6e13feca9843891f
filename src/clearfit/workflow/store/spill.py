"""Reads a table that is too large for memory into blocks on disk, and keeps a sample of it."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np

from clearfit.tables import Column, Table
from clearfit.tables.limits import MAX_CLASSES
from clearfit.tables.read.stream import concatenate

_BLOCK_CELLS = 4_000_000
ROWS_PER_LABEL = 10


class Spilled(NamedTuple):
    """`blocks` are files, each with a `Table` in random order and its rows' numbers in the source.

    `sample` is in the source's order, and has no row whose target is blank. Its rows are a fair
    draw where `is_drawn`; the others only show that a label or an extreme target exists.
    """

    blocks: list[Path]
    sample: Table
    sample_numbers: np.ndarray
    is_drawn: np.ndarray


def spill(
    chunks: Iterable[Table], target: str, folder: Path, sample_cells: int, seed: int
) -> Spilled:
    rng, paths = np.random.default_rng(seed), list[Path]()
    sampler, rows = _Sampler(target, sample_cells, rng), 0
    for block in _joined(chunks, min(_BLOCK_CELLS, sample_cells)):
        sampler.add(block, rows)
        paths.append(folder / f"block-{len(paths)}")
        order = rng.permutation(block.rows)
        _save_block(block.take(order), rows + order, paths[-1])
        rows += block.rows
    sample, draws, numbers = sampler.thinned()
    return Spilled(paths, sample, numbers, draws <= sampler.bar)


def _save_block(table: Table, numbers: np.ndarray, path: Path) -> None:
    """Columns of one type go as one array: to map each takes longer than to read it."""
    alike: dict[np.dtype, dict[str, np.ndarray]] = {}
    for name, column in table.columns.items():
        alike.setdefault(column.values.dtype, {})[name] = column.values
    stacks = [(list(named), np.array(list(named.values()))) for named in alike.values()]
    outline = pickle.dumps(replace(table, columns=table.take(slice(0)).columns))
    try:
        joblib.dump((outline, stacks, numbers), path)
    except OSError as error:
        advice = "A large table is kept there, at 8 bytes a cell; set TMPDIR to use another folder"
        raise OSError(error.errno, f"{error.strerror}. {advice}.", str(path.parent)) from error


def load_block(path: Path) -> tuple[Table, np.ndarray]:
    """Mapped into memory, so that only the rows and columns in use are read."""
    outline, stacks, numbers = joblib.load(path, mmap_mode="c")
    table = pickle.loads(outline)
    for names, stack in stacks:
        # A plain array is quicker to index than a `memmap`.
        for name, values in zip(names, np.asarray(stack), strict=True):
            table.columns[name].values = values
    return table, np.asarray(numbers)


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

    So are some rows of each label and the target's extremes: a model must know of those.
    """

    def __init__(self, target: str, cells: int, rng: np.random.Generator) -> None:
        self._target, self._cells, self._rng, self.bar = target, cells, rng, 1.0
        self._pieces: list[_Piece] = []

    def add(self, block: Table, first_number: int) -> None:
        draws = np.where(block[self._target].gaps, np.inf, self._rng.random(block.rows))
        self._pieces.append(self._kept(block, draws, first_number + np.arange(block.rows)))
        # Thinning only when half as much again has piled up keeps the work linear in the rows.
        if sum(piece.table.rows for piece in self._pieces) * len(block.names) > 1.5 * self._cells:
            self.thinned()

    def thinned(self) -> _Piece:
        tables, *rest = zip(*self._pieces, strict=True)
        (draws, numbers), most = map(np.concatenate, rest), self._cells // len(tables[0].names)
        if len(draws) > most:
            self.bar = min(self.bar, np.partition(draws, most)[most])
        self._pieces = [self._kept(concatenate(list(tables)), draws, numbers)]
        return self._pieces[0]

    def _kept(self, table: Table, draws: np.ndarray, numbers: np.ndarray) -> _Piece:
        kept = draws <= self.bar
        kept[_witnesses(table[self._target], draws)] = True
        return _Piece(_compact(table.take(kept)), draws[kept], numbers[kept])


def _witnesses(target: Column, draws: np.ndarray) -> np.ndarray:
    """The rows that drew lowest for each label, up to one label too many, and the last label."""
    known = np.flatnonzero(~target.gaps)
    order = known[np.argsort(target.values[known])]
    _, starts = np.unique(target.values[order], return_index=True)
    labels = np.split(order, starts[1 : MAX_CLASSES + 2])[: MAX_CLASSES + 1]
    chosen = [rows[draws[rows].argsort()[:ROWS_PER_LABEL]] for rows in labels]
    return np.concatenate([*chosen, order[-1:]])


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
