"""Predictions, weights and histories, reduced to records of a bounded size."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from clearfit.evaluation.metrics import share_of
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.targets import Targets
from clearfit.report.records import (
    Calibration,
    Coefficients,
    Confusion,
    Losses,
    Residuals,
    Thresholds,
)

_CELLS_A_SIDE = 56
_MOST_CLASSES = 40
_MOST_STEPS = 400
_MOST_COEFFICIENTS = 1000
_MOST_PATHS = 25
_THRESHOLDS = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.05, *np.arange(1, 10) / 10])


def summarise_residuals(actual: np.ndarray, predicted: np.ndarray) -> Residuals:
    residuals = actual - predicted
    edges = _edges(np.array([actual, predicted]), _CELLS_A_SIDE)
    cells = np.histogram2d(predicted, actual, [edges, edges])[0]
    across, up = np.nonzero(cells)
    centres = (edges[:-1] + edges[1:]) / 2

    # The outermost bars take the far tails, so that one outlier does not flatten the rest.
    inner = np.clip(residuals, *np.quantile(residuals, [0.002, 0.998]))
    counts, bar_edges = np.histogram(inner, _edges(inner, int(np.clip(np.sqrt(len(inner)), 5, 40))))

    groups = np.array_split(np.argsort(predicted), int(np.clip(np.sqrt(len(actual)) / 2.2, 1, 16)))
    typical, large = np.quantile(np.abs(residuals), [0.5, 0.9]).tolist()
    return Residuals(
        predicted=centres[across],
        actual=centres[up],
        counts=cells[across, up],
        edges=bar_edges,
        shares=counts / len(actual),
        centres=np.array([predicted[group].mean() for group in groups]),
        quantiles=np.array([np.quantile(residuals[group], [0.1, 0.5, 0.9]) for group in groups]),
        typical=typical,
        large=large,
    )


def _edges(values: np.ndarray, bins: int) -> np.ndarray:
    """Even bins over the values, which have some width even if the values are all the same."""
    low, high = values.min(), values.max()
    margin = 1e-10 * max(abs(low), abs(high)) or 0.5
    return np.linspace(low - margin, high + margin, bins + 1)


def summarise_confusion(
    actual: np.ndarray, picked: np.ndarray, classes: Sequence[str]
) -> Confusion:
    """Counts by class position. Of very many classes, the rarer ones share one row and column."""
    names = list(classes)
    if len(names) > _MOST_CLASSES:
        sizes = np.bincount(actual, minlength=len(names))
        kept = np.sort(np.argsort(-sizes, kind="stable")[: _MOST_CLASSES - 1])
        places = np.full(len(names), len(kept))
        places[kept] = np.arange(len(kept))
        names = [*(names[index] for index in kept), f"({len(names) - len(kept)} others)"]
        wrong = actual != picked
        actual, picked = places[actual], places[picked]
        # One pooled class taken for another must stay off the diagonal.
        if (hidden := wrong & (actual == picked)).any():
            picked[hidden] = len(names)
            names.append("(another of those)")
    side = len(names)
    counts = np.bincount(actual.astype(np.intp) * side + picked, minlength=side * side)
    return Confusion(names, counts.reshape(side, side))


def summarise_calibration(
    targets: Targets, probabilities: np.ndarray, classes: Sequence[str], positive: int = 1
) -> Calibration:
    """Of the `positive` class if there are two, and otherwise of each row's predicted class."""
    spoken_of = (
        np.full(len(targets), positive) if len(classes) == 2 else probabilities.argmax(axis=1)
    )
    stated, happened = probabilities[np.arange(len(targets)), spoken_of], spoken_of == targets.y
    weights = targets.relative_weights
    groups = [group for group in _probability_groups(stated) if weights[group].any()]
    means = np.array([[targets.take(at).mean(x[at]) for at in groups] for x in (stated, happened)])
    # Kish's effective number of rows.
    counts = np.array([weights[at].sum() ** 2 / (weights[at] ** 2).sum() for at in groups])
    return Calibration(classes[positive] if len(classes) == 2 else None, means[0], means[1], counts)


def summarise_thresholds(
    targets: Targets, chances: np.ndarray, positive: int, label: str, share: float
) -> Thresholds:
    """At round thresholds and at the class's `share`, where its rows count as much as the rest."""
    reaches = (share / 3 <= _THRESHOLDS) & (max(chances.max(), 0.5) >= _THRESHOLDS)
    thresholds = np.union1d(_THRESHOLDS[reaches], float(f"{share:.2g}"))
    actual, everyone = targets.y == positive, np.ones(len(targets), bool)
    rates = [
        [share_of("", targets, *pair).value for pair in ((actual, x), (x, actual), (x, everyone))]
        for x in (chances >= threshold for threshold in thresholds)
    ]
    return Thresholds(label, thresholds, *np.array(rates, np.float64).T)


def _probability_groups(stated: np.ndarray) -> list[np.ndarray]:
    """Ten bands of equal width, each joined to the next while it has too few rows to judge."""
    order = np.argsort(stated)
    bounds = np.linspace(stated.min(), stated.max(), 11)[1:-1]
    cuts, enough = [0], 20
    for cut in np.searchsorted(stated[order], bounds):
        if cut - cuts[-1] >= enough and len(order) - cut >= enough:
            cuts.append(cut)
    return np.split(order, cuts[1:])


def summarise_losses(history: Mapping[str, np.ndarray], step: str) -> Losses:
    """A ``history_``, thinned to as many points as a plot can show."""
    training = np.asarray(history["loss"], dtype=float)
    validation = history.get("validation_loss")
    kept = np.linspace(0, len(training) - 1, min(len(training), _MOST_STEPS)).round().astype(int)
    if validation is None or not np.isfinite(validation).any():
        return Losses(step, kept + 1, training[kept], None)
    kept = np.union1d(kept, np.nanargmin(validation))
    return Losses(step, kept + 1, training[kept], np.asarray(validation, dtype=float)[kept])


def summarise_coefficients(
    model: str,
    unit: str,
    name_of: Callable[[int], str],
    classes: Sequence[str],
    values: np.ndarray,
    intercepts: np.ndarray,
    steps: np.ndarray | None,
) -> Coefficients:
    """The leading rows of ``values`` (features, outputs), by their effect over ``steps``."""
    sizes = np.linalg.norm(values, axis=1) * (1.0 if steps is None else steps)
    kept = np.argsort(-sizes, kind="stable")[: max(25, _MOST_COEFFICIENTS // values.shape[1])]
    return Coefficients(
        model=model,
        unit=unit,
        names=[name_of(index) for index in kept.tolist()],
        classes=list(classes) if values.shape[1] > 1 else [],
        values=values[kept],
        steps=None if steps is None else steps[kept],
        intercepts=intercepts,
        features=len(values),
        zeros=int(np.count_nonzero(~values.any(axis=1))),
    )


def score_unit(objective: Objective, target: str, classes: Sequence[str]) -> str:
    """What a linear model's weighted sum stands for."""
    if len(classes) == 2:
        return f"the log-odds that {target} is {classes[objective.positive]}"
    if classes:
        return "the class's score"
    return f"the logarithm of {target}" if objective.score_scale == "log prediction" else target


def leading_paths(
    coefficients: np.ndarray, name_of: Callable[[int], str]
) -> tuple[list[str], np.ndarray]:
    """The names and curves that stray furthest from zero along a path.

    ``coefficients`` is (penalties, features), or (penalties, outputs, features); with several
    outputs, a feature's curve is the norm of its weights.
    """
    if coefficients.ndim == 3:
        single = coefficients.shape[1] == 1
        coefficients = coefficients[:, 0] if single else np.linalg.norm(coefficients, axis=1)
    kept = np.argsort(-np.abs(coefficients).mean(axis=0), kind="stable")[:_MOST_PATHS]
    return [name_of(index) for index in kept.tolist()], coefficients[:, kept]
