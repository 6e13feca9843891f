"""The effects of one cross's cells, and how well they predict rows that were left out.

Each cell gets a ridge effect −G/(H + λ) from its rows' gradients and curvatures, as an interaction
does in a mixed model.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.targets import Targets
from clearfit.evaluation.tasks import side_by_side
from clearfit.kernels.crosses import FEWEST_ROWS, Cells, left_out_terms, sum_by_cell
from clearfit.learners.ensemble.stack import spread
from clearfit.learners.ensemble.stacking import derivatives

# In the curvature of a mean row; for classes, of a row at even odds.
_PENALTIES = 2.0 ** np.arange(-2, 6, dtype=np.float32)
_EVEN_ODDS = 0.25
# The price in nats of storing an effect, so that of two equal crosses the smaller wins.
_PRICE = 3e-4
# A cell with G²/(H + λ) below this is left out. That is two cells in three, and costs no accuracy.
_LEAST_EVIDENCE = 0.3
# Newton's step is not to be trusted farther than this on a logarithmic scale.
_LONGEST_STEP = 3.0
# Crosses are judged side by side, in tasks that pass over at least this many values.
_VALUES_PER_TASK = 60_000


class Judged(NamedTuple):
    """A cross with its best penalty, the best length of its step, and the gain of that in nats."""

    gain: float
    penalty: float
    length: float
    axes: np.ndarray


class Cross(NamedTuple):
    axes: np.ndarray
    keys: np.ndarray
    effects: np.ndarray


def starts_of(parts: Sequence[np.ndarray]) -> np.ndarray:
    return np.cumsum([0, *map(len, parts)])


class Residuals:
    """Some rows' gradients and curvatures at their scores, in units of the noise.

    `values` has a pair (g, h) for each score, such that a gain g²/2h is in nats.
    """

    def __init__(self, objective: Objective, targets: Targets, scores: np.ndarray) -> None:
        gradients, curvatures = derivatives(objective, targets.y, scores)
        if targets.weights is not None:
            weights = targets.relative_weights[:, None]
            gradients, curvatures = gradients * weights, curvatures * weights
        usual = _EVEN_ODDS if objective.classifies else np.mean(curvatures)
        noise = usual**0.5 if objective.classifies else spread(gradients)
        pairs = np.empty((*gradients.shape, 2), np.float32)
        pairs[..., 0], pairs[..., 1] = gradients / noise, curvatures / usual
        self.values, self._unit = pairs.reshape(len(pairs), -1), noise / usual
        self._longest = np.inf if objective.name == "squared" else _LONGEST_STEP

    def fitted(self, cells: Cells, judged: Judged, rate: float) -> tuple[Cross, np.ndarray]:
        """From sums of the `values`: a cross with this share of its effects, and each cell's."""
        gradients = cells.sums[:, ::2]
        steps = gradients / (cells.sums[:, 1::2] + judged.penalty)
        evidence = np.einsum("cs,cs->c", gradients, steps)
        is_kept = (cells.sizes >= FEWEST_ROWS) & (evidence >= _LEAST_EVIDENCE)
        effects = np.multiply(steps, -self._unit * is_kept[:, None], dtype=np.float64)
        effects = rate * judged.length * effects.clip(-self._longest, self._longest)
        kept = np.flatnonzero(is_kept)
        kept = kept[cells.keys[kept].argsort()]
        return Cross(judged.axes, cells.keys[kept], effects[kept]), effects


class Units:
    """Rows, or patterns of rows, that are left out one at a time."""

    def __init__(self, codes: np.ndarray, scores: int) -> None:
        self._codes, self._scores = codes, scores
        self._spare: list[Cells] = []

    def __len__(self) -> int:
        return self._codes.shape[1]

    def merged(self, axes: np.ndarray) -> tuple["Units", np.ndarray]:
        """A unit for each cell of this cross, in the order of its sums; and each row's."""
        cells = self.summed(axes, np.zeros((len(self), 2), np.float32)).cells.astype(np.intp)
        firsts = np.unique(cells, return_index=True)[1]
        return Units(self._codes.take(firsts, axis=1), self._scores), cells

    def _room(self) -> Cells:
        try:
            return self._spare.pop()
        except IndexError:
            return Cells.room_for(len(self), 2 * self._scores)

    def summed(self, axes: np.ndarray, values: np.ndarray) -> Cells:
        """Valid until the next call."""
        used = sum_by_cell(self._codes, axes, values, work := self._room())
        self._spare.append(work)
        return work._replace(keys=work.keys[:used], sizes=work.sizes[:used], sums=work.sums[:used])

    def judged(self, crosses: list[np.ndarray], values: np.ndarray) -> list[Judged]:
        terms = np.empty((len(crosses), 3, len(_PENALTIES)), np.float32)
        step = -(-_VALUES_PER_TASK // values.size)
        parts = [slice(at, at + step) for at in range(0, len(crosses), step)]
        side_by_side([partial(self._fill, crosses[part], values, terms[part]) for part in parts])
        slopes, bends, cells = terms.swapaxes(0, 1)
        lengths = (slopes / np.where(bends > 0, bends, np.inf)).clip(0, 1)
        gains = lengths * (slopes - lengths * bends / 2) - _PRICE * self._scores * cells
        best = np.arange(len(crosses)), gains.argmax(axis=1)
        found = gains[best].tolist(), _PENALTIES[best[1]].tolist(), lengths[best].tolist()
        return list(map(Judged, *found, crosses))

    def _fill(self, crosses: list[np.ndarray], values: np.ndarray, terms: np.ndarray) -> None:
        axes, work = np.concatenate(crosses), self._room()
        left_out_terms(self._codes, axes, starts_of(crosses), values, work, _PENALTIES, terms)
        self._spare.append(work)
