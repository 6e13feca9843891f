"""The matrix product: a tile of C stays in vector registers while the whole depth streams by."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from clearfit.kernels.compile import inlined, routine
from clearfit.kernels.cpu import REGISTERS
from clearfit.kernels.formulas import Vector
from clearfit.kernels.lanes import broadcast, call_llvm, suffix
from clearfit.kernels.lookahead import fetch_some
from clearfit.kernels.vectors import emit_load, emit_store, lanes, pointer

TILE_VECTORS = 4 if REGISTERS >= 32 else 2
# Besides its sums, a tile needs a register per vector of B and one for the number from A. More
# than 8 rows would run out of address registers.
TILE_ROWS = tuple(min(8, (REGISTERS - wide - 1) // wide) for wide in range(1, TILE_VECTORS + 1))
# A single row needs many vectors, for its additions not to wait on each other.
_SHAPES = sorted(
    {(rows, wide) for wide, most in enumerate(TILE_ROWS, start=1) for rows in (most, 4, 3, 2, 1)}
    | {(1, 4), (1, 8)}
)
_SHAPE_CODE = 16
# One cache line per this many vector products is about what the memory system can deliver.
_PRODUCTS_PER_LINE = 24


def emit_multiply_add(builder: Any, left: ir.Value, right: ir.Value, sums: ir.Value) -> ir.Value:
    return call_llvm(builder, f"llvm.fmuladd.{suffix(sums.type)}", sums.type, left, right, sums)


def _emit_tile(
    builder: Any, vector: ir.VectorType, rows: int, wide: int, operands: Any, emit: Any
) -> None:
    depth, a, a_row_stride, a_depth_stride, b, b_stride, c, c_stride, accumulate = operands
    number = cgutils.intp_t

    def at(base: ir.Value, index: ir.Value, stride: ir.Value, column: int = 0) -> ir.Value:
        return builder.gep(builder.gep(base, [builder.mul(index, stride)]), [number(column)])

    places = {
        (row, column): at(c, number(row), c_stride, column * vector.count)
        for row in range(rows)
        for column in range(wide)
    }
    start = builder.block
    resume, ready, loop, done = (builder.append_basic_block() for _ in range(4))
    builder.cbranch(accumulate, resume, ready)
    builder.position_at_end(resume)
    earlier = {cell: emit_load(builder, place, vector) for cell, place in places.items()}
    builder.branch(ready)

    def merge(*incoming: tuple[ir.Value, ir.Block]) -> ir.Value:
        phi = builder.phi(incoming[0][0].type)
        for value, block in incoming:
            phi.add_incoming(value, block)
        return phi

    builder.position_at_end(ready)
    initial = {cell: merge((vector(None), start), (earlier[cell], resume)) for cell in places}
    builder.branch(loop)

    builder.position_at_end(loop)
    step = merge((number(0), ready))
    sums = {cell: merge((initial[cell], ready)) for cell in places}
    rights = [
        emit_load(builder, at(b, step, b_stride, column * vector.count), vector)
        for column in range(wide)
    ]
    updated = {}
    for row in range(rows):
        left = builder.load(at(at(a, number(row), a_row_stride), step, a_depth_stride))
        left = broadcast(builder, left, vector.count)
        for column, right in enumerate(rights):
            cell = (row, column)
            updated[cell] = emit(builder, left, right, sums[cell])
            sums[cell].add_incoming(updated[cell], loop)
    following = builder.add(step, number(1))
    step.add_incoming(following, loop)
    builder.cbranch(builder.icmp_signed("<", following, depth), loop, done)

    builder.position_at_end(done)
    for cell, place in places.items():
        emit_store(builder, place, updated[cell])


def _tile_with(emit: Callable[..., ir.Value]) -> Any:
    """The tiles, for the instruction `emit(builder, left, right, sums)`."""

    @intrinsic
    def run_tile(
        typing: Any, shape: Any, depth: Any, a: Any, b: Any, c: Any, accumulate: Any
    ) -> Any:
        """Run the tile with this shape code."""

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
            vector = context.get_value_type(Vector(c[0].dtype))
            # A function of its own keeps the callers' loop variables out of the tile's registers.
            parts = [value for part in values[2:5] for value in cgutils.unpack_tuple(builder, part)]
            unpacked = [values[1], *parts, values[5]]
            kind = ir.FunctionType(ir.VoidType(), [value.type for value in unpacked])
            done = builder.append_basic_block()
            switch = builder.switch(values[0], done)
            for rows, wide in _SHAPES:
                tile = ir.Function(builder.module, kind, f"tile_{rows}x{wide}")
                tile.linkage = "internal"
                tile.attributes.add("noinline")
                inner = ir.IRBuilder(tile.append_basic_block())
                _emit_tile(inner, vector, rows, wide, tile.args, emit)
                inner.ret_void()
                builder.position_at_end(builder.append_basic_block())
                switch.add_case(wide * _SHAPE_CODE + rows, builder.block)
                builder.call(tile, unpacked)
                builder.branch(done)
            builder.position_at_end(done)

        a, b, c = map(types.unliteral, (a, b, c))
        return types.none(types.intp, types.intp, a, b, c, types.boolean), lower

    return run_tile


def tiling(emit: Callable[..., ir.Value]) -> Any:
    """A function that covers a product with tiles of this instruction."""
    tile = _tile_with(emit)

    @inlined
    def run_tiles(shape: Any, a: Any, b: Any, c: Any, accumulate: bool, queue: Any) -> None:
        rows, columns, depth = shape
        left = (columns + lanes(c[0]) - 1) // lanes(c[0])
        column = 0
        while left > 0:
            # Five vectors go as 3 + 2: a tile one vector wide waits on its loads.
            wide = TILE_VECTORS if left > TILE_VECTORS else left
            if left == TILE_VECTORS + 1 and TILE_VECTORS > 2:
                wide -= 1
            most = TILE_ROWS[wide - 1]
            if rows == 1 and left >= 4:
                wide = 8 if left >= 8 else 4
            row = 0
            while row < rows:
                tall = rows - row
                if tall > 4:
                    # Likewise, a last tile of one or two rows would wait on its additions.
                    tall = most if tall == most or tall > most + 2 else 3 if tall == 5 else 4
                if queue is not None:
                    fetch_some(queue, depth * tall * wide // _PRODUCTS_PER_LINE + 1)
                a_part = (pointer(a[0], row * a[1]), a[1], a[2])
                b_part = (pointer(b[0], column), b[1])
                c_part = (pointer(c[0], row * c[1] + column), c[1])
                tile(wide * _SHAPE_CODE + tall, depth, a_part, b_part, c_part, accumulate)
                row += tall
            left -= wide
            column += wide * lanes(c[0])

    return run_tiles


_run_tiles = tiling(emit_multiply_add)


@routine
def multiply_ahead(
    rows: int,
    columns: int,
    depth: int,
    a: Any,
    a_row_stride: int,
    a_depth_stride: int,
    b: Any,
    b_stride: int,
    c: Any,
    c_stride: int,
    accumulate: bool,
    queue: Any,
) -> None:
    """`multiply`, which meanwhile fetches from a `lookahead` queue, unless that is None."""
    left = (a, a_row_stride, a_depth_stride)
    _run_tiles((rows, columns, depth), left, (b, b_stride), (c, c_stride), accumulate, queue)


@inlined
def multiply(
    rows: int,
    columns: int,
    depth: int,
    a: Any,
    a_row_stride: int,
    a_depth_stride: int,
    b: Any,
    b_stride: int,
    c: Any,
    c_stride: int,
    accumulate: bool,
) -> None:
    """C = A·B, or C += A·B with `accumulate`, for pointers to float32 or float64.

    A is rows × depth, with depth ≥ 1, and is read through two strides, so its transpose is free.
    B and C have contiguous rows, which are read and written in whole vectors: `columns` is
    rounded up. Strides count elements. It is fastest when B is aligned and in the level 1 cache.
    """
    multiply_ahead(
        rows,
        columns,
        depth,
        a,
        a_row_stride,
        a_depth_stride,
        b,
        b_stride,
        c,
        c_stride,
        accumulate,
        None,
    )
