"""A small network finds the numbers that matter, and so where the others' inputs are spent."""

from dataclasses import replace

import numpy as np

from clearfit.evaluation.rows import sample_positions
from clearfit.learners.ensemble.backfit import backfitted
from clearfit.learners.ensemble.binning import quantile_bins, with_bins
from clearfit.learners.ensemble.member import Member
from clearfit.learners.ensemble.plans import PILOT
from clearfit.learners.ensemble.stack import Stack, Stacked, spread
from clearfit.learners.ensemble.stacking import derivatives
from clearfit.learners.ensemble.steps import find_steps

_BINS, _BINS_PER_NUMBER = 160, 32
_NUMBERS_WITH_STEPS = 24
_RELEVANCE_ROWS = 512


def after_pilot(stack: Stack, seed: int) -> Stack:
    """With each number's relevance, bins for the relevant ones, and a step at each jump."""
    if not len(stack.inputs.centre):
        return stack
    stack, piece = backfitted(stack, seed), stack.pieces[0]()
    rows = stack.own_rows(piece, sample_positions(len(piece.targets), len(stack.sample.targets), 0))
    pilot = Member.alone(stack, PILOT, seed, rows)
    relevance = _relevance(pilot, rows, seed)
    # An effect is on the scale of the scores already, and needs no bending.
    claims = relevance * ~stack.stand_ins
    z = (rows.numbers - stack.inputs.centre) * stack.inputs.scale
    bins = quantile_bins(z, claims, _BINS_PER_NUMBER, _BINS)
    leading = np.argsort(-claims, kind="stable")[
        : min(_NUMBERS_WITH_STEPS, np.count_nonzero(claims))
    ]
    residuals = _residuals(pilot, rows)
    steps = [(number, *step) for number in leading for step in find_steps(z[:, number], *residuals)]
    inputs = with_bins(stack.inputs, bins + steps)
    return replace(stack, inputs=inputs, relevance=relevance / spread(relevance), steps=len(steps))


def _relevance(pilot: Member, rows: Stacked, seed: int) -> np.ndarray:
    """How steeply the scores follow each number, in root mean square over some rows."""
    some = rows.inputs.take(sample_positions(len(rows.targets), _RELEVANCE_ROWS, seed))
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], (len(some), len(pilot.stack.base)))
    gradients = pilot.best.first_deltas(pilot.seen(some), signs) @ pilot.best.weights[0].T
    sizes = np.sqrt(np.mean(np.square(gradients), axis=0))
    # The floor gives a number that this network overlooked its chance with the others.
    return sizes + (0.02 * sizes.max() or 1.0)


def _residuals(pilot: Member, rows: Stacked) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weighted gradients, and the variances that the loss implies for them."""
    gradients, curvatures = derivatives(pilot.stack.objective, rows.targets.y, pilot.scores(rows))
    weights = rows.targets.relative_weights[:, None]
    gradients, variances = gradients * weights, curvatures * weights**2
    return gradients / spread(gradients), variances / (variances.mean() or 1.0)
