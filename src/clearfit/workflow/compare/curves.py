"""Learning and validation curves of a table, on the folds of its comparison."""

import warnings
from typing import Any, NamedTuple

import numpy as np

import clearfit
from clearfit.diagnosis import curves
from clearfit.diagnosis.curves import Point
from clearfit.diagnosis.scoring import LOG_LOSS, RMSE, shown
from clearfit.errors import InputError
from clearfit.evaluation.metrics import row_losses
from clearfit.learners.predictors import TargetScale
from clearfit.workflow.compare.models import CONTENDERS, check_polynomial, table_model, with_degree
from clearfit.workflow.job import Job

_HIGHEST_DEGREE, _MOST_WEIGHTS = 6, 600
# Held fixed while another setting varies. The recipe of `--model mlp` tunes itself, and so
# would hide the very effects that these curves are to show.
_NETWORK = {"hidden_layer_sizes": (64, 64), "max_iter": 30, "learning_rate_init": 0.003}


class CurveTrial(NamedTuple):
    """One point of one curve on one fold. `model` matters to the learning curve alone."""

    parameter: str
    value: float
    fold: int
    model: str

    def run(self, job: Job) -> Point:
        fit, validation = job.folds[self.fold]
        if self.parameter == "rows":
            labels = None if job.classes is None else job.train.y[fit]
            fit = curves.some_rows(fit, int(self.value), labels)
        part, held_out = job.take(fit), job.train.take(validation)
        with warnings.catch_warnings(action="ignore"):
            if self.parameter not in ("rows", "degree"):
                return self._fit_estimator(with_degree(part, 1), held_out)
            try:
                if self.parameter == "rows":
                    model = CONTENDERS[self.model](part)
                else:
                    model = table_model("ridge", part, int(self.value))
            except InputError:
                # So few rows that no column varies, or that no fold can be made of them.
                return Point("", np.nan, np.nan, np.nan)
        guess = CONTENDERS["baseline"](part)
        losses = (
            row_losses(rows.y, contender.outputs(rows)).mean()
            for contender, rows in ((model, part.train), (model, held_out), (guess, held_out))
        )
        metric = RMSE if job.classes is None else LOG_LOSS
        return Point(metric, *(shown(metric, loss) for loss in losses))

    def _fit_estimator(self, job: Job, held_out: Any) -> Point:
        encoder = job.encoder("linear" if self.parameter == "penalty" else "network")
        scale = TargetScale.of(np.append(job.train.y, held_out.y), job.options.log_target)
        sides = ((rows.encode(encoder), scale.forward(rows.y)) for rows in (job.train, held_out))
        estimator = curves.configured(_estimator(job, self.parameter), self.parameter, self.value)
        point = curves.fit_point(estimator, *sides)
        return point._replace(metric=f"{RMSE} of the logarithm") if scale.log else point


def _estimator(job: Job, parameter: str) -> Any:
    if parameter == "penalty":
        return clearfit.Ridge() if job.classes is None else clearfit.LogisticRegression()
    kind = clearfit.MLPRegressor if job.classes is None else clearfit.MLPClassifier
    return kind(**_NETWORK, random_state=job.options.seed)


def model_name(job: Job, parameter: str, best: str) -> str:
    if parameter in ("penalty", "degree"):
        return "ridge" if job.classes is None else "logistic"
    return best if parameter == "rows" else "a plain 64-64 network"


def values_for(job: Job, parameter: str) -> Any:
    if parameter != "degree":
        rows = min(len(fold.fit) for fold in job.folds)
        return curves.usual_values(_estimator(job, parameter), parameter, rows, 0)
    degrees = [1]
    for degree in range(2, _HIGHEST_DEGREE + 1):
        try:
            check_polynomial(job, degree, _MOST_WEIGHTS if degree > 2 else None)
        except InputError:
            break
        degrees.append(degree)
    return np.array(degrees)
