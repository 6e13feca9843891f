"""Scores of predictions, each with its standard error.

Targets are numbers or class indices, and outputs are predicted numbers or a matrix of class
probabilities. The index -1 marks a class that the model has never seen.

Every score comes with its influence: how far each row pulls it. Summing the influences of rows
that belong together (copies, one group, one stretch of time) before squaring them gives a
standard error that does not count those rows as independent evidence.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np

Task = Literal["regression", "classification"]
Scores = dict[str, float | None]
_Measure = tuple[str, float | None, np.ndarray | None]

_SMALLEST_PROBABILITY = np.finfo(np.float64).eps


def row_losses(y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Each row's squared error, or its log loss where the outputs are probabilities."""
    if outputs.ndim == 1:
        return (y - outputs) ** 2
    of_true_class = np.where(y >= 0, outputs[np.arange(len(y)), y], 0.0).astype(np.float64)
    return -np.log(np.maximum(of_true_class, _SMALLEST_PROBABILITY))


def _mean(name: str, values: np.ndarray) -> _Measure:
    mean = values.mean()
    return name, float(mean), values - mean


def _regression(y: np.ndarray, predictions: np.ndarray) -> Iterator[_Measure]:
    # In units of the largest value, squares neither overflow nor vanish.
    unit = float(max(np.abs(y).max(), np.abs(predictions).max())) or 1.0
    squared, spread = ((y - predictions) / unit) ** 2, ((y - y.mean()) / unit) ** 2
    mse, variance = float(squared.mean()), float(spread.mean())
    yield "rmse", unit * mse**0.5, unit * (squared - mse) / (2 * mse**0.5 or 1.0)
    yield _mean("mae", np.abs(y - predictions))
    if variance == 0 or y.min() == y.max():
        yield "r2", None, None
    else:
        yield "r2", 1 - mse / variance, (spread * (mse / variance) - squared) / variance


def _area_under_curve(positive: np.ndarray, scores: np.ndarray) -> tuple[float, np.ndarray]:
    """The chance that a positive row outranks a negative one, with DeLong's influences."""
    _, level = np.unique(scores, return_inverse=True)

    def share_outranked(rows: np.ndarray) -> np.ndarray:
        tied = np.bincount(level, weights=rows) / rows.sum()
        return (np.cumsum(tied) - tied / 2)[level]

    wins = np.where(positive, share_outranked(~positive), 1 - share_outranked(positive))
    area, share = float(wins[positive].mean()), positive.mean()
    return area, (wins - area) / np.where(positive, share, 1 - share)


def _auc(y: np.ndarray, probabilities: np.ndarray) -> _Measure:
    """The mean over the classes present of the area for that class against the rest."""
    class_count = probabilities.shape[1]
    candidates = [1] if class_count == 2 else range(class_count)
    present = [index for index in candidates if 0 < np.count_nonzero(y == index) < len(y)]
    if not present:
        return "auc", None, None
    total, influence = 0.0, np.zeros(len(y))
    for index in present:
        area, pull = _area_under_curve(y == index, probabilities[:, index])
        total += area
        influence += pull
    # Rounding in the sums must not take a perfect ranking off exactly 1.
    return "auc", round(total / len(present), 12), influence / len(present)


def _classification(y: np.ndarray, probabilities: np.ndarray) -> Iterator[_Measure]:
    yield _mean("log_loss", row_losses(y, probabilities))
    yield _mean("accuracy", (probabilities.argmax(axis=1) == y).astype(np.float64))
    yield _auc(y, probabilities)


_MEASURES = {"regression": _regression, "classification": _classification}


def score(task: Task, y: np.ndarray, outputs: np.ndarray) -> Scores:
    """`rmse`, `mae` and `r2`, or `log_loss`, `accuracy` and `auc`. None marks an undefined one."""
    return {name: value for name, value, _ in _MEASURES[task](y, outputs)}


def standard_errors(
    task: Task, y: np.ndarray, outputs: np.ndarray, clusters: np.ndarray | None = None
) -> Scores:
    """The standard error of each score. Rows with one number in `clusters` count as one draw."""
    if clusters is None:
        clusters = np.arange(len(y))
    draws = np.count_nonzero(np.bincount(clusters))
    errors: Scores = {}
    for name, value, influence in _MEASURES[task](y, outputs):
        if value is None or influence is None or draws < 2:
            errors[name] = None
            continue
        length = np.hypot.reduce(np.bincount(clusters, weights=influence))
        error = float(length / len(y) * (draws / (draws - 1)) ** 0.5)
        if name == "accuracy" or (name == "auc" and value == 1):
            error = max(error, share_error(value, len(y)))
        errors[name] = error
    return errors


def share_error(share: float, rows: int) -> float:
    """Agresti and Coull's standard error, by which 20 right out of 20 is not certainty."""
    adjusted = (share * rows + 2) / (rows + 4)
    return (adjusted * (1 - adjusted) / (rows + 4)) ** 0.5


def recalls(y: np.ndarray, probabilities: np.ndarray) -> list[tuple[float | None, int]]:
    """For each class, the share of its rows that were recognised, and how many rows it has."""
    class_count = probabilities.shape[1]
    rows = np.bincount(y[y >= 0], minlength=class_count).tolist()
    found = np.bincount(y[probabilities.argmax(axis=1) == y], minlength=class_count).tolist()
    return [(hits / n if n else None, n) for hits, n in zip(found, rows, strict=True)]
