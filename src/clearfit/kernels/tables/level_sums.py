"""The products of one-hot columns, found from each row's levels without the zeros."""

import numpy as np

from clearfit.kernels.compile import kernel
from clearfit.kernels.vectors import lanes, load, pointer, store


@kernel
def add_level_sums(
    dense: np.ndarray,
    weights: np.ndarray,
    slots: np.ndarray,
    offsets: np.ndarray,
    sums: np.ndarray,
    pairs: np.ndarray,
    present: np.ndarray,
) -> None:
    """Add each weighted row of `dense` to its levels' `sums`, and count its `pairs` of levels.

    `slots` is (rows, groups): a level's position after its group's offset, or -1. `pairs` is
    filled on and below its diagonal. `present` is scratch, one entry per group. The rows of `dense`
    and `sums` are padded to whole vectors.
    """
    (n_rows, width), n_levels = dense.shape, len(pairs)
    levels = pointer(present, 0)
    for row in range(n_rows):
        count = 0
        for group in range(slots.shape[1]):
            slot = slots[row, group]
            levels[count] = offsets[group] + slot
            count += slot >= 0
        values, weight = pointer(dense, row * width), weights[row]
        for index in range(count):
            level_sums = pointer(sums, levels[index] * width)
            for at in range(0, width, lanes(sums)):
                store(level_sums, at, load(level_sums, at) + load(values, at) * weight)
            together = pointer(pairs, levels[index] * n_levels)
            for earlier in range(index + 1):
                together[levels[earlier]] += weight
