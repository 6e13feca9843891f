"""The product of one-hot levels with a sparse matrix, found from each row's levels."""

import numpy as np

from clearfit.kernels.compile import kernel


@kernel
def add_projected(
    slots: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add to each row of `sums` the rows of a CSR matrix that its levels pick.

    `slots` is (rows, groups): a level's position after its group's offset, or -1.
    """
    for row in range(len(slots)):
        for group in range(slots.shape[1]):
            if slots[row, group] >= 0:
                level = offsets[group] + slots[row, group]
                for entry in range(starts[level], starts[level + 1]):
                    sums[row, columns[entry]] += values[entry]
