"""Cross-validation of the penalty's strength and the L1 ratio, from strong penalties to weak."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from clearfit.solvers.design import LocalDesign
from clearfit.solvers.glm.coordinate_path import suits_coordinates
from clearfit.solvers.glm.data import Data
from clearfit.solvers.glm.fit import fit_glm, fit_path
from clearfit.solvers.glm.problem import Problem
from clearfit.solvers.glm.solve import Result, Settings
from clearfit.solvers.search import Trial, map_folds, mean_and_error, search

_WIDENING_STEPS = 3
# With fewer entries to a kernel's call, the time goes to Python, which threads cannot share.
_FEWEST_FOR_THREADS = 500_000

# Judges a model; higher is better.
Score = Callable[[np.ndarray], float]


class Fold(NamedTuple):
    """The training rows, and a function that fetches the test rows and gives the score on them."""

    train: Data
    scorer: Callable[[], Score]


class Paths(NamedTuple):
    """Each is (folds, ratios, strengths, ...)."""

    scores: np.ndarray
    models: np.ndarray
    iterations: np.ndarray
    converged: np.ndarray

    def take(self, places: int | slice | np.ndarray) -> "Paths":
        return Paths(*(values[:, :, places] for values in self))


def null_model(data: Data, free: np.ndarray | None = None) -> np.ndarray:
    """The best θ that uses no columns but the `free` ones."""
    theta = Problem(data).null()
    held = np.zeros(0, np.intp) if free is None else free
    if len(held) or data.has_offset:
        # A design needs a column: one that a vast penalty holds at zero will do.
        factor = np.zeros(len(held)) if len(held) else np.ones(1)
        held = held if len(held) else np.zeros(1, np.intp)
        fitted = fit_glm(data.of_columns(held), Settings(factor, tol=1e-9), 1e100, 1.0)
        theta[:, np.append(held, -1)] = data.theta(fitted.model)
    return theta


def strongest_l1(data: Data, settings: Settings) -> float:
    """The least strength of an L1 penalty that leaves every penalised coefficient at zero."""
    problem = Problem(data)
    point = problem.evaluate(null_model(data, np.flatnonzero(settings.factor == 0)))
    pulls = np.abs(problem.centred(point.gradient)).max(axis=0)[:-1]
    prices = settings.factor * settings.units(data)
    # The margin is for the rounding of the pulls, which would let one coefficient in.
    return float((pulls / np.where(prices > 0, prices, np.inf)).max()) * (1 + 1e-10)


def default_grid(data: Data, settings: Settings, ratios: Sequence[float], count: int) -> np.ndarray:
    """From a strength that leaves the coefficients near zero, to one that hardly restrains any."""
    penalised = (settings.factor > 0) & (data.scaling.spread > 0)
    if not penalised.any():
        return np.logspace(4, -4, count)
    factor = settings.factor[penalised]
    sizes = (np.sqrt(data.scaling.spread) / settings.units(data))[penalised]
    ends = []
    if min(ratios) < 1:
        curvatures = sizes**2 / factor
        typical = np.quantile(curvatures, 0.5, method="lower")
        ends += [data.weight * typical, min(3e-3 * typical, 1e-3 * data.weight * curvatures.min())]
    if max(ratios) > 0:
        # The pull of a column of pure noise.
        noise = data.weight**0.5 * (sizes / factor).min()
        first = max(strongest_l1(data, settings), noise)
        ends += [first, min(1e-3 * first, 1e-2 * noise)]
    return (
        np.geomspace(max(ends), min(ends), count) if count > 1 else np.sqrt([max(ends) * min(ends)])
    )


def cross_validate(
    folds: Sequence[Fold],
    settings: Settings,
    ratios: Sequence[float],
    grid: np.ndarray,
    may_move: bool,
) -> tuple[np.ndarray, Paths]:
    """`grid` descends. If it `may_move`, it does so while its best is at an end, at its length."""
    weakest: tuple[float, Paths] | None = None

    def evaluate(strengths: np.ndarray) -> list[Trial[Paths]]:
        nonlocal weakest
        starts = weakest[1].models if weakest and strengths[0] < weakest[0] else None
        paths = _run_paths(folds, settings, ratios, strengths, starts)
        if weakest is None or starts is not None:
            weakest = strengths[-1], paths.take(-1)
        loss = mean_and_error(-np.moveaxis(paths.scores, 0, -1))[0].min(axis=0)
        return [Trial(value, 0.0, paths.take(place)) for place, value in enumerate(loss)]

    steps = max(min(_WIDENING_STEPS, len(grid) - 2), 0) * may_move
    curve = search(evaluate, grid, weaker=steps, stronger=steps)
    # Of the stretches that are as long as the grid, the one most nearly centred on the best.
    best = int(np.where(np.isnan(curve.loss), np.inf, curve.loss).argmin())
    first = min(max(best - len(grid) // 2, 0), len(curve.trials) - len(grid))
    kept = slice(first, first + len(grid))
    columns = zip(*curve.details[kept], strict=True)
    return curve.penalties[kept], Paths(*(np.stack(values, axis=2) for values in columns))


def _run_paths(
    folds: Sequence[Fold],
    settings: Settings,
    ratios: Sequence[float],
    strengths: np.ndarray,
    starts: np.ndarray | None,
) -> Paths:
    """`starts` holds a model to start from for each fold and ratio."""

    def fits_of(fold: int) -> list[Result]:
        fits: list[Result] = []
        for place, ratio in enumerate(ratios):
            start = None if starts is None else starts[fold, place]
            fits += fit_path(folds[fold].train, settings, strengths, ratio, start)
        return fits

    design = folds[0].train.design
    is_compiled = all(
        suits_coordinates(folds[0].train, settings, ratio, len(strengths)) for ratio in ratios
    )
    entries = design.n_entries * (len(strengths) if is_compiled else 1)
    in_threads = isinstance(design, LocalDesign) and entries >= _FEWEST_FOR_THREADS
    # Stochastic methods may draw on one generator, in the order of the folds.
    in_threads &= settings.solver not in ("sag", "saga")
    records = []
    for fold, fits in zip(folds, map_folds(fits_of, len(folds), in_threads), strict=True):
        score = fold.scorer()
        for model, history, converged, separation, _ in fits:
            has_ended = converged or separation is not None
            records.append((score(model), model, len(history["loss"]), has_ended))
    shape = (len(folds), len(ratios), len(strengths))
    columns = map(np.array, zip(*records, strict=True))
    return Paths(*(values.reshape(shape + values.shape[1:]) for values in columns))
