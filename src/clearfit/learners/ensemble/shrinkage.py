"""A ridge penalty for each group of levels, by empirical Bayes.

One penalty cannot serve both a column of stores, which differ widely, and a column of codes that
mean nothing. So a group's effects are taken as drawn from N(0, φ/λ), as in a mixed model, and its
λ is the one under which its levels' residuals are most likely.
"""

from functools import partial

import numpy as np

from clearfit.learners.ensemble.blend import derivatives
from clearfit.learners.ensemble.stack import TOLERANCE
from clearfit.learners.ensemble.tasks import side_by_side
from clearfit.learners.linear.fitting import Sample, fit_linear
from clearfit.learners.predictor import Predictor
from clearfit.learners.problem import Examples, Problem
from clearfit.tables import Encoder

_ROUNDS = 3
# The factors by which one round may change a penalty.
_FACTORS = np.logspace(-2, 2, 17)


def group_penalties(problem: Problem, folds: int, penalty: float) -> np.ndarray:
    """Each feature's penalty, starting from a common one. Validation says when to stop."""
    objective, examples = problem.objective, problem.examples
    fitted = [examples.take(fold.fit) for fold in problem.folds[:folds]]
    samples = [Sample.of(rows) for rows in fitted]
    held_out = [examples.blocks.take(fold.validation) for fold in problem.folds[:folds]]
    best = l2 = np.full(examples.blocks.width, penalty)
    fits: list[Predictor | None] = [None] * folds
    lowest = np.inf
    for _ in range(_ROUNDS + 1 if examples.blocks.sizes.size else 0):
        pairs = zip(samples, fits, strict=True)
        fits = side_by_side(
            [partial(fit_linear, objective, s, l2, fit, TOLERANCE) for s, fit in pairs]
        )
        scores = [fit.scores(rows) for fit, rows in zip(fits, held_out, strict=True)]
        loss = objective.mean_loss(*problem.validated(scores))
        if not loss < lowest:
            break
        best, lowest = l2, loss
        l2 = _likeliest(problem, fitted[0], fits[0], l2, loss)
    return best


def _likeliest(
    problem: Problem, examples: Examples, fit: Predictor, l2: np.ndarray, held_out_loss: float
) -> np.ndarray:
    """With the other effects held, a level's residuals sum to r ~ N(0, φ·(H + H²/λ)).

    H is the sum of its rows' curvatures, and r = (H + λ)·effect at the optimum.
    """
    objective, (blocks, targets), l2 = problem.objective, examples, l2.copy()
    scores = fit.scores(blocks)
    curvature = derivatives(objective, targets.y, scores)[1]
    curvature = curvature if targets.weights is None else curvature * targets.weights[:, None]
    # The training loss is below the noise φ by about the factor that the held-out loss is above.
    training_loss = objective.mean_loss(targets, objective.outputs(scores))
    noise = 1.0 if objective.classifies else training_loss**0.5 * held_out_loss**0.5
    if not noise > 0:
        return l2
    for slots, first, size in zip(blocks.index.T, blocks.offsets, blocks.sizes, strict=False):
        levels = slice(first, first + size)
        H = np.column_stack([np.bincount(slots + 1, h, size + 1)[1:] for h in curvature.T])
        squares = ((H + l2[first]) * fit.coef[levels] / noise**0.5)[H > 0] ** 2
        H = H[H > 0]
        deviances = [
            (np.log1p(H / trial) + squares / (H + H * H / trial)).sum()
            for trial in l2[first] * _FACTORS
        ]
        # A few levels say little about their spread, so a prior holds λ near where it was.
        l2[levels] *= _FACTORS[np.argmin(deviances + (np.log(_FACTORS) / 2) ** 2)]
    return l2


def carried(l2: np.ndarray, old: Encoder, new: Problem, penalty: float) -> np.ndarray:
    """The same penalties for another encoder's features. A new level gets that of its group."""
    positions, blocks = new.encoder.positions_in(old), new.examples.blocks
    result = np.full(blocks.width, penalty)
    for first, size in zip(blocks.offsets, blocks.sizes, strict=False):
        if (known := positions[first : first + size].max(initial=-1)) >= 0:
            result[first : first + size] = l2[known]
    return result
