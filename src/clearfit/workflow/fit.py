"""`clearfit.fit`: a table in, and a scored and diagnosed model out."""

import os
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from clearfit.cluster.connection import connected
from clearfit.diagnosis.records import Diagnosis
from clearfit.errors import InputError
from clearfit.evaluation.intervals import ErrorSizes
from clearfit.evaluation.old_metrics import score
from clearfit.formats.files import FilePath, write_atomically
from clearfit.formats.model_file import MODEL_FILE, to_bytes
from clearfit.workflow.assess import assess, note_on_one_large_error
from clearfit.workflow.job import Job, Progress, Scored, no_progress, part_of
from clearfit.workflow.options import Options, source_name
from clearfit.workflow.prepare import open_job
from clearfit.workflow.table_model import TableModel

if TYPE_CHECKING:
    from clearfit.workflow.train import Training

REPORT_FILE = "report.html"

_DIAGNOSED_ROWS = 8000
_ENOUGH_RESIDUALS = 500


def fit(
    data: Any,
    target: str,
    *,
    out: FilePath | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> TableModel:
    """Learn to predict the column `target` of a table, and score the model on held-out rows.

    `data` is a file, a folder, or a pandas, Polars or Dask frame. The options are those of
    `clearfit fit`:

    - `model`: auto, linear, ridge, lasso, elastic-net, logistic, perceptron, sgd or mlp; `task`;
      `seed`.
    - Splitting: `test` (a path or a frame), `test_size`, `time`, `group`.
    - Columns: the lists `drop`, `keep`, `categorical` and `numeric`; `degree`; `log_target`.
    - Large tables: `memory` (in GB), `scheduler` (the address of a Dask cluster).
    - Reading: `no_header`, `separator`, `decimal`, `skip_rows`, `sheet`, `encoding`,
      `date_format`.

    With `out`, the model and its report are written into that folder. `progress` is called with
    the name of each stage and the share of the work that is done.
    """
    checked = Options.from_keywords(**options)
    if out is not None:
        _require_folder(Path(out))
    progress("Reading the table", 0.0)
    with (
        connected(checked.scheduler) as client,
        open_job(data, str(target), checked, client) as job,
    ):
        # Imported late, so that a mistake in the table is reported without waiting for the solvers.
        from clearfit.workflow.train import train

        if client is not None and job.whole is None:
            progress("Training on the cluster", 0.15)
            training = client.submit(
                partial(train, job, checked.model, no_progress), pure=False
            ).result()
        else:
            training = train(job, checked.model, part_of(progress, 0.15, 0.9))
        progress("Scoring and diagnosing", 0.9)
        model = finish(job, training, data)
    if out is not None:
        write_results(model, Path(out))
    return model


def _require_folder(out: Path) -> None:
    """Fail before the work, not after it."""
    existing = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"--out must be a folder, and {existing} is a file.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"--out cannot be written: {existing} is read-only.")


def finish(job: Job, training: "Training", data: Any) -> TableModel:
    """Add to a trained model its scores, intervals, diagnosis and the evidence for its report."""
    from clearfit.workflow.report_evidence import gather_evidence

    model = training.model
    test_outputs = model.outputs(job.test.table, job.test.index)
    scored = Scored(job.test.y, test_outputs, job.test_clusters)
    if job.whole and job.options.test is None:
        scored = job.whole.scored(model, job.options.test_size)
    if job.task == "regression":
        model.error_sizes = _error_sizes(training, scored)
    model.summary_ = summary = _summary(job, model, scored, data)
    model.diagnosis_ = _diagnose(job, training, summary)
    summary["verdict"] = model.diagnosis_.verdict
    summary["findings"] = [asdict(finding) for finding in model.diagnosis_.findings]
    model.evidence_ = gather_evidence(
        model, job.test, test_outputs, scored, job.options.seed, training.runner_up
    )
    return model


def write_results(model: TableModel, folder: Path) -> None:
    from clearfit.workflow.report import report_html

    model_bytes, report_bytes = to_bytes(model), report_html(model).encode()
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically({folder / MODEL_FILE: model_bytes, folder / REPORT_FILE: report_bytes})


def _error_sizes(training: "Training", scored: Scored) -> ErrorSizes:
    """The test rows' residuals; where those are few, the out-of-fold ones as well."""
    scale = training.model.scale
    with np.errstate(divide="ignore", invalid="ignore"):
        residuals = scale.forward(scored.y) - scale.forward(scored.outputs)
    residuals = residuals[np.isfinite(residuals)]
    if len(residuals) < _ENOUGH_RESIDUALS:
        residuals = np.append(residuals, training.validation_y - training.validation_outputs)
    return ErrorSizes.of(residuals)


def _diagnose(job: Job, training: "Training", summary: dict[str, Any]) -> Diagnosis:
    from clearfit.diagnosis.table import diagnose_table

    model, options = training.model, job.options
    learnable = job.test.y + model.scale.shift > 0 if model.log_target else job.test.y >= 0
    test = job.test.take(learnable) if model.log_target or job.classes is not None else job.test
    train, test = (rows.sample(_DIAGNOSED_ROWS, options.seed) for rows in (job.train, test))
    return diagnose_table(
        training.estimator,
        train.encode(model.encoder),
        model.scale.forward(train.y),
        test.encode(model.encoder) if len(test) else None,
        model.scale.forward(test.y) if len(test) else None,
        features=model.encoder.features,
        model=model.choice.model,
        degree=options.degree,
        split=job.split.kind,
        classes=None if job.classes is None else job.classes.tolist(),
        kept=options.keep,
        seed=options.seed,
        scores={side: summary[side] for side in ("train", "test", "baseline")},
        log_target=model.log_target,
    )


def _summary(job: Job, model: TableModel, scored: Scored, data: Any) -> dict[str, Any]:
    if job.whole:
        train_y, train_outputs, _ = job.whole.scored(model)
    else:
        train_y, train_outputs = job.train.y, model.outputs(job.train.table, job.train.index)
    return {
        "data": source_name(data),
        "task": job.task,
        "task_reason": job.task_reason,
        "target": job.target,
        "classes": None if job.classes is None else job.classes.tolist(),
        "rows": job.table_rows,
        "rows_without_target": job.rows_without_target,
        "model": model.choice.model,
        "model_description": model.choice.description,
        "settings": model.choice.settings,
        "candidates": model.choice.candidates,
        "split": job.split.kind,
        "split_description": job.split.description,
        "numeric": list(model.encoder.numeric),
        "categorical": list(model.encoder.categorical),
        "dropped": {**job.dropped, **model.encoder.dropped},
        "train_rows": job.train_count,
        "train": score(job.task, train_y, train_outputs),
        **assess(model, *scored),
        "notes": [*job.notes, *note_on_one_large_error(scored.y, scored.outputs)],
        "command": job.options.command(data, job.target),
    }
