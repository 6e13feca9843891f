"""The matrix product in bfloat16, with sums in float32.

A bfloat16 is the upper half of a float32. AVX-512 BF16's `vdpbf16ps` takes words that each hold
two, and adds both products to a float32 sum. So the operands are packed in pairs along the depth,
and then go through the float32 product's tiles at half the depth.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from clearfit.kernels.compile import inlined, routine
from clearfit.kernels.cpu import HAS_BFLOAT16
from clearfit.kernels.formulas import Vector
from clearfit.kernels.lanes import call_llvm
from clearfit.kernels.product import emit_multiply_add, multiply_ahead, tiling
from clearfit.kernels.vectors import lanes, load, pointer, splat, store

# A block of A and one of B are packed at a time. B's, of 32 kB, stays in the level 1 cache.
_ROWS, _COLUMNS, _PAIRS = 192, 64, 128
PACKING_SIZE = _PAIRS * (_ROWS + _COLUMNS)
_UPPER_HALF = -(1 << 16)


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


_BFLOAT = _BFloat()


def _words(builder: Any, vector: ir.Value) -> ir.Value:
    return builder.bitcast(vector, ir.VectorType(cgutils.int32_t, vector.type.count))


def _emit_dot(builder: Any, left: ir.Value, right: ir.Value, sums: ir.Value) -> ir.Value:
    if HAS_BFLOAT16:
        halves = ir.VectorType(_BFLOAT, 2 * sums.type.count)
        operands = (builder.bitcast(pairs, halves) for pairs in (left, right))
        return call_llvm(builder, "llvm.x86.avx512bf16.dpbf16ps.512", sums.type, sums, *operands)
    # What that instruction is defined to do, the upper halves first. It is slower than float32,
    # and lets everything around it be tested on any CPU.
    words = [_words(builder, pairs) for pairs in (left, right)]
    for extract, amount in ((builder.and_, _UPPER_HALF), (builder.shl, 16)):
        factor, other = (builder.bitcast(extract(w, w.type(amount)), sums.type) for w in words)
        sums = emit_multiply_add(builder, factor, other, sums)
    return sums


def _emit_pairs(builder: Any, lower: ir.Value, upper: ir.Value) -> ir.Value:
    """Round two vectors to the nearest bfloat16, ties away from 0, and join them lane by lane."""
    kind = _words(builder, lower).type
    low, high = (builder.add(_words(builder, half), kind(1 << 15)) for half in (lower, upper))
    pairs = builder.or_(builder.lshr(low, kind(16)), builder.and_(high, kind(_UPPER_HALF)))
    return builder.bitcast(pairs, lower.type)


@intrinsic
def _pair_lanes(typing: Any, lower: Any, upper: Any) -> Any:
    return Vector(types.float32)(lower, upper), lambda _, builder, __, v: _emit_pairs(builder, *v)


@intrinsic
def _pair_neighbours(typing: Any, first: Any, second: Any) -> Any:
    """Two vectors' worth of consecutive numbers, as one vector of pairs."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        picks = ir.VectorType(cgutils.int32_t, first.count)
        starts = (picks(list(range(start, 2 * first.count, 2))) for start in (0, 1))
        return _emit_pairs(builder, *(builder.shuffle_vector(*values, pick) for pick in starts))

    return Vector(types.float32)(first, second), lower


@routine
def _pack_rows(rows: int, columns: int, source: Any, stride: int, packed: Any, width: int) -> None:
    """Pair each even row with the next, or with zeros. Nothing beyond the block is read."""
    for row in range(0, rows, 2):
        for column in range(0, columns, lanes(source)):
            at, left = row * stride + column, columns - column
            upper = load(source, at + stride, left) if row + 1 < rows else splat(source, 0.0)
            store(packed, (row >> 1) * width + column, _pair_lanes(load(source, at, left), upper))


@inlined
def _pack_columns(rows: int, columns: int, source: Any, stride: int, packed: Any) -> None:
    for row in range(rows):
        for column in range(0, columns, 2 * lanes(source)):
            at, left = row * stride + column, columns - column
            second = load(source, at + lanes(source), left - lanes(source))
            store(
                packed,
                row * _PAIRS + (column >> 1),
                _pair_neighbours(load(source, at, left), second),
            )


_run_tiles = tiling(_emit_dot)


@routine
def multiply_halves(
    shape: Any, a: Any, b: Any, c: Any, accumulate: bool, queue: Any, packing: Any
) -> None:
    """`multiply_ahead` with A and B rounded to bfloat16. One of A's strides must be 1."""
    (rows, columns, depth), (left, row_stride, depth_stride) = shape, a
    packed_b = pointer(packing, _PAIRS * _ROWS)
    for start in range(0, depth, 2 * _PAIRS):
        deep = min(2 * _PAIRS, depth - start)
        for row in range(0, rows, _ROWS):
            tall, block = (
                min(_ROWS, rows - row),
                pointer(left, row * row_stride + start * depth_stride),
            )
            if depth_stride == 1:
                _pack_columns(tall, deep, block, row_stride, packing)
            else:
                _pack_rows(deep, tall, block, depth_stride, packing, _ROWS)
            pairs = (packing, _PAIRS if depth_stride == 1 else 1, 1 if depth_stride == 1 else _ROWS)
            for column in range(0, columns, _COLUMNS):
                wide = min(_COLUMNS, columns - column)
                _pack_rows(
                    deep, wide, pointer(b[0], start * b[1] + column), b[1], packed_b, _COLUMNS
                )
                part = (pointer(c[0], row * c[1] + column), c[1])
                sizes, resumes = (tall, wide, (deep + 1) >> 1), accumulate or start > 0
                _run_tiles(sizes, pairs, (packed_b, _COLUMNS), part, resumes, queue)


@inlined
def multiply_as(
    packing: Any, shape: Any, a: Any, b: Any, c: Any, accumulate: bool, queue: Any
) -> None:
    """The product in bfloat16 if there is `PACKING_SIZE` of room to pack in, and plain for None.

    `shape` is (rows, columns, depth), and each matrix is its pointer with its strides.
    """
    if packing is None:
        rows, columns, depth = shape
        multiply_ahead(
            rows, columns, depth, a[0], a[1], a[2], b[0], b[1], c[0], c[1], accumulate, queue
        )
    else:
        multiply_halves(shape, a, b, c, accumulate, queue, packing)
