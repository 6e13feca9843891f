"""A ridge penalty for each group of levels, by empirical Bayes, and for each column of text.

One penalty cannot serve both a column of stores, which differ widely, and a column of codes that
mean nothing. So a group's effects are taken as drawn from N(0, φ/λ), as in a mixed model, and its
λ is the one under which its levels' residuals are most likely. Every change must also lower the
validation loss.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from clearfit.evaluation.progress import Progress
from clearfit.evaluation.tasks import side_by_side
from clearfit.learners.ensemble.selection import FEW_LEVELS
from clearfit.learners.ensemble.stacking import derivatives
from clearfit.learners.linear.fitting import Sample, fit_linear
from clearfit.learners.predictor import Predictor
from clearfit.learners.problem import Examples, Problem
from clearfit.tables import Encoder

_ROUNDS = 3
# Another round is made only after one that lowered the validation loss by this share.
_WORTHWHILE = 0.003
# The factors by which one round may change a penalty.
_FACTORS, _TEXT_FACTOR = np.logspace(-2, 2, 17), 4.0


class GroupRidge(NamedTuple):
    """The penalty `l2` of each feature of `encoder`, and the `common` one that they began from."""

    encoder: Encoder
    l2: np.ndarray
    common: float

    def penalties(self, problem: Problem) -> np.ndarray:
        """For another encoder's features. A new level or word gets the penalty of its group."""
        if problem.encoder is self.encoder:
            return self.l2
        positions, blocks = problem.encoder.positions_in(self.encoder), problem.examples.blocks
        l2 = np.full(blocks.width, self.common)
        for group in (*starmap(slice, pairwise(blocks.offsets)), *_texts(problem)):
            if (known := positions[group].max(initial=-1)) >= 0:
                l2[group] = self.l2[known]
        return l2

    def fit(self, problem: Problem, progress: Progress) -> Predictor:
        progress("Fitting on all the rows", 0.0)
        rows = Sample.of_pieces(problem.pieces())
        fit = fit_linear(problem.objective, rows, self.penalties(problem))
        return replace(fit, means=problem.examples.blocks.means())


def group_penalties(problem: Problem, folds: int, penalty: float) -> np.ndarray:
    """Each feature's penalty, starting from a common one."""
    blocks, texts = problem.examples.blocks, _texts(problem)
    l2, many = np.full(blocks.width, penalty), np.count_nonzero(blocks.sizes > FEW_LEVELS)
    if problem.quick or not (many or len(texts) > 1):
        return l2
    search, rows = _Search(problem, folds, l2), problem.examples.take(problem.folds[0].fit)
    for _ in range(_ROUNDS):
        before = search.loss
        search.offer(_likeliest(problem, rows, search.fits[0], search.l2, search.loss))
        for words in texts:
            # Words overlap too much for their evidence to be taken one by one.
            stronger = np.ones(len(l2))
            stronger[words] = _TEXT_FACTOR
            if not search.offer(search.l2 * stronger):
                search.offer(search.l2 / stronger)
        if not search.loss < (1 - _WORTHWHILE) * before:
            break
    return search.l2


class _Search:
    """The best penalties so far, with their fits to the folds and their validation loss."""

    def __init__(self, problem: Problem, folds: int, l2: np.ndarray) -> None:
        self._problem, examples = problem, problem.examples
        self._samples = [Sample.of(examples.take(fold.fit)) for fold in problem.folds[:folds]]
        self._held_out = [examples.blocks.take(fold.validation) for fold in problem.folds[:folds]]
        self.l2, (self.fits, self.loss) = l2, self._validate(l2, [None] * folds)

    def offer(self, l2: np.ndarray) -> bool:
        """Keep these penalties if they are better."""
        fits, loss = self._validate(l2, self.fits)
        if is_better := loss < self.loss:
            self.l2, self.fits, self.loss = l2, fits, loss
        return is_better

    def _validate(
        self, l2: np.ndarray, starts: Sequence[Predictor | None]
    ) -> tuple[list[Predictor], float]:
        objective, pairs = self._problem.objective, zip(self._samples, starts, strict=True)
        fits = side_by_side(
            [partial(fit_linear, objective, s, l2, at, rough=True) for s, at in pairs]
        )
        scores = [fit.scores(rows) for fit, rows in zip(fits, self._held_out, strict=True)]
        return fits, objective.mean_loss(*self._problem.validated(scores))


def _texts(problem: Problem) -> list[slice]:
    """The features of each column of text."""
    first = problem.examples.blocks.offsets[-1]
    origins = problem.encoder.origins[first:]
    edges = first + np.flatnonzero(np.diff(origins, prepend=-1, append=-1))
    return [slice(*pair) for pair in pairwise(edges)]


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
