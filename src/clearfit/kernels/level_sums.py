"""The products of one-hot columns, found from each row's levels without the zeros."""

import numpy as np

from clearfit.kernels.compile import kernel
from clearfit.kernels.vectors import lanes, load, pointer, store


@kernel
def add_level_sums(
    dense: np.ndarray,
    slots: np.ndarray,
    offsets: np.ndarray,
    sums: np.ndarray,
    pairs: np.ndarray,
    present: np.ndarray,
) -> None:
    """Add each row of `dense` to the `sums` of its levels, and count its `pairs` of levels.

    `slots` is (groups, rows): a level's position after its group's offset, or -1. `pairs` is
    filled on and below its diagonal. `present` is scratch, one entry per group. The rows of `dense`
    and `sums` are padded to whole vectors.
    """
    (n_rows, width), n_levels = dense.shape, len(pairs)
    levels = pointer(present, 0)
    for row in range(n_rows):
        count = 0
        for group in range(len(slots)):
            slot = slots[group, row]
            levels[count] = offsets[group] + slot
            count += slot >= 0
        values = pointer(dense, row * width)
        for index in range(count):
            level_sums = pointer(sums, levels[index] * width)
            for at in range(0, width, lanes(sums)):
                store(level_sums, at, load(level_sums, at) + load(values, at))
            together = pointer(pairs, levels[index] * n_levels)
            for earlier in range(index + 1):
                together[levels[earlier]] += 1
