"""Lets several threads run one kernel in lock step, a phase at a time.

Each phase has one *share* per thread. A thread takes its own share, then any that nobody has
taken, then waits for all to be finished. So data stays in one core's cache from step to step, yet
a thread that is late or descheduled is simply worked around, and no result depends on who did what.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from clearfit.kernels.compile import inlined
from clearfit.kernels.cpu import IS_X86, aligned_zeros
from clearfit.kernels.lanes import call_llvm
from clearfit.kernels.vectors import address_of

# A share's counter is 2·phase once taken and 2·phase + 1 once finished. Two cache lines apart,
# since CPUs fetch lines in pairs.
_SPACING = 16


def new_board(shares: int) -> NDArray:
    """The counters of one run. Phases are numbered from 1."""
    board = aligned_zeros(shares * _SPACING, np.int64)
    board[::_SPACING] = 1
    return board


@intrinsic
def _read(typing: Any, board: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(address_of(context, builder, board, *values), "acquire", 8)

    return types.int64(board, types.intp), lower


@intrinsic
def _write(typing: Any, board: Any, index: Any, number: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = address_of(context, builder, board, *values[:2])
        builder.store_atomic(values[2], place, "release", 8)

    return types.none(board, types.intp, types.int64), lower


@intrinsic
def _advance(typing: Any, board: Any, index: Any, number: Any) -> Any:
    """Raise a counter from `number` − 1 to `number`, unless another thread was first."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = address_of(context, builder, board, *values[:2])
        before = builder.sub(values[2], values[2].type(1))
        return builder.extract_value(builder.cmpxchg(place, before, values[2], "acquire"), 1)

    return types.boolean(board, types.intp, types.int64), lower


@intrinsic
def _pause(typing: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if IS_X86:
            call_llvm(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.none(), lower


@inlined
def portion(count: int, part: int, parts: int) -> tuple[int, int]:
    """The start and end of one of `parts` nearly equal pieces of range(count)."""
    if parts == 1:
        # A division would be a good part of a tiny network's step.
        return 0, count
    return count * part // parts, count * (part + 1) // parts


@inlined
def next_share(board: Any, phase: int, thread: int, shares: int) -> int:
    """A share of this phase for `thread` to do, or −1 once all of them are finished."""
    for turn in range(shares):
        share = thread + turn if thread + turn < shares else thread + turn - shares
        slot = share * _SPACING
        if _read(board, slot) < 2 * phase and _advance(board, slot, 2 * phase):
            return share
    for share in range(shares):
        while _read(board, share * _SPACING) <= 2 * phase:
            _pause()
    return -1


@inlined
def finish_share(board: Any, phase: int, share: int) -> None:
    _write(board, share * _SPACING, 2 * phase + 1)
