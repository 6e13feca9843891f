"""Predictions as CSV, written a chunk at a time."""

from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from clearfit.errors import InputError
from clearfit.tables import class_indices
from clearfit.tables.columns.levels import text_column
from clearfit.workflow.table_model import TableModel

# A spreadsheet runs a cell that starts like this, unless it is a plain number.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_PLAIN_NUMBER = r"^\s*[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?$"


@dataclass(frozen=True)
class Wanted:
    """What to write beside the predictions, and how to decide between classes."""

    id: str | None = None
    interval: float | None = None
    positive: str | None = None
    threshold: float | None = None


def write_predictions(
    model: TableModel, data: Any, reading: dict[str, Any], wanted: Wanted, stream: BinaryIO
) -> int:
    """Write one CSV row for each row of `data`, in its order, and return their number."""
    half_width = None if wanted.interval is None else model.half_width(wanted.interval)
    rule = _decision_rule(model, wanted)
    rows = 0
    for number, chunk in enumerate(model.read(data, reading, [wanted.id] if wanted.id else [])):
        outputs = model.outputs(chunk)
        if model.classes_ is None:
            columns = _numeric_columns(model, outputs, half_width)
        else:
            columns = _class_columns(model.classes_, outputs, rule)
        frame = pl.DataFrame(columns)
        for name, cells in chunk.verbatim.items():
            frame.insert_column(0, as_text(cells).alias(_id_heading(name, frame.columns)))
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


def _numeric_columns(
    model: TableModel, predictions: np.ndarray, half_width: float | None
) -> dict[str, Any]:
    if half_width is None:
        return {"prediction": predictions}
    lower, upper = model.bounds(predictions, half_width).T
    return {"prediction": predictions, "lower": lower, "upper": upper}


def _class_columns(
    classes: np.ndarray, probabilities: np.ndarray, rule: tuple[int, float] | None
) -> dict[str, Any]:
    if rule is None:
        chosen = probabilities.argmax(axis=1)
    else:
        positive, threshold = rule
        best_other = np.where(np.arange(len(classes)) == positive, -1, probabilities).argmax(axis=1)
        chosen = np.where(probabilities[:, positive] >= threshold, positive, best_other)
    labels = [str(label) for label in classes]
    headings = [f"probability_{label}" for label in labels]
    shares = dict(zip(headings, probabilities.T, strict=True))
    return {"prediction": as_text(pl.Series(labels)).gather(chosen), **shares}


def _decision_rule(model: TableModel, wanted: Wanted) -> tuple[int, float] | None:
    """The positive class's index, and the probability from which it is predicted."""
    if wanted.positive is None and wanted.threshold is None:
        return None
    model.require_task("classification", "--positive or --threshold")
    assert model.classes_ is not None
    labels = [str(label) for label in model.classes_]
    threshold = 0.5 if wanted.threshold is None else wanted.threshold
    if not 0 <= threshold <= 1:
        raise InputError(f"--threshold is a probability, from 0 to 1; got {threshold:g}.")
    if wanted.positive is not None:
        (index,) = class_indices(text_column("", pl.Series([wanted.positive])), labels)
        if index >= 0:
            return int(index), threshold
    problem = (
        "--threshold needs --positive, the class that it is for."
        if wanted.positive is None
        else f"--positive {wanted.positive!r} is not a class of this model."
    )
    raise InputError(f"{problem} The classes are {', '.join(map(repr, labels[:30]))}.")
