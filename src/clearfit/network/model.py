"""A network's weights, and prediction with them."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clearfit.kernels.cpu import aligned_zeros
from clearfit.kernels.network.predict import predict
from clearfit.kernels.network.records import ACTIVATION_NAMES
from clearfit.kernels.threads import map_parts
from clearfit.network.data import Scaling
from clearfit.network.layers import Layers
from clearfit.network.layout import PANEL_ROWS, Architecture, lay_out, layer_views, weight_offsets

# About a millisecond: long enough to be worth a thread, short enough to share out evenly.
_PRODUCTS_PER_PART = 50_000_000


class Model:
    """A feed-forward network, with all weights 0 at first. It sees (x − centre)·scale.

    `weights` (inputs × outputs) and `biases` are views: writing to them changes the model.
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
        self.parameters = aligned_zeros(weight_offsets(architecture.sizes, self.dtype)[-1], dtype)

    @classmethod
    def from_layers(cls, layers: Layers, loss: str = "squared_error") -> "Model":
        architecture = Architecture(layers.sizes, tuple(layers.activations), loss)
        model = cls(architecture, layers.weights[0].dtype)
        if layers.centre is not None and layers.scale is not None:
            model.set_scaling(layers.centre, layers.scale)
        return model.set_weights(layers.weights, layers.biases)

    def layers(self) -> Layers:
        """A copy of the network as plain arrays."""
        weights, biases = ([a.copy() for a in part] for part in (self.weights, self.biases))
        centre, scale = self.scaling.centre.copy(), self.scaling.scale.copy()
        activations = list(self.architecture.activations)
        return Layers(weights, biases, activations, centre=centre, scale=scale)

    @property
    def weights(self) -> list[NDArray]:
        return [layer[:-1] for layer in self.unpack(self.parameters)]

    @property
    def biases(self) -> list[NDArray]:
        return [layer[-1] for layer in self.unpack(self.parameters)]

    def unpack(self, flat: NDArray) -> list[NDArray]:
        """Views by layer of a vector like `parameters`: weights, with the biases as a last row."""
        return layer_views(flat, self.architecture.sizes)

    def pack(self, layers: Sequence[NDArray], flat: NDArray) -> None:
        """The reverse of `unpack`, into `flat`."""
        for view, layer in zip(self.unpack(flat), layers, strict=True):
            view[:] = layer

    def set_scaling(self, centre: NDArray, scale: NDArray) -> None:
        self.scaling = Scaling(centre, scale)

    def set_weights(self, weights: Sequence[Any], biases: Sequence[Any]) -> "Model":
        self.pack(
            [np.vstack(layer) for layer in zip(weights, biases, strict=True)], self.parameters
        )
        return self

    def with_parameters(self, parameters: NDArray) -> "Model":
        """A model like this one, with a copy of other parameters."""
        model = Model(self.architecture, self.dtype, (self.scaling.centre, self.scaling.scale))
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

    def predict(self, X: Any, layer: int | None = None, activation: str | None = None) -> NDArray:
        """The outputs in float64, or those of the first `layer` layers.

        `activation` replaces the last one: "identity" gives the weighted sums.
        """
        architecture, count = self.architecture, X.shape[0]
        source = self.scaling.source(X)
        rows = 1 if count == 1 else PANEL_ROWS
        workspace = lay_out(architecture, self.dtype, source.row_stride == 0, rows)
        plan, layers = workspace.plan, workspace.layers[:layer]
        units = architecture.sizes[len(layers)]
        code = ACTIVATION_NAMES.index(activation or architecture.activations[len(layers) - 1])
        outputs = np.empty((count, units))
        step = PANEL_ROWS * (1 + _PRODUCTS_PER_PART // (PANEL_ROWS * len(self.parameters)))

        def predict_part(start: int) -> None:
            work, wide = aligned_zeros(workspace.size, self.dtype), np.empty(2 * units * plan.width)
            buffers = (work, np.empty(plan.width, np.intp), wide, outputs)
            predict(
                start,
                min(start + step, count),
                source,
                plan,
                layers,
                code,
                self.parameters,
                *buffers,
            )

        map_parts(predict_part, range(0, count, step))
        return outputs

    def __getstate__(self) -> dict[str, Any]:
        # Without the padding, which depends on the CPU.
        sizes, activations, loss = self.architecture
        return {
            "sizes": list(sizes),
            "activations": list(activations),
            "loss": loss,
            "centre": self.scaling.centre.copy(),
            "scale": self.scaling.scale.copy(),
            "layers": [layer.copy() for layer in self.unpack(self.parameters)],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        architecture = Architecture(
            tuple(state["sizes"]), tuple(state["activations"]), state["loss"]
        )
        Model.__init__(
            self, architecture, state["layers"][0].dtype, (state["centre"], state["scale"])
        )
        self.pack(state["layers"], self.parameters)
