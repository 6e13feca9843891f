"""Treats denormal numbers as 0. Decaying moments reach them, and x86 handles them very slowly."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from clearfit.kernels.cpu import IS_X86
from clearfit.kernels.lanes import call_llvm

_FLUSH_RESULTS_AND_OPERANDS = 0x8040


def _control_register(builder: Any, instruction: str, mode: ir.Value) -> ir.Value:
    slot = cgutils.alloca_once(builder, cgutils.int32_t)
    builder.store(mode, slot)
    if IS_X86:
        address = builder.bitcast(slot, cgutils.voidptr_t)
        call_llvm(builder, f"llvm.x86.sse.{instruction}", ir.VoidType(), address)
    return builder.load(slot)


@intrinsic
def flush_denormals(typing: Any) -> Any:
    """Start flushing in this thread. Returns the mode to give to `restore_denormals`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mode = _control_register(builder, "stmxcsr", cgutils.int32_t(0))
        _control_register(
            builder, "ldmxcsr", builder.or_(mode, mode.type(_FLUSH_RESULTS_AND_OPERANDS))
        )
        return mode

    return types.int32(), lower


@intrinsic
def restore_denormals(typing: Any, mode: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _control_register(builder, "ldmxcsr", values[0])

    return types.none(types.int32), lower
