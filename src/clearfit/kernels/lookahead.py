"""A queue of memory that will be needed soon, fetched a little at a time between tiles.

Data that another core has just written can be hundreds of nanoseconds away, and the hardware does
not see strided or shuffled reads coming. The matrix product leaves the memory system idle, so it
works through this queue as it goes. Prefetches are only hints: nothing here can change a result.
"""

from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

from clearfit.kernels.compile import inlined, routine
from clearfit.kernels.cpu import CACHE_LINE
from clearfit.kernels.vectors import prefetch

_CAPACITY = 128
_BURST = 1024
# The head, the tail, and a ring of (start, end) addresses, all int64 and 0 at first.
QUEUE_BYTES = 8 * (2 + 2 * _CAPACITY)


@intrinsic
def as_queue(typing: Any, memory: Any) -> Any:
    """Use QUEUE_BYTES at this pointer as a queue."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.int64)(memory), lower


@intrinsic
def _address(typing: Any, memory: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(builder.gep(values[0], values[1:]), cgutils.intp_t)

    return types.int64(memory, types.intp), lower


@intrinsic
def _byte_at(typing: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], cgutils.voidptr_t)

    return types.CPointer(types.int8)(types.int64), lower


@inlined
def expect(queue: Any, memory: Any, count: int) -> None:
    """Queue `count` elements at a pointer, unless the queue is full."""
    tail = queue[1]
    if tail - queue[0] < _CAPACITY:
        slot = 2 + 2 * (tail & (_CAPACITY - 1))
        queue[slot] = _address(memory, 0) & -CACHE_LINE
        queue[slot + 1] = _address(memory, count)
        queue[1] = tail + 1


@inlined
def forget(queue: Any) -> None:
    """Drop what is still queued: it is too late for it."""
    queue[0] = queue[1]


@inlined
def fetch_some(queue: Any, lines: int) -> None:
    while lines > 0 and queue[0] < queue[1]:
        slot = 2 + 2 * (queue[0] & (_CAPACITY - 1))
        address, end = queue[slot], queue[slot + 1]
        while lines > 0 and address < end:
            prefetch(_byte_at(address), 0)
            address += CACHE_LINE
            lines -= 1
        queue[slot] = address
        queue[0] += address >= end


@routine
def fetch_now(queue: Any) -> None:
    """Fetch in one burst, where there is no product to hide the wait behind."""
    fetch_some(queue, _BURST)
