"""Random numbers as a pure function of a key and a counter.

With no state to carry, a run resumes exactly and does not depend on the number of threads.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from clearfit.kernels.compile import kernel
from clearfit.kernels.formulas import Vector
from clearfit.kernels.lanes import broadcast, convert

# By word size: the golden ratio, and the shifts and multipliers of SplitMix64 and MurmurHash3.
_MIXERS = {
    64: (0x9E3779B97F4A7C15, ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))),
    32: (0x9E3779B9, ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1))),
}


def _emit_mix(builder: Any, key: ir.Value, counter: ir.Value, bits: int) -> ir.Value:
    golden, stages = _MIXERS[bits]
    word = builder.add(key, builder.mul(counter, key.type(golden)))
    for shift, multiplier in stages:
        word = builder.xor(word, builder.lshr(word, word.type(shift)))
        word = builder.mul(word, word.type(multiplier))
    return word


@intrinsic
def mix(typing: Any, key: Any, counter: Any) -> Any:
    """A random non-negative integer of 63 bits, which can serve as a further key."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.lshr(_emit_mix(builder, values[0], values[1], 64), values[0].type(1))

    return types.int64(types.int64, types.int64), lower


@intrinsic
def uniform(typing: Any, like: Any, key: Any, counter: Any) -> Any:
    """A vector of numbers in [0, 1), for the counters from `counter` on."""
    vector = Vector(like.dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        keys, counters = (
            broadcast(builder, builder.trunc(value, cgutils.int32_t), vector.count)
            for value in values[1:]
        )
        counters = builder.add(counters, counters.type(list(range(vector.count))))
        top_bits = builder.lshr(_emit_mix(builder, keys, counters, 32), keys.type(8))
        kind = context.get_value_type(vector)
        return builder.fmul(convert(builder, top_bits, kind), kind(2.0**-24))

    return vector(like, types.int64, types.int64), lower


@kernel
def fill_permutations(orders: Any, key: int, first_epoch: int) -> None:
    """Fill each row of `orders` with the permutation of its epoch."""
    for epoch in range(orders.shape[0]):
        epoch_key = mix(key, first_epoch + epoch)
        for position in range(orders.shape[1]):
            other = np.uintp((mix(epoch_key, position) >> 11) * 2.0**-52 * (position + 1))
            orders[epoch, position] = orders[epoch, other]
            orders[epoch, other] = position
