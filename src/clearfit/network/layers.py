"""The one plain record of a network: what is saved, exported, traced and diagnosed."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from clearfit.errors import InputError
from clearfit.maths.activations import ACTIVATION_NAMES


@dataclass(eq=False)
class Layers:
    """A feed-forward network, as arrays. Each of `weights` is inputs × outputs.

    For dense inputs x and looked-up features u (one-hot levels, then sparse columns):

        z = (x − centre)·scale
        a₁ = activations[0](z·weights[0] + u·lookup + biases[0])
        aₖ = activations[k − 1](aₖ₋₁·weights[k − 1] + biases[k − 1])

    A part that is None is left out. The last layer's weighted sums are the *scores*.
    """

    weights: list[NDArray]
    biases: list[NDArray]
    activations: list[str]
    lookup: NDArray | None = None
    centre: NDArray | None = None
    scale: NDArray | None = None

    def __post_init__(self) -> None:
        # The arrays may come from a file.
        depth = len(self.weights)
        if not (depth and len(self.biases) == len(self.activations) == depth):
            raise InputError("A network needs weights, biases and an activation for each layer.")
        if unknown := set(self.activations) - set(ACTIVATION_NAMES):
            raise InputError(f"There is no activation {unknown.pop()!r}.")
        sizes = self.sizes
        shapes = [
            *zip(self.weights, itertools.pairwise(sizes), strict=True),
            *((bias, (len(bias),)) for bias in self.biases),
            (self.lookup, (self.lookups, sizes[1])),
            (self.centre, sizes[:1]),
            (self.scale, sizes[:1]),
        ]
        if any(array is not None and np.shape(array) != shape for array, shape in shapes):
            raise InputError(f"The arrays do not make a network with layers of {sizes} units.")

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of dense inputs, then of each layer's units."""
        return (len(self.weights[0]), *map(len, self.biases))

    @property
    def lookups(self) -> int:
        """The number of looked-up features."""
        return 0 if self.lookup is None else len(self.lookup)

    @property
    def parameter_count(self) -> int:
        parts = (*self.weights, *self.biases, self.lookup)
        return sum(part.size for part in parts if part is not None)

    def from_first_sums(self) -> "Layers":
        """The network whose inputs are the weighted sums of this one's first layer."""
        units, dtype = self.sizes[1], self.weights[0].dtype
        weights = [np.eye(units, dtype=dtype), *self.weights[1:]]
        return Layers(weights, [np.zeros(units, dtype), *self.biases[1:]], self.activations)

    def folded(self) -> "Layers":
        """The same function with no `centre` or `scale`: they move into the first layer.

        In float32 this loses digits where a centre is far larger than its column's spread.
        """
        first = self.weights[0] if self.scale is None else self.weights[0] * self.scale[:, None]
        bias = self.biases[0] if self.centre is None else self.biases[0] - self.centre @ first
        dtype = self.weights[0].dtype
        weights = [first.astype(dtype), *self.weights[1:]]
        biases = [bias.astype(dtype), *self.biases[1:]]
        return replace(self, weights=weights, biases=biases, centre=None, scale=None)
