"""`clearfit.compare`: every model on the same folds of a table, and which differences matter."""

import copy
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from numbers import Integral
from operator import attrgetter
from typing import Any, NamedTuple, Unpack

import numpy as np

from clearfit.cluster.connection import connected
from clearfit.diagnosis.comparison import Comparison
from clearfit.diagnosis.curves import LABELS, check_parameter
from clearfit.errors import DivergenceError, InputError
from clearfit.evaluation.progress import Progress, no_progress, part_of
from clearfit.evaluation.rows import sample_positions
from clearfit.evaluation.splits import FOLDS
from clearfit.evaluation.tasks import side_by_side
from clearfit.workflow.compare.curves import CurveTrial, table_curve
from clearfit.workflow.compare.models import (
    ON_REQUEST,
    check_polynomial,
    fit_contender,
    names_for,
    options_for,
    yardstick,
)
from clearfit.workflow.compare.ranking import Outcome, conclusions, ranked
from clearfit.workflow.job import Job
from clearfit.workflow.loss_choice import with_best_loss
from clearfit.workflow.opening import open_job
from clearfit.workflow.options import Options, Source, TableKeywords

# By default a comparison takes as many rows as keep rows × weights of a linear model within this.
_WORK, _FEWEST_ROWS, _MOST_ROWS = 30_000_000, 4000, 50_000
# Boosting and stochastic descent fit a model for each class, so rows × classes and folds × classes
# are bounded too.
_MOST_SCORES, _MOST_CLASS_FOLDS = 250_000, 100


class Trial(NamedTuple):
    model: str
    fold: int

    def run(self, job: Job) -> Outcome | str:
        """The outcome, or the reason why the model cannot be fitted to this fold."""
        fit, validation = job.folds[self.fold]
        held_out = job.train.take(validation)
        try:
            with warnings.catch_warnings(action="ignore"):
                start = time.perf_counter()
                model = fit_contender(job.take(fit), self.model)
                seconds = time.perf_counter() - start
        except (InputError, DivergenceError) as error:
            return str(error)
        outputs, targets = model.outputs(held_out.table, held_out.index), held_out.targets
        accuracy = None if outputs.ndim == 1 else targets.mean(outputs.argmax(axis=1) == targets.y)
        losses = yardstick(job).row_losses(targets.y, outputs) * targets.relative_weights
        return Outcome(losses, accuracy, seconds, model.predictor.size)


# Gives `trial.run(job)` for each trial, in order.
Runner = Callable[[Job, Sequence[Trial] | Sequence[CurveTrial]], Iterable[Any]]


def _run_here(job: Job, trials: Sequence[Trial] | Sequence[CurveTrial]) -> Iterable[Any]:
    """A model's folds go side by side, unless it has tasks enough for the cores itself."""
    every: list[Trial | CurveTrial] = [*trials]
    for model, group in groupby(every, attrgetter("model")):
        tasks = [partial(trial.run, job) for trial in group]
        if model in ("auto", "mlp"):
            yield from (task() for task in tasks)
            continue
        for start in range(0, len(tasks), FOLDS):
            # The filters belong to the process, and threads may put back each other's.
            with warnings.catch_warnings(action="ignore"):
                results = side_by_side(tasks[start : start + FOLDS])
            yield from results


def _run_on_cluster(
    client: Any, job: Job, trials: Sequence[Trial] | Sequence[CurveTrial]
) -> Iterable[Any]:
    # Not scattered: Dask can make a task's result again after losing a worker, but not such data.
    shared = client.submit(partial(copy.copy, job), pure=False)
    futures = [client.submit(trial.run, shared, pure=False) for trial in trials]
    return (future.result() for future in futures)


def compare(
    data: Source,
    target: str,
    *,
    models: Sequence[str] | str | None = None,
    curves: Sequence[str] | str | None = None,
    max_rows: int | None = None,
    progress: Progress = no_progress,
    **options: Unpack[TableKeywords],
) -> Comparison:
    """Score the baseline, the linear models, the network and two kinds of trees on the same folds.

    `data`, `target` and the options are those of `clearfit.fit`. `models` names the ones to
    compare with the baseline. `curves` names any of "rows" (the learning curve), "penalty",
    "degree", "learning_rate", "batch_size" and "epochs", or is "all". A table with more than
    `max_rows` rows is sampled; the default is 50,000, and less for a wide table or many classes.
    """
    for name in options.keys() & {"model", "test", "test_size", "refit"}:
        hint = "Pass models=[...]." if name == "model" else "Every row is tested on, in its fold."
        raise TypeError(f"compare takes no {name!r}. {hint}")
    if max_rows is not None and not (isinstance(max_rows, Integral) and max_rows >= 20):
        raise InputError(f"--max-rows must be a whole number, 20 or more; got {max_rows!r}.")
    parameters = _curve_names(curves)
    progress("Reading the table", 0.0)
    checked = Options.from_keywords(**options)
    with connected(checked.scheduler) as client:
        with open_job(data, str(target), checked, hold_out=False) as job:
            job = with_best_loss(_within_budget(job, max_rows))
        runner = _run_here if client is None else partial(_run_on_cluster, client)
        return _compare(job, data, models, parameters, runner, progress)


def _compare(
    job: Job,
    data: Source,
    models: Sequence[str] | str | None,
    parameters: list[str],
    runner: Runner,
    progress: Progress,
) -> Comparison:
    names, skipped = _model_names(job, models)
    share = 1 / (1 + len(parameters))
    outcomes = _run_models(job, names, skipped, runner, part_of(progress, 0.0, share))
    scores = [
        score
        if score.reference or score.name == "baseline"
        else replace(score, command=options_for(score.name, job.options).command(data, job.target))
        for score in ranked(yardstick(job), outcomes)
    ]
    best = next((s.name for s in scores if not s.reference and s.name != "baseline"), "baseline")
    drawn = {
        parameter: table_curve(
            job, parameter, best, runner, part_of(progress, share * i, share * i + share)
        )
        for i, parameter in enumerate(parameters, start=1)
    }
    return Comparison(
        job.objective.task,
        job.target,
        yardstick(job).error_name,
        scores,
        [*conclusions(scores), *job.notes, *job.counts.notes],
        len(job.train),
        job.split.kind,
        skipped,
        drawn,
    )


def _listed(names: Sequence[str] | str) -> list[str]:
    """Names as users type them: in any case, and perhaps several with commas between."""
    words = ",".join([names] if isinstance(names, str) else names).lower().split(",")
    return list(dict.fromkeys(word.strip() for word in words if word.strip()))


def _curve_names(curves: Sequence[str] | str | None) -> list[str]:
    names = _listed("all" if curves is True else curves or ())
    names = list(LABELS) if "all" in names else [name.replace("-", "_") for name in names]
    for name in names:
        check_parameter(name)
    return names


def _within_budget(job: Job, most: int | None) -> Job:
    """The job on a sample of many rows, and for many classes on fewer folds."""
    scores, rows = job.objective.score_count, job.store.count
    if most is None:
        affordable = min(_WORK // (job.encoder.width * scores), _MOST_SCORES // scores)
        most = int(np.clip(round(affordable, -3), _FEWEST_ROWS, _MOST_ROWS))
    if rows > (most := min(most, len(job.train))):
        note = f"Compared on {most:,} of the {rows:,} rows; --max-rows changes that."
        job = job.take(sample_positions(len(job.train), most, job.options.seed))
        job = replace(job, notes=[*job.notes, note])
    if (folds := max(2, _MOST_CLASS_FOLDS // scores)) < FOLDS:
        note = f"For {scores} classes, models get fewer folds, and rougher tuning than in a fit."
        job = replace(job, most_folds=folds, notes=[*job.notes, note])
    return job


def _model_names(job: Job, models: Sequence[str] | str | None) -> tuple[list[str], dict[str, str]]:
    """The models to run, and the reasons for those that cannot be."""
    known = names_for(job.objective)
    names = [name.replace("_", "-") for name in _listed(models)] if models else []
    names = names or [name for name in known if name not in ON_REQUEST]
    for name in set(names) - set(known):
        usual = ", ".join(sorted(known, key=ON_REQUEST.__contains__))
        raise InputError(f"For {job.objective.task}, the models are {usual}; got {name!r}.")
    skipped = {}
    if "polynomial" in names:
        try:
            check_polynomial(job, max(job.options.degree, 2))
        except InputError as error:
            skipped["polynomial"] = str(error)
    return [name for name in known if name in ("baseline", *names) and name not in skipped], skipped


def _run_models(
    job: Job, names: list[str], skipped: dict[str, str], runner: Runner, progress: Progress
) -> dict[str, list[Outcome]]:
    trials = [Trial(name, fold) for name in names for fold in range(len(job.folds))]
    outcomes: dict[str, list[Outcome]] = {name: [] for name in names}
    results = iter(runner(job, trials))
    for done, trial in enumerate(trials):
        progress(f"Fitting {trial.model}, fold {trial.fold + 1}", done / len(trials))
        result = next(results)
        if isinstance(result, str):
            skipped[trial.model] = result
        else:
            outcomes[trial.model].append(result)
    return {name: folds for name, folds in outcomes.items() if name not in skipped}
