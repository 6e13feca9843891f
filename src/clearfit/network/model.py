"""A network's weights, and prediction with them."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from clearfit.errors import InputError
from clearfit.kernels.cpu import aligned_zeros, padded
from clearfit.kernels.network.predict import predict, pull_back
from clearfit.kernels.network.records import Lookups, Source
from clearfit.kernels.threads import map_parts
from clearfit.maths.activations import ACTIVATION_NAMES
from clearfit.network.data import Inputs, Scaling, lookups_of, matrix_of
from clearfit.network.layers import Layers
from clearfit.network.layout import PANEL_ROWS, Architecture, lay_out, layer_views, weight_offsets

# About a millisecond: long enough to be worth a thread, short enough to share out evenly.
_PRODUCTS_PER_PART = 50_000_000


class Model:
    """A feed-forward network, with all weights 0 at first. It sees (x − centre)·scale.

    `weights` (inputs × outputs), `biases` and `lookup` are views, through which it can be edited.
    """

    def __init__(
        self,
        architecture: Architecture,
        dtype: DTypeLike = np.float32,
        scaling: tuple[NDArray, NDArray] | None = None,
    ) -> None:
        architecture.check()
        self.architecture = architecture
        self.dtype = np.dtype(dtype)
        inputs = architecture.sizes[0]
        self.set_scaling(*(scaling or (np.zeros(inputs), np.ones(inputs))))
        self.dense_size = weight_offsets(architecture.sizes, self.dtype)[-1]
        table_size = architecture.lookups * padded(architecture.sizes[1], dtype)
        self.parameters = aligned_zeros(self.dense_size + table_size, dtype)

    @classmethod
    def from_layers(
        cls, layers: Layers, loss: str = "squared_error", power: float = 1.5
    ) -> "Model":
        shape = Architecture(layers.sizes, tuple(layers.activations), loss, layers.lookups, power)
        model = cls(shape, layers.weights[0].dtype)
        if layers.centre is not None:
            model.scaling.centre[:] = layers.centre
        if layers.scale is not None:
            model.scaling.scale[:] = layers.scale
        if layers.lookup is not None:
            model.lookup[:] = layers.lookup
        return model.set_weights(layers.weights, layers.biases)

    def layers(self) -> Layers:
        """A copy of the network as plain arrays."""
        weights, biases = ([a.copy() for a in part] for part in (self.weights, self.biases))
        lookup = self.lookup.copy() if self.architecture.lookups else None
        centre, scale = self.scaling.centre.copy(), self.scaling.scale.copy()
        return Layers(weights, biases, list(self.architecture.activations), lookup, centre, scale)

    @property
    def lookup(self) -> NDArray:
        """The first layer's weights for the looked-up features, features × units."""
        return self.table(self.parameters)

    def table(self, flat: NDArray) -> NDArray:
        """The view of a vector like `parameters` that belongs to the looked-up features."""
        units = self.architecture.sizes[1]
        return flat[self.dense_size :].reshape(-1, padded(units, self.dtype))[:, :units]

    @property
    def weights(self) -> list[NDArray]:
        return [layer[:-1] for layer in self.unpack(self.parameters)]

    @property
    def biases(self) -> list[NDArray]:
        return [layer[-1] for layer in self.unpack(self.parameters)]

    def unpack(self, flat: NDArray) -> list[NDArray]:
        """Views by layer of a vector like `parameters`: weights, with the biases as a last row."""
        return layer_views(flat, self.architecture.sizes)

    def parts(self, flat: NDArray) -> list[NDArray]:
        """`unpack`, and then the `table` if there is one."""
        return self.unpack(flat) + [self.table(flat)] * (self.architecture.lookups > 0)

    def pack(self, parts: Sequence[NDArray], flat: NDArray) -> None:
        """The reverse of `parts`, into `flat`."""
        for view, part in zip(self.parts(flat), parts, strict=True):
            view[:] = part

    def set_scaling(self, centre: NDArray, scale: NDArray) -> None:
        self.scaling = Scaling(centre, scale)

    def set_weights(self, weights: Sequence[ArrayLike], biases: Sequence[ArrayLike]) -> "Model":
        for view, matrix, bias in zip(self.unpack(self.parameters), weights, biases, strict=True):
            view[:-1], view[-1] = matrix, bias
        return self

    def blank(self) -> "Model":
        """A model like this one, with all weights 0."""
        return Model(self.architecture, self.dtype, (self.scaling.centre, self.scaling.scale))

    def with_parameters(self, parameters: NDArray) -> "Model":
        """A model like this one, with a copy of other parameters."""
        model = self.blank()
        model.parameters[:] = parameters
        return model

    def initialise(
        self,
        init: str | float,
        random: np.random.RandomState | np.random.Generator,
        hidden: str | None = None,
    ) -> "Model":
        """Draw uniform weights: "glorot", "he", "zero", or within ±init/√fan-in for a number.

        Glorot's bound depends on the `hidden` activation, by default that of the first layer.
        """
        hidden = hidden or self.architecture.activations[0]
        for layer, (inputs, outputs) in zip(
            self.unpack(self.parameters), itertools.pairwise(self.architecture.sizes), strict=True
        ):
            if init == "glorot":
                bound = np.sqrt((2.0 if hidden == "sigmoid" else 6.0) / (inputs + outputs))
                layer[:] = random.uniform(-bound, bound, layer.shape)
            else:
                reach = np.sqrt(6.0) if init == "he" else 0.0 if isinstance(init, str) else init
                layer[:-1] = random.uniform(-reach, reach, (inputs, outputs)) / np.sqrt(inputs)
                layer[-1] = 0.0
        return self

    def predict(
        self, X: Inputs, layer: int | None = None, activation: str | None = None
    ) -> NDArray:
        """The outputs in float64, or those of the first `layer` layers.

        `activation` replaces the last one: "identity" gives the weighted sums.
        """
        sizes, activations = self.architecture.sizes[1:][:layer], self.architecture.activations
        code = ACTIVATION_NAMES.index(activation or activations[len(sizes) - 1])
        outputs = np.empty((matrix_of(X).shape[0], sizes[-1]))

        def predict_part(*arguments: object) -> None:
            predict(*arguments, code, np.empty(2 * sizes[-1] * PANEL_ROWS), outputs)

        self._in_parts(predict_part, X, layer)
        return outputs

    def scores(self, X: Inputs) -> NDArray:
        """The last layer's weighted sums."""
        return self.predict(X, activation="identity")

    def first_deltas(self, X: Inputs, seeds: NDArray) -> NDArray:
        """Each row's gradient of Σₖ seedₖ·scoreₖ in the first layer's weighted sums."""
        sizes, count = self.architecture.sizes, matrix_of(X).shape[0]
        seeds = np.array(np.broadcast_to(seeds, (count, sizes[-1])), self.dtype, order="C")
        deltas = np.empty((count, sizes[1]), self.dtype)
        self._in_parts(lambda *arguments: pull_back(*arguments, seeds, deltas), X)
        return deltas

    def read(self, X: Inputs) -> tuple[Source, Lookups]:
        """The inputs as the kernels take them. Those check nothing, so the shapes are checked."""
        matrix, inputs = matrix_of(X), self.architecture.sizes[0]
        if matrix.shape[1] != inputs:
            raise InputError(f"The network takes {inputs} columns, not {matrix.shape[1]}.")
        return self.scaling.source(matrix), lookups_of(X, self.architecture.lookups, self.dtype)

    def _in_parts(self, kernel: Callable[..., None], X: Inputs, depth: int | None = None) -> None:
        (source, lookups), count = self.read(X), matrix_of(X).shape[0]
        rows = 1 if count == 1 else PANEL_ROWS
        workspace = lay_out(self.architecture, self.dtype, source.row_stride == 0, rows)
        layout, layers = workspace.layout, workspace.layers[:depth]
        step = PANEL_ROWS * (1 + _PRODUCTS_PER_PART // (PANEL_ROWS * self.dense_size))

        def run_part(start: int) -> None:
            work, rows = aligned_zeros(workspace.size, self.dtype), np.empty(layout.width, np.intp)
            network = (layout, layers, self.parameters, work, rows)
            kernel(start, min(start + step, count), network, source, lookups)

        map_parts(run_part, range(0, count, step))

    def __reduce__(self) -> tuple[object, ...]:
        # Without the padding, which depends on the CPU.
        return Model.from_layers, (self.layers(), self.architecture.loss, self.architecture.power)
