"""Stacking: the weights of several models' scores, from their held-out rows (Breiman, 1996)."""

import numpy as np
from scipy.optimize import Bounds, minimize

from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.targets import Targets

# The prior's standard deviations: of each weight around an equal share, and of their sum around 1.
_WEIGHT_SPREAD, _SUM_SPREAD = 0.15, 0.1
# That of the weight of a correction, which may have been shrunk too much or too little.
_CORRECTION_SPREAD = 0.3
# A model with less than this costs more to run than it changes the result.
_SMALLEST_SHARE, _LARGEST_SHARE = 0.05, 2.0


def correction_share(
    objective: Objective, targets: Targets, scores: np.ndarray, correction: np.ndarray
) -> float:
    """The most probable weight w in scores + w·correction, or 0 if it is hardly worth making."""
    spreads = _CORRECTION_SPREAD, np.inf
    (share,) = _most_probable(objective, targets, scores, correction[None], *spreads)
    return float(share) if share > _CORRECTION_SPREAD and correction.any() else 0.0


def stacking_shares(
    objective: Objective, targets: Targets, base: np.ndarray, leads: np.ndarray
) -> np.ndarray:
    """The most probable weights w ≥ 0 in the scores base + Σ wₖ·leads[k].

    The best weights on the validation rows would follow their noise, so a prior draws them toward
    the plain mean. Their sum is free, and so calibrates the scores as a temperature does.
    """
    shares = _most_probable(objective, targets, base, leads, _WEIGHT_SPREAD, _SUM_SPREAD)
    return shares if shares.any() else np.full(len(leads), 1 / len(leads))


def _most_probable(
    objective: Objective,
    targets: Targets,
    base: np.ndarray,
    leads: np.ndarray,
    spread: float,
    sum_spread: float,
) -> np.ndarray:
    equal = np.full(len(leads), 1 / len(leads))
    weights = targets.relative_weights[:, None]

    def loss(shares: np.ndarray) -> tuple[float, np.ndarray]:
        blended = base + np.tensordot(shares, leads, 1)
        gradient = derivatives(objective, targets.y, blended)[0] * weights
        total = len(targets) * objective.mean_loss(targets, objective.outputs(blended))
        return total * (1 if objective.classifies else 0.5), np.tensordot(leads, gradient, 2)

    noise = 1.0 if objective.classifies else 2 * loss(equal)[0] / len(targets) or 1.0

    def posterior(shares: np.ndarray) -> tuple[float, np.ndarray]:
        (value, gradient), apart, excess = loss(shares), shares - equal, shares.sum() - 1
        prior = apart @ apart / spread**2 + (excess / sum_spread) ** 2
        pull = apart / spread**2 + excess / sum_spread**2
        return value / noise + prior / 2, gradient / noise + pull

    shares, is_free = equal, equal > 0
    for _ in leads:
        bounds = Bounds(0.0, np.where(is_free, _LARGEST_SHARE, 0.0))
        shares = minimize(posterior, shares, jac=True, bounds=bounds, options={"ftol": 1e-7}).x
        is_free = shares >= min(_SMALLEST_SHARE, shares.max())
        if not shares[~is_free].any():
            break
    return shares


def derivatives(
    objective: Objective, y: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and the curvature of each row's loss in each of its scores."""
    loss, target = objective.loss, y[:, None].astype(np.float64)
    if objective.score_count > 1:
        scores, target = objective.outputs(scores), target == np.arange(objective.score_count)
    return loss.gradient(scores, target), loss.curvature(scores, target)
