"""The two products of a fused pass, on a tile of rows small enough to stay in the cache.

`project` adds X·coef to the tile's scores, which are held as (outputs, tile) so that later steps
have one row in each lane. `pull_back` adds scores·X to a sum shaped like the coefficients; it
follows a `project` of the same tile. `advance` does one tile's `pull_back` beside the next one's
`project`. All arithmetic is float64.
"""

from typing import Any

import numpy as np

from clearfit.kernels.compile import inlined, routine
from clearfit.kernels.cpu import aligned_zeros, padded
from clearfit.kernels.linear.tables import Dense, Sparse, by_storage_and_rank
from clearfit.kernels.product import multiply
from clearfit.kernels.transpose import transpose
from clearfit.kernels.vectors import lanes, load, load_as, pointer, prefetch, splat, store, total

NO_SCRATCH = np.zeros((2, 0))
_TILE_ENTRIES = 2048
# Shorter rows take longer to add up than to read.
_FUSED_COLUMNS = 24
# The coefficients of many sparse columns outgrow the cache, so they are asked for this early.
_AHEAD = 48


@inlined
def _dot_four(lines: Any, vector: Any, at: int, ahead: int, sums: Any) -> Any:
    """Four lines' running products with `vector`, one register further on."""
    (x0, x1, x2, x3), (s0, s1, s2, s3), v = lines, sums, load(vector, at)
    prefetch(x0, ahead + at)
    prefetch(x1, ahead + at)
    prefetch(x2, ahead + at)
    prefetch(x3, ahead + at)
    return (
        s0 + v * load_as(v, x0, at),
        s1 + v * load_as(v, x1, at),
        s2 + v * load_as(v, x2, at),
        s3 + v * load_as(v, x3, at),
    )


@routine
def _dot_lines(
    x: Any, step: int, count: int, length: int, vector: Any, out: Any, ahead: int
) -> None:
    """out[i] += line i · vector. Up to three entries after the last are spoilt."""
    whole = length - length % lanes(out)
    for line in range(0, count, 4):
        last = count - 1 - line
        x0 = pointer(x, line * step)
        x1 = pointer(x0, step if last > 0 else 0)
        x2 = pointer(x1, step if last > 1 else 0)
        x3 = pointer(x2, step if last > 2 else 0)
        s0 = s1 = s2 = s3 = splat(out, 0.0)
        at = 0
        while at < whole:
            s0, s1, s2, s3 = _dot_four((x0, x1, x2, x3), vector, at, ahead, (s0, s1, s2, s3))
            at += lanes(out)
        left = length - at
        v = load(vector, at, left)
        out[line] += total(s0 + v * load_as(out, x0, at, left))
        out[line + 1] += total(s1 + v * load_as(out, x1, at, left))
        out[line + 2] += total(s2 + v * load_as(out, x2, at, left))
        out[line + 3] += total(s3 + v * load_as(out, x3, at, left))


@routine
def _add_lines(
    x: Any, step: int, count: int, length: int, factors: Any, out: Any, ahead: int
) -> None:
    """out += Σ factors[i]·line i. `out` is padded to whole vectors."""
    whole = length - length % lanes(out)
    for line in range(0, count, 4):
        last = count - 1 - line
        x0 = pointer(x, line * step)
        x1 = pointer(x0, step if last > 0 else 0)
        x2 = pointer(x1, step if last > 1 else 0)
        x3 = pointer(x2, step if last > 2 else 0)
        f0 = factors[line]
        f1 = factors[line + 1] if last > 0 else 0.0
        f2 = factors[line + 2] if last > 1 else 0.0
        f3 = factors[line + 3] if last > 2 else 0.0
        at = 0
        while at < whole:
            prefetch(x0, ahead + at)
            prefetch(x1, ahead + at)
            prefetch(x2, ahead + at)
            prefetch(x3, ahead + at)
            v = load(out, at) + f0 * load_as(out, x0, at) + f1 * load_as(out, x1, at)
            store(out, at, v + f2 * load_as(out, x2, at) + f3 * load_as(out, x3, at))
            at += lanes(out)
        left = length - at
        if left > 0:
            v = load(out, at) + f0 * load_as(out, x0, at, left) + f1 * load_as(out, x1, at, left)
            store(out, at, v + f2 * load_as(out, x2, at, left) + f3 * load_as(out, x3, at, left))


@routine
def _dot_and_add_lines(
    x: Any, former: Any, step: int, count: int, length: int, dotted: Any, added: Any, ahead: int
) -> None:
    """`_dot_lines` on x and `_add_lines` on the `former` lines, in one loop. 4 divides `count`.

    Memory then never waits for arithmetic. Each quarter of the lines is one stream through it.
    """
    (vector, out), (factors, sums), quarter = dotted, added, count // 4
    whole, apart = length - length % lanes(out), quarter * step
    for line in range(quarter):
        x0, y0 = pointer(x, line * step), pointer(former, line * step)
        x1, x2, x3 = pointer(x0, apart), pointer(x0, 2 * apart), pointer(x0, 3 * apart)
        y1, y2, y3 = pointer(y0, apart), pointer(y0, 2 * apart), pointer(y0, 3 * apart)
        f, own = pointer(factors, line), pointer(out, line)
        f0, f1, f2, f3 = f[0], f[quarter], f[2 * quarter], f[3 * quarter]
        s0 = s1 = s2 = s3 = splat(out, 0.0)
        for at in range(0, whole, lanes(out)):
            s0, s1, s2, s3 = _dot_four((x0, x1, x2, x3), vector, at, ahead, (s0, s1, s2, s3))
            v = load(sums, at) + f0 * load_as(out, y0, at) + f1 * load_as(out, y1, at)
            store(sums, at, v + f2 * load_as(out, y2, at) + f3 * load_as(out, y3, at))
        left, v = length - whole, load(vector, whole, length - whole)
        own[0] += total(s0 + v * load_as(out, x0, whole, left))
        own[quarter] += total(s1 + v * load_as(out, x1, whole, left))
        own[2 * quarter] += total(s2 + v * load_as(out, x2, whole, left))
        own[3 * quarter] += total(s3 + v * load_as(out, x3, whole, left))
        v = f0 * load_as(out, y0, whole, left) + f1 * load_as(out, y1, whole, left)
        v += f2 * load_as(out, y2, whole, left) + f3 * load_as(out, y3, whole, left)
        store(sums, whole, load(sums, whole) + v)


@inlined
def _fuse_dense(table: Dense, first: int, count: int, coef: Any, scores: Any, former: Any) -> bool:
    values, step, by_rows, _, width = table
    start, size, pulls, sums = former
    if not by_rows or width < _FUSED_COLUMNS or size != count or count % 4:
        return False
    # The next tile is asked for if the cache has room for it, and else the next few lines' worth.
    ahead = (first - start) * step if count * width <= 8 * _TILE_ENTRIES else 128
    x, before = pointer(values, first * step), pointer(values, start * step)
    dotted, added = (pointer(coef, 0), pointer(scores, 0)), (pointer(pulls, 0), pointer(sums, 0))
    _dot_and_add_lines(x, before, step, count, width, dotted, added, ahead)
    return True


@inlined
def _cannot_fuse(table: Any, first: int, count: int, coef: Any, scores: Any, former: Any) -> bool:
    return False


@inlined
def _project_dense(
    table: Dense, first: int, count: int, coef: Any, scores: Any, scratch: Any
) -> None:
    values, step, by_rows, _, width = table
    w, out = pointer(coef, 0), pointer(scores, 0)
    if by_rows:
        _dot_lines(pointer(values, first * step), step, count, width, w, out, count * step)
    else:
        _add_lines(pointer(values, first), step, width, count, w, out, 4 * step)


@inlined
def _pull_back_dense(
    table: Dense, first: int, count: int, scores: Any, sums: Any, scratch: Any
) -> None:
    values, step, by_rows, _, width = table
    r, out = pointer(scores, 0), pointer(sums, 0)
    if by_rows:
        _add_lines(pointer(values, first * step), step, count, width, r, out, 2 * count * step)
    else:
        _dot_lines(pointer(values, first), step, width, count, r, out, count)


@inlined
def _project_dense_several(
    table: Dense, first: int, count: int, coef: Any, scores: Any, scratch: Any
) -> None:
    """Copies the tile into `scratch` both ways round, as the matrix product wants it."""
    values, step, by_rows, _, width = table
    outputs, tile = scores.shape
    wide = coef.shape[1]
    rows, columns = pointer(scratch, 0), pointer(scratch, scratch.shape[1])
    x = pointer(values, first * step if by_rows else first)
    lines, length = (count, width) if by_rows else (width, count)
    straight, turned = (rows, columns) if by_rows else (columns, rows)
    stride, turned_stride = (wide, tile) if by_rows else (tile, wide)
    ahead = tile * step if by_rows else tile
    for line in range(lines):
        for at in range(0, length, lanes(coef)):
            prefetch(x, line * step + at + ahead)
            store(straight, line * stride + at, load_as(coef, x, line * step + at, length - at))
    transpose(lines, length, straight, stride, turned, turned_stride)
    out = pointer(scores, 0)
    multiply(outputs, count, width, pointer(coef, 0), wide, 1, columns, tile, out, tile, True)


@inlined
def _pull_back_dense_several(
    table: Dense, first: int, count: int, scores: Any, sums: Any, scratch: Any
) -> None:
    outputs, tile = scores.shape
    r, rows, out, wide = pointer(scores, 0), pointer(scratch, 0), pointer(sums, 0), sums.shape[1]
    multiply(outputs, table.n_columns, count, r, tile, 1, rows, wide, out, wide, True)


@inlined
def _project_sparse(
    table: Sparse, first: int, count: int, coef: Any, scores: Any, scratch: Any
) -> None:
    values, indices, starts = pointer(table.values, 0), pointer(table.indices, 0), table.starts
    for row in range(count):
        entry, end = np.intp(starts[first + row]), np.intp(starts[first + row + 1])
        # Two sums halve the wait for each addition.
        even = odd = 0.0
        while entry + 1 < end:
            even += values[entry] * coef[indices[entry]]
            odd += values[entry + 1] * coef[indices[entry + 1]]
            entry += 2
        if entry < end:
            even += values[entry] * coef[indices[entry]]
        scores[0, row] += even + odd


@inlined
def _pull_back_sparse(
    table: Sparse, first: int, count: int, scores: Any, sums: Any, scratch: Any
) -> None:
    values, indices, starts, _, _ = table
    for row in range(count):
        factor = scores[0, row]
        for entry in range(starts[first + row], starts[first + row + 1]):
            sums[indices[entry]] += factor * values[entry]


@inlined
def _column_ahead(indices: Any, entry: int) -> Any:
    return np.intp(indices[min(np.intp(entry) + _AHEAD, len(indices) - 1)])


@inlined
def _project_sparse_several(
    table: Sparse, first: int, count: int, coef: Any, scores: Any, scratch: Any
) -> None:
    values, indices, starts, _, _ = table
    wide = coef.shape[1]
    for row in range(count):
        for at in range(0, wide, lanes(coef)):
            added = splat(coef, 0.0)
            for entry in range(starts[first + row], starts[first + row + 1]):
                prefetch(coef, _column_ahead(indices, entry) * wide + at)
                added += load(coef, np.intp(indices[entry]) * wide + at) * values[entry]
            store(scratch, at, added)
        for output in range(len(scores)):
            scores[output, row] += scratch[0, output]


@inlined
def _pull_back_sparse_several(
    table: Sparse, first: int, count: int, scores: Any, sums: Any, scratch: Any
) -> None:
    values, indices, starts, _, _ = table
    wide = sums.shape[1]
    for row in range(count):
        for output in range(len(scores)):
            scratch[0, output] = scores[output, row]
        for at in range(0, wide, lanes(sums)):
            factors = load(scratch, at)
            for entry in range(starts[first + row], starts[first + row + 1]):
                prefetch(sums, _column_ahead(indices, entry) * wide + at)
                place = np.intp(indices[entry]) * wide + at
                store(sums, place, load(sums, place) + factors * values[entry])


@inlined
def start_scores(scores: Any, intercept: Any) -> None:
    tile = scores.shape[1]
    for output in range(len(intercept)):
        for at in range(output * tile, output * tile + tile, lanes(scores)):
            store(scores, at, splat(scores, intercept[output]))


project = by_storage_and_rank(
    (_project_dense, _project_dense_several), (_project_sparse, _project_sparse_several)
)
pull_back = by_storage_and_rank(
    (_pull_back_dense, _pull_back_dense_several), (_pull_back_sparse, _pull_back_sparse_several)
)
_fuse = by_storage_and_rank((_fuse_dense, _cannot_fuse), (_cannot_fuse, _cannot_fuse))


@inlined
def advance(
    table: Any, first: int, count: int, coef: Any, scores: Any, scratch: Any, former: Any
) -> None:
    """`pull_back` the `former` tile, (first, count, scores, sums), and `project` this one.

    Either may have no rows.
    """
    start, size, pulls, sums = former
    if size and _fuse((table, coef))(table, first, count, coef, scores, former):
        return
    if size:
        pull_back((table, sums))(table, start, size, pulls, sums, scratch)
    if count:
        project((table, coef))(table, first, count, coef, scores, scratch)


def tile_rows(table: Dense | Sparse, outputs: int, advances: bool = False) -> int:
    """How many rows a tile should have: a multiple of 8, the most lanes that a vector has."""
    if isinstance(table, Sparse):
        return 64
    if outputs > 1:
        return 64 if table.n_columns <= 64 else 32
    if table.by_rows:
        # Each of the four streams of `advance` needs a few pages to get up to speed.
        least = 32 if advances and table.n_columns < _TILE_ENTRIES else 8
        return min(256, max(least, _TILE_ENTRIES // table.n_columns // 8 * 8))
    return 256


def arrange(table: Dense | Sparse, coef: np.ndarray, tile: int) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients (outputs, columns) laid out for `project`, and the scratch space it needs."""
    if len(coef) == 1:
        return coef[0], NO_SCRATCH
    if isinstance(table, Sparse):
        coef = coef.T
    lines, length = coef.shape
    wide = padded(length, np.float64)
    arranged = aligned_zeros(lines * wide, np.float64).reshape(lines, wide)
    arranged[:, :length] = coef
    space = wide if isinstance(table, Sparse) else tile * wide
    return arranged, aligned_zeros(2 * space, np.float64).reshape(2, space)


def zero_sums(arranged: np.ndarray) -> np.ndarray:
    """Room for `pull_back` to add into."""
    if arranged.ndim == 1:
        return np.zeros(len(arranged) + 8)
    return aligned_zeros(arranged.size, np.float64).reshape(arranged.shape)


def restore(table: Dense | Sparse, sums: np.ndarray, outputs: int) -> np.ndarray:
    """The sums of `pull_back` as (outputs, columns)."""
    if outputs == 1:
        return sums[None, : table.n_columns]
    return (sums.T if isinstance(table, Sparse) else sums)[:outputs, : table.n_columns]
