"""The model that `clearfit.fit` returns: raw rows in, predictions out."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from clearfit.diagnosis.display import printable
from clearfit.formats.files import FilePath, write_atomically
from clearfit.workflow.options import ReadKeywords, Source, reading_options
from clearfit.workflow.table_predictor import TablePredictor

if TYPE_CHECKING:
    import polars as pl

    from clearfit.workflow.explain import Explanation


class TableModel(TablePredictor):
    """A fitted table model. It keeps no training rows.

    Its methods take a path or a pandas or Polars frame, find their columns by name, and accept
    the reading options of `clearfit.fit`. `summary_` is what `clearfit fit --json` prints.
    """

    def predict(self, rows: Source, **reading: Unpack[ReadKeywords]) -> np.ndarray:
        """A number, or the most probable class, for each row."""
        outputs = self._read_outputs(rows, reading)
        return outputs if self.classes_ is None else self.classes_[outputs.argmax(axis=1)]

    def predict_proba(self, rows: Source, **reading: Unpack[ReadKeywords]) -> np.ndarray:
        """Each row's probabilities, with one column for each of `classes_`."""
        self.require_task("classification", "predict_proba")
        return self._read_outputs(rows, reading)

    def predict_interval(
        self, rows: Source, level: float = 0.9, **reading: Unpack[ReadKeywords]
    ) -> np.ndarray:
        """Each row's lower and upper bound. About `level` of the true values lie between them."""
        self.intervals_for(level)
        chunks = self.read(rows, reading)
        return np.concatenate([self.bounds(chunk, self.outputs(chunk), level) for chunk in chunks])

    def explain(self, rows: Source, **reading: Unpack[ReadKeywords]) -> "Explanation":
        """How much each column adds to each row's score."""
        from clearfit.workflow.explain import Explanation, explain

        return Explanation.joined([explain(self, chunk) for chunk in self.read(rows, reading)])

    def coefficients(self) -> "pl.DataFrame":
        """A linear model's terms, in the units of the table's columns."""
        from clearfit.workflow.explain import coefficients

        return coefficients(self)

    def evaluate(
        self,
        rows: Source,
        *,
        positive: object = None,
        threshold: float | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> dict[str, Any]:
        """Score the model on rows that have the target: what `clearfit evaluate --json` prints."""
        from clearfit.workflow.evaluate import evaluate

        return evaluate(self, rows, reading_options(reading), positive, threshold)

    def report(self, path: FilePath) -> None:
        """Write the report: one HTML file that needs nothing else."""
        from clearfit.workflow.report import report_html

        write_atomically({path: report_html(self).encode()})

    def _read_outputs(self, rows: Source, reading: Mapping[str, object]) -> np.ndarray:
        first, *others = map(self.outputs, self.read(rows, reading))
        return np.concatenate([first, *others]) if others else first

    def __repr__(self) -> str:
        from clearfit.workflow.summary_text import describe_fit

        if not self.summary_:
            return f"TableModel({self.choice.description} for {self.target!r})"
        return "\n\n".join([describe_fit(self.summary_), *map(printable, self.summary_["notes"])])

    def _repr_html_(self) -> str:
        from clearfit.workflow.report import summary_html

        return summary_html(self)
