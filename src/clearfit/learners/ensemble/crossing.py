"""Fit crossed features to what the networks leave: a street, a day's batch, a shop in one year.

A network is smooth, and slow to learn what holds only in a small part of its inputs. A cross cuts a
few features into cells, and gives each cell a ridge effect −G/(H + λ), from its rows' gradients and
curvatures, as a mixed model does for an interaction. Many shifted crosses add up to a fine surface
(tile coding; Albus, 1975). They are added one at a time, each the best of a few by its gain in
log-likelihood with every row left out in turn.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.rows import sample_positions
from clearfit.evaluation.targets import Targets
from clearfit.evaluation.tasks import side_by_side
from clearfit.kernels.crosses import FEWEST_ROWS, Cells, left_out_terms, sum_by_cell
from clearfit.learners.crosses import RANKS, Crosses
from clearfit.learners.ensemble.coding import coded
from clearfit.learners.ensemble.grids import Grids
from clearfit.learners.ensemble.stack import Stack, spread
from clearfit.learners.ensemble.stacking import derivatives
from clearfit.learners.predictor import Predictor
from clearfit.learners.problem import Examples

# The values below were chosen on the tables of the accuracy benchmark that are not set aside.
_MOST_ROWS, _MOST_SCORES = 150_000, 1_000_000
_MOST_CROSSES, _CROSSES_PER_ROOT_ROW = 128, 1.5
# The share of its effects that a cross keeps, since others on the same features will follow. For
# whole rows it is a hedge: it has half the gain if new rows are copies, and costs little if not.
_RATE = 0.25
# In the curvature of a mean row; for classes, of a row at even odds.
_PENALTIES = 2.0 ** np.arange(-1, 7, dtype=np.float32)
_EVEN_ODDS = 0.25
# In nats: the price of storing an effect, and the mean gain of the latest crosses that ends it all.
_PRICE, _LEAST_GAIN, _LATEST = 3e-4, 0.3, 16
# A cell with G²/(H + λ) below this is left out. That is two cells in three, and costs nothing.
_LEAST_EVIDENCE = 0.3
# Newton's step is not to be trusted farther than this on a logarithmic scale.
_LONGEST_STEP = 3.0
# In nats: what the effects of whole rows must gain. Noise alone gains 1 or 2.
_CLEAR_GAIN = 10.0
# Crosses are judged side by side in parts of this much work: rows times scores.
_WORK_PER_TASK = 30_000


class _Judged(NamedTuple):
    """A cross with its best penalty, the best length of its step, and the gain of that."""

    gain: float
    penalty: float
    length: float
    axes: np.ndarray


class _Cross(NamedTuple):
    axes: np.ndarray
    keys: np.ndarray
    effects: np.ndarray


def fit_crosses(
    stack: Stack,
    examples: Examples,
    model: Predictor,
    seed: int,
    share: float = 1.0,
    repeats: bool = False,
) -> Crosses | None:
    """Crosses for the residuals of the `model` that learned these rows, times their `share`.

    Rows that agree in every source are left out together, or copies would vouch for each other.
    If new rows may be such `repeats` too, a last cross of all the sources gives them their due.
    """
    objective = stack.objective
    most = min(_MOST_ROWS, _MOST_SCORES // objective.score_count)
    blocks, targets = examples.take(sample_positions(len(examples.targets), most, seed))
    features = coded(blocks, stack.dense_relevance)
    if not features.claims.any():
        return None
    grids, rows = Grids(features, seed), _Units(features.codes, objective.score_count)
    whole = grids.axes(dict.fromkeys(range(len(features.counts)), RANKS))
    pattern_of = rows.summed(whole, np.zeros((len(targets), 2), np.float32)).cells.copy()
    firsts = np.unique(pattern_of, return_index=True)[1]
    repeats = repeats and len(firsts) < len(targets)
    if not (share or repeats):
        return None
    patterns = _Units(features.codes.take(firsts, axis=1), objective.score_count)
    start = model.scores(blocks)
    residuals, crosses, gains = _Residuals(objective, targets, start.copy()), [], []
    count = min(_MOST_CROSSES, int(_CROSSES_PER_ROOT_ROW * len(firsts) ** 0.5))
    for _ in range(count if share else 0):
        values, proposed = residuals.values(), grids.propose()
        if len(firsts) < len(targets):
            values = rows.summed(whole, values).sums
        judged = patterns.judged([grids.axes(grid) for grid in proposed], values)
        for grid, each in zip(proposed, judged, strict=True):
            grids.note(grid, each.gain)
        best = max(judged, key=lambda each: each.gain)
        gains.append(max(0.0, best.gain))
        if best.gain > 0:
            cross, effects = residuals.fitted(patterns.summed(best.axes, values), best)
            residuals.scores += effects[pattern_of]
            crosses.append(cross._replace(effects=share * cross.effects))
        if len(gains) >= _LATEST and sum(gains[-_LATEST:]) < _LATEST * _LEAST_GAIN:
            break
    if repeats:
        residuals.scores = start + share * (residuals.scores - start)
        (best,) = rows.judged([whole], values := residuals.values())
        if best.gain > _CLEAR_GAIN:
            crosses.append(residuals.fitted(rows.summed(whole, values), best)[0])
    if not (crosses := [cross for cross in crosses if len(cross.keys)]):
        return None
    axes, keys, effects = zip(*crosses, strict=True)
    parts = np.concatenate(keys), np.concatenate(effects, dtype=np.float64)
    return Crosses(features.coding, np.vstack(axes), _starts(axes), _starts(keys), *parts)


def _starts(parts: Sequence[np.ndarray]) -> np.ndarray:
    return np.cumsum([0, *map(len, parts)])


class _Residuals:
    """Some rows' `scores`, and their gradients and curvatures in units of the noise."""

    def __init__(self, objective: Objective, targets: Targets, scores: np.ndarray) -> None:
        self._objective, self._y, self.scores = objective, targets.y, scores
        self._weights, self._unit = targets.relative_weights[:, None], 1.0

    def values(self) -> np.ndarray:
        """A pair (g, h) for each score, such that a gain g²/2h is in nats."""
        gradients, curvatures = derivatives(self._objective, self._y, self.scores)
        gradients, curvatures = gradients * self._weights, curvatures * self._weights
        usual = _EVEN_ODDS if self._objective.classifies else curvatures.mean()
        noise = usual**0.5 if self._objective.classifies else spread(gradients)
        values, self._unit = np.empty((*gradients.shape, 2), np.float32), noise / usual
        values[..., 0], values[..., 1] = gradients / noise, curvatures / usual
        return values.reshape(len(values), -1)

    def fitted(self, cells: Cells, judged: _Judged) -> tuple[_Cross, np.ndarray]:
        """The cross, from sums of the latest `values`, and the effects for the cells' rows."""
        gradients = cells.sums[:, ::2]
        steps = gradients / (cells.sums[:, 1::2] + judged.penalty)
        evidence = np.einsum("cs,cs->c", gradients, steps)
        is_kept = (cells.sizes >= FEWEST_ROWS) & (evidence >= _LEAST_EVIDENCE)
        effects = np.multiply(steps, -self._unit * is_kept[:, None], dtype=np.float64)
        if self._objective.name != "squared":
            effects = effects.clip(-_LONGEST_STEP, _LONGEST_STEP)
        effects *= _RATE * judged.length
        kept = np.flatnonzero(is_kept)
        kept = kept[cells.keys[kept].argsort()]
        return _Cross(judged.axes, cells.keys[kept], effects[kept]), effects[cells.cells]


class _Units:
    """Rows, or patterns of rows, that are left out one at a time."""

    def __init__(self, codes: np.ndarray, scores: int) -> None:
        self._codes, self._scores = codes, scores
        self._spare: list[Cells] = []

    def _room(self) -> Cells:
        try:
            return self._spare.pop()
        except IndexError:
            return Cells.room_for(self._codes.shape[1], 2 * self._scores)

    def summed(self, axes: np.ndarray, values: np.ndarray) -> Cells:
        """Valid until the next call."""
        used = sum_by_cell(self._codes, axes, values, work := self._room())
        self._spare.append(work)
        return work._replace(keys=work.keys[:used], sizes=work.sizes[:used], sums=work.sums[:used])

    def judged(self, crosses: list[np.ndarray], values: np.ndarray) -> list[_Judged]:
        terms = np.empty((len(crosses), 3, len(_PENALTIES)), np.float32)
        step = -(-2 * _WORK_PER_TASK // values.size)
        parts = [slice(at, at + step) for at in range(0, len(crosses), step)]
        side_by_side([partial(self._fill, crosses[part], values, terms[part]) for part in parts])
        slopes, bends, cells = terms.swapaxes(0, 1)
        lengths = (slopes / np.where(bends > 0, bends, np.inf)).clip(0, 1)
        gains = lengths * (slopes - lengths * bends / 2) - _PRICE * self._scores * cells
        best = np.arange(len(crosses)), gains.argmax(axis=1)
        found = gains[best].tolist(), _PENALTIES[best[1]].tolist(), lengths[best].tolist()
        return list(map(_Judged, *found, crosses))

    def _fill(self, crosses: list[np.ndarray], values: np.ndarray, terms: np.ndarray) -> None:
        axes, work = np.concatenate(crosses), self._room()
        left_out_terms(self._codes, axes, _starts(crosses), values, work, _PENALTIES, terms)
        self._spare.append(work)
