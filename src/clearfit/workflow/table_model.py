"""The model that `clearfit.fit` returns: raw rows in, predictions out."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clearfit.diagnosis.display import printable
from clearfit.diagnosis.records import Diagnosis
from clearfit.errors import InputError
from clearfit.evaluation.intervals import ErrorSizes
from clearfit.evaluation.old_metrics import Task
from clearfit.formats.files import FilePath, write_atomically
from clearfit.learners.predictors import Choice, LinearPredictor, Predictor, TargetScale
from clearfit.report.records import Evidence
from clearfit.tables import Encoder, Schema, Table, read_chunks
from clearfit.workflow.options import reading_options

# Rows are encoded for a network in batches of this many numbers, which stay in the cache.
_BATCH_CELLS = 2_000_000


@dataclass(repr=False, eq=False)
class TableModel:
    """A fitted table model. It keeps no training rows.

    Its methods take a path or a pandas or Polars frame, find their columns by name, and accept
    the reading options of `clearfit.fit`. `baseline` is the training mean or the class shares,
    and `summary_` is what `clearfit fit --json` prints.
    """

    target: str
    task: Task
    classes_: np.ndarray | None
    schema: Schema
    encoder: Encoder
    predictor: Predictor
    scale: TargetScale
    choice: Choice
    baseline: np.ndarray
    error_sizes: ErrorSizes | None = None
    summary_: dict[str, Any] = field(default_factory=dict)
    diagnosis_: Diagnosis | None = None
    evidence_: Evidence | None = None

    @property
    def log_target(self) -> bool:
        return self.scale.log

    def predict(self, rows: Any, **reading: Any) -> np.ndarray:
        """A number, or the most probable class, for each row."""
        outputs = self._read_outputs(rows, reading)
        return outputs if self.classes_ is None else self.classes_[outputs.argmax(axis=1)]

    def predict_proba(self, rows: Any, **reading: Any) -> np.ndarray:
        """Each row's probabilities, with one column for each of `classes_`."""
        self.require_task("classification", "predict_proba")
        return self._read_outputs(rows, reading)

    def predict_interval(self, rows: Any, level: float = 0.9, **reading: Any) -> np.ndarray:
        """Each row's lower and upper bound. About `level` of the true values lie between them."""
        half_width = self.half_width(level)
        return self.bounds(self._read_outputs(rows, reading), half_width)

    def evaluate(self, rows: Any, **reading: Any) -> dict[str, Any]:
        """Score the model on rows that have the target: what `clearfit evaluate --json` prints."""
        from clearfit.workflow.assess import evaluate

        return evaluate(self, rows, reading_options(reading))

    def report(self, path: FilePath) -> None:
        """Write the report: one HTML file that needs nothing else."""
        from clearfit.workflow.report import report_html

        write_atomically({path: report_html(self).encode()})

    def read(
        self, rows: Any, reading: dict[str, Any], verbatim: Sequence[str] = ()
    ) -> Iterator[Table]:
        """The columns that the model needs, typed as in training, a chunk of rows at a time."""
        options = self.encoder.reading(reading_options(reading))
        chunks = read_chunks(
            rows, self.schema, self.encoder.columns, options, verbatim, keep_empty_rows=True
        )
        for chunk in self.encoder.noting_unseen(chunks):
            for note in chunk.notes:
                warnings.warn(note, stacklevel=4)
            yield chunk

    def outputs(self, table: Table, index: np.ndarray | None = None) -> np.ndarray:
        """Predictions in the target's units, or class probabilities, for rows already read."""
        if isinstance(self.predictor, LinearPredictor):
            products = self.encoder.dot(table, self.predictor.coef_.T, index)
            return self.scale.back(self.predictor.from_products(products))
        index = np.arange(table.rows) if index is None else index
        if not len(index):
            return self.guesses(0)
        batches = np.array_split(
            index, -(-len(index) // max(1, _BATCH_CELLS // self.encoder.width))
        )
        encoded = (self.encoder.transform(table, batch, dtype=np.float32) for batch in batches)
        outputs = np.concatenate([self.predictor.outputs(X) for X in encoded], dtype=np.float64)
        return self.scale.back(outputs)

    def guesses(self, count: int) -> np.ndarray:
        """The baseline's outputs for `count` rows."""
        return np.full((count, *self.baseline.shape), self.baseline)

    def half_width(self, level: float) -> float:
        self.require_task("regression", "An interval")
        if self.error_sizes is None:
            raise InputError("This model has no held-out residuals to make an interval from.")
        return self.error_sizes.half_width(level)

    def bounds(self, predictions: np.ndarray, half_width: float) -> np.ndarray:
        with np.errstate(divide="ignore"):
            centre = self.scale.forward(predictions)
        return self.scale.back(np.column_stack([centre - half_width, centre + half_width]))

    def require_task(self, task: Task, wanted: str) -> None:
        if self.task != task:
            raise InputError(f"{wanted} needs a {task} model, and this one does {self.task}.")

    def _read_outputs(self, rows: Any, reading: dict[str, Any]) -> np.ndarray:
        return np.concatenate([self.guesses(0), *map(self.outputs, self.read(rows, reading))])

    def __repr__(self) -> str:
        from clearfit.workflow.summary_text import describe_fit

        if not self.summary_:
            return f"TableModel({self.choice.description} for {self.target!r})"
        return "\n\n".join([describe_fit(self.summary_), *map(printable, self.summary_["notes"])])

    def _repr_html_(self) -> str:
        from clearfit.workflow.report import summary_html

        return summary_html(self)
