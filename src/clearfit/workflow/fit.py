"""`clearfit.fit`: a table in, and a scored and diagnosed model out."""

import os
from collections import Counter
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from clearfit.cluster.connection import connected
from clearfit.errors import InputError
from clearfit.evaluation.intervals import Intervals, target_limits
from clearfit.evaluation.naive import best_naive
from clearfit.evaluation.progress import Progress, no_progress, part_of
from clearfit.evaluation.rows import RowStore, Scored
from clearfit.evaluation.targets import Targets
from clearfit.formats.files import FilePath, write_atomically
from clearfit.formats.model_file import MODEL_FILE, to_bytes
from clearfit.learners.registry import require_suited
from clearfit.tables import Blocks
from clearfit.workflow.assess import assess, notes_on_errors
from clearfit.workflow.explain import mean_contributions
from clearfit.workflow.job import Job
from clearfit.workflow.opening import open_job
from clearfit.workflow.options import FitKeywords, Options, Source, source_name
from clearfit.workflow.prepare import require_variety, whole_job
from clearfit.workflow.store.sources import read_whole
from clearfit.workflow.table_model import TableModel
from clearfit.workflow.train import Training, refit, train

if TYPE_CHECKING:
    from clearfit.workflow.split_rule import SplitRule

REPORT_FILE = "report.html"

# Intervals rest on test rows alone once there are this many, or for a table in time, where the
# validation rows are older, this many. So few validation rows need the test rows in any case.
_MOST_RESIDUALS, _ENOUGH_RESIDUALS, _FEW_RESIDUALS = 10_000, 500, 30
# Of a table on disk, a random part is scored that gives this many predictions or probabilities.
_MOST_OUTPUTS = 1_000_000
# The training score only shows overfitting, for which this many rows are plenty.
_MOST_TRAINING_ROWS = 100_000


def fit(
    data: Source,
    target: str,
    *,
    out: FilePath | None = None,
    progress: Progress = no_progress,
    **options: Unpack[FitKeywords],
) -> TableModel:
    """Learn to predict the column `target` of a table, and score the model on held-out rows.

    `data` is a file, a folder, or a pandas, Polars or Dask frame. The options are those of
    `clearfit fit`:

    - `model`: auto, linear, ridge, lasso, elastic-net, logistic, perceptron, sgd or mlp; `seed`.
    - The target: `task`, `loss`, `log_target`, `positive`; the columns `weight` and `exposure`.
    - Splitting: `test` (a path or a frame), `test_size`, `time`, `group`. With `refit=False` the
      test rows do not join the model after it is scored.
    - Columns: the lists `drop`, `keep`, `categorical`, `numeric` and `text`; `degree`.
    - Large tables: `memory` (in GB), `scheduler` (the address of a Dask cluster).
    - Reading: `no_header`, `separator`, `decimal`, `skip_rows`, `sheet`, `encoding`,
      `date_format`, `missing`, `keep_summaries`.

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
        require_suited(checked.model, job.objective, checked.degree, job.store.in_memory)
        work = partial(_fit_job, job, source_name(data))
        if client is not None and job.store.in_memory:
            progress("Training on the cluster", 0.1)
            model = client.submit(partial(work, no_progress), pure=False).result()
        else:
            model = work(part_of(progress, 0.1, 1.0))
    if out is not None:
        write_results(model, Path(out))
    return model


def fit_all_rows(data: Source, target: str, **options: Unpack[FitKeywords]) -> TableModel:
    """A model of every row of a table in memory, with no test, no check for leaks and no report."""
    from clearfit.workflow.loss_choice import with_best_loss

    checked = Options.from_keywords(**options)
    job = whole_job(read_whole(data, target, checked), target, checked)
    require_variety(job)
    model = train(with_best_loss(job), checked.model, no_progress, final=True).model
    model.mean_contributions = mean_contributions(model, job.train)
    return model


def write_results(model: TableModel, folder: Path) -> None:
    from clearfit.workflow.report import report_html

    model_bytes, report_bytes = to_bytes(model), report_html(model).encode()
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically({folder / MODEL_FILE: model_bytes, folder / REPORT_FILE: report_bytes})


def _require_folder(out: Path) -> None:
    """Fail before the work, not after it."""
    existing = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"--out must be a folder, and {existing} is a file.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"--out cannot be written: {existing} is read-only.")


def _fit_job(job: Job, source: str, progress: Progress) -> TableModel:
    """Train and score a model, refit it on all rows, and add what its report shows."""
    # Imported late, so that a mistake in the table is reported without waiting for the solvers.
    from clearfit.workflow.diagnose import diagnose_fit
    from clearfit.workflow.loss_choice import with_best_loss
    from clearfit.workflow.report_evidence import gather_evidence

    progress("Choosing the loss", 0.0)
    job = with_best_loss(job)
    training = train(job, job.options.model, part_of(progress, 0.05, 0.6), final=not job.whole)
    model = saved = training.model
    scored = _scored(model, job.test_store, job.rule if job.whole else None)
    if job.whole and job.options.refit:
        saved = refit(job, training, part_of(progress, 0.6, 0.9))
    progress("Scoring and diagnosing", 0.9)
    learned = job.whole if job.whole and job.options.refit else job
    saved.mean_contributions = mean_contributions(saved, learned.train)
    if not job.objective.classifies:
        saved.intervals = _intervals(job, training, saved)
    saved.summary_ = summary = _summary(job, training, saved, scored, source)
    saved.diagnosis_ = diagnose_fit(job, model, summary)
    summary["verdict"] = saved.diagnosis_.verdict
    summary["findings"] = [asdict(finding) for finding in saved.diagnosis_.findings]
    saved.evidence_ = gather_evidence(job, model, saved, scored)
    return saved


def _scored(model: TableModel, store: RowStore, rule: "SplitRule | None" = None) -> Scored:
    """The model on a store's rows. The `rule` tells which of them count as one observation."""
    parts = 1 if store.in_memory else -(-store.count * model.baseline.size // _MOST_OUTPUTS)
    targets, outputs, keys, times = [], [], [], []
    for rows in store.blocks(parts):
        targets.append(rows.targets)
        outputs.append(model.outputs(rows.table, rows.index))
        if rule and rule.together:
            keys.append(rule.keys(rows))
            times.append(rule.times(rows))
    clusters = None
    if rule and keys:
        strata = np.zeros(sum(map(len, keys)))
        clusters = rule.splitter(np.concatenate(keys), np.concatenate(times), strata).clusters()
    return Scored(targets[0].joined(targets), np.concatenate(outputs), clusters)


def _intervals(job: Job, training: Training, saved: TableModel) -> Intervals:
    """From the errors on test rows and validation rows, in the saved model's features."""
    test = job.test.sample(_MOST_RESIDUALS, job.options.seed)
    validated = training.validated, training.validation_outputs
    parts = [(test, training.model.outputs(test.table, test.index)), validated]
    if saved.trend and len(training.validated) >= _FEW_RESIDUALS:
        # The test rows share the error of one forecast. The trend knows that of many.
        parts = [validated]
    elif len(test) >= (_ENOUGH_RESIDUALS if saved.time else _MOST_RESIDUALS):
        del parts[1]
    return Intervals.learn(
        Blocks.joined([saved.encoder.encode(rows.table, rows.index) for rows, _ in parts]),
        np.concatenate([rows.y for rows, _ in parts]),
        np.concatenate([outputs for _, outputs in parts]),
        saved.objective.log_shift,
        target_limits(np.append(job.train.y, test.y)),
        Targets.joined([rows.targets for rows, _ in parts]).weights,
    )


def _naive(job: Job) -> dict[str, Any] | None:
    """The test scores of the best rule that needs no model, for a table in time."""
    if job.timing is None:
        return None
    description, outputs = best_naive(
        job.objective, job.train, job.test, job.timing.plan.column, job.encoder.columns
    )
    return {"description": description, **job.objective.scores(job.test.targets, outputs)}


def _crossed_columns(model: TableModel) -> dict[str, str]:
    """How many crosses there are, and on which columns most of them lie."""
    if not (crosses := model.predictor.crosses):
        return {}
    encoder = model.encoder
    offsets = np.cumsum([encoder.dense_width, *encoder.sizes])
    by_cross = np.split(encoder.origins[crosses.features(offsets)], crosses.starts[1:-1])
    ((commonest, _),) = Counter(tuple(np.unique(own)) for own in by_cross).most_common(1)
    names = " × ".join(encoder.columns[at] for at in commonest)
    return {"crosses": f"{len(crosses)} with {len(crosses.keys):,} cells, most often {names}"}


def _summary(
    job: Job, training: Training, saved: TableModel, scored: Scored, source: str
) -> dict[str, Any]:
    model, choice, encoder = training.model, saved.choice, saved.encoder
    learned = job.whole if job.whole and saved is not model else job
    some = job.train.sample(_MOST_TRAINING_ROWS, job.options.seed)
    validation = Scored(training.validated.targets, training.validation_outputs)
    notes = [*job.notes, *job.counts.notes, *notes_on_errors(model.objective, scored)]
    if not job.store.in_memory:
        notes.append(
            f"The final fit used {learned.store.count:,} rows. The choices and findings come "
            f"from a random sample of {len((job.whole or job).train):,}."
        )
    return {
        "data": source,
        "task": model.task,
        "task_reason": job.task_reason,
        "target": job.target,
        "classes": None if saved.classes_ is None else saved.classes_.tolist(),
        "positive": saved.positive,
        "loss": model.objective.name,
        "loss_reason": job.loss_reason,
        "weight": model.weight,
        "exposure": model.exposure,
        "rows": job.counts.rows,
        "rows_without_target": job.counts.without_target,
        "model": choice.model,
        "model_description": choice.description,
        "settings": choice.settings | _crossed_columns(saved),
        "candidates": choice.candidates,
        "split": job.split.kind,
        "split_description": job.split.description,
        "numeric": list(encoder.numeric),
        "categorical": list(encoder.categorical),
        "text": list(encoder.text),
        "dropped": {**job.dropped, **encoder.dropped},
        "train_rows": job.store.count,
        "fitted_rows": learned.store.count,
        "train": model.objective.scores(*_scored(model, RowStore.of(some))[:2]),
        **assess(model.objective, model.baseline, model.classes_, scored, validation=validation),
        "naive": _naive(job),
        "time": job.timing.description if job.timing else None,
        "notes": notes,
        "command": job.options.command(source, job.target),
    }
