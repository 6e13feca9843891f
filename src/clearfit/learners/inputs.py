"""What the networks of a predictor are fed."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from clearfit.errors import InputError
from clearfit.tables.encode.blocks import Blocks

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# In standard deviations, as in RealMLP (Holzmüller, Grinsztajn and Steinwart, 2024).
SOFT_LIMIT = 3.0


@dataclass(eq=False)
class InputMap:
    """Numbers softly clipped, their piecewise-linear encoding, and some looked-up features.

    For dense features x, and the other features u (levels, then text):

        z = clip(([x | u·projection] − centre)·scale, low, high)
        inputs = [z/√(1 + (z/3)²) | clip((z[source] − start)·steepness, 0, 1)]

    The second part has an input for each bin of a number, which lets a first layer bend the number
    at each bin's edge (Gorishniy, Rubachev and Babenko, 2022). A column of `projection` sums the
    effects of one original column's levels or words. The features u[embedded] have a row each in
    a network's `lookup`.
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

    def apply(self, blocks: Blocks) -> tuple[np.ndarray, "csr_array | None"]:
        """The dense inputs in float32, and the embedded features."""
        if self.projection is None and self.embedded is None:
            return self.encode(blocks.dense), None
        numbers, lookups = blocks.dense, blocks.lookups()
        if self.projection is not None:
            numbers = np.hstack([numbers, (lookups @ self.projection).toarray()])
        return self.encode(numbers), None if self.embedded is None else lookups[:, self.embedded]

    def encode(self, numbers: np.ndarray) -> np.ndarray:
        """The dense inputs, from [x | u·projection]."""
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
