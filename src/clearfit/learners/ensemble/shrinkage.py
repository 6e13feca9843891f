"""A ridge penalty for each group of levels, by empirical Bayes.

One penalty cannot serve both a column of stores, which differ widely, and a column of codes that
mean nothing. So a group's effects are taken as drawn from N(0, φ/λ), as in a mixed model, and its
λ is the one under which its levels' residuals are most likely.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from clearfit.evaluation.progress import Progress
from clearfit.learners.ensemble.selection import FEW_LEVELS
from clearfit.learners.ensemble.stacking import derivatives
from clearfit.learners.ensemble.tasks import side_by_side
from clearfit.learners.linear.fitting import Sample, fit_linear
from clearfit.learners.predictor import Predictor
from clearfit.learners.problem import Examples, Problem
from clearfit.tables import Encoder

_ROUNDS = 3
# Another round is made only after one that lowered the validation loss by this share.
_WORTHWHILE = 0.003
# The factors by which one round may change a penalty.
_FACTORS = np.logspace(-2, 2, 17)


class GroupRidge(NamedTuple):
    """The penalty `l2` of each feature of `encoder`, and the `common` one that they began from."""

    encoder: Encoder
    l2: np.ndarray
    common: float

    def penalties(self, problem: Problem) -> np.ndarray:
        """For the features of another encoder. A new level gets the penalty of its group."""
        if problem.encoder is self.encoder:
            return self.l2
        positions, blocks = problem.encoder.positions_in(self.encoder), problem.examples.blocks
        l2 = np.full(blocks.width, self.common)
        for first, size in zip(blocks.offsets, blocks.sizes, strict=False):
            if (known := positions[first : first + size].max(initial=-1)) >= 0:
                l2[first : first + size] = self.l2[known]
        return l2

    def fit(self, problem: Problem, progress: Progress) -> Predictor:
        progress("Fitting on all the rows", 0.0)
        rows = Sample.of_pieces(problem.pieces())
        fit = fit_linear(problem.objective, rows, self.penalties(problem))
        return replace(fit, means=problem.examples.blocks.means())


def group_penalties(problem: Problem, folds: int, penalty: float) -> np.ndarray:
    """Each feature's penalty, starting from a common one. Validation says when to stop."""
    objective, examples = problem.objective, problem.examples
    best = l2 = np.full(examples.blocks.width, penalty)
    if problem.quick or not (examples.blocks.sizes > FEW_LEVELS).any():
        return l2
    samples = [Sample.of(examples.take(fold.fit)) for fold in problem.folds[:folds]]
    held_out = [examples.blocks.take(fold.validation) for fold in problem.folds[:folds]]
    starts: Sequence[Predictor | None] = [None] * folds
    lowest = np.inf
    for rounds_left in range(_ROUNDS, -1, -1):
        fit = partial(fit_linear, objective, l2=l2, rough=True)
        tasks = [partial(fit, rows, start=at) for rows, at in zip(samples, starts, strict=True)]
        starts = fits = side_by_side(tasks)
        scores = [each.scores(rows) for each, rows in zip(fits, held_out, strict=True)]
        loss = objective.mean_loss(*problem.validated(scores))
        best = l2 if loss < lowest else best
        if not (rounds_left and loss < (1 - _WORTHWHILE) * lowest):
            break
        l2, lowest = (
            _likeliest(problem, examples.take(problem.folds[0].fit), fits[0], l2, loss),
            loss,
        )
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
