"""Weighted scores of predictions, each with its standard error.

Every score comes with its influence function: how far each row pulls it, per unit of weight.
Summing the influences of rows that belong together (copies, one group, one stretch of time)
before squaring them gives a standard error that does not count them as independent evidence.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from clearfit.evaluation.targets import Targets

Scores = dict[str, float | None]


class Measure(NamedTuple):
    """A `value` of None is undefined. A share of some rows says how many they are in `trials`."""

    name: str
    value: float | None = None
    influence: np.ndarray | None = None
    trials: int = 0


def mean_of(name: str, targets: Targets, values: np.ndarray | None) -> Measure:
    if values is None:
        return Measure(name)
    mean = targets.mean(values)
    return Measure(name, mean, values - mean)


def share_of(name: str, targets: Targets, hits: np.ndarray, among: np.ndarray) -> Measure:
    """The share of the rows `among` that are `hits`."""
    if not among.any():
        return Measure(name)
    size = targets.mean(among)
    share = targets.mean(hits & among) / size
    return Measure(name, share, among * (hits - share) / size, int(among.sum()))


def of_numbers(targets: Targets, predictions: np.ndarray) -> Iterator[Measure]:
    """RMSE, MAE and R²."""
    y = targets.y
    # In units of the largest value, squares neither overflow nor vanish.
    unit = float(max(np.abs(y).max(), np.abs(predictions).max())) or 1.0
    squared, spread = ((y - predictions) / unit) ** 2, ((y - targets.mean(y)) / unit) ** 2
    mse, variance = targets.mean(squared), targets.mean(spread)
    yield Measure("rmse", unit * mse**0.5, unit * (squared - mse) / (2 * mse**0.5 or 1.0))
    yield mean_of("mae", targets, np.abs(y - predictions))
    if variance == 0 or y.min() == y.max():
        yield Measure("r2")
    else:
        yield Measure("r2", 1 - mse / variance, (spread * (mse / variance) - squared) / variance)


def chosen_classes(probabilities: np.ndarray, positive: int, threshold: float | None) -> np.ndarray:
    """The likeliest class, but with a `threshold` the `positive` one exactly from there up."""
    if threshold is None:
        return probabilities.argmax(axis=1)
    is_positive = np.arange(probabilities.shape[1]) == positive
    best_other = np.where(is_positive, -1, probabilities).argmax(axis=1)
    return np.where(probabilities[:, positive] >= threshold, positive, best_other)


def of_classes(
    targets: Targets, probabilities: np.ndarray, positive: int, threshold: float | None
) -> Iterator[Measure]:
    """Accuracy and AUC; and how well the `positive` class is ranked, and found by a `threshold`."""
    everyone, is_positive = np.ones(len(targets), bool), targets.y == positive
    chosen = chosen_classes(probabilities, positive, threshold)
    yield share_of("accuracy", targets, chosen == targets.y, everyone)
    yield _auc(targets, probabilities)
    if probabilities.shape[1] == 2:
        yield _average_precision(targets, is_positive, probabilities[:, positive])
    if threshold is not None:
        flagged = chosen == positive
        yield share_of("precision", targets, is_positive, flagged)
        yield share_of("recall", targets, flagged, is_positive)
        yield share_of("flagged", targets, flagged, everyone)


def recalls(targets: Targets, chosen: np.ndarray, labels: list[str]) -> Iterator[Measure]:
    """For each class, the share of its rows that were recognised."""
    right = chosen == targets.y
    return (share_of(label, targets, right, targets.y == at) for at, label in enumerate(labels))


def _auc(targets: Targets, probabilities: np.ndarray) -> Measure:
    """The mean over the classes present of the area for that class against the rest."""
    y, class_count = targets.y, probabilities.shape[1]
    candidates = [1] if class_count == 2 else range(class_count)
    present = [index for index in candidates if 0 < np.count_nonzero(y == index) < len(y)]
    if not present:
        return Measure("auc")
    total, influence = 0.0, np.zeros(len(y))
    for index in present:
        area, pull = _area_under_curve(targets, y == index, probabilities[:, index].copy())
        total += area
        influence += pull
    # Rounding in the sums must not take a perfect ranking off exactly 1.
    area = round(total / len(present), 12)
    return Measure("auc", area, influence / len(present), len(y) if area == 1 else 0)


def _area_under_curve(
    targets: Targets, positive: np.ndarray, scores: np.ndarray
) -> tuple[float, np.ndarray]:
    """The chance that a positive row outranks a negative one, with DeLong's influences."""
    # Equal scores rank nothing, and neither does NaN.
    if not scores.min() < scores.max():
        return 0.5, np.zeros(len(scores))
    # In the order of the scores, the passes read memory in turn.
    order = scores.argsort()
    scores, positive, weights = scores[order], positive[order], targets.relative_weights[order]
    level = np.append(0, np.cumsum(scores[1:] != scores[:-1]))

    def share_outranked(rows: np.ndarray) -> np.ndarray:
        tied = np.bincount(level, rows * weights)
        return ((np.cumsum(tied) - tied / 2) / tied.sum())[level]

    wins = np.where(positive, share_outranked(~positive), 1 - share_outranked(positive))
    weight, pull = weights[positive].sum(), np.empty(len(wins))
    area, share = (weights * wins)[positive].sum() / weight, weight / weights.sum()
    pull[order] = (wins - area) / np.where(positive, share, 1 - share)
    return float(area), pull


def _average_precision(targets: Targets, positive: np.ndarray, scores: np.ndarray) -> Measure:
    """The mean, over the positive rows, of the precision at each one's score."""
    if not positive.any():
        return Measure("average_precision")
    level, weights = np.unique(-scores, return_inverse=True)[1], targets.relative_weights
    found, flagged = np.bincount(level, weights * positive), np.bincount(level, weights).cumsum()
    precision = found.cumsum() / flagged
    value = float(found @ precision / found.sum())
    # A row also moves the precision at every positive row that it outranks.
    pull, drag = (np.cumsum((found / flagged * x)[::-1])[::-1][level] for x in (1.0, precision))
    influence = (positive * (precision[level] - value + pull) - drag) / targets.mean(positive)
    return Measure("average_precision", value, influence, int(positive.sum()) if value == 1 else 0)


def standard_errors(
    measures: Iterable[Measure], targets: Targets, clusters: np.ndarray | None = None
) -> Scores:
    """The sandwich standard error of each. Rows with one number in `clusters` are one draw.

    For few draws it is widened by Student's t, so that two of them still hold 19 values in 20.
    """
    from scipy.special import stdtrit

    if clusters is None:
        clusters = np.arange(len(targets))
    draws, weights = np.count_nonzero(np.bincount(clusters)), targets.relative_weights
    errors: Scores = {}
    for name, value, influence, trials in measures:
        if value is None or influence is None or draws < 2:
            errors[name] = None
            continue
        length = np.hypot.reduce(np.bincount(clusters, weights * influence))
        widening = max(stdtrit(draws - 1, 0.975) / 2, 1.0)
        error = float(widening * length / len(targets) * (draws / (draws - 1)) ** 0.5)
        errors[name] = max(error, _share_error(value, trials)) if trials else error
    return errors


def _share_error(share: float, rows: int) -> float:
    """Agresti and Coull's standard error, by which 20 right out of 20 is not certainty."""
    adjusted = (share * rows + 2) / (rows + 4)
    return (adjusted * (1 - adjusted) / (rows + 4)) ** 0.5
