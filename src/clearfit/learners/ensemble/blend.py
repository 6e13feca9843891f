"""Weigh the kinds of network by how their blends do on validation rows."""

import itertools

import numpy as np

from clearfit.evaluation.metrics import row_losses
from clearfit.learners.predictors import class_probabilities

_STEPS = 6
# A kind with less than this costs more to run than it changes the result.
_SMALLEST_SHARE = 0.08


def blend(scores: np.ndarray, targets: np.ndarray, classifies: bool) -> np.ndarray:
    """A share for each kind, from its validation `scores` (kinds, rows, outputs).

    Taking the best blend outright follows the noise of a few rows. So this is the mean of all
    blends on a grid, each counted less the more standard errors it is behind the best.
    """
    kinds = len(scores)
    picks = itertools.combinations_with_replacement(range(kinds), _STEPS)
    grid = np.array([np.bincount(pick, minlength=kinds) for pick in picks]) / _STEPS
    losses = np.array([_losses(shares, scores, targets, classifies) for shares in grid])
    behind = losses - losses[losses.mean(axis=1).argmin()]
    noise = behind.var(axis=1) / len(targets) + np.finfo(float).tiny
    shares = np.average(grid, axis=0, weights=np.exp(-np.square(behind.mean(axis=1)) / noise))
    shares[shares < _SMALLEST_SHARE] = 0.0
    return shares / shares.sum()


def _losses(
    shares: np.ndarray, scores: np.ndarray, targets: np.ndarray, classifies: bool
) -> np.ndarray:
    blended = np.einsum("k,kro->ro", shares, scores)
    return row_losses(targets, class_probabilities(blended) if classifies else blended[:, 0])
