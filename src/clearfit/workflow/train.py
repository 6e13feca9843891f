"""From a job to a table model: tune, choose between the linear model and the network, and fit."""

from typing import Any, NamedTuple

import numpy as np

from clearfit.evaluation.old_metrics import row_losses
from clearfit.learners.linear.tuning import rival_of_the_network, tune_linear
from clearfit.learners.predictors import TargetScale, Trained
from clearfit.workflow.job import Job, Progress, no_progress, part_of
from clearfit.workflow.table_model import TableModel

_CLOSE = 1.1


class Training(NamedTuple):
    """A model, the estimator behind it, and its out-of-fold outputs beside their targets.

    Where the network won, `runner_up` is the linear model that it beat.
    """

    model: TableModel
    estimator: Any
    validation_y: np.ndarray
    validation_outputs: np.ndarray
    runner_up: TableModel | None = None


def train_model(job: Job, model: str, progress: Progress = no_progress) -> TableModel:
    """Fit one `--model` to the job's training rows. The result is tuned but not yet scored."""
    return train(job, model, progress).model


def train(job: Job, model: str, progress: Progress) -> Training:
    scale = TargetScale.of(job.train.y, job.options.log_target)
    y = scale.forward(job.train.y)
    runner_up = None
    if model == "auto":
        trained, runner_up = _better_of_two(job, y, progress)
    elif model == "mlp":
        trained = _network(job, y, progress)
    else:
        tuned = tune_linear(job, y, model, part_of(progress, 0.0, 0.8))
        progress("Fitting on all the training rows", 0.8)
        trained = tuned.fit(job, y)
    if job.whole and trained.choice.model == "mlp":
        job.whole.train_further(
            trained, job.encoder("network"), job.options.seed, part_of(progress, 0.95, 1.0)
        )
    return Training(
        _table_model(job, scale, trained),
        trained.estimator,
        *_validated(job, y, trained.validation),
        runner_up and _table_model(job, scale, runner_up),
    )


def _table_model(job: Job, scale: TargetScale, trained: Trained) -> TableModel:
    return TableModel(
        target=job.target,
        task=job.task,
        classes_=job.classes,
        schema=job.train.table.schema,
        encoder=job.encoder("network" if trained.choice.model == "mlp" else "linear"),
        predictor=trained.predictor,
        scale=scale,
        choice=trained.choice,
        baseline=job.baseline,
    )


def _network(job: Job, y: np.ndarray, progress: Progress) -> Trained:
    from clearfit.learners.ensemble.recipe import train_network

    X = job.train.encode(job.encoder("network"), np.float32)
    class_count = 0 if job.classes is None else len(job.classes)
    trained = train_network(X, y, class_count, job.folds, job.options.seed, progress)
    loss = float(row_losses(*_validated(job, y, trained.validation)).mean())
    trained.choice.candidates.setdefault(trained.choice.description, loss)
    return trained


def _validated(job: Job, y: np.ndarray, outputs: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The targets of the folds that `outputs` cover, and those outputs."""
    positions = np.concatenate([fold.validation for fold in job.folds[: len(outputs)]])
    return y[positions], np.concatenate(outputs)


def _losses_on_shared_rows(job: Job, y: np.ndarray, *models: Any) -> list[np.ndarray]:
    shared = min(len(model.validation) for model in models)
    return [row_losses(*_validated(job, y, model.validation[:shared])) for model in models]


def _better_of_two(job: Job, y: np.ndarray, progress: Progress) -> tuple[Trained, Trained | None]:
    """The network, if it beats the linear model on the same rows by more than noise would."""
    linear = tune_linear(job, y, rival_of_the_network(job), part_of(progress, 0.0, 0.2))
    network = _network(job, y, part_of(progress, 0.2, 0.95))
    linear_losses, network_losses = _losses_on_shared_rows(job, y, linear, network)
    if linear.is_sampled and 1 < linear_losses.mean() / network_losses.mean() < _CLOSE:
        # The network has seen more rows, which may be all of its lead.
        linear = linear.validated_in_full(job, y)
        linear_losses, network_losses = _losses_on_shared_rows(job, y, linear, network)
    gain = linear_losses - network_losses
    wins = gain.mean() > gain.std() / len(gain) ** 0.5
    candidates = {
        linear.choice.description: float(linear_losses.mean()),
        network.choice.description: float(network_losses.mean()),
    }
    linear.choice.candidates = network.choice.candidates = candidates
    return (network, linear.fit(job, y)) if wins else (linear.fit(job, y), None)
