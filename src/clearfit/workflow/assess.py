"""Score a table model on held-out rows, beside the baseline."""

from typing import Any

import numpy as np

from clearfit.evaluation.old_metrics import recalls, score, share_error, standard_errors
from clearfit.tables import ReadOptions
from clearfit.workflow.prepare import read_test_rows
from clearfit.workflow.table_model import TableModel

_ROWS_TO_STAND_OUT = 30


def assess(
    model: TableModel, y: np.ndarray, outputs: np.ndarray, clusters: np.ndarray | None = None
) -> dict[str, Any]:
    """The part of a summary that is about the test rows."""
    record = {
        "test_rows": len(y),
        "test": score(model.task, y, outputs),
        "uncertainty": standard_errors(model.task, y, outputs, clusters),
        "baseline": score(model.task, y, model.guesses(len(y))),
    }
    if model.classes_ is not None:
        by_class = dict(zip(map(str, model.classes_), recalls(y, outputs), strict=True))
        record["recall"] = {label: share for label, (share, _) in by_class.items()}
        record["recall_uncertainty"] = {
            label: None if share is None else share_error(share, rows)
            for label, (share, rows) in by_class.items()
        }
        record["class_rows"] = {label: rows for label, (_, rows) in by_class.items()}
    return record


def note_on_one_large_error(y: np.ndarray, outputs: np.ndarray) -> list[str]:
    """A slip in one cell can ruin the scores of a good model."""
    if outputs.ndim > 1 or len(y) < _ROWS_TO_STAND_OUT:
        return []
    errors = np.abs(y - outputs)
    worst = errors.argmax()
    if errors[worst] <= 3 * np.hypot.reduce(np.delete(errors, worst)):
        return []
    return [
        f"One test row has over 90% of the squared error: its target is {y[worst]:.6g}, and its "
        f"prediction {outputs[worst]:.6g}. Look for a slip in that row."
    ]


def evaluate(model: TableModel, data: Any, reading: ReadOptions) -> dict[str, Any]:
    rows, notes = read_test_rows(data, reading, model.schema, model.encoder, model.classes_)
    table, outputs = rows.table, model.outputs(rows.table, rows.index)
    return {
        "task": model.task,
        "target": model.target,
        "rows": table.rows,
        "rows_without_target": table.rows - len(rows),
        "model": model.choice.model,
        **assess(model, rows.y, outputs),
        "notes": [*notes, *note_on_one_large_error(rows.y, outputs)],
    }
