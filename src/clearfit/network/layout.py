"""A network's shape, and where its numbers lie in memory."""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clearfit.errors import InputError
from clearfit.kernels.cpu import CACHE_LINE, lane_count, padded
from clearfit.kernels.network.records import ACTIVATION_NAMES, LAYER, LOSS_NAMES, Plan

MAX_PARAMETERS = 500_000_000
PANEL_ROWS = 64
# A slab of gradient this large stays in the level 1 or 2 cache until the optimiser has used it.
_SLAB_BYTES = 48 * 1024
# Whole tiles of 6 rows and of 8 alike.
_SLAB_MULTIPLE = 24
_OUTPUTS_BY_LOSS = {"log_loss": ("sigmoid", "softmax"), "poisson": ("exp",)}


class Architecture(NamedTuple):
    """`sizes` runs from the inputs to the outputs; `activations` has one name for each layer.

    `loss` is "squared_error" (½‖y − ŷ‖², after any activation), "log_loss" (after "sigmoid" or
    "softmax") or "poisson" (after "exp"). A row's loss is the sum over its outputs.
    """

    sizes: tuple[int, ...]
    activations: tuple[str, ...]
    loss: str = "squared_error"

    @property
    def parameter_count(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(self.sizes))

    def check(self) -> None:
        if self.parameter_count > MAX_PARAMETERS:
            raise InputError(
                f"Layers of {self.sizes} units need {self.parameter_count:,} parameters; the limit "
                f"is {MAX_PARAMETERS:,}. Use smaller hidden_layer_sizes."
            )
        if "softmax" in self.activations[:-1]:
            raise InputError("Only the last layer's activation can be softmax.")
        allowed = _OUTPUTS_BY_LOSS.get(self.loss, ACTIVATION_NAMES)
        if self.activations[-1] not in allowed:
            raise InputError(
                f"{self.loss} needs a last activation of {' or '.join(allowed)}, "
                f"not {self.activations[-1]}."
            )


@functools.lru_cache(maxsize=64)
def weight_offsets(sizes: tuple[int, ...], dtype: np.dtype) -> tuple[int, ...]:
    """Where each layer starts in the flat parameters, and finally their length."""
    lengths = [
        (inputs + 1) * padded(outputs, dtype) for inputs, outputs in itertools.pairwise(sizes)
    ]
    return (0, *itertools.accumulate(lengths))


def layer_views(flat: NDArray, sizes: tuple[int, ...]) -> list[NDArray]:
    """Each layer's (inputs + 1) × outputs part of a parameter vector; the last row is the bias."""
    bounds = itertools.pairwise(weight_offsets(sizes, flat.dtype))
    return [
        flat[start:end].reshape(inputs + 1, -1)[:, :outputs]
        for (start, end), (inputs, outputs) in zip(bounds, itertools.pairwise(sizes), strict=True)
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
    plan: Plan
    layers: NDArray

    @property
    def size(self) -> int:
        return self.plan.panels * self.plan.panel_size + self.plan.shares * self.plan.scratch_size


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
    width = padded(-(-padded(rows, dtype) // panels), dtype)
    dense_inputs = 0 if is_sparse else padded(sizes[0] + 1, dtype)
    strides = [padded(size, dtype) for size in sizes[1:]]
    slabs = [_slab_rows(stride, dtype) for stride in strides]
    if is_sparse:
        # Each slab searches every row of the batch for its columns, so slabs should be few.
        slabs[0] *= 4
    panel, scratch = _Shelf(dtype), _Shelf(dtype)
    # The start of a scratch serves in turn for staging rows, raw deltas and a slab's gradient.
    slab_sizes = [
        min(slab, inputs + 1) * stride
        for slab, inputs, stride in zip(slabs, sizes, strides, strict=False)
    ]
    scratch.take(max(lanes * dense_inputs, (width + 1) * max(strides), *slab_sizes))
    targets = scratch.take((sizes[-1] + 1) * width)
    records: list[Any] = []
    below = panel.take(dense_inputs * width)
    for number, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
        stride = strides[number]
        above = panel.take((stride + 1) * width)
        sums = panel.take(stride * width) if keep_sums or number == len(strides) - 1 else above
        turned = panel.take((width + 1) * stride)
        # Between cores, a small layer's gradient is less to carry than its inputs and deltas.
        early = panels > 1 and (inputs + 1) * stride < width * (inputs + stride) * 0.5
        partial = panel.take((inputs + 1) * stride) if early and (number or not is_sparse) else -1
        activation = ACTIVATION_NAMES.index(architecture.activations[number])
        shape = (
            inputs,
            outputs,
            stride,
            activation,
            weight_offsets(sizes, dtype)[number],
            slabs[number],
        )
        records.append((*shape, below, sums, above, turned, partial, scratch.take(stride * width)))
        below = above
    loss = LOSS_NAMES.index(architecture.loss)
    plan = Plan(width, panels, panel.size, shares, scratch.size, targets, loss)
    return Workspace(plan, np.array(records, LAYER))


def _slab_rows(stride: int, dtype: np.dtype) -> int:
    return max(1, _SLAB_BYTES // (stride * dtype.itemsize * _SLAB_MULTIPLE)) * _SLAB_MULTIPLE
