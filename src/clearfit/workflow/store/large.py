"""The job for a table that is larger than memory.

The table is read once, into typed blocks on disk. A random sample is split, tuned on and diagnosed
as any table is, and the other rows follow its split.
"""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import dask.threaded
import numpy as np

from clearfit.errors import InputError
from clearfit.evaluation.rows import Rows, RowStore
from clearfit.kernels.threads import thread_count
from clearfit.workflow.job import Job, Split
from clearfit.workflow.options import Options, Source
from clearfit.workflow.prepare import held_out, whole_job
from clearfit.workflow.roles import Roles, RowCounts
from clearfit.workflow.store.sources import as_whole, memory_for, read_in_chunks
from clearfit.workflow.store.spill import ROWS_PER_LABEL, Spilled, load_block, spill

if TYPE_CHECKING:
    from distributed import Client

_MOST_SAMPLE_CELLS = 10_000_000
# Tuning on the sample, and training on pieces of its size, take this much for each of its cells.
_BYTES_PER_SAMPLE_CELL = 300
# A thread holds a block and its encodings: up to 4 million cells, at some 40 bytes each.
_BYTES_PER_THREAD = 150e6

# Which of some rows are test rows, given the numbers of their table's rows in the source.
Sides = Callable[[Rows, np.ndarray], np.ndarray]


@contextlib.contextmanager
def large_job(
    data: Source, target: str, options: Options, client: "Client | None", hold_out: bool
) -> Iterator[Job]:
    start, chunks = read_in_chunks(data, target, options)
    cells = int(min(_MOST_SAMPLE_CELLS, memory_for(options) / _BYTES_PER_SAMPLE_CELL))
    budget = dask.config.set(_dask_settings(memory_for(options)))
    with budget, tempfile.TemporaryDirectory(prefix="clearfit-") as folder:
        if client is not None and not all(client.run(os.path.isdir, folder).values()):
            raise InputError(
                f"The workers cannot see {folder}, where the table's blocks are kept. Set TMPDIR "
                "to a folder that this machine shares with them."
            )
        cells = max(cells, 1000 * len(start.names))
        spilled = spill(chunks, start[target].name, Path(folder), cells, options.seed)
        job = whole_job(as_whole(spilled.sample, start), target, options, spilled.sample_numbers)
        job = _fairly_drawn(job, spilled)
        yield _with_blocks(_held_out(job, spilled) if hold_out else job, spilled)


def _dask_settings(memory: float) -> dict[str, object]:
    """Without a cluster, no more threads than the memory has room for.

    Naming the scheduler also spares the 30 MB that Dask takes to look for a cluster.
    """
    threads = int(np.clip(memory // _BYTES_PER_THREAD, 1, thread_count()))
    local = partial(dask.threaded.get, num_workers=threads)
    return {"clearfit.memory": memory, "scheduler": dask.config.get("scheduler", None) or local}


def _fairly_drawn(job: Job, spilled: Spilled) -> Job:
    """Without the rows that were not drawn, save those that a model cannot do without."""
    y, kept = job.train.y, spilled.is_drawn[job.train.index]
    if job.classes is not None:
        kept |= np.bincount(y, kept)[y] < ROWS_PER_LABEL
    elif y.min() == 0 or np.ptp(y[kept]) == 0:
        # A zero among the targets rules out the gamma loss.
        kept[[y.argmin(), y.argmin() if np.ptp(y[kept]) else y.argmax()]] = True
    return job.take(np.flatnonzero(kept))


def _held_out(job: Job, spilled: Spilled) -> Job:
    if job.rule.time and job.rule.grouped:
        # A group's first row may not be in the sample.
        keys, times = np.empty(0, np.uint64), np.empty(0)
        for path in spilled.blocks:
            rows, _ = job.roles.read(*load_block(path))
            keys = np.append(keys, job.rule.keys(rows))
            times = np.append(times, job.rule.times(rows))
            order = times.argsort()
            keys, first = np.unique(keys[order], return_index=True)
            times = times[order[first]]
        rule = replace(job.rule, starts=(keys, times))
        job = replace(job, rule=rule, splitter=replace(job.splitter, times=rule.times(job.train)))
    return held_out(job)


def _sides(job: Job, sample_numbers: np.ndarray) -> Sides:
    """A row goes where its key went in the sample; failing that by its time, or else by chance."""
    rule = job.rule
    train_keys, test_keys = (rule.keys(rows, sample_numbers) for rows in (job.train, job.test))
    first_time = rule.times(job.test).min()

    def is_test(rows: Rows, numbers: np.ndarray) -> np.ndarray:
        keys, times = rule.keys(rows, numbers), rule.times(rows)
        is_late = np.where(
            times == first_time, keys / 2**64 < job.options.test_size, times > first_time
        )
        return np.isin(keys, test_keys) | (is_late & ~np.isin(keys, train_keys))

    return is_test


def _with_blocks(job: Job, spilled: Spilled) -> Job:
    """Count the rows of each block, mark its test rows, and give the job's stores the blocks."""
    is_test = _sides(job, spilled.sample_numbers) if job.whole else None
    tally, sizes = np.zeros(3, int), np.zeros(3, int)
    for path in spilled.blocks:
        table, numbers = load_block(path)
        rows, counts = job.roles.read(table, numbers)
        marks = np.zeros(table.rows, bool)
        marks[rows.index] = is_test(rows, numbers) if is_test else False
        np.save(path.with_suffix(".npy"), marks)
        tested = marks[rows.index]
        tally += counts
        sizes += [np.count_nonzero(~tested & _learnable(job.roles, rows)), tested.sum(), len(rows)]

    def store(of: Job, sample: Rows, side: bool | None, count: int) -> RowStore:
        if count == len(sample):
            return RowStore.of(sample)
        loaders = [partial(_load, path, of.roles, side) for path in spilled.blocks]
        return RowStore(sample, loaders, count)

    train, test, everything = sizes.tolist()
    job = replace(
        job,
        store=store(job, job.train, False, train),
        test_store=store(job, job.test, True, test),
        whole=job.whole
        and replace(job.whole, store=store(job.whole, job.whole.train, None, everything)),
        counts=RowCounts(*tally.tolist()),
    )
    if job.split.kind == "stratified" and not job.store.in_memory:
        copies = "; rows that are alike in every column used stay together"
        job = replace(job, split=Split("random", "at random" + copies * bool(job.rule.together)))
    return job


def _learnable(roles: Roles, rows: Rows) -> np.ndarray:
    return np.ones(len(rows), bool) if roles.classes is None else rows.y >= 0


def _load(path: Path, roles: Roles, is_test: bool | None, part: int, parts: int) -> Rows:
    """The test rows in a part of a block, or its training rows, or for None both."""
    table, _ = load_block(path)
    piece = slice(table.rows * part // parts, table.rows * (part + 1) // parts)
    rows, _ = roles.read(table.take(piece))
    marks = np.load(path.with_suffix(".npy"))[piece][rows.index]
    wanted = marks if is_test else _learnable(roles, rows) & (~marks | (is_test is None))
    return rows.take(np.flatnonzero(wanted))
