"""Pointers and vector registers, for use inside kernels.

A `source` or `target` is an array or a pointer. An `index` counts elements from its first one,
whatever its shape and strides, and is not checked. `like` is any of those, a vector, or
`np.float32` or `np.float64`, and stands for its element type.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from clearfit.kernels.formulas import Vector
from clearfit.kernels.lanes import broadcast, call_llvm, convert, suffix


def _element(like: Any) -> Any:
    return like.instance_type if isinstance(like, types.NumberClass) else like.dtype


def _count_type(count: Any) -> Any:
    return types.intp if isinstance(count, types.Integer) else types.none


def address_of(context: Any, builder: Any, kind: Any, value: Any, index: Any) -> ir.Value:
    """Emit the address of element `index` of an array or pointer."""
    if isinstance(kind, types.Array):
        value = context.make_array(kind)(context, builder, value).data
    return builder.gep(value, [index], inbounds=True)


def _first_lanes(builder: Any, count: ir.Value, width: int) -> ir.Value:
    count = builder.select(
        builder.icmp_signed("<", count, count.type(width)), count, count.type(width)
    )
    limit = broadcast(builder, builder.trunc(count, cgutils.int32_t), width)
    return builder.icmp_signed("<", limit.type(list(range(width))), limit)


def emit_load(builder: Any, address: ir.Value, kind: ir.VectorType, count: Any = None) -> ir.Value:
    """Emit a load of a whole vector, or of its first `count` lanes with zeros after them."""
    address = builder.bitcast(address, kind.as_pointer())
    if count is None:
        return builder.load(address, align=1)
    mask = _first_lanes(builder, count, kind.count)
    name = f"llvm.masked.load.{suffix(kind)}.p0"
    return call_llvm(builder, name, kind, address, cgutils.int32_t(1), mask, kind(None))


def emit_store(builder: Any, address: ir.Value, vector: ir.Value, count: Any = None) -> None:
    """Emit a store of a whole vector, or of its first `count` lanes."""
    address = builder.bitcast(address, vector.type.as_pointer())
    if count is None:
        builder.store(vector, address, align=1)
    else:
        mask = _first_lanes(builder, count, vector.type.count)
        name = f"llvm.masked.store.{suffix(vector.type)}.p0"
        call_llvm(builder, name, ir.VoidType(), vector, address, cgutils.int32_t(1), mask)


@intrinsic
def pointer(typing: Any, source: Any, index: Any) -> Any:
    """The address of `source[index]`. It can be indexed, with no check for negative indices.

    None gives None, so that a kernel can be compiled with or without an optional array.
    """
    if source is types.none:
        return types.none(source, types.intp), lambda context, *_: context.get_dummy_value()

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return address_of(context, builder, source, *values)

    return types.CPointer(source.dtype)(source, types.intp), lower


@intrinsic
def reference(typing: Any, value: Any) -> Any:
    """A pointer to a copy of a large tuple, valid until this function returns. `[0]` reads it.

    Handing that to a routine is one word, where the tuple would be copied field by field. It
    must hold no booleans, which Numba stores in one form and computes with in another.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once_value(builder, values[0])

    return types.CPointer(value)(value), lower


@intrinsic
def lanes(typing: Any, like: Any) -> Any:
    """How many numbers a vector holds: a constant."""
    count = Vector(_element(like)).count
    return types.intp(like), lambda *_: cgutils.intp_t(count)


@intrinsic
def splat(typing: Any, like: Any, number: Any) -> Any:
    """A vector with `number` in every lane."""
    vector = Vector(_element(like))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return convert(builder, values[1], context.get_value_type(vector))

    return vector(like, vector.dtype), lower


@intrinsic
def lane_numbers(typing: Any, like: Any) -> Any:
    """The vector 0, 1, 2, …"""
    vector = Vector(_element(like))
    numbers = [float(lane) for lane in range(vector.count)]
    return vector(like), lambda context, *_: context.get_value_type(vector)(numbers)


def _loader(vector: Vector, source: Any, count: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = address_of(context, builder, source, *values[-3:-1])
        stored = ir.VectorType(context.get_data_type(source.dtype), vector.count)
        loaded = emit_load(builder, address, stored, None if count is types.none else values[-1])
        if isinstance(source.dtype, types.Boolean) or not getattr(source.dtype, "signed", True):
            return builder.uitofp(loaded, context.get_value_type(vector))
        return convert(builder, loaded, context.get_value_type(vector))

    return lower


@intrinsic
def load(typing: Any, source: Any, index: Any, count: Any = None) -> Any:
    """The vector at `index`. With `count`, only that many lanes are read; the rest are 0."""
    vector, count = Vector(source.dtype), _count_type(count)
    return vector(source, types.intp, count), _loader(vector, source, count)


@intrinsic
def load_as(typing: Any, like: Any, source: Any, index: Any, count: Any = None) -> Any:
    """`load` from numbers of any type, converted to one vector of the type of `like`."""
    vector, count = Vector(_element(like)), _count_type(count)
    return vector(like, source, types.intp, count), _loader(vector, source, count)


@intrinsic
def store(typing: Any, target: Any, index: Any, vector: Any, count: Any = None) -> Any:
    """Write a vector, or its first `count` lanes, at `index`, converted to the target's type."""
    count = _count_type(count)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = address_of(context, builder, target, *values[:2])
        stored = ir.VectorType(context.get_data_type(target.dtype), vector.count)
        limit = None if count is types.none else values[3]
        emit_store(builder, address, convert(builder, values[2], stored), limit)

    return types.none(target, types.intp, vector, count), lower


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of a vector's lanes."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        while (half := value.type.count // 2) > 0:
            picks = ir.VectorType(cgutils.int32_t, half)
            low, high = (picks(list(range(start, start + half))) for start in (0, half))
            value = builder.fadd(*(builder.shuffle_vector(value, value, p) for p in (low, high)))
        return builder.extract_element(value, cgutils.int32_t(0))

    return vector.dtype(vector), lower


@intrinsic
def prefetch(typing: Any, source: Any, index: Any) -> Any:
    """Start fetching the cache line of `source[index]`. Any index is harmless."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(address_of(context, builder, source, *values), cgutils.voidptr_t)
        read, keep_close, data = map(cgutils.int32_t, (0, 3, 1))
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, keep_close, data)

    return types.none(source, types.intp), lower
