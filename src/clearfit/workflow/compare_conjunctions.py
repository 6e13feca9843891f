"""A linear model with conjunctions: features such as "sex is female AND age is above 30"."""

from collections.abc import Callable

import numpy as np

from clearfit.workflow.families import Family, families_for
from clearfit.workflow.job import Job
from clearfit.workflow.predictors import LinearPredictor
from clearfit.workflow.samples import Sample
from clearfit.workflow.scores import row_losses

_MOST_CONDITIONS, _MOST_WEIGHTS, _MOST_CONJUNCTIONS, _LEAST_ROWS = 600, 2500, 300, 5


def fit_conjunctions(
    job: Job, X: np.ndarray, y: np.ndarray
) -> tuple[Callable[[np.ndarray], np.ndarray], int]:
    """Add the pairs of conditions that best explain what a plain linear model gets wrong.

    Returns the function from encoded rows to outputs, and the number of parameters.
    """
    class_count = 0 if job.classes is None else len(job.classes)
    family = families_for("ridge", len(y), class_count, job.options.seed)["ridge"]
    fit, validation = job.folds[0]
    plain = _tune(family, X, y, fit, validation)[1]
    # Chosen without the validation rows, which must still be fit to choose the penalty.
    known = X[fit]
    residuals = (np.eye(class_count)[y[fit]] if class_count else y[fit]) - plain.outputs(known)
    columns, thresholds = _conditions(known)
    most = min(_MOST_CONJUNCTIONS, _MOST_WEIGHTS // max(class_count, 1), len(fit) // 10 + 1)
    first, second = _best_pairs(known[:, columns] > thresholds, residuals, most)

    def widened(rows: np.ndarray) -> np.ndarray:
        holds = rows[:, columns] > thresholds
        return np.hstack([rows, holds[:, first] & holds[:, second]])

    wide = widened(X)
    penalty, sample = _tune(family, wide, y, fit, validation)[0], Sample(wide, y, len(y))
    model = family.predictor(family.fit(penalty, sample), sample)
    return lambda rows: model.outputs(widened(rows)), model.coef_.size + model.intercept_.size


def _tune(
    family: Family, X: np.ndarray, y: np.ndarray, fit: np.ndarray, validation: np.ndarray
) -> tuple[float, LinearPredictor]:
    """The penalty that is best on one fold, and its fit."""
    sample, held_out = Sample(X[fit], y[fit], len(fit)), X[validation]
    penalties = family.penalties(sample)
    models, losses = [], []
    for model in family.path(sample, penalties):
        models.append(model)
        losses.append(row_losses(y[validation], model.outputs(held_out)).mean())
        best = int(np.argmin(losses))
        if len(losses) - best > family.patience:
            break
    return float(penalties[best]), models[best]


def _conditions(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each condition's column and threshold: a level is set, or a number is above a quartile."""
    quartiles = np.quantile(X, [0.25, 0.5, 0.75], axis=0, method="lower")
    # A level that most rows have would otherwise have all its quartiles at the top.
    quartiles = np.where(quartiles < X.max(axis=0), quartiles, X.min(axis=0))
    columns, thresholds = np.unique(
        [np.indices(quartiles.shape)[1].ravel(), quartiles.ravel()], axis=1
    )
    columns = columns.astype(int)
    share = np.mean(X[:2000, columns] > thresholds, axis=0)
    even = np.argsort(np.abs(share - 0.5), kind="stable")[:_MOST_CONDITIONS]
    return columns[even], thresholds[even]


def _best_pairs(
    holds: np.ndarray, residuals: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs whose rows have the most residual between them. A condition may pair with itself."""
    holds = holds.astype(np.float32)
    residuals = residuals.reshape(len(holds), -1)
    residuals = (residuals / (np.abs(residuals).max() or 1.0)).astype(np.float32)
    rows = holds.T @ holds
    gain = sum(((holds.T * residual) @ holds) ** 2 for residual in residuals.T)
    gain = np.triu(gain / (rows * (1 - rows / len(holds)) + 1) * (rows >= _LEAST_ROWS))
    first, second = np.unravel_index(np.argsort(-gain, axis=None)[:most], gain.shape)
    useful = gain[first, second] > 0
    return first[useful], second[useful]
