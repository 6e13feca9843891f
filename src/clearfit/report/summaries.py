"""Predictions and their targets, reduced to counts that hold no single row."""

from collections.abc import Sequence

import numpy as np

from clearfit.report.records import Calibration, Confusion, Residuals

_CELLS_A_SIDE = 56
_MOST_CLASSES = 40


def summarise_residuals(actual: np.ndarray, predicted: np.ndarray) -> Residuals:
    residuals = actual - predicted
    edges = np.histogram_bin_edges([actual, predicted], _CELLS_A_SIDE)
    cells = np.histogram2d(predicted, actual, [edges, edges])[0]
    across, up = np.nonzero(cells)
    centres = (edges[:-1] + edges[1:]) / 2

    # The outermost bars take the far tails, so that one outlier does not flatten the rest.
    inner = np.clip(residuals, *np.quantile(residuals, [0.002, 0.998]))
    counts, bar_edges = np.histogram(inner, int(np.clip(1.3 * np.sqrt(len(inner)), 5, 40)))

    groups = np.array_split(np.argsort(predicted), int(np.clip(len(actual) // 15, 1, 14)))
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


def summarise_confusion(actual: np.ndarray, picked: np.ndarray, classes: Sequence[str]) -> Confusion:
    """Counts by class position. Of very many classes, the rarer ones share one row and column."""
    names = list(classes)
    if len(names) > _MOST_CLASSES:
        sizes = np.bincount(actual, minlength=len(names))
        kept = np.sort(np.argsort(-sizes, kind="stable")[: _MOST_CLASSES - 1])
        places = np.full(len(names), len(kept))
        places[kept] = np.arange(len(kept))
        names = [*(names[index] for index in kept), f"({len(names) - len(kept)} others)"]
        actual, picked = places[actual], places[picked]
    side = len(names)
    counts = np.bincount(actual.astype(np.intp) * side + picked, minlength=side * side)
    return Confusion(names, counts.reshape(side, side))


def summarise_calibration(
    actual: np.ndarray, probabilities: np.ndarray, classes: Sequence[str]
) -> Calibration:
    """Of the second class if there are two, and otherwise of each row's predicted class."""
    if len(classes) == 2:
        positive, stated, happened = classes[1], probabilities[:, 1], actual == 1
    else:
        positive, stated = None, probabilities.max(axis=1)
        happened = probabilities.argmax(axis=1) == actual
    groups = _probability_groups(stated)
    return Calibration(
        positive,
        np.array([stated[group].mean() for group in groups], dtype=float),
        np.array([happened[group].mean() for group in groups]),
        np.array([len(group) for group in groups]),
    )


def _probability_groups(stated: np.ndarray) -> list[np.ndarray]:
    """Ten bands of equal width, each joined to the next while it has too few rows to judge."""
    order = np.argsort(stated)
    bounds = np.linspace(stated.min(), stated.max(), 11)[1:-1]
    cuts, enough = [0], 20
    for cut in np.searchsorted(stated[order], bounds):
        if cut - cuts[-1] >= enough and len(order) - cut >= enough:
            cuts.append(cut)
    return np.split(order, cuts[1:])
