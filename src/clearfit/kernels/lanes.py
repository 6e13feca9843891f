"""`Lanes`: a value in LLVM code that NumPy functions can be applied to.

Running a formula on `Lanes` instead of arrays emits its instructions, for a scalar or for a
whole vector register. Constants and scalars take the type of the vector that they meet, so
float32 stays float32.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.lib.mixins import NDArrayOperatorsMixin

from clearfit.kernels.transcendental import FUNCTIONS

_BIT = ir.IntType(1)


def element_of(kind: ir.Type) -> ir.Type:
    return kind.element if isinstance(kind, ir.VectorType) else kind


def shaped_like(kind: ir.Type, element: ir.Type) -> ir.Type:
    """`element`, or a vector of it if `kind` is a vector."""
    return ir.VectorType(element, kind.count) if isinstance(kind, ir.VectorType) else element


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call the LLVM intrinsic or external function with this full name."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def suffix(kind: ir.Type) -> str:
    """How LLVM spells a type in the name of an intrinsic."""
    count = f"v{kind.count}" if isinstance(kind, ir.VectorType) else ""
    return count + element_of(kind).intrinsic_name


def broadcast(builder: ir.IRBuilder, scalar: ir.Value, count: int) -> ir.Value:
    empty = ir.Constant(ir.VectorType(scalar.type, count), None)
    first = builder.insert_element(empty, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, count)(None))


def convert(builder: ir.IRBuilder, operand: Any, kind: ir.Type) -> ir.Value:
    """A Python number, `Lanes` or LLVM value as the type `kind`. Integers count as signed."""
    element = element_of(kind)
    value = operand.value if isinstance(operand, Lanes) else operand
    if not isinstance(value, ir.Value):
        number = int(value) if isinstance(element, ir.IntType) else float(value)
        value = ir.Constant(element, number)
    source = element_of(value.type)
    if source != element:
        if isinstance(source, ir.IntType):
            cast = builder.uitofp if source == _BIT else builder.sitofp
        else:
            cast = builder.fpext if isinstance(element, ir.DoubleType) else builder.fptrunc
        value = cast(value, shaped_like(value.type, element))
    return value if value.type == kind else broadcast(builder, value, kind.count)


def _common_type(operands: Sequence[Any], element: ir.Type | None = None) -> ir.Type:
    """The type to compute in: that of a vector among the operands, else the widest scalar."""
    kinds = [operand.value.type for operand in operands if isinstance(operand, Lanes)]
    deciding = [kind for kind in kinds if isinstance(kind, ir.VectorType)] or kinds
    if element is None:
        narrow = ir.FloatType() in map(element_of, deciding) and ir.DoubleType() not in deciding
        element = ir.FloatType() if narrow else ir.DoubleType()
    return shaped_like(deciding[0], element)


class Lanes(NDArrayOperatorsMixin):
    """An LLVM scalar or vector of floats, or of the booleans that comparing them gives."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder = builder
        self.value = value

    def __bool__(self) -> bool:
        raise TypeError("A formula cannot branch with `if`; use np.where.")

    # The mixin's in-place operators would overwrite a value that other names still refer to.
    __iadd__ = NDArrayOperatorsMixin.__add__
    __isub__ = NDArrayOperatorsMixin.__sub__
    __imul__ = NDArrayOperatorsMixin.__mul__
    __itruediv__ = NDArrayOperatorsMixin.__truediv__

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if ufunc in _COMPOSITES:
            return _COMPOSITES[ufunc](*operands)
        kind = _common_type(operands, _BIT if ufunc in _LOGIC else None)
        values = [convert(self.builder, operand, kind) for operand in operands]
        return Lanes(self.builder, _INSTRUCTIONS[ufunc](self.builder, *values))

    def __array_function__(self, function: Any, kinds: Any, operands: Any, options: Any) -> Any:
        return _COMPOSITES[function](*operands)


def _where(condition: Any, chosen: Any, other: Any) -> Any:
    if not isinstance(condition, Lanes):
        return chosen if condition else other
    builder = condition.builder
    kind = _common_type([condition, chosen, other])
    mask = convert(builder, condition, shaped_like(kind, _BIT))
    options = convert(builder, chosen, kind), convert(builder, other, kind)
    return Lanes(builder, builder.select(mask, *options))


def _filled(like: Lanes, number: float) -> Lanes:
    return Lanes(like.builder, convert(like.builder, number, _common_type([like])))


def _arithmetic(name: str) -> Callable[..., ir.Value]:
    # Fusing a multiply and an add is the only liberty taken: NaN checks must survive.
    return lambda builder, *values: getattr(builder, name)(*values, flags=("contract",))


def _comparison(sign: str) -> Callable[..., ir.Value]:
    name = "fcmp_unordered" if sign == "!=" else "fcmp_ordered"
    return lambda builder, left, right: getattr(builder, name)(sign, left, right)


def _intrinsic(name: str) -> Callable[..., ir.Value]:
    return lambda builder, first, *rest: call_llvm(
        builder, f"llvm.{name}.{suffix(first.type)}", first.type, first, *rest
    )


_LOGIC: dict[Any, Callable[..., ir.Value]] = {
    np.bitwise_and: ir.IRBuilder.and_,
    np.bitwise_or: ir.IRBuilder.or_,
    np.invert: ir.IRBuilder.not_,
}
COMPARISONS: dict[Any, Callable[..., ir.Value]] = {
    np.less: _comparison("<"),
    np.less_equal: _comparison("<="),
    np.greater: _comparison(">"),
    np.greater_equal: _comparison(">="),
    np.equal: _comparison("=="),
    np.not_equal: _comparison("!="),
}
_INSTRUCTIONS: dict[Any, Callable[..., ir.Value]] = {
    np.add: _arithmetic("fadd"),
    np.subtract: _arithmetic("fsub"),
    np.multiply: _arithmetic("fmul"),
    np.divide: _arithmetic("fdiv"),
    np.negative: _arithmetic("fneg"),
    np.absolute: _intrinsic("fabs"),
    np.sqrt: _intrinsic("sqrt"),
    np.copysign: _intrinsic("copysign"),
    np.power: _intrinsic("pow"),
    np.cos: _intrinsic("cos"),
    **COMPARISONS,
    **_LOGIC,
}
_COMPOSITES: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.ones_like: lambda like: _filled(like, 1.0),
    np.zeros_like: lambda like: _filled(like, 0.0),
    # One instruction each. A NaN is kept when it is the first operand.
    np.maximum: lambda first, second: np.where(first < second, second, first),
    np.minimum: lambda first, second: np.where(first > second, second, first),
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
    np.sign: lambda x: np.where(x == 0.0, x, np.copysign(1.0, x)),
    np.square: lambda x: x * x,
    **FUNCTIONS,
}
