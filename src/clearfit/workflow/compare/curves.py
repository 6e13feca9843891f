"""Learning and validation curves of a table, on the folds of its comparison."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

import clearfit
from clearfit.diagnosis import curves
from clearfit.diagnosis.adapter import Adapted
from clearfit.diagnosis.comparison import Curve
from clearfit.diagnosis.curves import Point, Setting
from clearfit.errors import DivergenceError, InputError
from clearfit.evaluation.progress import Progress
from clearfit.evaluation.rows import Rows
from clearfit.workflow.compare.models import check_polynomial, fit_contender, with_degree, yardstick
from clearfit.workflow.job import Job
from clearfit.workflow.train import train_model

_HIGHEST_DEGREE, _MOST_WEIGHTS = 6, 600
# Held fixed while another setting varies. The recipe of `--model mlp` tunes itself, and so
# would hide the very effects that these curves are to show.
_NETWORK = {"hidden_layer_sizes": (64, 64), "max_iter": 30, "learning_rate_init": 0.003}

Outputs = Callable[[Rows], np.ndarray]


class CurveTrial(NamedTuple):
    """One point of one curve on one fold. `model` matters to the learning curve alone."""

    setting: Setting
    model: str

    def run(self, job: Job) -> Point:
        parameter, value, fold = self.setting
        fit, validation = job.folds[fold]
        if parameter == "rows":
            labels = job.train.y[fit] if job.objective.classifies else None
            fit = curves.some_rows(fit, int(value), labels)
        # On a few rows, a column that the table's encoder drops as an id might pass for a feature.
        part = replace(job.take(fit), columns=job.encoder.columns)
        try:
            with warnings.catch_warnings(action="ignore"):
                outputs = self._fit(part)
        except DivergenceError:
            return Point()
        except InputError:
            if parameter != "rows":
                raise
            # So few rows that no column varies, or no fold can be made of them, teach only a guess.
            return _point(
                job,
                part.train,
                validation,
                lambda rows: job.objective.guesses(part.baseline, rows.targets),
            )
        return _point(job, part.train, validation, outputs)

    def _fit(self, job: Job) -> Outputs:
        parameter, value, _ = self.setting
        if parameter == "rows":
            model = fit_contender(job, self.model)
        elif parameter == "degree":
            model = train_model(with_degree(job, int(value)), "ridge")
        else:
            return _fit_estimator(with_degree(job, 1), parameter, value)
        return lambda rows: model.outputs(rows.table, rows.index)


def _point(job: Job, fitted: Rows, validation: np.ndarray, outputs: Outputs) -> Point:
    sides = [(rows.targets, outputs(rows)) for rows in (fitted, job.train.take(validation))]
    return Point.of(yardstick(job), *sides)


def _fit_estimator(job: Job, parameter: str, value: float) -> Outputs:
    objective, learned = job.objective, job.objective.to_learn(job.train.targets)
    estimator = curves.configured(_estimator(job, parameter), parameter, value)
    blocks = job.encoder.encode(job.train.table, job.train.index)
    weights = {} if learned.weights is None else {"sample_weight": learned.relative_weights}
    if not curves.fitted(estimator, blocks.matrix(), learned.y, **weights):
        raise DivergenceError

    def outputs(rows: Rows) -> np.ndarray:
        values = Adapted(estimator).outputs(job.encoder.encode(rows.table, rows.index).matrix())
        if objective.classifies:
            return values @ np.eye(objective.class_count)[estimator.classes_]
        with np.errstate(divide="ignore"):
            scores = np.log(values) if objective.log_link else values
        return objective.outputs(scores[:, None], rows.targets.exposure, rows.targets.offset)

    return outputs


def _estimator(job: Job, parameter: str) -> BaseEstimator:
    objective, seed = job.objective, job.options.seed
    if parameter != "penalty":
        if objective.classifies:
            return clearfit.MLPClassifier(random_state=seed).set_params(**_NETWORK)
        loss = "poisson" if objective.log_link else "squared_error"
        return clearfit.MLPRegressor(loss=loss, random_state=seed).set_params(**_NETWORK)
    if objective.log_link:
        return clearfit.TweedieRegressor(power=objective.power, link="log")
    return clearfit.LogisticRegression() if objective.classifies else clearfit.Ridge()


def table_curve(
    job: Job,
    parameter: str,
    best: str,
    runner: Callable[[Job, Sequence[CurveTrial]], Iterable[Point]],
    progress: Progress,
) -> Curve:
    """The learning curve is that of the model named `best`."""
    if parameter in ("penalty", "degree"):
        name = "logistic" if job.objective.classifies else "ridge"
    else:
        name = best if parameter == "rows" else "a plain 64-64 network"

    def run(settings: list[Setting]) -> Iterable[Point]:
        return runner(job, [CurveTrial(setting, best) for setting in settings])

    return curves.trace_curve(
        parameter, name, _values(job, parameter), len(job.folds), run, progress
    )


def _values(job: Job, parameter: str) -> np.ndarray:
    if parameter != "degree":
        rows = min(len(fold.fit) for fold in job.folds)
        return curves.usual_values(_estimator(job, parameter), parameter, rows, 0)
    degrees = [1]
    for degree in range(2, _HIGHEST_DEGREE + 1):
        try:
            check_polynomial(job, degree, *([_MOST_WEIGHTS] if degree > 2 else []))
        except InputError:
            break
        degrees.append(degree)
    return np.array(degrees)
