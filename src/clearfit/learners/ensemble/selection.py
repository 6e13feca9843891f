"""Choose what the networks read: which numbers, which levels, and which linear effects."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from clearfit.learners.ensemble.binning import standardising
from clearfit.learners.inputs import InputMap
from clearfit.tables import Blocks, Encoder

# A group with more levels than a month has days is a column of many levels.
FEW_LEVELS = 32
# A rarer level cannot teach a whole row of weights. It has its effect in the linear model.
_FEWEST_ROWS_TO_EMBED, _MOST_EMBEDDED = 4, 2048
# Given both a level and its cross-fitted effect, a network can work out the mean target of the
# part that was left out. From this many rows on, that says too little about any one of them.
_ROWS_OF_A_COMMON_LEVEL = 50
# The networks read at most this many numbers: those with the largest linear effects.
MOST_NUMBERS = 768


class Selection(NamedTuple):
    """The inputs, as yet without bins.

    `stand_ins` marks the numbers that are the effects of columns of many levels, and `is_rare` the
    embedded levels that those can replace.
    """

    inputs: InputMap
    is_rare: np.ndarray
    stand_ins: np.ndarray


def select_inputs(
    blocks: Blocks, sample: Blocks, count: int, encoder: Encoder, coef: np.ndarray
) -> Selection:
    """`blocks` stand for `count` rows, `sample` is a part of them, and `coef` their linear fit."""
    numbers, has_many, kept = blocks.dense.shape[1], blocks.sizes > FEW_LEVELS, None
    if numbers > MOST_NUMBERS:
        sizes = np.linalg.norm(coef[:numbers], axis=1) * sample.dense.std(axis=0)
        kept = np.sort(np.argsort(-sizes, kind="stable")[:MOST_NUMBERS])
    embedded, is_rare = _embedded(blocks, count, encoder, has_many)
    projection, none = _projection(blocks, encoder, has_many, coef), np.empty(0)
    chosen = InputMap(none, none, none, none, none, none, none, projection, embedded, kept)
    # The sample may lack the rows that set the range of a number.
    ends = blocks.take(np.union1d(blocks.dense.argmin(axis=0), blocks.dense.argmax(axis=0)))
    inputs = standardising(chosen.numbers(sample), chosen.numbers(ends))
    position = np.arange(len(inputs.centre)) - min(numbers, MOST_NUMBERS)
    stand_ins = (position >= 0) & (position < has_many.sum() * coef.shape[1])
    inputs = replace(inputs, projection=projection, embedded=embedded, kept=kept)
    return Selection(inputs, is_rare, stand_ins)


def _embedded(
    blocks: Blocks, count: int, encoder: Encoder, has_many: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray]:
    """The levels to embed, and which of them are rare ones among many."""
    origins, (numbers, end) = encoder.origins, blocks.offsets[[0, -1]]
    counts = blocks.means()[numbers:end] * count
    # Small whole numbers are levels too, but the networks' bins tell them apart already.
    has_number = np.isin(origins[numbers:end], np.delete(origins[:numbers], encoder.trends))
    counts[has_number & np.repeat(blocks.sizes > 1, blocks.sizes)] = 0
    commonest = np.argsort(-counts, kind="stable")[:_MOST_EMBEDDED]
    embedded = np.sort(commonest[counts[commonest].round() >= _FEWEST_ROWS_TO_EMBED])
    is_rare = np.repeat(has_many, blocks.sizes) & (counts < _ROWS_OF_A_COMMON_LEVEL)
    return embedded if len(embedded) else None, is_rare[embedded]


def _projection(
    blocks: Blocks, encoder: Encoder, has_many: np.ndarray, coef: np.ndarray
) -> csr_array | None:
    """Sums the linear effects of each group of many levels, and of each column of text."""
    groups = np.repeat(np.where(has_many, has_many.cumsum() - 1, -1), blocks.sizes)
    texts = np.unique(encoder.origins[blocks.offsets[-1] :], return_inverse=True)[1]
    sums, scores = np.append(groups, has_many.sum() + texts), coef.shape[1]
    if not (is_summed := sums >= 0).any():
        return None
    columns = (sums[is_summed, None] * scores + np.arange(scores)).astype(np.int32).ravel()
    starts = np.append(0, is_summed.cumsum() * scores).astype(np.int32)
    return with_effects(csr_array((np.ones(len(columns)), columns, starts)), coef)


def with_effects(projection: csr_array, coef: np.ndarray) -> csr_array:
    """The same projection, with the effects of another fit."""
    effects = coef[-projection.shape[0] :][np.diff(projection.indptr) > 0].astype(np.float32)
    return csr_array((effects.ravel(), projection.indices, projection.indptr), projection.shape)
