"""The models of a comparison. Each is fitted, and tuned, on one fold's training rows alone."""

from dataclasses import replace

from clearfit.errors import InputError
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.splits import FOLDS
from clearfit.learners.registry import LEARNERS
from clearfit.workflow.job import Job
from clearfit.workflow.options import Options
from clearfit.workflow.table_model import TableModel
from clearfit.workflow.train import train_model

# These two are made of the others, so they are compared only on request.
ON_REQUEST = ("auto", "linear")

# Tuning a wider polynomial in every fold would take longer than all the other models together.
_MOST_POLYNOMIAL_WEIGHTS = 5000


def names_for(objective: Objective) -> list[str]:
    """Logistic regression is the classifier with the ridge penalty."""
    names = ["baseline", *(name for name in LEARNERS if name != "baseline"), "polynomial"]
    if objective.classifies:
        return [name for name in names if name != "ridge"]
    return [name for name in names if name == "polynomial" or LEARNERS[name].numbers]


def is_reference(name: str) -> bool:
    return name not in ("polynomial", "baseline") and LEARNERS[name].reference


def options_for(name: str, options: Options) -> Options:
    """The options under which `clearfit fit` gives this model."""
    if name == "polynomial":
        return replace(options, model="ridge", degree=max(options.degree, 2))
    return replace(options, model="auto" if LEARNERS[name].reference else name, degree=1)


def fit_contender(job: Job, name: str) -> TableModel:
    options = options_for(name, job.options)
    learner = "ridge" if name == "polynomial" else name
    # One fold is enough to choose a penalty by, but a quick network is a worse model.
    quick = job.most_folds < FOLDS and name not in ("auto", "mlp")
    return train_model(with_degree(job, options.degree), learner, quick=quick)


def yardstick(job: Job) -> Objective:
    """What judges the models: a deviance only where the user named a loss or an exposure."""
    is_asked = job.options.loss != "auto" or job.options.exposure or job.objective.classifies
    return job.objective.plain if is_asked else Objective()


def with_degree(job: Job, degree: int) -> Job:
    if degree == job.options.degree:
        return job
    return replace(job, options=replace(job.options, degree=degree))


def check_polynomial(job: Job, degree: int, most_weights: int = _MOST_POLYNOMIAL_WEIGHTS) -> None:
    """Refuse a degree that adds nothing, or too much."""
    width = with_degree(job, degree).encoder.dense_width
    if width == with_degree(job, 1).encoder.dense_width:
        raise InputError("no numeric column has powers or products to add.")
    if (weights := width * job.objective.score_count) > most_weights:
        raise InputError(
            f"degree {degree} needs {weights:,} weights, and the limit in a comparison is "
            f"{most_weights:,}."
        )
