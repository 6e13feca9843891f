"""What the networks of a predictor are fed."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from clearfit.errors import InputError
from clearfit.tables.encode.blocks import NO_SLOT, Blocks
from clearfit.tables.encode.keys import remembered

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# In standard deviations, as in RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024).
SOFT_LIMIT = 3.0


@dataclass(eq=False)
class InputMap:
    """Numbers softly clipped, their piecewise-linear encoding, and some looked-up features.

    For dense features x, and the other features u (levels, then text):

        z = clip(([x[kept] | u·projection] − centre)·scale, low, high)
        inputs = [z/√(1 + (z/3)²) | clip((z[source] − start)·steepness, 0, 1)]

    The second part has an input for each bin of a number, which lets a first layer bend the number
    at each bin's edge (Gorishniy, Rubachev and Babenko, 2022). A column of `projection` sums the
    effects of one original column's levels or words. The levels u[embedded], in rising order, have
    a row each in a network's `lookup`. None keeps all of x, and nothing of u.
    """

    centre: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray
    source: np.ndarray
    start: np.ndarray
    steepness: np.ndarray
    projection: "csr_array | None" = None
    embedded: np.ndarray | None = None
    kept: np.ndarray | None = None

    def __post_init__(self) -> None:
        # The kernel trusts these, and they may come from a file.
        numbers = {np.shape(part) for part in (self.centre, self.scale, self.low, self.high)}
        bins = {np.shape(part) for part in (self.source, self.start, self.steepness)}
        is_inside = np.isin(self.source, range(len(self.centre))).all()
        if (numbers, bins, is_inside) != ({(len(self.centre),)}, {(len(self.source),)}, True):
            raise InputError("The bins of the networks' inputs do not match their numbers.")

    @property
    def width(self) -> int:
        return len(self.centre) + len(self.source)

    def apply(self, blocks: Blocks) -> Blocks:
        """The inputs in float32, with the embedded levels as the index block."""
        return self.with_levels(self.encode(self.numbers(blocks)), blocks)

    def numbers(self, blocks: Blocks) -> np.ndarray:
        """[x[kept] | u·projection]."""
        dense = blocks.dense if self.kept is None else blocks.dense[:, self.kept]
        if self.projection is None:
            return dense
        from clearfit.kernels.tables.projection import add_projected

        of_levels, of_text = self._projections(blocks.sizes)
        numbers = np.zeros((len(dense), dense.shape[1] + of_text.shape[1]), np.float32)
        with np.errstate(over="ignore"):
            numbers[:, : dense.shape[1]], projected = dense, numbers[:, dense.shape[1] :]
        add_projected(np.ascontiguousarray(blocks.index), *of_levels, projected)
        if blocks.sparse is not None:
            projected += (blocks.sparse @ of_text).toarray()
        return numbers

    @remembered
    def _projections(self, sizes: np.ndarray) -> tuple[tuple[np.ndarray, ...], "csr_array"]:
        """The projection of groups of these sizes, for the kernel; and that of the text."""
        matrix, levels = self.projection, sizes.sum()
        # The kernel trusts it, and it may come from a file.
        if matrix is None or matrix.format != "csr" or (np.diff(matrix.indptr) < 0).any():
            raise InputError("The projection of the networks' inputs is malformed.")
        if matrix.shape[0] < levels:
            raise InputError("The networks' inputs do not match the levels of the columns.")
        positions = (sizes.cumsum() - sizes, matrix.indptr, matrix.indices)
        of_levels = (*(np.array(p, np.intp) for p in positions), matrix.data.astype(np.float32))
        return of_levels, matrix[levels:]

    def with_levels(self, inputs: np.ndarray, blocks: Blocks) -> Blocks:
        if self.embedded is None:
            return Blocks.of(inputs)
        starts, slots, sizes = self._embedded_slots(blocks.sizes)
        return Blocks(inputs, slots.take(blocks.index + starts), sizes)

    @remembered
    def _embedded_slots(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each group starts in a table of its levels' new slots, and the new sizes.

        The entry before each group is for `NO_SLOT`.
        """
        embedded, ends = np.asarray(self.embedded), sizes.cumsum()
        group = np.searchsorted(ends, embedded, "right")
        counts = np.bincount(group, minlength=len(sizes))
        slots = np.full(sizes.sum() + len(sizes), NO_SLOT, np.int32)
        slots[embedded + group + 1] = np.arange(len(embedded)) - (counts.cumsum() - counts)[group]
        return ends - sizes + np.arange(1, len(sizes) + 1), slots, counts

    def encode(self, numbers: np.ndarray) -> np.ndarray:
        """The dense inputs, from the `numbers`."""
        from clearfit.kernels.network.piecewise import fill_inputs

        if numbers.dtype != np.float32 or not numbers.flags.carray:
            with np.errstate(over="ignore"):
                numbers = np.array(numbers, np.float32, order="C")
        if numbers.shape[1] != len(self.centre):
            raise InputError(
                f"The networks take {len(self.centre)} numbers, not {numbers.shape[1]}."
            )
        scaling, bins = self._for_kernel
        inputs = np.empty((len(numbers), self.width), np.float32)
        fill_inputs(numbers, scaling, SOFT_LIMIT, bins, np.empty_like(scaling[0]), inputs)
        return inputs

    @cached_property
    def _for_kernel(self) -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
        parts = (self.centre, self.scale, self.low, self.high, self.start, self.steepness)
        *scaling, start, steepness = (np.array(part, np.float32) for part in parts)
        return tuple(scaling), (np.array(self.source, np.intp), start, steepness)
