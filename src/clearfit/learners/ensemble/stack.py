"""The linear model that the networks build on, and the rows as it hands them on.

A network must not learn from scores and effects that have seen their own row's target: it would
trust them far more than they deserve on new rows. So the linear model is cross-fitted. Each row
gets its score and its effects from a fit to other rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.rows import sample_positions
from clearfit.evaluation.targets import Targets
from clearfit.learners.ensemble.binning import standardising
from clearfit.learners.ensemble.tasks import side_by_side
from clearfit.learners.inputs import InputMap
from clearfit.learners.linear.fitting import Sample, fit_linear
from clearfit.learners.predictor import Predictor
from clearfit.learners.problem import Examples
from clearfit.tables import Blocks, Encoder

Piece = Callable[[], Examples]

_CROSS_FITS, _CROSS_FITS_ON_DISK = 5, 2
TOLERANCE = 3e-3
# A group with more levels than a month has days is a column of many levels.
_FEW_LEVELS = 32
# A rarer level cannot teach a whole row of weights. It has its effect in the linear model.
_FEWEST_ROWS_TO_EMBED, _MOST_EMBEDDED = 4, 4096
# Given both a level and its cross-fitted effect, a network can work out the mean target of the
# part that was left out. From this many rows on, that says too little about any one of them.
_ROWS_OF_A_COMMON_LEVEL = 50
# The networks read at most this many numbers: those with the largest linear effects.
_MOST_NUMBERS = 768
_SAMPLED_ROWS, _SAMPLED_CELLS = 40_000, 2_000_000


class Stacked(NamedTuple):
    """Rows as the networks see them, with the linear model's scores."""

    numbers: np.ndarray
    inputs: Blocks
    linear_scores: np.ndarray
    targets: Targets


@dataclass(frozen=True)
class Stack:
    """`count` rows in `pieces`, of which `sample` is a fair one, and the linear fits to them.

    `cross_fits[k]` has not seen the rows of part k. `base` has the best constant scores,
    and `unit` the usual size of a departure from them.
    `stand_ins` marks the numbers that are the effects of many levels, and `is_rare` the embedded
    levels that those can replace. `relevance` is how steeply the scores follow each number, and the
    last `steps` inputs are steps.
    """

    objective: Objective
    pieces: Sequence[Piece]
    count: int
    sample: Examples
    base: np.ndarray
    unit: float
    linear: Predictor
    cross_fits: list[Predictor]
    inputs: InputMap
    is_rare: np.ndarray
    stand_ins: np.ndarray
    relevance: np.ndarray
    steps: int = 0

    @cached_property
    def input_means(self) -> np.ndarray:
        return self.inputs.apply(self.sample.blocks).dense.mean(axis=0, dtype=np.float64)

    def new_rows(self, examples: Examples) -> Stacked:
        blocks, targets = examples
        return self._stacked(
            blocks, self.inputs.numbers(blocks), self.linear.scores(blocks), targets
        )

    def own_rows(self, piece: Examples, positions: np.ndarray) -> Stacked:
        """Some rows of one of the pieces, each seen through the fit that left it out."""
        parts = _parts(len(piece.targets), len(self.cross_fits))[positions]
        blocks, targets = piece.take(positions[np.argsort(parts, kind="stable")])
        ends = np.append(0, np.bincount(parts, minlength=len(self.cross_fits)).cumsum())
        numbers, scores = [], []
        for fit, start, end in zip(self.cross_fits, ends, ends[1:], strict=False):
            rows, inputs = blocks.take(slice(start, end)), self.inputs
            if inputs.projection is not None:
                inputs = replace(
                    inputs, projection=_with_effects(inputs.projection, fit, self.unit)
                )
            numbers.append(inputs.numbers(rows))
            scores.append(fit.scores(rows))
        return self._stacked(blocks, np.concatenate(numbers), np.concatenate(scores), targets)

    def _stacked(
        self, blocks: Blocks, numbers: np.ndarray, scores: np.ndarray, targets: Targets
    ) -> Stacked:
        inputs = self.inputs.with_levels(self.inputs.encode(numbers), blocks)
        return Stacked(numbers, inputs, scores, targets)


def stack_on(
    objective: Objective,
    encoder: Encoder,
    pieces: Sequence[Piece],
    count: int,
    examples: Examples,
    l2: np.ndarray,
) -> Stack:
    """Fit and cross-fit the linear model. `examples` are the rows, or a sample of many pieces."""
    whole = Sample.of_pieces(pieces)
    linear = fit_linear(objective, whole, l2, tol=TOLERANCE)
    parts = _CROSS_FITS if len(pieces) == 1 else _CROSS_FITS_ON_DISK

    def cross_fit(part: int) -> Predictor:
        others = [partial(_without_part, piece, part, parts) for piece in pieces]
        return fit_linear(objective, Sample.of_pieces(others), l2, linear, TOLERANCE)

    fits = [linear, *side_by_side([partial(cross_fit, part) for part in range(parts)])]
    blocks, targets = examples
    # Without limits, a linear model would follow an odd row as far as it goes.
    limits = np.array([blocks.dense.min(axis=0), blocks.dense.max(axis=0)], np.float64)
    linear, *cross_fits = (replace(fit, limits=limits) for fit in fits)

    most = min(_SAMPLED_ROWS, _SAMPLED_CELLS // max(1, min(blocks.offsets[0], _MOST_NUMBERS)))
    sample = examples.take(sample_positions(len(blocks), most, 0))
    unit = 1.0 if objective.name != "squared" else spread(targets.y - targets.mean(targets.y))
    has_many = blocks.sizes > _FEW_LEVELS
    embedded, is_rare = _embedded(blocks, encoder, has_many, count / len(blocks))
    projection = _projection(blocks, encoder, has_many, linear, unit)
    kept = _strongest_numbers(sample.blocks, linear, unit)
    chosen = InputMap(*[np.empty(0)] * 7, projection, embedded, kept)
    # The sample may lack the rows that set the range of a number.
    ends = blocks.take(np.union1d(blocks.dense.argmin(axis=0), blocks.dense.argmax(axis=0)))
    inputs = standardising(chosen.numbers(sample.blocks), chosen.numbers(ends))
    inputs = replace(inputs, projection=projection, embedded=embedded, kept=kept)
    position = np.arange(len(inputs.centre)) - min(blocks.offsets[0], _MOST_NUMBERS)
    stand_ins = (position >= 0) & (position < has_many.sum() * objective.score_count)
    relevance, base = np.ones(len(inputs.centre)), _base(objective, targets)
    return Stack(
        objective,
        pieces,
        count,
        sample,
        base,
        unit,
        linear,
        cross_fits,
        inputs,
        is_rare,
        stand_ins,
        relevance,
    )


def spread(values: np.ndarray) -> float:
    """The root mean square, without overflow; 1 for zeros."""
    return float(np.hypot.reduce(values.ravel(), dtype=np.float64) / values.size**0.5) or 1.0


def _base(objective: Objective, targets: Targets) -> np.ndarray:
    if not objective.classifies:
        mean = np.array([targets.mean(targets.y)])
        return np.log(np.maximum(mean, np.finfo(float).tiny)) if objective.log_link else mean
    # Half a row more in each class gives an absent one a finite score.
    odds = np.log(np.bincount(targets.y, targets.relative_weights, objective.class_count) + 0.5)
    return odds[1:] - odds[0] if objective.class_count == 2 else odds - odds.mean()


def _parts(rows: int, parts: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(rows) % parts


def _without_part(piece: Piece, part: int, parts: int) -> Examples:
    examples = piece()
    return examples.take(np.flatnonzero(_parts(len(examples.targets), parts) != part))


def _strongest_numbers(blocks: Blocks, linear: Predictor, unit: float) -> np.ndarray | None:
    numbers = blocks.dense.shape[1]
    if numbers <= _MOST_NUMBERS:
        return None
    sizes = np.linalg.norm(linear.coef[:numbers] / unit, axis=1) * blocks.dense.std(axis=0)
    return np.sort(np.argsort(-sizes, kind="stable")[:_MOST_NUMBERS])


def _embedded(
    blocks: Blocks, encoder: Encoder, has_many: np.ndarray, rows_per_row: float
) -> tuple[np.ndarray | None, np.ndarray]:
    """The levels to embed, and which of them are rare ones among many."""
    origins, (numbers, end) = encoder.origins, blocks.offsets[[0, -1]]
    levels = (blocks.index + (blocks.offsets[:-1] - numbers).astype(np.int32))[blocks.index >= 0]
    counts = np.bincount(levels, minlength=end - numbers) * rows_per_row
    # Small whole numbers are levels too, but the networks' bins tell them apart already.
    has_number = np.isin(origins[numbers:end], np.delete(origins[:numbers], encoder.trends))
    counts[has_number & np.repeat(blocks.sizes > 1, blocks.sizes)] = 0
    commonest = np.argsort(-counts, kind="stable")[:_MOST_EMBEDDED]
    embedded = np.sort(commonest[counts[commonest] >= _FEWEST_ROWS_TO_EMBED])
    is_rare = np.repeat(has_many, blocks.sizes) & (counts < _ROWS_OF_A_COMMON_LEVEL)
    return embedded if len(embedded) else None, is_rare[embedded]


def _projection(
    blocks: Blocks, encoder: Encoder, has_many: np.ndarray, linear: Predictor, unit: float
) -> csr_array | None:
    """Sums the linear effects of each group of many levels, and of each column of text."""
    groups = np.repeat(np.where(has_many, has_many.cumsum() - 1, -1), blocks.sizes)
    texts = np.unique(encoder.origins[blocks.offsets[-1] :], return_inverse=True)[1]
    sums, scores = np.append(groups, has_many.sum() + texts), len(linear.intercept)
    if not (is_summed := sums >= 0).any():
        return None
    columns = (sums[is_summed, None] * scores + np.arange(scores)).ravel()
    starts = np.append(0, is_summed.cumsum() * scores)
    pattern = csr_array((np.ones(len(columns)), columns.astype(np.int32), starts.astype(np.int32)))
    return _with_effects(pattern, linear, unit)


def _with_effects(pattern: csr_array, fit: Predictor, unit: float) -> csr_array:
    """A projection of this pattern, which holds this fit's coefficients."""
    effects = fit.coef[-pattern.shape[0] :][np.diff(pattern.indptr) > 0] / unit
    return csr_array(
        (effects.astype(np.float32).ravel(), pattern.indices, pattern.indptr), pattern.shape
    )
