"""Columns on very different scales, reported only for models that they harm."""

import numpy as np

from clearfit.diagnosis.display import figure, listed
from clearfit.diagnosis.study import Study
from clearfit.diagnosis.trials import Symptom

# A ratio of 30 between scales is one of about 1,000 between the curvatures that a step must suit.
_UNEVEN = 30.0


def check_scaling(study: Study) -> list[Symptom]:
    traits = study.traits
    if traits.scale_free or not len(columns := study.varying):
        return []
    mean, deviation = (values[columns] for values in study.spread)
    # A column that is mostly zero has a small deviation in any units, so its size is taken
    # from the entries that are set.
    filled = np.asarray((study.train.X != 0).mean(axis=0))[columns]
    size = deviation / np.sqrt(filled)
    ratio = min(size.max() / size.min(), deviation.max() / deviation.min())
    if traits.raw_steps:
        harm = _harm_to_steps(mean, deviation, size, ratio)
    elif traits.linear and ratio >= _UNEVEN:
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
    return [Symptom("unscaled_features", f"{scales}. {consequence}", names)]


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
    traits = study.traits
    if traits.rank < min(len(size), study.row_count - 1) and ratio > 1e5:
        return _odd_ones(size), "The solver took the smaller columns for rounding error."
    if traits.solver and (traits.stopping.ran_out or ratio > 1e4):
        consequence = f"On such data the {traits.solver} solver stops short of the optimum."
        return _odd_ones(size), consequence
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
    penalty, outputs = study.traits.penalty, study.train.outputs
    factors = np.broadcast_to(penalty.factor, study.train.X.shape[1])[study.varying]
    strength = penalty.strength * factors / (study.row_count if penalty.on_sum else 1)
    curvature, gradient = (
        deviation**2,
        deviation * max(study.target_columns.std(axis=0).max(), 1e-150),
    )
    if study.objective.classifies:
        curvature *= max(np.mean(outputs * (1 - outputs)), 0.02)
    elif study.objective.log_link:
        curvature *= outputs.mean() ** (2 - study.objective.power)
        gradient *= outputs.mean() ** (1 - study.objective.power)
    after_l1 = np.clip(1 - strength * penalty.l1_share / gradient, 0, 1)
    return 1 - after_l1 * curvature / (curvature + strength * (1 - penalty.l1_share))
