"""Columns on very different scales, reported only for models that they harm."""

import numpy as np

from clearfit.diagnosis import traits
from clearfit.diagnosis.convergence import ran_out
from clearfit.diagnosis.display import figure
from clearfit.diagnosis.records import Finding
from clearfit.diagnosis.remedies import Remedies
from clearfit.diagnosis.study import Study, listed

# A ratio of 30 between scales is one of about 1,000 between the curvatures that a step must suit.
_UNEVEN = 30.0


def check_scaling(study: Study, remedies: Remedies) -> list[Finding]:
    model, columns = study.model, study.varying
    if not len(columns) or getattr(model, "standardize", False) or remedies.scales_itself:
        return []
    mean, deviation = (values[columns] for values in study.spread)
    # A column that is mostly zero has a small deviation in any units, so its size is taken
    # from the entries that are set.
    filled = np.asarray((study.train.X != 0).mean(axis=0))[columns]
    size = deviation / np.sqrt(filled)
    ratio = min(size.max() / size.min(), deviation.max() / deviation.min())
    if traits.steps_in_raw_units(model):
        harm = _harm_to_steps(mean, deviation, size, ratio)
    elif traits.is_linear(model) and ratio >= _UNEVEN:
        harm = _harm_to_solver(study, size, ratio) or _harm_by_penalty(study, deviation, size)
    else:
        harm = None
    if harm is None:
        return []
    involved, consequence = harm
    low, high = (listed(study.names([columns[at]])) for at in (size.argmin(), size.argmax()))
    scales = f"The columns have standard deviations near {figure(np.median(deviation))}"
    if ratio >= 3:
        scales = (
            f"Standard deviations range from {figure(deviation[size.argmin()])} in {low} to "
            f"{figure(deviation[size.argmax()])} in {high}"
        )
    names = study.names(columns[involved])
    return [Finding("unscaled_features", f"{scales}. {consequence}", names, remedies.unscaled())]


def _odd_ones(size: np.ndarray) -> np.ndarray:
    """The columns far from the typical scale, or else the two extremes."""
    distance = np.abs(np.log(size) - np.median(np.log(size)))
    far = distance >= np.log(_UNEVEN) / 2
    return far if far.any() else (size == size.min()) | (size == size.max())


def _harm_to_steps(
    mean: np.ndarray, deviation: np.ndarray, size: np.ndarray, ratio: float
) -> tuple[np.ndarray, str] | None:
    if ratio >= _UNEVEN:
        return _odd_ones(size), "One learning rate cannot suit both: it overshoots or it crawls."
    if (far := np.abs(mean) > _UNEVEN * deviation).any():
        largest = figure(mean[far][np.abs(mean[far]).argmax()])
        return far, f"A mean as far from zero as {largest} swamps every gradient step."
    if not 0.01 < np.median(size) < _UNEVEN:
        return size > 0, "Learning rates and starting weights are made for values near 1."
    return None


def _harm_to_solver(study: Study, size: np.ndarray, ratio: float) -> tuple[np.ndarray, str] | None:
    model = study.model
    if traits.is_ours(model):
        return None
    lost_rank = getattr(model, "rank_", np.inf) < min(len(size), study.n_rows - 1)
    if lost_rank and ratio > 1e5:
        return _odd_ones(size), "The solver took the smaller columns for rounding error."
    first_order = getattr(model, "solver", None) in ("lbfgs", "sag", "saga")
    if first_order and (ran_out(model) or ratio > 1e4):
        return _odd_ones(
            size
        ), f"On such data the {model.solver} solver stops short of the optimum."
    return None


def _harm_by_penalty(
    study: Study, deviation: np.ndarray, size: np.ndarray
) -> tuple[np.ndarray, str] | None:
    shrunk = _share_shrunk(study, deviation)
    hit = (shrunk > 0.25) & (size < size.max() / _UNEVEN)
    if not hit.any() or shrunk[size.argmax()] > 0.5 * shrunk[hit].max():
        return None
    return hit, (
        f"The penalty takes up to {shrunk[hit].max():.0%} of a small column's weight and "
        f"{shrunk[size.argmax()]:.0%} of the largest's, because of their units alone."
    )


def _share_shrunk(study: Study, deviation: np.ndarray) -> np.ndarray:
    """How much of its weight the penalty would take from a column that decides the target."""
    model = study.model
    strength, l1_share = traits.penalty(model)
    if traits.is_a(model, "Ridge", "RidgeCV", "LogisticRegression", "LogisticRegressionCV"):
        # Their losses are sums over the rows, not means.
        strength /= study.n_rows
    strength = strength * np.broadcast_to(_penalty_factor(study), len(study.sources))[study.varying]
    curvature = deviation**2
    if study.classifies:
        chances = study.train.predicted
        curvature = curvature * max(np.mean(chances * (1 - chances)), 0.02)
    slope = deviation * max(study.train.targets.std(axis=0).max(), 1e-150)
    after_l1 = np.clip(1 - strength * l1_share / slope, 0, 1)
    return 1 - after_l1 * curvature / (curvature + strength * (1 - l1_share))


def _penalty_factor(study: Study) -> np.ndarray:
    factor = getattr(study.model, "penalty_factor", None)
    return np.asarray(1.0 if factor is None else factor)
