"""Score a table model on held-out rows, beside the baseline."""

from typing import Any

import numpy as np

from clearfit.tables import ReadOptions
from clearfit.workflow.prepare import read_test_rows
from clearfit.workflow.scores import recalls, score, share_error, standard_errors
from clearfit.workflow.table_model import TableModel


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


def evaluate(model: TableModel, data: Any, reading: ReadOptions) -> dict[str, Any]:
    rows, notes = read_test_rows(data, reading, model.schema, model.encoder, model.classes_)
    table = rows.table
    return {
        "task": model.task,
        "target": model.target,
        "rows": table.rows,
        "rows_without_target": table.rows - len(rows),
        "model": model.choice.model,
        **assess(model, rows.y, model.outputs(table, rows.index)),
        "notes": notes,
    }
