"""The Gram matrix in one pass over X, with no copy of it.

A panel of rows is shifted, weighted and packed into strips as wide as a register tile. The strips
are then multiplied with each other while they are still in cache, above the diagonal only.
Threads take bands of the result's columns, so that they share one matrix of sums.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from clearfit.kernels.compile import inlined, kernel, routine
from clearfit.kernels.cpu import aligned_zeros, lane_count
from clearfit.kernels.linear.layout import compressed, frozen, lines_of
from clearfit.kernels.product import TILE_VECTORS, multiply
from clearfit.kernels.threads import map_parts, thread_count
from clearfit.kernels.transpose import transpose_square
from clearfit.kernels.vectors import lanes, load, load_as, pointer, prefetch, store

# A strip of this many rows is 16 KB at most, so two fit in the level 1 cache.
PANEL_ROWS = 64 if TILE_VECTORS > 2 else 128
# Each band packs all the columns to its left, so narrower ones would mostly repeat that work.
COLUMNS_PER_BAND = 60
_FEWEST_SHARED_PRODUCTS = 1e7
_ALL = frozen(np.zeros(0, np.intp))
_NOTHING = frozen(np.zeros(0))


@inlined
def _place(panel: Any, row: int, column: int) -> int:
    strip = TILE_VECTORS * lanes(panel)
    within = column & (strip - 1)
    return (column - within) * PANEL_ROWS + row * strip + within


@routine
def _pack_rows(
    x: Any, step: int, depth: int, width: int, shift: Any, level: Any, root: Any, panel: Any
) -> None:
    whole = width - width % lanes(shift)
    last_shift = load(shift, whole, width - whole)
    for row in range(depth):
        line, own, scale = pointer(x, row * step), level[row], root[row]
        for column in range(0, whole, lanes(shift)):
            value = load_as(shift, line, column) - load(shift, column) - own
            store(panel, _place(panel, row, column), value * scale)
        value = load_as(shift, line, whole, width - whole) - last_shift - own
        store(panel, _place(panel, row, whole), value * scale)


@routine
def _pack_chosen(
    x: Any, step: int, depth: int, chosen: np.ndarray, shift: Any, root: Any, panel: Any
) -> None:
    for row in range(depth):
        line = pointer(x, row * step)
        for column in range(len(chosen)):
            panel[_place(panel, row, column)] = (line[chosen[column]] - shift[column]) * root[row]


@routine
def _pack_columns(
    x: Any,
    step: int,
    depth: int,
    width: int,
    chosen: np.ndarray,
    shift: Any,
    level: Any,
    root: Any,
    panel: Any,
) -> None:
    side = lanes(panel)
    # The room just before the panel holds a few whole columns until they are transposed.
    turned = pointer(panel, -side * PANEL_ROWS)
    for first in range(0, width, side):
        for column in range(first, min(first + side, width)):
            line = pointer(x, (chosen[column] if len(chosen) else column) * step)
            for row in range(0, depth, lanes(shift)):
                value = load_as(shift, line, row, depth - row) - shift[column] - load(level, row)
                store(turned, (column - first) * PANEL_ROWS + row, value * load(root, row))
        for row in range(0, depth, side):
            target = pointer(panel, _place(panel, row, first))
            transpose_square(pointer(turned, row), PANEL_ROWS, target, TILE_VECTORS * side)


@routine
def _multiply_strips(
    panel: Any, depth: int, width: int, band: Any, sums: Any, step: int, coming: Any
) -> None:
    """Meanwhile, the next panel is fetched a little at a time, so that packing need not wait."""
    x, line_step, n_lines, line_length = coming
    strip = TILE_VECTORS * lanes(panel)
    left, full = band
    n_strips, skipped = (full + strip - 1) // strip, left // strip
    lines_at_once, line = n_lines // (n_strips * (n_strips + 1) - skipped**2) + 1, 0
    for right in range(left, full, strip):
        top = 0
        while top < min(width, right + strip):
            for _ in range(min(lines_at_once, n_lines - line)):
                for at in range(0, line_length, lanes(x)):
                    prefetch(x, line * line_step + at)
                line += 1
            # On the diagonal, each band of rows skips the vectors to its left.
            rows = lanes(panel) if right <= top < right + strip // 2 else strip // 2
            start = max(top, right)
            multiply(
                min(rows, width - top),
                min(right + strip, full) - start,
                depth,
                pointer(panel, _place(panel, 0, top)),
                1,
                strip,
                pointer(panel, _place(panel, 0, start)),
                strip,
                pointer(sums, top * step + start),
                step,
                True,
            )
            top += rows


@kernel
def _accumulate_dense(
    x: Any,
    step: int,
    by_rows: bool,
    chosen: np.ndarray,
    band: tuple[int, int],
    shift: np.ndarray,
    row_shift: np.ndarray,
    weight: np.ndarray,
    extras: np.ndarray,
    per_row: np.ndarray,
    room: np.ndarray,
    sums: np.ndarray,
) -> None:
    (n_rows, n_extras), width = extras.shape, len(shift)
    level, root = pointer(per_row, 0), pointer(per_row, PANEL_ROWS)
    panel = pointer(room, lanes(room) * PANEL_ROWS)
    for first in range(0, n_rows, PANEL_ROWS):
        depth = min(PANEL_ROWS, n_rows - first)
        for row in range(0, depth, lanes(per_row)):
            if len(weight):
                store(root, row, np.sqrt(load(weight, first + row, depth - row)))
            if len(row_shift):
                store(level, row, load(row_shift, first + row, depth - row))
        shifts = pointer(shift, 0)
        if by_rows and len(chosen):
            _pack_chosen(pointer(x, first * step), step, depth, chosen, shifts, root, panel)
        elif by_rows:
            _pack_rows(pointer(x, first * step), step, depth, width, shifts, level, root, panel)
        else:
            _pack_columns(pointer(x, first), step, depth, width, chosen, shifts, level, root, panel)
        for row in range(depth):
            panel[_place(panel, row, width)] = root[row]
            given = pointer(extras, (first + row) * n_extras)
            for extra in range(n_extras):
                panel[_place(panel, row, width + 1 + extra)] = root[row] * given[extra]
        following = pointer(x, (first + depth) * (step if by_rows else 1))
        lines, length = (depth, width) if by_rows else (width, depth)
        coming = (following, step, 0 if len(chosen) else lines, length)
        _multiply_strips(panel, depth, width, band, pointer(sums, 0), sums.shape[1], coming)


@kernel
def _accumulate_sparse(
    values: Any, indices: Any, starts: Any, weight: np.ndarray, extras: np.ndarray, sums: np.ndarray
) -> None:
    width = len(sums)
    for row in range(len(extras)):
        stop = starts[row + 1]
        share = weight[row] if len(weight) else 1.0
        for entry in range(starts[row], stop):
            line = pointer(sums, indices[entry] * sums.shape[1])
            value = share * values[entry]
            for other in range(entry, stop):
                line[indices[other]] += value * values[other]
            line[width] += value
            for extra in range(extras.shape[1]):
                line[width + 1 + extra] += value * extras[row, extra]


@kernel
def _mirror(sums: np.ndarray, totals: np.ndarray, share: float, gram: np.ndarray) -> None:
    """gram = the upper triangle of `sums` on both sides, less share · totals · totalsᵀ."""
    width = len(gram)
    flat = pointer(gram, 0)
    for top in range(0, width, 16):
        for column in range(top, width):
            for row in range(top, min(top + 16, column + 1)):
                value = pointer(sums, row * sums.shape[1])[column]
                value -= pointer(totals, 0)[row] * share * pointer(totals, 0)[column]
                flat[row * width + column] = flat[column * width + row] = value


def gram(
    X: np.ndarray | sparse.csr_array,
    weight: np.ndarray | None,
    extras: np.ndarray,
    *,
    columns: np.ndarray | None = None,
    shift: np.ndarray | None = None,
    row_shift: np.ndarray | None = None,
    centring_weight: float = np.inf,
    dtype: DTypeLike = np.float64,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With Z = X − shift − row_shift and W the rows' weights: ZᵀWZ, ZᵀW·1, and extrasᵀWZ.

    X is an array, or CSR with sorted indices and no shifts. Of an array without a `row_shift`, Z
    may have only some `columns`. Give the sum of the weights as `centring_weight` to have the first
    result centred. `dtype` is the precision in which an array's products are summed; the results
    are float64.
    """
    width = X.shape[1] if columns is None else len(columns)
    if isinstance(X, np.ndarray):
        sums = _dense_sums(X, weight, extras, columns, shift, row_shift, dtype)
    else:
        sums = _zero_sums(width, extras.shape[1], np.float64)
        _accumulate_sparse(*compressed(X), _given(weight), extras, sums)
    border = sums[:, width : width + 1 + extras.shape[1]].T.astype(np.float64, order="C")
    result = np.empty((width, width))
    _mirror(sums, border[0], 1 / centring_weight, result)
    return result, border[0], border[1:]


def gram_border(
    X: np.ndarray,
    weight: np.ndarray | None,
    columns: np.ndarray,
    known: int,
    shift: np.ndarray,
    dtype: DTypeLike,
) -> tuple[np.ndarray, np.ndarray]:
    """For Z = X[:, columns] − shift: the columns of ZᵀWZ after the first `known`, and ZᵀW·1."""
    sums = _dense_sums(X, weight, np.zeros((len(X), 0)), columns, shift, None, dtype, known)
    border = sums[:, known : len(columns)].astype(np.float64)
    border[known:] = np.triu(border[known:]) + np.triu(border[known:], 1).T
    return border, sums[:, len(columns)].astype(np.float64)


def _given(values: np.ndarray | None) -> np.ndarray:
    return _NOTHING if values is None else frozen(values)


def _zero_sums(width: int, n_extras: int, dtype: DTypeLike) -> np.ndarray:
    full = width + 1 + n_extras
    # A step that is no multiple of a strip keeps the rows of a tile in different cache sets.
    step = full + -full % (TILE_VECTORS * lane_count(dtype)) + lane_count(dtype)
    return aligned_zeros(width * step, dtype).reshape(width, step)


def _dense_sums(
    X: np.ndarray,
    weight: np.ndarray | None,
    extras: np.ndarray,
    columns: np.ndarray | None,
    shift: np.ndarray | None,
    row_shift: np.ndarray | None,
    dtype: DTypeLike,
    known: int = 0,
) -> np.ndarray:
    """The upper triangle of Zᵀ·W·[Z, 1, extras], from column `known` on."""
    width = X.shape[1] if columns is None else len(columns)
    sums, strip = _zero_sums(width, extras.shape[1], dtype), TILE_VECTORS * lane_count(dtype)
    shifts = np.zeros(width) if shift is None else shift
    level, weight = _given(row_shift), _given(weight)
    chosen = _ALL if columns is None else frozen(np.ascontiguousarray(columns, np.intp))

    def accumulate(band: tuple[int, int]) -> None:
        per_row, room = np.zeros(2 * PANEL_ROWS), aligned_zeros(sums.shape[1] * PANEL_ROWS, dtype)
        per_row[PANEL_ROWS:] = 1.0
        part = (chosen[: band[1]], band, shifts[: band[1]])
        _accumulate_dense(*lines_of(X), *part, level, weight, extras, per_row, room, sums)

    # The work to the left of an edge grows as its square.
    area = width**2 - known**2
    count = min(thread_count(), (width - known) // COLUMNS_PER_BAND)
    count = max(count, 1) if len(X) * area > _FEWEST_SHARED_PRODUCTS else 1
    edges = {int((known**2 + area * part / count) ** 0.5) // strip * strip for part in range(count)}
    map_parts(accumulate, list(pairwise([*sorted(edges), width + 1 + extras.shape[1]])))
    return sums
