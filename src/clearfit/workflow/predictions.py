"""Predictions as CSV, written a chunk at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.evaluation.metrics import chosen_classes
from clearfit.evaluation.objectives import Objective
from clearfit.tables import Table
from clearfit.workflow.decisions import decision
from clearfit.workflow.options import Source
from clearfit.workflow.table_predictor import TablePredictor

Columns = dict[str, np.ndarray | pl.Series]

# A spreadsheet runs a cell that starts like this, unless it is a plain number.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_PLAIN_NUMBER = r"^\s*[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"


@dataclass(frozen=True)
class Wanted:
    """What to write beside the predictions, and how to decide between classes."""

    ids: Sequence[str] = ()
    interval: float | None = None
    positive: str | None = None
    threshold: float | None = None
    reasons: int | None = None


def write_predictions(
    model: TablePredictor,
    data: Source,
    reading: Mapping[str, object],
    wanted: Wanted,
    stream: BinaryIO,
) -> int:
    """Write one CSV row for each row of `data`, in its order, and return their number."""
    if wanted.interval is not None:
        model.intervals_for(wanted.interval)
    objective, threshold = decision(model, wanted.positive, wanted.threshold)
    if wanted.reasons is not None and wanted.reasons < 1:
        raise InputError(f"--explain takes a number of reasons, 1 or more; got {wanted.reasons}.")
    rows = 0
    for number, chunk in enumerate(model.read(data, reading, wanted.ids)):
        outputs = model.outputs(chunk)
        columns: Columns = {"prediction": outputs}
        explained = np.zeros(chunk.rows, np.intp)
        if model.classes_ is not None:
            chosen = chosen_classes(outputs, objective.positive, threshold)
            columns = _class_columns(model.classes_, outputs, chosen)
            explained = chosen if threshold is None else explained + objective.positive
        elif wanted.interval is not None:
            columns["lower"], columns["upper"] = model.bounds(chunk, outputs, wanted.interval).T
        if wanted.reasons:
            columns |= _reason_columns(model, objective, chunk, explained, wanted.reasons)
        frame = pl.DataFrame(columns)
        for place, (name, cells) in enumerate(chunk.verbatim.items()):
            frame.insert_column(place, as_text(cells).alias(_id_heading(name, frame.columns)))
        # Polars would report a closed pipe or a full disk without its error number.
        stream.write(frame.write_csv(include_header=number == 0).encode())
        rows += chunk.rows
    return rows


def as_text(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before each cell that a spreadsheet would run as a formula."""
    cell = pl.lit(cells.cast(pl.String))
    runs = cell.str.contains(_FORMULA) & ~cell.str.contains(_PLAIN_NUMBER)
    return pl.select(pl.when(runs).then("'" + cell).otherwise(cell)).to_series()


def _id_heading(name: str, taken: list[str]) -> str:
    return f"id_{name}" if name in taken else as_text(pl.Series([name])).item()


def _class_columns(classes: np.ndarray, probabilities: np.ndarray, chosen: np.ndarray) -> Columns:
    labels = [str(label) for label in classes]
    headings = [f"probability_{label}" for label in labels]
    shares = dict(zip(headings, probabilities.T, strict=True))
    return {"prediction": as_text(pl.Series(labels)).gather(chosen), **shares}


def _reason_columns(
    model: TablePredictor, objective: Objective, chunk: Table, classes: np.ndarray, count: int
) -> Columns:
    """The largest contributions by size. With three or more classes, to the score of `classes`."""
    from clearfit.workflow.explain import explain

    count = min(count, len(model.columns))
    leading, effects = np.empty((chunk.rows, count), np.intp), np.empty((chunk.rows, count))
    for batch in model.batches(np.arange(chunk.rows), len(model.columns) * objective.score_count):
        values = explain(model, chunk, batch).contributions
        if values.ndim == 3:
            values = values[np.arange(len(batch)), :, classes[batch]]
        elif objective.positive != model.objective.positive:
            values = -values
        leading[batch] = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
        effects[batch] = np.take_along_axis(values, leading[batch], axis=1) + 0.0
    names, columns = as_text(pl.Series(model.columns)), Columns()
    for rank in range(count):
        columns[f"reason_{rank + 1}"] = names.gather(leading[:, rank])
        columns[f"effect_{rank + 1}"] = effects[:, rank]
    return columns
