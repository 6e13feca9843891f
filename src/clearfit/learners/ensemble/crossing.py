"""Fit crossed features to what the networks leave: a street, a day's batch, a shop in one year.

A network is smooth, and slow to learn what holds only in a small part of its inputs. A cross cuts a
few features into cells and gives each an effect, and many shifted crosses add up to a fine surface
(tile coding; Albus, 1975). They are added stagewise: each is the best of a few, by its gain in
log-likelihood with every row left out in turn.

The values were chosen on tables that the accuracy benchmark does not set aside.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from clearfit.evaluation.rows import sample_positions
from clearfit.learners.crosses import RANKS, Coding, Crosses
from clearfit.learners.ensemble.cells import Cross, Residuals, Units, starts_of
from clearfit.learners.ensemble.coding import coded, target_codes
from clearfit.learners.ensemble.grids import Grids
from clearfit.learners.ensemble.stack import Stack
from clearfit.learners.predictor import Predictor
from clearfit.learners.problem import Examples

_MOST_ROWS, _MOST_SCORES = 150_000, 1_000_000
_MOST_CROSSES, _CROSSES_PER_ROOT_ROW = 128, 1.5
# The search ends once the model holds this many, which take 12 MB.
_MOST_EFFECTS = 1_000_000
# The share of its effects that a cross keeps, since others on the same features will follow.
_RATE = 0.2
# The share of those that is taken from the residuals. An effect holds each row's own noise, so
# taking all of it would set a cell's rows against each other, and end the search too soon.
_FED_BACK = 0.5
# The search ends when this many crosses in a row gain less than this on average, in nats.
_LATEST, _LEAST_GAIN = 16, 0.3
# The effects of whole rows must gain this many nats, where noise gains 1 or 2. Their rate is a
# hedge: it has half of the gain if new rows are copies of old ones, and costs little if not.
_CLEAR_GAIN, _REPEAT_RATE = 10.0, 1 / 3


def fit_crosses(
    stack: Stack,
    examples: Examples,
    model: Predictor,
    seed: int,
    share: float = 1.0,
    repeats: bool = False,
) -> Crosses | None:
    """Crosses for the residuals of the `model` that learned these rows, times their `share`.

    Rows that may be copies are left out together, or they would vouch for each other. If new rows
    may be such `repeats` too, a last cross of all the sources gives them their due.
    """
    score_count = stack.objective.score_count
    most = min(_MOST_ROWS, _MOST_SCORES // score_count)
    blocks, targets = examples.take(sample_positions(len(examples.targets), most, seed))
    features = coded(blocks, stack.dense_relevance)
    if not features.claims.any():
        return None
    grids, codes = Grids(features, seed), np.vstack([features.codes, target_codes(targets.y)])
    rows, copies = Units(codes, score_count), grids.axes(dict.fromkeys(range(len(codes)), RANKS))
    residuals_at, scores = partial(Residuals, stack.objective, targets), model.scores(blocks)
    crosses, effects = _stagewise(grids, rows, copies, residuals_at, scores) if share else ([], 0.0)
    crosses = [cross._replace(effects=share * cross.effects) for cross in crosses]
    if repeats:
        left, whole = residuals_at(scores + share * effects), copies[:-1]
        (judged,) = rows.judged([whole], left.values)
        if judged.gain > _CLEAR_GAIN:
            crosses.append(left.fitted(rows.summed(whole, left.values), judged, _REPEAT_RATE)[0])
    if not (crosses := [cross for cross in crosses if len(cross.keys)]):
        return None
    axes, keys, values = zip(*crosses, strict=True)
    (sources, edges), joined = features.coding, np.vstack(axes)
    used, joined[:, 0] = np.unique(joined[:, 0], return_inverse=True)
    coding = Coding(sources[used], edges[used[used < len(edges)]])
    cells = starts_of(keys), np.concatenate(keys), np.vstack(values)
    return Crosses(coding, joined, starts_of(axes), *cells)


def _stagewise(
    grids: Grids,
    rows: Units,
    copies: np.ndarray,
    residuals_at: Callable[[np.ndarray], Residuals],
    scores: np.ndarray,
) -> tuple[list[Cross], np.ndarray]:
    """The crosses, and the sum of their effects on each row."""
    patterns, pattern_of = rows.merged(copies)
    crosses, gains, effects = [], [], np.zeros_like(scores)
    for _ in range(min(_MOST_CROSSES, int(_CROSSES_PER_ROOT_ROW * len(patterns) ** 0.5))):
        residuals, proposed = residuals_at(scores + _FED_BACK * effects), grids.propose()
        values = residuals.values
        values = rows.summed(copies, values).sums if len(patterns) < len(rows) else values
        judged = patterns.judged([grids.axes(grid) for grid in proposed], values)
        for grid, each in zip(proposed, judged, strict=True):
            grids.note(grid, each.gain)
        best = max(judged, key=lambda each: each.gain)
        gains.append(max(0.0, best.gain))
        if best.gain > 0:
            cells = patterns.summed(best.axes, values)
            cross, by_cell = residuals.fitted(cells, best, _RATE)
            effects += by_cell.take(cells.cells.take(pattern_of), axis=0)
            crosses.append(cross)
        is_done = len(gains) >= _LATEST and sum(gains[-_LATEST:]) < _LATEST * _LEAST_GAIN
        if is_done or sum(cross.effects.size for cross in crosses) > _MOST_EFFECTS:
            break
    return crosses, effects
