"""Cross-validation of C and the L1 ratio, along paths from strong penalties to weak ones."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from clearfit.solvers.glm.fit import Settings, fit_logistic
from clearfit.solvers.glm.problem import Data, Problem
from clearfit.solvers.search import MOST_WIDENINGS, falls_to_the_end

_WIDENING_STEPS = 3

# Judges coefficients and intercepts; higher is better.
Score = Callable[[np.ndarray, np.ndarray], float]


class Fold(NamedTuple):
    """The training rows, and a function that fetches the test rows and gives the score on them."""

    train: Data
    scorer: Callable[[], Score]


class Paths(NamedTuple):
    """Each is (folds, ratios, Cs, ...). A model is its coefficients and then its intercepts."""

    scores: np.ndarray
    models: np.ndarray
    iterations: np.ndarray
    converged: np.ndarray

    def then(self, later: "Paths") -> "Paths":
        return Paths(*(np.concatenate(pair, axis=2) for pair in zip(self, later, strict=True)))

    def take(self, places: slice | np.ndarray) -> "Paths":
        return Paths(*(values[:, :, places] for values in self))


def default_grid(data: Data, settings: Settings, ratios: Sequence[float], count: int) -> np.ndarray:
    """From a C that leaves the coefficients near zero, to one that hardly restrains any."""
    problem = Problem(data)
    penalised = (settings.factor > 0) & (data.spread > 0)
    if not penalised.any():
        return np.logspace(-4, 4, count)
    factor = settings.factor[penalised]
    sizes = (np.sqrt(data.spread) / settings.units(data))[penalised]
    strengths = []
    if min(ratios) < 1:
        curvatures = sizes**2 / factor
        typical = np.quantile(curvatures, 0.5, method="lower")
        weakest = min(3e-3 * typical, 1e-3 * problem.weight * curvatures.min())
        strengths += [problem.weight * typical, weakest]
    if max(ratios) > 0:
        slopes = np.abs(problem.evaluate(problem.null()[0]).gradient).max(axis=0)[:-1][penalised]
        noise = problem.weight**0.5 * (sizes / factor).min()
        first = max((slopes * sizes / factor).max(), noise)
        strengths += [first, min(1e-3 * first, 1e-2 * noise)]
    ends = 1 / max(strengths), 1 / min(strengths)
    return np.geomspace(*ends, count) if count > 1 else np.sqrt([ends[0] * ends[1]])


def run_paths(
    folds: Sequence[Fold],
    settings: Settings,
    ratios: Sequence[float],
    grid: np.ndarray,
    starts: np.ndarray | None = None,
) -> Paths:
    """`grid` ascends. `starts` holds a model to start from for each fold and ratio."""
    records = []
    for number, (train, scorer) in enumerate(folds):
        score = scorer()
        for place, ratio in enumerate(ratios):
            model = None if starts is None else starts[number, place]
            for C in grid:
                start = None if model is None else (model[:, :-1], model[:, -1])
                coef, intercept, history, converged, *_ = fit_logistic(
                    train, settings, C, ratio, start, check=False
                )
                model = np.column_stack([coef, intercept])
                records.append((score(coef, intercept), model, len(history["loss"]), converged))
    shape = (len(folds), len(ratios), len(grid))
    columns = map(np.array, zip(*records, strict=True))
    return Paths(*(values.reshape(shape + values.shape[1:]) for values in columns))


def follow_the_best(
    folds: Sequence[Fold],
    settings: Settings,
    ratios: Sequence[float],
    grid: np.ndarray,
    paths: Paths,
) -> tuple[np.ndarray, Paths]:
    """Move the grid on while its best C is at an end. It keeps its length."""
    count = len(grid)
    if count < 3:
        return grid, paths
    steps = (grid[1] / grid[0]) ** np.arange(1, min(_WIDENING_STEPS, count - 2) + 1)
    for _ in range(MOST_WIDENINGS):
        loss = -paths.scores.mean(axis=0).max(axis=0)
        if falls_to_the_end(loss, 1):
            more = grid[-1] * steps
            later = run_paths(folds, settings, ratios, more, paths.models[:, :, -1])
            grid, paths = (
                np.append(grid, more)[-count:],
                paths.then(later).take(slice(-count, None)),
            )
        elif falls_to_the_end(loss[::-1], 1):
            more = grid[0] / steps[::-1]
            earlier = run_paths(folds, settings, ratios, more)
            grid, paths = np.append(more, grid)[:count], earlier.then(paths).take(slice(count))
        else:
            break
    return grid, paths
