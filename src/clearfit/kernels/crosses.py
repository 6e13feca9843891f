"""Crossed features: find each row's cell, judge a cross, and look up the cells' effects.

`codes` is (sources, rows) of int32. A cross has a row (source, bins, shift, stride) of `axes` for
each of its sources, and a row's key is Σ ⌊(code·bins + shift)/1024⌋·stride modulo 2³².
"""

from typing import Any, NamedTuple

import numpy as np

from clearfit.kernels.compile import inlined, kernel, routine
from clearfit.kernels.vectors import lanes, load, pointer, splat, store

RANK_BITS = 10
# A smaller cell has no effect, so that a model never holds what only one row had.
FEWEST_ROWS = 2
# The odd number nearest 2⁶⁴/φ, without its sign bit.
_MIXER = 0x1E3779B97F4A7C15


class Cells(NamedTuple):
    """Each row's cell, and each cell's key, size and sums. The rest is for hashing."""

    cells: np.ndarray
    keys: np.ndarray
    sizes: np.ndarray
    sums: np.ndarray
    places: np.ndarray
    table: np.ndarray

    @classmethod
    def room_for(cls, rows: int, width: int) -> "Cells":
        cells, keys = np.empty((2, rows), np.uint32)
        sizes, places = np.empty((2, rows), np.int32)
        table = np.full(1 << (2 * rows).bit_length(), -1, np.int32)
        return cls(cells, keys, sizes, np.empty((rows, width), np.float32), places, table)


@inlined
def _fill_keys(codes: Any, axes: Any, count: int, keys: Any) -> None:
    for row in range(count):
        keys[row] = 0
    for axis in range(len(axes)):
        source = pointer(codes, axes[axis, 0] * codes.shape[1])
        bins, shift, stride = axes[axis, 1], axes[axis, 2], axes[axis, 3]
        for row in range(count):
            # The casts keep this in 32 bits, for twice as many lanes.
            place = np.uint32(np.uint32(source[row] * bins + shift) >> RANK_BITS)
            keys[row] += np.uint32(place * stride)


@inlined
def _number_cells(codes: Any, axes: Any, work: Any) -> int:
    """Hash the keys by linear probing. The table is left empty again."""
    cells, keys, sizes = pointer(work.cells, 0), pointer(work.keys, 0), pointer(work.sizes, 0)
    table, places, used = pointer(work.table, 0), pointer(work.places, 0), 0
    _fill_keys(codes, axes, codes.shape[1], cells)
    for row in range(codes.shape[1]):
        key = cells[row]
        place = (np.int64(key) * _MIXER >> 32) & (len(work.table) - 1)
        while table[place] >= 0 and keys[table[place]] != key:
            place = (place + 1) & (len(work.table) - 1)
        if table[place] < 0:
            table[place], keys[used], sizes[used], places[used] = used, key, 0, place
            used += 1
        cells[row] = table[place]
        sizes[table[place]] += 1
    for cell in range(used):
        table[places[cell]] = -1
    return used


@routine
def _sum_by_cell(codes: Any, axes: Any, values: Any, work: Any) -> int:
    used, width = _number_cells(codes, axes, work), values.shape[1]
    sums = pointer(work.sums, 0)
    for at in range(used * width):
        sums[at] = 0
    for row in range(len(values)):
        own, cell = pointer(values, row * width), pointer(sums, work.cells[row] * width)
        whole = width - width % lanes(values)
        for at in range(0, whole, lanes(values)):
            store(cell, at, load(cell, at) + load(own, at))
        for pair in range((width - whole) // 2):
            at = whole + 2 * pair
            cell[at], cell[at + 1] = cell[at] + own[at], cell[at + 1] + own[at + 1]
    return used


@kernel
def sum_by_cell(codes: Any, axes: Any, values: Any, work: Any) -> int:
    """Fill `work` for one cross, and count its cells. Rows of `values` have an even length."""
    return _sum_by_cell(codes, axes, values, work)


@kernel
def left_out_terms(
    codes: Any, axes: Any, starts: Any, values: Any, work: Any, penalties: Any, terms: Any
) -> None:
    """For each cross and penalty λ: Σ g·δ, Σ h·δ², and how many cells can have an effect.

    `values` has a pair (g, h) of a gradient and a curvature for each score. With (G, H) those of
    the row's cell, δ = (G − g)/(H − h + λ) is the Newton step of the other rows, if there are
    `FEWEST_ROWS` of them. `terms` is (crosses, 3, penalties): the penalties fill a vector's lanes.
    """
    width, count = values.shape[1], len(penalties)
    for cross in range(len(terms)):
        used = _sum_by_cell(codes, axes[starts[cross] : starts[cross + 1]], values, work)
        large = 0
        for cell in range(used):
            large += work.sizes[cell] >= FEWEST_ROWS
        for first in range(0, count, lanes(values)):
            penalty = load(penalties, first, count - first)
            slope, bend = splat(values, 0.0), splat(values, 0.0)
            for row in range(len(values)):
                cell = work.cells[row]
                own, sums = pointer(values, row * width), pointer(work.sums, cell * width)
                counts = np.float32(work.sizes[cell] > FEWEST_ROWS)
                for score in range(width // 2):
                    g, h = own[2 * score], own[2 * score + 1]
                    others = max(sums[2 * score + 1] - h, np.float32(0))
                    step = (sums[2 * score] - g) * counts / (penalty + others)
                    slope, bend = slope + step * g, bend + step * step * h
            at = 3 * cross * count + first
            store(terms, at, slope, count - first)
            store(terms, at + count, bend, count - first)
            store(terms, at + 2 * count, splat(values, large), count - first)


@kernel
def fill_codes(dense: Any, index: Any, sources: Any, edges: Any, codes: Any) -> None:
    """The rank of each of the first sources among its `edges`, and the slot + 1 of the others."""
    for source in range(len(edges)):
        own, column = pointer(edges, source * edges.shape[1]), sources[source]
        for row in range(len(dense)):
            value, rank = dense[row, column], 0
            for bit in range(RANK_BITS - 1, -1, -1):
                rank += (own[rank + (1 << bit) - 1] < value) << bit
            codes[source, row] = rank
    for source in range(len(edges), len(sources)):
        for row in range(len(index)):
            codes[source, row] = index[row, sources[source]] + 1


@kernel
def add_effects(codes: Any, axes: Any, starts: Any, lookup: Any, keys: Any, scores: Any) -> None:
    """Add each cross's effects to `scores`, of shape (rows, crosses or 1, scores).

    The sorted keys of a cross with n cells are cut into n equal ranges, so that a range holds
    about one. `firsts` has the first cell of each range.
    """
    cell_starts, firsts, known, effects = lookup
    for cross in range(len(starts) - 1):
        _fill_keys(codes, axes[starts[cross] : starts[cross + 1]], len(scores), pointer(keys, 0))
        start, part = cell_starts[cross], cross % scores.shape[1]
        count = cell_starts[cross + 1] - start
        for row in range(len(scores) if count else 0):
            stretch = start + (keys[row] * count >> 32)
            for cell in range(firsts[stretch], firsts[stretch + 1]):
                if known[cell] == keys[row]:
                    for score in range(scores.shape[2]):
                        scores[row, part, score] += effects[cell, score]
