"""Three ways to compile a function: `kernel`, `inlined` and `routine`.

All release the GIL and follow IEEE arithmetic. None can allocate: the caller passes scratch
arrays in, and in return arrays cost no reference counting.
"""

import functools
import hashlib
from collections.abc import Callable
from importlib import import_module
from typing import Any

import llvmlite.binding
import numba
from numba.core import cgutils, types
from numba.extending import intrinsic

import clearfit.kernels.formulas  # noqa: F401  (teaches Numba the formulas)
from clearfit.kernels.cache import KernelCache

if numba.config.DISABLE_JIT:
    raise RuntimeError(
        "clearfit's kernels are vector code that only runs compiled. Unset NUMBA_DISABLE_JIT."
    )

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_ROUTINES: dict[tuple[str, str], Any] = {}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep it on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a small function into each kernel that calls it. Python cannot call it."""
    return numba.njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True)(function)


def routine(function: Callable[..., Any]) -> Any:
    """Compile a large module-level function once, for kernels to call by address.

    Numba would otherwise optimise it all over again inside every caller. Python cannot call it.
    """
    name = (function.__module__, function.__name__)
    _ROUTINES[name] = kernel(function)

    @intrinsic
    def call(typing: Any, *arguments: Any) -> Any:
        kinds = tuple(types.unliteral(argument) for argument in arguments)
        symbol, result = _link(name, kinds)

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            context.active_code_library._reload_init.add(functools.partial(_link, name, kinds))
            convention = context.call_conv
            declared = cgutils.get_or_insert_function(
                builder.module, convention.get_function_type(result, kinds), symbol
            )
            operands = cgutils.unpack_tuple(builder, values[0])
            status, value = convention.call_function(builder, declared, result, kinds, operands)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return value

        return result(types.StarArgTuple.from_types(kinds)), lower

    return call


@functools.cache
def _link(name: tuple[str, str], kinds: tuple[Any, ...]) -> tuple[str, Any]:
    """Load or compile a routine and publish its address. Returns its symbol and result type."""
    import_module(name[0])
    dispatcher = _ROUTINES[name]
    dispatcher.compile(kinds)
    compiled = dispatcher.overloads[kinds]
    symbol = f"{'.'.join(name)}.{hashlib.sha256(str(kinds).encode()).hexdigest()[:16]}"
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    llvmlite.binding.add_symbol(symbol, address)
    return symbol, compiled.signature.return_type
