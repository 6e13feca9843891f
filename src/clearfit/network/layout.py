"""A network's shape, and where its numbers lie in memory."""

import functools
import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clearfit.errors import InputError
from clearfit.kernels.cpu import CACHE_LINE, lane_count, padded
from clearfit.kernels.lookahead import QUEUE_BYTES
from clearfit.kernels.network.records import (
    EVERYTHING,
    LAYER,
    LOOKED_UP,
    LOSS_NAMES,
    NOTHING,
    Layout,
)
from clearfit.maths.activations import ACTIVATION_NAMES

MAX_PARAMETERS = 500_000_000
PANEL_ROWS = 64
# What a core can expect to keep to itself.
CORE_CACHE_BYTES = 512 * 1024
# A slab of gradient this large stays in the level 1 or 2 cache until the optimiser has used it.
_SLAB_BYTES = 48 * 1024
# Whole tiles of 6 rows and of 8 alike.
_SLAB_MULTIPLE = 24
_OUTPUTS_BY_LOSS = {"squared_error": ACTIVATION_NAMES, "log_loss": ("sigmoid", "softmax")}


class Architecture(NamedTuple):
    """`sizes` runs from the dense inputs to the outputs; `activations` has a name for each layer.

    `loss` is "squared_error" (½‖y − ŷ‖², after any activation), "log_loss" (after "sigmoid" or
    "softmax"), or after "exp", "poisson", "gamma" or "tweedie" (with its `power`). A row's loss is
    the sum over its outputs. The first layer also takes `lookups` looked-up features.
    """

    sizes: tuple[int, ...]
    activations: tuple[str, ...]
    loss: str = "squared_error"
    lookups: int = 0
    power: float = 1.5

    @property
    def parameter_count(self) -> int:
        dense = sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(self.sizes))
        return dense + self.lookups * self.sizes[1]

    def check(self) -> None:
        if self.parameter_count > MAX_PARAMETERS:
            raise InputError(
                f"Layers of {self.sizes} units need {self.parameter_count:,} parameters; the limit "
                f"is {MAX_PARAMETERS:,}. Use smaller hidden_layer_sizes."
            )
        if "softmax" in self.activations[:-1]:
            raise InputError("Only the last layer's activation can be softmax.")
        allowed = _OUTPUTS_BY_LOSS.get(self.loss, ("exp",))
        if self.activations[-1] not in allowed:
            raise InputError(
                f"{self.loss} needs a last activation of {' or '.join(allowed)}, "
                f"not {self.activations[-1]}."
            )


def _strides(sizes: tuple[int, ...], dtype: np.dtype) -> list[int]:
    # Sparse input needs whole vectors in the first layer.
    return [
        outputs if number and outputs * 4 <= lane_count(dtype) else padded(outputs, dtype)
        for number, outputs in enumerate(sizes[1:])
    ]


@functools.lru_cache(maxsize=64)
def weight_offsets(sizes: tuple[int, ...], dtype: np.dtype) -> tuple[int, ...]:
    """Where each layer starts in the flat parameters, and finally where the looked-up rows do."""
    shapes = zip(sizes, _strides(sizes, dtype), strict=False)
    return (0, *itertools.accumulate(padded((rows + 1) * stride, dtype) for rows, stride in shapes))


def layer_views(flat: NDArray, sizes: tuple[int, ...]) -> list[NDArray]:
    """Each layer's (inputs + 1) × outputs part of a parameter vector; the last row is the bias."""
    layers = zip(
        weight_offsets(sizes, flat.dtype),
        _strides(sizes, flat.dtype),
        sizes,
        sizes[1:],
        strict=False,
    )
    return [
        flat[start : start + (inputs + 1) * stride].reshape(-1, stride)[:, :outputs]
        for start, stride, inputs, outputs in layers
    ]


class _Shelf:
    """Hands out consecutive stretches of memory, each starting on a cache line."""

    def __init__(self, dtype: np.dtype) -> None:
        self.size = 0
        self._line = CACHE_LINE // dtype.itemsize

    def take(self, count: int) -> int:
        start = self.size
        self.size += count + -count % self._line
        return start


class Workspace(NamedTuple):
    layout: Layout
    layers: NDArray

    @property
    def size(self) -> int:
        return (
            self.layout.panels * self.layout.panel_size
            + self.layout.shares * self.layout.scratch_size
        )


@functools.lru_cache(maxsize=64)
def lay_out(
    architecture: Architecture,
    dtype: np.dtype,
    is_sparse: bool,
    rows: int,
    panels: int = 1,
    shares: int = 1,
    keep_sums: bool = False,
) -> Workspace:
    """The memory for rounds of up to `rows` rows, cut into `panels`, for `shares` threads."""
    sizes, lanes = architecture.sizes, lane_count(dtype)
    strides, offsets = _strides(sizes, dtype), weight_offsets(sizes, dtype)
    width = padded(-(-padded(rows, dtype) // panels), dtype)
    layers = np.zeros(len(strides), LAYER)
    layers["inputs"], layers["outputs"], layers["stride"] = sizes[:-1], sizes[1:], strides
    layers["activation"] = [ACTIVATION_NAMES.index(name) for name in architecture.activations]
    layers["weights"] = offsets[:-1]
    layers["slab"] = [_slab_rows(stride, dtype) for stride in strides]
    layers["given"][0] = EVERYTHING if is_sparse else LOOKED_UP if architecture.lookups else NOTHING
    if is_sparse:
        # Each slab searches every row of the batch for its columns, so slabs should be few.
        layers["slab"][0] *= 4
    dense_inputs = 0 if is_sparse else padded(sizes[0] + 1, dtype)
    panel, scratch = _Shelf(dtype), _Shelf(dtype)
    # The start of a scratch serves in turn for staging rows, raw deltas and a slab's gradient.
    largest_slab = (np.minimum(layers["slab"], layers["inputs"] + 1) * strides).max()
    scratch.take(max(lanes * dense_inputs, width * max(strides), int(largest_slab)))
    layers["zero_sums"] = scratch.take(strides[0] * is_sparse)
    below = panel.take(dense_inputs * width)
    for number, layer in enumerate(layers):
        inputs, stride = sizes[number], strides[number]
        is_narrow, is_last = stride % lanes > 0, number == len(layers) - 1
        # Between cores, a small layer's gradient is less to carry than its inputs and deltas.
        is_small = panels > 1 and (inputs + 1) * stride < width * (inputs + stride)
        is_early = is_narrow or (is_small and not (is_sparse and number == 0))
        layer["below"] = below
        below = layer["above"] = panel.take((stride + 1) * width)
        layer["sums"] = panel.take(stride * width) if keep_sums or is_last else below
        layer["turned"] = panel.take(width * stride)
        layer["partial"] = panel.take((inputs + 1) * stride) if is_early else -1
        layer["deltas"] = scratch.take(stride * width)
        layer["granule_bits"] = lanes.bit_length() - 1 if is_narrow else 0
    targets = scratch.take((sizes[-1] + 1) * width)
    queue = scratch.take(QUEUE_BYTES // dtype.itemsize)
    # The Tweedie formula has only limits at these powers.
    limit = (
        {1.0: "poisson", 2.0: "gamma"}.get(architecture.power)
        if architecture.loss == "tweedie"
        else None
    )
    loss = LOSS_NAMES.index(limit or architecture.loss)
    is_large = int(3 * offsets[-1] * dtype.itemsize > CORE_CACHE_BYTES)
    return Workspace(
        Layout(
            width,
            panels,
            panel.size,
            shares,
            scratch.size,
            targets,
            queue,
            loss,
            offsets[-1],
            is_large,
        ),
        layers,
    )


def _slab_rows(stride: int, dtype: np.dtype) -> int:
    multiple = _SLAB_MULTIPLE if stride % lane_count(dtype) == 0 else lane_count(dtype)
    return max(1, _SLAB_BYTES // (stride * dtype.itemsize * multiple)) * multiple
