"""Transposes, a square of vector registers at a time."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from clearfit.kernels.compile import routine
from clearfit.kernels.formulas import Vector
from clearfit.kernels.vectors import emit_load, emit_store, lanes, pointer


def _interleave(builder: Any, vectors: list[ir.Value], unit: int, span: int) -> list[ir.Value]:
    """Transpose n vectors' units of `unit` lanes, within each `span` lanes that hold n of them.

    Interleaving the two halves of the list, log₂ n times over, does that.
    """
    count, half = vectors[0].type.count, len(vectors) // 2

    def source(lane: int, start: int) -> int:
        place = lane % span // unit
        return lane - lane % span + start + place // 2 * unit + lane % unit + place % 2 * count

    kind = ir.VectorType(cgutils.int32_t, count)
    picks = [kind([source(lane, start) for lane in range(count)]) for start in (0, span // 2)]
    for _ in range(len(vectors).bit_length() - 1):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [builder.shuffle_vector(*pair, pick) for pair in pairs for pick in picks]
    return vectors


def _emit_transpose(builder: Any, vectors: list[ir.Value], group: int) -> list[ir.Value]:
    """First within groups of 16 bytes, then whole groups: x86 has one instruction for either."""
    vectors, count = list(vectors), len(vectors)
    for first in range(0, count, group):
        vectors[first : first + group] = _interleave(
            builder, vectors[first : first + group], 1, group
        )
    for first in range(group):
        vectors[first::group] = _interleave(builder, vectors[first::group], group, count)
    return vectors


@intrinsic
def transpose_square(
    typing: Any, source: Any, source_stride: Any, target: Any, target_stride: Any
) -> Any:
    """Transpose one block of `lanes` × `lanes` numbers, between pointers of one type."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = context.get_value_type(Vector(source.dtype))

        def rows(base: ir.Value, stride: ir.Value) -> list[ir.Value]:
            steps = [builder.mul(stride, stride.type(row)) for row in range(vector.count)]
            return [builder.gep(base, [step]) for step in steps]

        loaded = [emit_load(builder, row, vector) for row in rows(*values[:2])]
        group = 128 // source.dtype.bitwidth
        for row, turned in zip(
            rows(*values[2:]), _emit_transpose(builder, loaded, group), strict=True
        ):
            emit_store(builder, row, turned)

    return types.none(source, types.intp, source, types.intp), lower


@routine
def transpose(
    rows: int, columns: int, source: Any, source_stride: int, target: Any, target_stride: int
) -> None:
    """target[j, i] = source[i, j]. Both sizes are rounded up to whole vectors: pad both buffers."""
    for row in range(0, rows, lanes(source)):
        for column in range(0, columns, lanes(source)):
            transpose_square(
                pointer(source, row * source_stride + column),
                source_stride,
                pointer(target, column * target_stride + row),
                target_stride,
            )
