"""The models of a comparison. Each is fitted, and tuned, on one fold's training rows alone."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from clearfit.errors import InputError
from clearfit.evaluation.old_metrics import row_losses
from clearfit.learners.predictors import LinearPredictor, TargetScale
from clearfit.workflow.compare.conjunctions import fit_conjunctions
from clearfit.workflow.job import Job, Rows
from clearfit.workflow.train import train_model

REFERENCES = ("decision-tree", "gradient-boosting")

# Tuning a wider polynomial in every fold would take longer than all the other models together.
_MOST_POLYNOMIAL_WEIGHTS = 5000
_LEAF_SIZES = (2, 8, 32)
_CELLS_FOR_THREADS = 1_000_000


class Contender(NamedTuple):
    """`outputs` gives predictions in the target's units, or one probability per class."""

    outputs: Callable[[Rows], np.ndarray]
    parameters: int


def _baseline(job: Job) -> Contender:
    y = job.train.y
    if job.classes is None:
        return Contender(lambda rows: np.full(len(rows), y.mean()), 1)
    shares = np.bincount(y, minlength=len(job.classes)) / len(y)
    return Contender(lambda rows: np.tile(shares, (len(rows), 1)), len(shares) - 1)


def table_model(model: str, job: Job, degree: int = 1) -> Contender:
    """What `clearfit fit --model` gives."""
    fitted = train_model(with_degree(job, degree), model)
    predictor: Any = fitted.predictor
    if isinstance(predictor, LinearPredictor):
        parameters = predictor.coef_.size + predictor.intercept_.size
        if model in ("lasso", "elastic-net"):
            parameters -= int(np.sum(predictor.coef_ == 0))
    else:
        parameters = sum(net.model_.architecture.parameter_count for net in predictor.networks)
    return Contender(lambda rows: fitted.outputs(rows.table, rows.index), parameters)


def with_degree(job: Job, degree: int) -> Job:
    if degree == job.options.degree:
        return job
    return replace(job, options=replace(job.options, degree=degree))


def linear_weights(job: Job) -> int:
    classes = 0 if job.classes is None else len(job.classes)
    return job.encoder("linear").width * (classes if classes > 2 else 1)


def check_polynomial(job: Job, degree: int, most_weights: int | None = None) -> None:
    """Refuse a degree that adds nothing, or too much."""
    job = with_degree(job, degree)
    if not job.encoder("linear").products:
        raise InputError("no numeric column has powers or products to add.")
    weights = linear_weights(job)
    if weights > (most_weights or _MOST_POLYNOMIAL_WEIGHTS):
        raise InputError(
            f"degree {degree} needs {weights:,} weights, and the limit in a comparison is "
            f"{_MOST_POLYNOMIAL_WEIGHTS:,}."
        )


def _polynomial(job: Job) -> Contender:
    return table_model("ridge", job, max(job.options.degree, 2))


def _on_matrix(
    form: Any, fit: Callable[[Job, np.ndarray, np.ndarray], tuple[Callable, int]], job: Job
) -> Contender:
    """A model of the encoded rows, learned on the same scale of the target as the others."""
    job = with_degree(job, 1)
    encoder, scale = job.encoder(form), TargetScale.of(job.train.y, job.options.log_target)
    outputs, parameters = fit(job, job.train.encode(encoder), scale.forward(job.train.y))
    return Contender(lambda rows: scale.back(outputs(rows.encode(encoder))), parameters)


def _tree(job: Job, X: np.ndarray, y: np.ndarray) -> tuple[Callable, int]:
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    def grow(leaf_size: int, rows: Any) -> tuple[Callable, int]:
        kind = DecisionTreeRegressor if job.classes is None else DecisionTreeClassifier
        tree = kind(min_samples_leaf=leaf_size, random_state=job.options.seed).fit(X[rows], y[rows])
        if job.classes is None:
            return tree.predict, tree.tree_.node_count
        # Each leaf gets one imagined row with the overall class shares. Without it, a single
        # mistake in a pure leaf would have an infinite log loss.
        counts = np.zeros((tree.tree_.node_count, len(job.classes)))
        counts[:, tree.classes_] = tree.tree_.value[:, 0] * tree.tree_.n_node_samples[:, None]
        counts += counts[0] / counts[0].sum()
        shares = counts / counts.sum(axis=1, keepdims=True)
        return lambda new: shares[tree.apply(new)], tree.tree_.node_count

    fit, validation = job.folds[0]

    def validation_loss(leaf_size: int) -> float:
        return row_losses(y[validation], grow(leaf_size, fit)[0](X[validation])).mean()

    return grow(min(_LEAF_SIZES, key=validation_loss), slice(None))


def _boosting(job: Job, X: np.ndarray, y: np.ndarray) -> tuple[Callable, int]:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    classes = job.classes
    kind = HistGradientBoostingRegressor if classes is None else HistGradientBoostingClassifier
    # Its own early stopping splits by class, which fails on a class with one row.
    stops = "auto" if classes is None or 1 not in np.bincount(y) else False
    model = kind(early_stopping=stops, random_state=job.options.seed)
    openmp = ThreadpoolController().select(user_api="openmp")
    # On a small table its threads gain nothing, and on a busy machine they are many times slower.
    threads = 1 if X.size < _CELLS_FOR_THREADS else None
    with openmp.limit(limits=threads):
        model.fit(X, y)

    def outputs(new: np.ndarray) -> np.ndarray:
        with openmp.limit(limits=1):
            if classes is None:
                return model.predict(new)
            return model.predict_proba(new) @ np.eye(len(classes))[model.classes_]

    return outputs, sum(len(tree.nodes) for trees in model._predictors for tree in trees)


CONTENDERS: dict[str, Callable[[Job], Contender]] = {
    "baseline": _baseline,
    **{
        model: partial(table_model, model)
        for model in ("logistic", "ridge", "lasso", "elastic-net", "sgd", "perceptron")
    },
    "polynomial": _polynomial,
    "conjunctions": partial(_on_matrix, "linear", fit_conjunctions),
    "mlp": partial(table_model, "mlp"),
    "decision-tree": partial(_on_matrix, "network", _tree),
    "gradient-boosting": partial(_on_matrix, "network", _boosting),
}


def names_for(task: str) -> list[str]:
    """Logistic regression is the classifier with the ridge penalty."""
    unsuited = ("logistic", "perceptron") if task == "regression" else ("ridge",)
    return [name for name in CONTENDERS if name not in unsuited]
