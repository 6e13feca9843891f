"""The job for a table that is larger than memory.

The table is read once, into typed blocks on disk. Choices and diagnosis use a random sample,
through the usual code. The encoder and the final fit use every training row.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from clearfit.cluster.blocks import Blocks
from clearfit.errors import InputError
from clearfit.learners.predictors import TargetScale
from clearfit.workflow.job import Job, Split
from clearfit.workflow.options import Options
from clearfit.workflow.prepare import (
    job_for,
    note_on_missing_targets,
    with_test_file,
    with_training_classes,
    with_true_names,
)
from clearfit.workflow.sources import as_whole, memory_for, read_in_chunks
from clearfit.workflow.store.large_rows import LargeRows, Reader
from clearfit.workflow.store.large_split import RowSplit, earliest
from clearfit.workflow.store.spill import ROWS_PER_LABEL, Spilled, load_block, spill

_MOST_SAMPLE_CELLS = 10_000_000
# Tuning on the sample takes about this much memory for each of its cells.
_BYTES_PER_SAMPLE_CELL = 200


@contextlib.contextmanager
def large_job(
    data: Any, target: str, options: Options, client: Any, hold_out: bool
) -> Iterator[Job]:
    """A job on the sample, whose `whole` reaches all rows for as long as the context lasts.

    Without `hold_out` there will be no final fit, and the sample is all that is needed.
    """
    if hold_out and options.model in ("sgd", "perceptron"):
        raise InputError(
            f"--model {options.model} needs the table in memory, and it is too large. "
            "--model linear reaches the optimum that it aims for."
        )
    start, chunks = read_in_chunks(data, target, options)
    target, options = start[target].name, with_true_names(options, start)
    cells = int(min(_MOST_SAMPLE_CELLS, memory_for(options) / _BYTES_PER_SAMPLE_CELL))
    with tempfile.TemporaryDirectory(prefix="clearfit-") as folder:
        if client is not None and not all(client.run(os.path.isdir, folder).values()):
            raise InputError(
                f"The workers cannot see {folder}, where the table's blocks are kept. Set TMPDIR "
                "to a folder that this machine shares with them."
            )
        cells = max(cells, 1000 * len(start.names))
        spilled = spill(chunks, target, Path(folder), cells, options.seed)
        sample = as_whole(spilled.sample, start)
        is_complete = sample.rows == spilled.rows - spilled.blank_targets
        job = job_for(sample, target, options, hold_out and is_complete)
        job = _counting_all_rows(job, spilled)
        if not is_complete:
            job = _with_all_rows(job, spilled) if hold_out else _fairly_drawn(job, spilled)
        yield with_test_file(job)


def _counting_all_rows(job: Job, spilled: Spilled) -> Job:
    missing = spilled.rows_without_target(job.classes)
    notes = [n for n in job.notes if n not in note_on_missing_targets(job.rows_without_target)]
    notes += note_on_missing_targets(missing)
    return replace(job, table_rows=spilled.rows, rows_without_target=missing, notes=notes)


def _fairly_drawn(job: Job, spilled: Spilled) -> Job:
    """Without the training rows that were not drawn, save those that a model cannot do without."""
    y, kept = job.train.y, spilled.is_drawn[job.train.index]
    if job.classes is not None:
        kept |= np.bincount(y, kept)[y] < ROWS_PER_LABEL
    elif job.options.log_target:
        # A zero among the targets changes the scale.
        kept[y.argmin()] = True
    if job.classes is None and np.ptp(y[kept]) == 0:
        kept[[y.argmin(), y.argmax()]] = True
    return job.take(np.flatnonzero(kept))


def _with_all_rows(job: Job, spilled: Spilled) -> Job:
    split = RowSplit(job.options.seed)
    if job.options.test is None:
        split, job = _held_out(job, spilled)
    job = _fairly_drawn(job, spilled)
    if job.classes is not None:
        job = with_training_classes(job)
    scale = TargetScale.of(job.train.y, job.options.log_target)
    reader = Reader(job.target, None if job.classes is None else job.classes.tolist(), scale, split)
    whole = LargeRows(spilled.blocks, reader, job.columns)
    note = (
        f"The final fit used all {whole.count:,} training rows. The choices and findings "
        f"come from a random sample of {spilled.is_drawn.sum():,} of the {spilled.rows:,} rows."
    )
    return replace(job, whole=whole, notes=[*job.notes, note])


def _held_out(job: Job, spilled: Spilled) -> tuple[RowSplit, Job]:
    split, rows = RowSplit.like(job), job.train
    if split.time and split.hashed:
        starts = Blocks.listing(spilled.blocks).sum(_first_times, split, combine=earliest)
        split = replace(split, group_starts=starts)
    keys = split.keys(rows.table, spilled.sample_numbers)[rows.index]
    is_drawn = spilled.is_drawn[rows.index]
    split = split.cutting(keys[is_drawn], job.options.test_size)
    test = np.flatnonzero((keys > split.cut) & is_drawn)
    described = job.split
    if described.kind == "stratified":
        copies = "; rows that are alike in every column used stay together"
        described = Split("random", "at random" + copies * bool(split.hashed))
    return split, replace(
        job.take(np.flatnonzero(keys <= split.cut)),
        test=rows.take(test),
        split=described,
    )


def _first_times(path: Path, split: RowSplit) -> Any:
    return split.first_times(*load_block(path))
