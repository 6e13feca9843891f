"""Lets kernels hold vector registers, and apply NumPy functions and formulas to them.

Importing this module teaches Numba the `Vector` type, its operators, and the methods of every
NamedTuple in `clearfit.maths`. Each is compiled by running it on `Lanes`, in place, so a formula
costs no call and next to no compile time.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import infer_getattr, intrinsic, lower_builtin, models, register_model

from clearfit.kernels.cpu import VECTOR_BYTES
from clearfit.kernels.lanes import Lanes, convert


class Vector(types.Type):
    """One vector register of float32 or float64; with `mask`, a comparison of two of those."""

    def __init__(self, dtype: Any, mask: bool = False) -> None:
        self.dtype, self.mask = dtype, mask
        self.count = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"{'Mask' if mask else 'Vector'}({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = ir.IntType(1) if vector.mask else manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _number_type(arguments: Sequence[Any]) -> Any:
    """A vector if there is one; otherwise float32 if all are, and float64 if not."""
    for argument in arguments:
        if isinstance(argument, Vector):
            return Vector(argument.dtype)
    return types.float32 if set(arguments) == {types.float32} else types.float64


def _trace(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """A kernel's value as something that NumPy code can be run on."""
    if isinstance(kind, types.BaseNamedTuple):
        fields = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        return kind.instance_class(*(_trace(context, builder, *field) for field in fields))
    if isinstance(kind, types.Integer):
        value = context.cast(builder, value, kind, types.float64)
    return Lanes(builder, value)


def _emit(
    function: Callable[..., Any], context: Any, builder: Any, signature: Any, values: Any
) -> Any:
    """Emit `function(*values)`: the lowering of a call with this signature."""
    pairs = zip(signature.args, values, strict=True)
    result = function(*(_trace(context, builder, *pair) for pair in pairs))
    kind = signature.return_type
    if isinstance(kind, types.UniTuple):
        parts = [convert(builder, part, context.get_value_type(kind.dtype)) for part in result]
        return context.make_tuple(builder, kind, parts)
    return convert(builder, result, context.get_value_type(kind))


def _result_type(method: Callable[..., Any], formula: Any, arguments: Sequence[Any]) -> Any:
    """Whether a method returns one number or several is found by trying it."""
    with np.errstate(all="ignore"):
        result = method(formula, *np.ones(len(arguments)))
    number = _number_type(arguments)
    return types.UniTuple(number, len(result)) if isinstance(result, tuple) else number


@functools.cache
def _method_template(formula_type: Any, name: str) -> type:
    formula_class = formula_type.instance_class
    method = getattr(formula_class, name)
    lower_builtin(method, formula_type, types.VarArg(types.Any))(functools.partial(_emit, method))

    class MethodTemplate(AbstractTemplate):
        key = method

        def generic(self, arguments: Any, keywords: Any) -> Any:
            sample = formula_class(*np.ones(len(formula_type)))
            return _result_type(method, sample, arguments)(*arguments).replace(recvr=formula_type)

    return MethodTemplate


@infer_getattr
class _FormulaMethods(AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, formula_type: Any, name: str) -> Any:
        formula_class = formula_type.instance_class
        is_formula = formula_class.__module__.startswith("clearfit.maths.")
        if is_formula and callable(vars(formula_class).get(name)):
            return types.BoundFunction(_method_template(formula_type, name), formula_type)
        return None


def one_of(formulas: Sequence[Any], emit: Callable[..., Any]) -> Any:
    """A kernel function `f(index, arguments)` that gives `emit(formulas[index], *arguments)`.

    One kernel then serves every formula, where passing the formula would compile one for each.
    """

    @intrinsic
    def chosen(typing: Any, index: Any, arguments: Any) -> Any:
        inner = _result_type(emit, formulas[0], arguments)(*arguments)

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = cgutils.unpack_tuple(builder, values[1])
            result = cgutils.alloca_once(builder, context.get_value_type(inner.return_type))
            cases = [builder.append_basic_block() for _ in formulas]
            done = builder.append_basic_block()
            switch = builder.switch(values[0], cases[0])
            for number, (formula, case) in enumerate(zip(formulas, cases, strict=True)):
                switch.add_case(number, case)
                builder.position_at_end(case)
                bound = functools.partial(emit, formula)
                builder.store(_emit(bound, context, builder, inner, operands), result)
                builder.branch(done)
            builder.position_at_end(done)
            return builder.load(result)

        return inner.return_type(types.intp, arguments), lower

    return chosen


def _allow_on_vectors(function: Any, arity: int, gives_mask: bool = False) -> None:
    class Template(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            dtypes = {argument.dtype for argument in arguments if isinstance(argument, Vector)}
            if len(dtypes) == 1 and len(arguments) == arity:
                return Vector(dtypes.pop(), gives_mask)(*arguments)
            return None

    infer_global(function)(Template)
    for first in range(arity):
        pattern = [types.Number] * first + [Vector] + [types.Any] * (arity - first - 1)
        lower_builtin(function, *pattern)(functools.partial(_emit, function))


for _function in (operator.neg, abs, np.abs, np.sqrt, np.sign, np.exp, np.log, np.log1p, np.tanh):
    _allow_on_vectors(_function, 1)
for _name in ("add", "sub", "mul", "truediv", "iadd", "isub", "imul", "itruediv"):
    _allow_on_vectors(getattr(operator, _name), 2)
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "and_", "or_"):
    _allow_on_vectors(getattr(operator, _name), 2, gives_mask=True)
_allow_on_vectors(np.maximum, 2)
_allow_on_vectors(np.minimum, 2)
_allow_on_vectors(np.where, 3)
