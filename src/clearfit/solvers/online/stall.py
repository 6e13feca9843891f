"""Whether stochastic descent has stalled far from the optimum, shown by a model that does better.

Steps are scaled column by column, so they barely move along the difference of two nearly equal
columns. The loss then stops falling, just as it does at the optimum.
"""

from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from clearfit.solvers.blas import with_one_blas_thread
from clearfit.solvers.online.training import Output, Training

# Within these limits the check takes about a millisecond at most.
_MOST_COLUMNS, _ROWS_PER_COLUMN, _FEWEST_ROWS = 100, 8, 400
# Columns are taken to be distinct unless others explain all but this share of one's variance.
_DISTINCT = 0.05
# A gain counts if it is this share of the objective, and this share of what the columns explain.
_OF_OBJECTIVE, _OF_EXPLAINED = 0.1, 0.2
# Least squares gives the direction for a class, but too timid a length.
_STRETCHES = (1.0, 3.0, 9.0)


def has_stalled(training: Training, X: Any) -> bool:
    n_rows, n_columns = X.shape
    if n_columns > _MOST_COLUMNS:
        return False
    rows = slice(None, None, -(-n_rows // max(_ROWS_PER_COLUMN * n_columns, _FEWEST_ROWS)))
    return any(
        all(_is_beaten(training, *rival, part) for part in (rows, slice(None)))
        for rival in _rivals(training, X, rows)
    )


def _is_beaten(
    training: Training, output: Output, rival: np.ndarray, level: float, rows: slice
) -> bool:
    learner = output.learner
    stretches = _STRETCHES[: 1 if learner.task.label is None else None]
    constant = np.append(np.zeros(len(rival) - 1), level)
    models = np.array([learner.model(), constant, *np.outer(stretches, rival)])
    own, baseline, *others = training.objectives(learner, models, rows)
    best = min(others)
    return own - best > max(_OF_OBJECTIVE * own, _OF_EXPLAINED * (baseline - best))


def _rivals(training: Training, X: Any, rows: slice) -> list[tuple[Output, np.ndarray, float]]:
    """Each output with its ridge model and mean target; none if the columns are distinct."""
    plan, sample = training.plan, X[rows]
    sample = np.array(sample if isinstance(sample, np.ndarray) else sample.toarray(), np.float64)
    share = np.ones(len(sample)) if plan.weight is None else plan.weight[rows]
    share = share / (share.sum() or 1.0)
    centre = np.einsum("n,np", share, sample) * plan.options.fit_intercept
    sample -= centre
    sample *= np.sqrt(share)[:, None]
    factor = _factor_if_collinear(sample, plan.penalty.l2)
    if factor is None:
        return []
    rivals = []
    for output in training.outputs:
        targets = output.learner.task.at(rows)[0]
        level = share @ targets * plan.options.fit_intercept
        cross = np.einsum("n,np", (targets - level) * np.sqrt(share), sample)
        coef = lapack.dpotrs(factor, cross)[0]
        rivals.append((output, np.append(coef, level - coef @ centre), level))
    return rivals


@with_one_blas_thread
def _factor_if_collinear(sample: np.ndarray, l2: Any) -> np.ndarray | None:
    """By plain LAPACK, since the ridge solver would first have to compile its kernels."""
    gram = blas.dsyrk(1.0, sample.T)
    diagonal = gram.diagonal() * (1 + 1e-12) + l2
    diagonal[diagonal == 0] = 1.0
    np.fill_diagonal(gram, diagonal)
    factor, failed = lapack.dpotrf(gram)
    return factor if not failed and (factor.diagonal() ** 2 < _DISTINCT * diagonal).any() else None
