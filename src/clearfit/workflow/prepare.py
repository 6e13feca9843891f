"""From a file or a frame to a job: read, find the task, split, and stop on a leak."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, cast

import numpy as np

from clearfit.errors import InputError
from clearfit.evaluation.old_metrics import Task
from clearfit.evaluation.splits import Fold
from clearfit.tables import (
    Encoder,
    ReadOptions,
    Schema,
    Table,
    class_indices,
    read_like,
    read_target,
)
from clearfit.tables.names import listed, match_names
from clearfit.workflow.job import Job, Rows, Split
from clearfit.workflow.leaks import stop_on_leak
from clearfit.workflow.options import Options, source_name
from clearfit.workflow.sources import is_large, read_whole
from clearfit.workflow.split_choice import choose_splitter, count_copies

_FEWEST_ROWS = 5


def open_job(
    data: Any, target: str, options: Options, client: Any = None, hold_out: bool = True
) -> AbstractContextManager[Job]:
    """`prepare`, also for a table that is larger than memory and so is kept on disk meanwhile."""
    if not is_large(data, options):
        return nullcontext(prepare(data, target, options, hold_out))
    from clearfit.workflow.store.large import large_job

    return large_job(data, target, options, client, hold_out)


def prepare(data: Any, target: str, options: Options, hold_out: bool = True) -> Job:
    """Read and split `data`. Without `hold_out`, or with a test file, every row is for training."""
    return with_test_file(job_for(read_whole(data, target, options), target, options, hold_out))


def job_for(table: Table, target: str, options: Options, hold_out: bool = True) -> Job:
    job = _split(table, table[target].name, with_true_names(options, table), hold_out)
    if job.task == "classification":
        job = with_training_classes(job)
    _check_target(job)
    stop_on_leak(job.train, job.first_encoder.columns, job.target, job.options.keep)
    return job


def with_test_file(job: Job) -> Job:
    options, schema = job.options, job.train.table.schema
    if options.test is None:
        return job
    rows, notes = read_test_rows(
        options.test, options.reading, schema, job.first_encoder, job.classes
    )
    if not job.whole and (copies := count_copies(rows, job.train, job.first_encoder.columns)):
        notes.append(
            f"{copies:,} of {len(rows):,} rows repeat a training row, which flatters the scores."
        )
    return job.with_test(rows, [f"In the test file: {note}" for note in notes])


def with_true_names(options: Options, table: Table) -> Options:
    """Spell the columns in the options as the table does."""

    def spelled(name: str | None) -> str | None:
        return None if name is None else table[name].name

    if both := match_names(options.keep, options.drop):
        raise InputError(f"{listed(both)} cannot be --keep and --drop.")
    keep = tuple(table[name].name for name in options.keep)
    return replace(options, keep=keep, time=spelled(options.time), group=spelled(options.group))


def _split(table: Table, name: str, options: Options, hold_out: bool) -> Job:
    if name in (options.time, options.group):
        raise InputError(f"{name!r} is the target, so it cannot be --time or --group as well.")
    target = read_target(table[name], task=options.task)
    task, index = cast(Task, target.task), np.flatnonzero(target.known)
    rows = Rows(table, index, target.values[index])
    if len(rows) < _FEWEST_ROWS:
        raise InputError(
            f"Only {len(rows)} of the rows have a value of {name!r}. Fitting and testing a model "
            f"takes at least {_FEWEST_ROWS}."
        )
    dropped = dict(table.dropped)
    if options.group is not None and options.group not in options.keep:
        dropped[options.group] = "it names the groups, and new rows will be of other groups"
    columns = [column for column in table.names if column != name and column not in dropped]
    if not columns:
        raise InputError(f"The table has no column besides {name!r} to predict it from.")

    splitter, how = choose_splitter(rows, task, columns, options)
    split = Split(splitter.kind, how)
    if hold_out and options.test is None:
        train, test = splitter.hold_out(options.test_size)
        clusters = splitter.take(test).clusters()
    else:
        (train, test), clusters = Fold(np.arange(len(rows)), np.arange(0)), None
    if options.test is not None:
        split = Split("file", f"tested on {source_name(options.test)}; in validation, {how}")
    return Job(
        target=name,
        task=task,
        classes=None if task == "regression" else _class_array(target.classes),
        columns=columns,
        options=options,
        train=rows.take(train),
        test=rows.take(test),
        splitter=splitter.take(train),
        split=split,
        test_clusters=clusters,
        task_reason=target.reason,
        dropped=dropped,
        notes=[*table.notes, *_notes_on_targets(rows)],
        table_rows=table.rows,
        rows_without_target=table.rows - len(rows),
    )


def _class_array(classes: list[Any]) -> np.ndarray:
    """Text labels are kept as Python strings, as scikit-learn keeps those of a frame."""
    return np.array(classes, dtype=object if isinstance(classes[0], str) else None)


def with_training_classes(job: Job) -> Job:
    """Forget the classes that only test rows have: test rows must shape nothing."""
    assert job.classes is not None
    learned = np.bincount(job.train.y, minlength=len(job.classes)) > 0
    if learned.all():
        return job
    renumbered = np.where(learned, np.cumsum(learned) - 1, -1)
    train, test = (replace(rows, y=renumbered[rows.y]) for rows in (job.train, job.test))
    notes = [*job.notes, *_note_on_unseen_classes(test.y)]
    return replace(job, classes=job.classes[learned], train=train, test=test, notes=notes)


def _check_target(job: Job) -> None:
    y, options = job.train.y, job.options
    if y.min() == y.max():
        raise InputError(
            f"{job.target!r} has a single value in the training rows, so there is nothing to "
            f"learn. The split is {job.split.kind}: {job.split.description}."
        )
    if options.degree > 1 and options.model == "mlp":
        raise InputError("--degree is for linear models: a network learns products by itself.")
    if job.task == "classification" and options.log_target:
        raise InputError(
            f"--log-target is for regression, but {job.target!r} is taken as classes "
            f"({job.task_reason}). For numbers, add --task regression."
        )
    if options.log_target and y.min() < 0:
        raise InputError(
            f"--log-target needs a target of zero or more, and {job.target!r} goes down to "
            f"{y.min():g}."
        )
    if job.task == "regression" and options.model in ("logistic", "perceptron"):
        raise InputError(
            f"--model {options.model} predicts classes, but the task is regression "
            f"({job.task_reason}). Use --model linear, or add --task classification."
        )


def read_test_rows(
    data: Any, reading: ReadOptions, schema: Schema, encoder: Encoder, classes: np.ndarray | None
) -> tuple[Rows, list[str]]:
    """The rows of `data` that have a target, and notes. A class not in `classes` gets index -1."""
    target, reading = str(schema.target), encoder.reading(reading)
    (table,) = encoder.noting_unseen([read_like(data, schema, [*encoder.columns, target], reading)])
    column = table[target]
    y = column.values if classes is None else class_indices(column, classes.tolist())
    index = np.flatnonzero(~np.isnan(y) if classes is None else y != -1)
    if not len(index):
        raise InputError(f"No row of the test data has a value of {target!r} to score against.")
    if classes is not None and y.max() < 0:
        raise InputError(
            f"The test data has none of the model's classes. Its {target!r} holds "
            f"{listed(dict.fromkeys(column.labels(index)))}, and the classes are {listed(classes)}."
        )
    rows = Rows(table, index, y[index] if classes is None else np.maximum(y[index], -1))
    return rows, [*table.notes, *_notes_on_targets(rows)]


def _notes_on_targets(rows: Rows) -> list[str]:
    notes = note_on_missing_targets(rows.table.rows - len(rows))
    return notes + (_note_on_unseen_classes(rows.y) if rows.y.dtype.kind == "i" else [])


def note_on_missing_targets(missing: int) -> list[str]:
    return [f"Rows left out for having no target: {missing:,}."] if missing else []


def _note_on_unseen_classes(y: np.ndarray) -> list[str]:
    unseen = np.count_nonzero(y < 0)
    note = f"Test rows of a class that no training row has, all counted as wrong: {unseen:,}."
    return [note] if unseen else []
