"""One round of backfitting between the linear model and a network on the numbers.

To a linear model, whatever is curved in the numbers is noise, and that noise goes into the effects
of rare levels and words. So a small network learns the curves, and the linear model is fitted
again with those as an offset.
"""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.rows import sample_positions
from clearfit.learners.ensemble.member import Member
from clearfit.learners.ensemble.plans import CURVES
from clearfit.learners.ensemble.stack import Piece, Stack
from clearfit.learners.predictor import Predictor
from clearfit.learners.problem import Examples

# The fits are repeated only if the network leaves less than this share of the held-out loss.
_WORTHWHILE = 0.95
_FEWEST_ROWS = 100


def backfitted(stack: Stack, seed: int) -> Stack:
    """Classes are left as they are: their noise is that of the draw, whatever the model."""
    objective, projection = stack.objective, stack.inputs.projection
    if objective.classifies or projection is None or stack.count < _FEWEST_ROWS:
        return stack
    is_own = np.arange(len(stack.relevance)) < len(stack.relevance) - projection.shape[1]
    if not is_own.any():
        return stack
    piece = stack.pieces[0]()
    some = sample_positions(len(piece.targets), len(stack.sample.targets), 0)
    rows, held_out = (stack.own_rows(piece, p) for p in (np.delete(some, np.s_[::5]), some[::5]))
    curves = Member.alone(replace(stack, relevance=1.0 * is_own), CURVES, seed, rows, held_out)
    before, after = (
        objective.mean_loss(held_out.targets, objective.outputs(scores))
        for scores in (held_out.linear_scores, curves.scores(held_out))
    )
    if not 0 < after < _WORTHWHILE * before:
        return stack
    offset = Predictor(
        np.zeros_like(stack.linear.coef),
        np.zeros(1),
        networks=[curves.best.layers()],
        shares=[stack.unit],
        inputs=stack.inputs,
    )
    pieces: list[Piece] = [
        partial(_with_offset, objective, offset, piece) for piece in stack.pieces
    ]
    if len(pieces) == 1:
        pieces = [cache(pieces[0])]
    # A penalty is the noise's variance over the effects', and the noise has shrunk.
    return stack.refitted(pieces, stack.l2 * after / before)


def _with_offset(objective: Objective, offset: Predictor, piece: Piece) -> Examples:
    blocks, targets = piece()
    return Examples(
        blocks, objective.to_learn(replace(targets, offset=offset.scores(blocks)[:, 0]))
    )
