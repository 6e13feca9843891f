"""The error of each row, for a model and for the baseline, and how far a mean of them can stray."""

from dataclasses import dataclass
from typing import Any

import numpy as np

RMSE, LOG_LOSS, ERROR_RATE = "RMSE", "log loss", "error rate"

# One confident mistake costs at most 14, so that it cannot outweigh hundreds of rows.
_LEAST_PROBABILITY = 1e-6
# Far beyond any real error, yet its square is finite.
_LARGEST_LOSS = 1e150


def predictions(model: Any, X: Any) -> tuple[str, np.ndarray]:
    """The metric that suits a model, and its (rows, targets) values or (rows, classes) chances."""
    if not hasattr(model, "classes_"):
        values = np.asarray(model.predict(X), dtype=float)
        return RMSE, values.reshape(len(values), -1)
    if hasattr(model, "predict_proba"):
        return LOG_LOSS, np.asarray(model.predict_proba(X), dtype=float)
    return ERROR_RATE, (model.predict(X)[:, None] == np.asarray(model.classes_)).astype(float)


def row_losses(metric: str, predicted: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each row's loss. Class targets are one-hot rows, all zero for a class that is unknown."""
    if metric == RMSE:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.fmin(np.mean((predicted - targets) ** 2, axis=1), _LARGEST_LOSS)
    if metric == LOG_LOSS:
        return -np.log(np.fmax(np.sum(predicted * targets, axis=1), _LEAST_PROBABILITY))
    return 1.0 - targets[np.arange(len(targets)), predicted.argmax(axis=1)]


def shown(metric: str, mean_loss: float) -> float:
    """A mean loss in the units in which it is reported."""
    return float(np.sqrt(mean_loss) if metric == RMSE else mean_loss)


def standard_errors_above(losses: np.ndarray, others: np.ndarray, *, paired: bool) -> float:
    """By how many standard errors the mean of `losses` exceeds that of `others`.

    A few huge losses widen the standard error as much as they raise the mean, and would hide
    a difference that is plain. So the losses are also compared with their top tenth cut level.
    """
    if min(len(losses), len(others)) < 2:
        return 0.0
    cap = np.quantile(np.concatenate([losses, others]), 0.9)
    scores = []
    for a, b in (losses, others), (np.minimum(losses, cap), np.minimum(others, cap)):
        noise = np.sqrt(np.var(a - b, ddof=1) / len(a)) if paired else noise_between(a, b)
        scores.append((a.mean() - b.mean()) / noise if noise else 0.0)
    return float(max(scores))


def noise_between(a: np.ndarray, b: np.ndarray) -> float:
    """The standard error of the difference between the means of two independent samples."""
    return float(np.sqrt(sum(np.var(side) / max(len(side) - 1, 1) for side in (a, b))))


@dataclass(frozen=True)
class Sample:
    """Some rows, with all that the checks need to know about them."""

    X: Any  # float64: an array, or sparse CSR
    targets: np.ndarray  # (rows, targets), or one-hot (rows, classes)
    predicted: np.ndarray
    weight: np.ndarray  # from the model's class weights; the mean is 1
    loss: np.ndarray  # of the model, times the weight
    baseline: np.ndarray  # the same for the training mean or class shares

    def __len__(self) -> int:
        return len(self.targets)
