"""The part of a table model that reads rows and predicts. Reports and explanations build on it."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clearfit.diagnosis.records import Diagnosis
from clearfit.errors import DriftWarning, InputError
from clearfit.evaluation.intervals import Intervals
from clearfit.evaluation.objectives import Objective, Task
from clearfit.learners.choice import Choice
from clearfit.learners.predictor import Predictor
from clearfit.learners.time.trend import Trend
from clearfit.report.records import Evidence
from clearfit.tables import Encoder, Schema, Table, read_chunks
from clearfit.tables.encode.drift import Drift, Watch
from clearfit.tables.encode.encoder import part_of
from clearfit.tables.encode.keys import remembered
from clearfit.tables.read.single_row import RowReader
from clearfit.workflow.options import Source, reading_options
from clearfit.workflow.roles import Roles, sizes

# Rows are encoded in batches of this many numbers, or of this many rows, for the sake of text.
_BATCH_CELLS, _BATCH_ROWS = 2_000_000, 32_768
_MOST_DRIFTS = 8


@dataclass(repr=False, eq=False)
class TablePredictor:
    """`baseline` is the training mean or the class shares.

    `weight` and `exposure` name columns, and `time` that of a chronological split.
    `mean_contributions`, (the encoder's columns, scores), centres the explanations of networks.
    """

    target: str
    classes_: np.ndarray | None
    objective: Objective
    schema: Schema
    encoder: Encoder
    predictor: Predictor
    choice: Choice
    baseline: np.ndarray
    weight: str | None = None
    exposure: str | None = None
    mean_exposure: float = 1.0
    mean_contributions: np.ndarray | None = None
    time: str | None = None
    trend: Trend | None = None
    intervals: Intervals | None = None
    summary_: dict[str, Any] = field(default_factory=dict)
    diagnosis_: Diagnosis | None = None
    evidence_: Evidence | None = None

    @property
    def task(self) -> Task:
        return self.objective.task

    @property
    def log_target(self) -> bool:
        return self.objective.log_shift is not None

    @property
    def positive(self) -> object:
        """The class that charts, reasons and thresholds describe; None for regression."""
        return None if self.classes_ is None else self.classes_.tolist()[self.objective.positive]

    @property
    def roles(self) -> Roles:
        return Roles(self.target, self.classes_, self.weight, self.exposure)

    @property
    def columns(self) -> list[str]:
        """The columns that new rows must have."""
        return list(dict.fromkeys([*self.encoder.columns, *filter(None, [self.exposure])]))

    def read(
        self, rows: Source, reading: Mapping[str, object], verbatim: Sequence[str] = ()
    ) -> Iterator[Table]:
        """The columns that the model needs, typed as in training, a chunk of rows at a time."""
        watch, done = Watch(self.encoder, self.time), 0
        for chunk in self._chunks(rows, reading, verbatim):
            watch.see(chunk)
            for note in chunk.notes:
                warnings.warn(note, stacklevel=4)
            if self.exposure:
                index = np.arange(chunk.rows)
                sizes("--exposure", self.exposure, chunk, index, done + index)
            done += chunk.rows
            yield chunk
        warn_of(watch.findings())

    def _chunks(
        self, rows: Source, reading: Mapping[str, object], verbatim: Sequence[str]
    ) -> Iterable[Table]:
        record = rows[0] if isinstance(rows, list) and len(rows) == 1 else None
        is_plain = not (reading or verbatim)
        if is_plain and isinstance(record, dict) and (row := _row_reader(self).read(record)):
            return [row]
        options = reading_options(reading)
        return read_chunks(rows, self.schema, self.columns, options, verbatim, True)

    def batch_size(self, cells_per_row: int = 0) -> int:
        """How many rows are few enough to encode."""
        cells = max(cells_per_row, self.encoder.dense_width + len(self.encoder.index))
        return min(_BATCH_ROWS, _BATCH_CELLS // (cells + 1) + 1)

    def batches(self, index: np.ndarray, cells_per_row: int = 0) -> Iterator[np.ndarray]:
        step = self.batch_size(cells_per_row)
        return (index[start : start + step] for start in range(0, len(index), step))

    def exposure_of(self, table: Table, index: np.ndarray | None) -> np.ndarray | None:
        return None if self.exposure is None else table[self.exposure].at(index)

    def offset_of(self, table: Table, index: np.ndarray | None) -> np.ndarray | None:
        """What the trend adds to the rows' scores."""
        return self.trend.at(table[self.trend.column].at(index)) if self.trend else None

    def outputs(self, table: Table, index: np.ndarray | None = None) -> np.ndarray:
        """Predictions in the target's units, or class probabilities, for rows already read."""
        count = table.rows if index is None else len(index)
        if count == 1 or 0 < count <= self.batch_size():
            scores = self.predictor.scores(self.encoder.encode(table, index))
        else:
            scores, step = np.empty((count, self.objective.score_count)), self.batch_size()
            for start in range(0, count, step):
                batch = slice(start, start + step)
                blocks = self.encoder.encode(table, part_of(index, batch))
                scores[batch] = self.predictor.scores(blocks)
        exposure, offset = self.exposure_of(table, index), self.offset_of(table, index)
        return self.objective.outputs(scores, exposure, offset)

    def intervals_for(self, level: float) -> Intervals:
        """Refuses a level that the model cannot give, so call it before reading any rows."""
        self.require_task("regression", "An interval")
        if self.intervals is None:
            raise InputError("This model has no held-out residuals to make an interval from.")
        self.intervals.sizes.half_width(level)
        return self.intervals

    def bounds(self, table: Table, predictions: np.ndarray, level: float) -> np.ndarray:
        """(rows, 2): the intervals around the `predictions` for a table."""
        intervals, bounds = self.intervals_for(level), np.empty((table.rows, 2))
        distances = self.encoder.distance(table, without=[self.time] if self.time else [])
        errors = np.zeros(table.rows)
        if self.trend:
            errors = self.trend.error_at(table[self.trend.column].values)
            if self.objective.log_link:
                errors *= predictions
            elif self.exposure and not self.log_target:
                errors *= table[self.exposure].values
        for batch in self.batches(np.arange(table.rows)):
            blocks = self.encoder.encode(table, batch)
            bounds[batch] = intervals.bounds(
                level, blocks, predictions[batch], distances[batch], errors[batch]
            )
        if self.exposure:
            bounds[table[self.exposure].values == 0] = 0.0
        return bounds

    def require_task(self, task: Task, wanted: str) -> None:
        if self.task != task:
            raise InputError(f"{wanted} needs a {task} model, and this one does {self.task}.")


@remembered
def _row_reader(model: TablePredictor) -> RowReader:
    """It is kept beside the model, so that no pickle of that holds the cells of new rows."""
    return RowReader(model.schema, model.columns)


def warn_of(drifts: list[Drift]) -> None:
    """One warning for all the columns that are unlike the training rows."""
    if drifts:
        more = len(drifts) - _MOST_DRIFTS
        sentences = [drift.message for drift in drifts[:_MOST_DRIFTS]]
        sentences += [f"Further columns that have changed: {more:,}."] * (more > 0)
        sentences += dict.fromkeys(drift.remedy for drift in drifts)
        warnings.warn(" ".join(sentences), DriftWarning, stacklevel=5)
