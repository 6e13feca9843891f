"""Choose the features that may be crossed, and turn their values into ranks."""

from typing import NamedTuple

import numpy as np

from clearfit.diagnosis.matrices import largest
from clearfit.learners.crosses import RANKS, Coding
from clearfit.tables import Blocks

_MOST_NUMBERS, _MOST_GROUPS = 48, 16
# A common value takes this share of the ranks at most, so that it leaves bins to the rest.
_WIDEST_VALUE = 1 / 16
# An edge between every two rows would let a reader of the model work out the column's values.
_ROWS_PER_EDGE = 8
# The entropy of about 50 equally common values. More are not a better reason to cross a feature.
_MOST_ENTROPY = 4.0
# Leaving rows out with all that tie with them biases their gain downward, by about this share.
_CHANCE_OF_A_TIE = 0.02


class Coded(NamedTuple):
    """A `coding`, the `codes` of some rows, and each source's count of values and claim."""

    coding: Coding
    codes: np.ndarray
    counts: list[int]
    claims: np.ndarray


def coded(blocks: Blocks, relevance: np.ndarray) -> Coded:
    """The most relevant numbers, and the most varied groups of levels.

    A source's claim to be tried grows with its entropy: networks easily learn how flags interact.
    """
    numbers = _leading(relevance, _MOST_NUMBERS)
    groups = _leading(np.array([_entropy(slots + 1) for slots in blocks.index.T]), _MOST_GROUPS)
    edges = np.reshape([_edges(blocks.dense[:, number]) for number in numbers], (-1, RANKS - 1))
    coding = Coding(np.append(numbers, groups), edges)
    codes = coding.codes(blocks)
    weights = np.append(np.sqrt(relevance[numbers]), np.ones(len(groups)))
    claims = weights * [min(_MOST_ENTROPY, _entropy(own)) for own in codes]
    counts = [int(np.count_nonzero(np.bincount(own))) for own in codes]
    return Coded(coding, codes, counts, claims)


def target_codes(y: np.ndarray) -> np.ndarray:
    """What tells copies from rows that are merely alike; zeros if equal targets are common."""
    _, _, codes, counts = np.unique_all(y)
    is_telling = np.sum((counts / len(y)) ** 2) < _CHANCE_OF_A_TIE
    return (codes * is_telling).astype(np.int32)


def _leading(sizes: np.ndarray, most: int) -> np.ndarray:
    """In their own order, and none of size 0."""
    return np.sort(largest(sizes, min(most, int(np.count_nonzero(sizes)))))


def _entropy(codes: np.ndarray) -> float:
    shares = np.bincount(codes) / len(codes)
    return abs(float(shares @ np.log(np.where(shares > 0, shares, 1.0))))


def _edges(numbers: np.ndarray) -> np.ndarray:
    """Halfway between the values, so that rounding moves no row across an edge."""
    values, counts = np.unique_counts(numbers)
    firsts = np.flatnonzero(np.diff((counts.cumsum() - counts) // _ROWS_PER_EDGE, prepend=-1))
    sizes = np.add.reduceat(counts, firsts)
    after = len(numbers) - sizes.cumsum()
    firsts = firsts[np.append(True, np.minimum(sizes, after)[:-1] >= _ROWS_PER_EDGE)]
    widths = np.minimum(np.add.reduceat(counts, firsts), _WIDEST_VALUE * len(numbers))
    ranks = (widths.cumsum() - widths / 2) / widths.sum() * RANKS
    halfway = values[:-1] + np.diff(values.astype(np.float64)) / 2
    return np.r_[-np.inf, halfway[firsts[1:] - 1], np.inf][ranks.searchsorted(np.arange(1, RANKS))]
