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
from scipy.linalg import norm

from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.rows import sample_positions
from clearfit.evaluation.targets import Targets
from clearfit.evaluation.tasks import side_by_side
from clearfit.learners.ensemble.selection import (
    FEW_LEVELS,
    MOST_NUMBERS,
    select_inputs,
    with_effects,
)
from clearfit.learners.inputs import InputMap
from clearfit.learners.linear.fitting import Sample, fit_linear
from clearfit.learners.predictor import Predictor, limits_of
from clearfit.learners.problem import Examples, Problem
from clearfit.tables import Blocks

Piece = Callable[[], Examples]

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
    `is_rare` and `stand_ins` are those of the `Selection`. `relevance` is how steeply the scores
    follow each number, and the last `steps` inputs are steps.
    """

    objective: Objective
    pieces: Sequence[Piece]
    count: int
    sample: Examples
    base: np.ndarray
    unit: float
    l2: np.ndarray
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

    @property
    def dense_relevance(self) -> np.ndarray:
        """That of each dense feature, and 0 for one that the networks do not read."""
        relevance, kept = np.zeros(self.sample.blocks.dense.shape[1]), self.inputs.kept
        read = slice(None) if kept is None else kept
        relevance[read] = self.relevance[: len(relevance[read])]
        return relevance

    def refitted(self, pieces: Sequence[Piece], l2: np.ndarray) -> "Stack":
        """With the linear fits to these pieces, which are the same rows with other targets."""
        parts, limits = len(self.cross_fits), self.linear.limits
        linear, cross_fits = _cross_fitted(self.objective, pieces, l2, parts, limits)
        return replace(self, l2=l2, linear=linear, cross_fits=cross_fits, inputs=self._with(linear))

    def _with(self, fit: Predictor) -> InputMap:
        """The inputs, with this fit's effects."""
        if (projection := self.inputs.projection) is None:
            return self.inputs
        return replace(self.inputs, projection=with_effects(projection, fit.coef / self.unit))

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
            rows = blocks.take(slice(start, end))
            numbers.append(self._with(fit).numbers(rows))
            scores.append(fit.scores(rows))
        return self._stacked(blocks, np.concatenate(numbers), np.concatenate(scores), targets)

    def _stacked(
        self, blocks: Blocks, numbers: np.ndarray, scores: np.ndarray, targets: Targets
    ) -> Stacked:
        inputs = self.inputs.with_levels(self.inputs.encode(numbers), blocks)
        return Stacked(numbers, inputs, scores, targets)


def stack_on(
    problem: Problem, l2: np.ndarray, boosts: bool, positions: np.ndarray | None = None
) -> Stack:
    """Fit the linear model to all the rows, or to these of the `examples`; then cross-fit it.

    That is needed where there are effects to hand on, or if some network `boosts` from its scores.
    """
    objective = problem.objective
    if positions is None:
        examples, pieces, count = problem.examples, problem.pieces(), problem.store.count
    else:
        examples, count = problem.examples.take(positions), len(positions)
        pieces = [lambda: examples]
    blocks, targets = examples
    limits = limits_of(blocks)
    has_effects = blocks.sparse is not None or (blocks.sizes > FEW_LEVELS).any()
    # A rare level's effect needs most of its rows. Each pass over a table on disk is dear.
    parts = (2 if len(pieces) > 1 else 5 if has_effects else 3) if boosts or has_effects else 0
    linear, cross_fits = _cross_fitted(objective, pieces, l2, parts, limits)
    unit = spread(targets.y - targets.mean(targets.y)) if objective.name == "squared" else 1.0
    effects = int(np.count_nonzero(blocks.sizes > FEW_LEVELS)) * objective.score_count
    most = _SAMPLED_CELLS // max(1, min(blocks.offsets[0], MOST_NUMBERS) + effects)
    sample = examples.take(sample_positions(len(blocks), min(_SAMPLED_ROWS, most), 0))
    selection = select_inputs(blocks, sample.blocks, count, problem.encoder, linear.coef / unit)
    base, relevance = _base(objective, targets), np.ones(len(selection.inputs.centre))
    fits = l2, linear, cross_fits
    return Stack(objective, pieces, count, sample, base, unit, *fits, *selection, relevance)


def _cross_fitted(
    objective: Objective,
    pieces: Sequence[Piece],
    l2: np.ndarray,
    parts: int,
    limits: np.ndarray | None,
) -> tuple[Predictor, list[Predictor]]:
    """The fit to all rows, and those without each part. With no parts, the first stands in.

    Each starts from zero: a rough fit that began at the first would remember every row.
    """

    def fit(rows: Sequence[Piece]) -> Predictor:
        fitted = fit_linear(objective, Sample.of_pieces(rows), l2, rough=True)
        return replace(fitted, limits=limits)

    sets = [pieces]
    sets += [[partial(_without, part, parts, piece) for piece in pieces] for part in range(parts)]
    linear, *cross_fits = side_by_side([partial(fit, rows) for rows in sets])
    return linear, cross_fits or [linear]


def spread(values: np.ndarray) -> float:
    """The root mean square, without overflow; 1 for zeros."""
    flat = values.ravel().astype(np.float64)
    return float(norm(flat, check_finite=False) / values.size**0.5) or 1.0


def _base(objective: Objective, targets: Targets) -> np.ndarray:
    if not objective.classifies:
        mean = np.array([targets.mean(targets.y)])
        return np.log(np.maximum(mean, np.finfo(float).tiny)) if objective.log_link else mean
    # Half a row more in each class gives an absent one a finite score.
    odds = np.log(np.bincount(targets.y, targets.relative_weights, objective.class_count) + 0.5)
    return odds[1:] - odds[0] if objective.class_count == 2 else odds - odds.mean()


def _parts(rows: int, parts: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(rows) % parts


def _without(part: int, parts: int, piece: Piece) -> Examples:
    examples = piece()
    return examples.take(np.flatnonzero(_parts(len(examples.targets), parts) != part))
