"""From a job to a table model: train a learner, and later refit it on more rows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from clearfit.evaluation.progress import Progress, no_progress
from clearfit.evaluation.rows import Rows
from clearfit.learners.predictor import Predictor
from clearfit.learners.problem import Trained
from clearfit.learners.registry import LEARNERS, require_suited
from clearfit.learners.time.learn import TimePlan
from clearfit.workflow.job import Job
from clearfit.workflow.table_model import TableModel


class Training(NamedTuple):
    """A model, what its learner gave, and the rows that were validated on, with their outputs."""

    model: TableModel
    trained: Trained
    time_plan: TimePlan | None
    validated: Rows
    validation_outputs: np.ndarray


def train_model(
    job: Job, name: str, progress: Progress = no_progress, quick: bool = False
) -> TableModel:
    """Fit one learner to the job's training rows. The result is tuned but not yet scored."""
    return train(job, name, progress, quick=quick).model


def train(
    job: Job, name: str, progress: Progress, *, quick: bool = False, final: bool = False
) -> Training:
    """A `final` model will be saved as it is, so its learner spends more on it."""
    learner = LEARNERS[name]
    if job.objective.log_link and job.options.loss == "auto" and not learner.log_link:
        job = job.amended(objective=replace(job.objective, name="squared"))
    if learner.reference and job.rule.time:
        job = job.amended(time_plan=TimePlan(job.rule.time))
    require_suited(name, job.objective, job.options.degree, job.store.in_memory)
    problem = replace(job.problem, quick=quick, final=final) if quick or final else job.problem
    trained = learner.train(problem, progress)
    plan = job.timing.plan if job.timing else None
    return Training(
        _table_model(job, trained, trained.predictor),
        trained,
        plan,
        *job.validated(trained.validation),
    )


def refit(job: Job, training: Training, progress: Progress) -> TableModel:
    """The model of the rows that `job` was held out of."""
    assert job.whole is not None
    if job.whole.objective.class_count != job.objective.class_count:
        # The test rows bring a class of their own, which calls for other settings.
        return train(job.whole, job.options.model, progress, final=True).model
    whole = job.whole.amended(objective=job.objective, time_plan=training.time_plan)
    return _table_model(whole, training.trained, training.trained.refit(whole.problem, progress))


def _table_model(job: Job, trained: Trained, predictor: Predictor) -> TableModel:
    exposure = job.train.targets.exposure
    model = TableModel(
        target=job.target,
        classes_=job.classes,
        objective=job.objective,
        schema=job.train.table.schema,
        encoder=job.encoder,
        predictor=predictor,
        choice=trained.choice,
        baseline=job.baseline,
        weight=job.roles.weight,
        exposure=job.roles.exposure,
        mean_exposure=1.0 if exposure is None else float(exposure.mean()),
        time=job.rule.time,
        trend=job.timing.trend if job.timing else None,
    )
    if job.objective.lowest == 0 and not model.log_target:
        # Holding predictions at zero adds to their total, and only a linear fit under the squared
        # or the Poisson loss matches it in the first place.
        true, predicted = job.timed_store.sum(partial(_totals, model))
        model.objective = replace(job.objective, balance=float(true / (predicted or true)))
    return model


def _totals(model: TableModel, rows: Rows) -> np.ndarray:
    both = np.array([rows.y, model.outputs(rows.table, rows.index)])
    return both.sum(axis=1) if rows.targets.weights is None else both @ rows.targets.weights
