"""Crossed features as ONNX operators."""

import numpy as np

from clearfit.formats.onnx.columns import GraphBlocks
from clearfit.formats.onnx.graph import Tensor, side_by_side
from clearfit.learners.crosses import RANKS, Coding, Crosses

_KEYS = 2**32


def crossed_scores(crosses: Crosses, blocks: GraphBlocks) -> Tensor:
    """What `crosses.add_to` adds."""
    source, bins, shift, stride = crosses.axes.T
    # Whole numbers are divided without a remainder.
    terms = (_codes(crosses.coding, blocks).column(source) * bins + shift) / RANKS * stride
    sums = terms.op("Mod", _KEYS).op("CumSum", 1)
    sums = side_by_side([sums.column([0]) * 0, sums])
    keys = (sums.column(crosses.starts[1:]) - sums.column(crosses.starts[:-1])).op("Mod", _KEYS)
    offsets = _KEYS * np.arange(len(crosses))
    known = crosses.keys + offsets.repeat(np.diff(crosses.cell_starts))
    cells = (keys + offsets).looked_up(known, np.arange(len(known)), -1)
    effects = cells.graph.constant(np.pad(crosses.effects, [(0, 1), (0, 0)]), np.float64)
    return effects.op("Gather", cells).op("ReduceSum", keys.like([1]), keepdims=0)


def _codes(coding: Coding, blocks: GraphBlocks) -> Tensor:
    numbers, groups = coding.numbers_and_groups()
    codes = [blocks.index[group][0].reshape(-1, 1) + 1 for group in groups]
    if blocks.dense is None or not len(numbers):
        return side_by_side(codes)
    # A binary search, in all the numbers' edges at once.
    values, firsts = blocks.dense.column(numbers), np.arange(len(numbers)) * (RANKS - 1)
    edges, places = values.like(coding.edges.ravel()), values.graph.constant(firsts, np.int64)
    for step in 2 ** np.arange(RANKS.bit_length() - 1)[::-1]:
        places += (values > edges.op("Gather", places + (step - 1))).cast(np.int64) * step
    return side_by_side([places - firsts, *codes])
