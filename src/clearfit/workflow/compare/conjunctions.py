"""A linear model with conjunctions: features such as "sex is female AND age is above 30"."""

from collections.abc import Callable

import numpy as np

import clearfit
from clearfit.workflow.job import Job

_MOST_CONDITIONS, _MOST_WEIGHTS, _MOST_CONJUNCTIONS, _LEAST_ROWS = 600, 2500, 300, 5
_CS = np.logspace(-3, 2, 6)


def fit_conjunctions(
    job: Job, X: np.ndarray, y: np.ndarray
) -> tuple[Callable[[np.ndarray], np.ndarray], int]:
    """Add the pairs of conditions that best explain what a plain linear model gets wrong.

    Returns the function from encoded rows to outputs, and the number of parameters.
    """
    fit, validation = job.folds[0]
    one_hot = None if job.classes is None else np.eye(len(job.classes))
    # The pairs are chosen without the validation rows, which must still judge the penalty.
    known, targets = X[fit], y[fit] if one_hot is None else one_hot[y[fit]]
    residuals = targets - clearfit.Ridge().fit(known, targets).predict(known)
    columns, thresholds = _conditions(known)
    most = min(_MOST_CONJUNCTIONS, _MOST_WEIGHTS // residuals[0].size, len(fit) // 10 + 1)
    first, second = _best_pairs(known[:, columns] > thresholds, residuals, most)

    def widened(rows: np.ndarray) -> np.ndarray:
        holds = rows[:, columns] > thresholds
        return np.hstack([rows, holds[:, first] & holds[:, second]])

    if one_hot is None:
        model = clearfit.RidgeCV(cv=[(fit, validation)], scoring="neg_mean_squared_error")
    else:
        model = clearfit.LogisticRegressionCV(Cs=_CS, cv=[(fit, validation)], tol=3e-3)
    model.fit(widened(X), y)

    def outputs(rows: np.ndarray) -> np.ndarray:
        if one_hot is None:
            return model.predict(widened(rows))
        return model.predict_proba(widened(rows)) @ one_hot[model.classes_]

    return outputs, model.coef_.size + np.size(model.intercept_)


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
