"""What the networks of a predictor are fed."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from clearfit.errors import InputError
from clearfit.tables.encode.blocks import NO_SLOT, Blocks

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
        return np.hstack([dense, (blocks.lookups() @ self.projection).toarray()], dtype=np.float32)

    def with_levels(self, inputs: np.ndarray, blocks: Blocks) -> Blocks:
        if self.embedded is None:
            return Blocks.of(inputs)
        starts = blocks.offsets - blocks.offsets[0]
        firsts, features = np.searchsorted(self.embedded, starts), blocks.index + starts[:-1]
        found = np.searchsorted(self.embedded[:-1], features)
        is_embedded = (self.embedded[found] == features) & (blocks.index != NO_SLOT)
        slots = np.where(is_embedded, found - firsts[:-1], NO_SLOT).astype(np.int32)
        return Blocks(inputs, slots, np.diff(firsts))

    def encode(self, numbers: np.ndarray) -> np.ndarray:
        """The dense inputs, from the `numbers`."""
        from clearfit.kernels.network.piecewise import fill_inputs

        with np.errstate(over="ignore"):
            numbers = np.require(numbers, np.float32, ["C", "W"])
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
