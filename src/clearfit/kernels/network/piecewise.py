"""The inputs of the default model's networks: soft clipping and piecewise-linear encoding."""

from typing import Any

import numpy as np

from clearfit.kernels.compile import kernel
from clearfit.kernels.vectors import lanes, load, pointer, store


@kernel
def fill_inputs(X: Any, scaling: Any, soft: Any, bins: Any, scratch: Any, inputs: Any) -> None:
    """`scratch` has room for one row of X. The arrays are contiguous, and float32 but `source`."""
    (centre, scale, low, high), (source, start, steepness) = scaling, bins
    columns, count = X.shape[1], len(source)
    for row in range(len(X)):
        x, out = pointer(X, row * columns), pointer(inputs, row * inputs.shape[1])
        for at in range(0, columns, lanes(X)):
            left = columns - at
            z = (load(x, at, left) - load(centre, at, left)) * load(scale, at, left)
            z = np.minimum(np.maximum(z, load(low, at, left)), load(high, at, left))
            store(scratch, at, z, left)
            store(out, at, z / np.sqrt(1.0 + (z / soft) * (z / soft)), left)
        standardised, out = pointer(scratch, 0), pointer(out, columns)
        for piece in range(count):
            out[piece] = standardised[source[piece]]
        for at in range(0, count, lanes(X)):
            left = count - at
            rise = (load(out, at, left) - load(start, at, left)) * load(steepness, at, left)
            store(out, at, np.minimum(np.maximum(rise, 0.0), 1.0), left)
