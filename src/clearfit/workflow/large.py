"""The job for a table that is larger than memory.

The table is read once, into typed blocks on disk. Choices, scores and diagnosis use a random
sample, through the usual code. The encoder and the final fit use every training row.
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
from clearfit.workflow.job import Job
from clearfit.workflow.large_rows import LargeRows, Reader
from clearfit.workflow.large_split import RowSplit, earliest
from clearfit.workflow.options import Options
from clearfit.workflow.predictors import TargetScale
from clearfit.workflow.prepare import job_for, with_training_classes
from clearfit.workflow.sources import as_whole, memory_for, read_in_chunks
from clearfit.workflow.spill import Spilled, load_block, spill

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
    start, chunks = read_in_chunks(data, target, options)
    cells = int(min(_MOST_SAMPLE_CELLS, memory_for(options) / _BYTES_PER_SAMPLE_CELL))
    with tempfile.TemporaryDirectory(prefix="clearfit-") as folder:
        if client is not None and not all(client.run(os.path.isdir, folder).values()):
            raise InputError(
                f"The workers cannot see {folder}, where the table's blocks are kept. Set TMPDIR "
                "to a folder that this machine shares with them."
            )
        spilled = spill(
            chunks,
            start[target].name,
            Path(folder),
            max(cells, 1000 * len(start.names)),
            options.seed,
        )
        sample = as_whole(spilled.sample, start)
        if sample.rows == spilled.rows or not hold_out:
            job = job_for(sample, target, options, hold_out)
            yield replace(
                job, table_rows=spilled.rows, rows_without_target=spilled.rows_without_target
            )
        else:
            yield _with_all_rows(job_for(sample, target, options, hold_out=False), spilled)


def _with_all_rows(job: Job, spilled: Spilled) -> Job:
    if job.options.model in ("sgd", "perceptron"):
        raise InputError(
            f"--model {job.options.model} needs the table in memory, and it is too large. "
            "--model linear reaches the optimum that it aims for."
        )
    encoder = job.encoder("network" if job.options.model == "mlp" else "linear")
    split = RowSplit(job.options.seed)
    if job.options.test is None:
        split, job = _held_out(job, spilled)
    scale = TargetScale.of(job.train.y, job.options.log_target)
    reader = Reader(job.target, None if job.classes is None else job.classes.tolist(), scale, split)
    whole = LargeRows(spilled.blocks, reader, list(encoder.columns))
    note = (
        f"The final fit used all {whole.count:,} training rows. The choices, scores and findings "
        f"come from a random sample of {spilled.sample.rows:,} of the {spilled.rows:,} rows."
    )
    missing = [f"Rows left out for having no target: {spilled.rows_without_target:,}."]
    notes = [text for text in job.notes if not text.startswith("Rows left out")]
    return replace(
        job,
        whole=whole,
        table_rows=spilled.rows,
        rows_without_target=spilled.rows_without_target,
        dropped=job.dropped | encoder.dropped,
        notes=[*notes, *missing[: spilled.rows_without_target], note],
    )


def _held_out(job: Job, spilled: Spilled) -> tuple[RowSplit, Job]:
    split, rows = RowSplit.like(job), job.train
    if split.time and split.hashed:
        starts = Blocks.listing(spilled.blocks).sum(_first_times, split, combine=earliest)
        split = replace(split, group_starts=starts)
    keys = split.keys(rows.table, spilled.sample_numbers)[rows.index]
    split = split.cutting(keys, job.options.test_size)
    train, test = np.flatnonzero(keys <= split.cut), np.flatnonzero(keys > split.cut)
    job = replace(
        job,
        train=rows.take(train),
        test=rows.take(test),
        splitter=job.splitter.take(train),
        test_clusters=job.splitter.take(test).clusters(),
    )
    return split, job if job.classes is None else with_training_classes(job)


def _first_times(path: Path, split: RowSplit) -> Any:
    return split.first_times(*load_block(path))
