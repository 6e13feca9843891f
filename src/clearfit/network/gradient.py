"""Backpropagation without an update: the gradient over all rows, and every number on the way."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clearfit.kernels.cpu import aligned_zeros
from clearfit.kernels.network.records import FROZEN, LOSS_ONLY
from clearfit.network.data import Data
from clearfit.network.engine import Engine
from clearfit.network.layout import PANEL_ROWS
from clearfit.network.model import Model


class FullBatch:
    """The mean loss over all rows, without any penalty, at the model's current weights."""

    def __init__(self, model: Model, data: Data, keep_sums: bool = False) -> None:
        self.engine = Engine(model, data, len(data.y), keep_sums=keep_sums)
        self._order = np.arange(len(data.y))
        self._rounds, _, (self.total_weight,) = self.engine.rounds(self._order)
        self._gradient = aligned_zeros(len(model.parameters), model.dtype)
        self._no_state = np.empty((3, 0), model.dtype)

    def loss(self) -> float:
        rule = FROZEN._replace(kind=LOSS_ONLY)
        return float(
            self.engine.run(self._rounds, self._order, rule, self._no_state, self._gradient).sum()
        )

    def loss_and_gradient(self) -> tuple[float, NDArray]:
        """The gradient is laid out like the parameters, and is overwritten by the next call."""
        self._gradient[self.engine.model.dense_size :] = 0
        losses = self.engine.run(self._rounds, self._order, FROZEN, self._no_state, self._gradient)
        return float(losses.sum()), self._gradient


class Backpropagation(NamedTuple):
    """Lists have one entry per layer, in float64.

    `sums`, `activations` and `deltas` are rows × units; a delta is the derivative of that row's
    own loss in the unit's weighted sum. The loss and its gradients are (weighted) means over the
    rows, and weight gradients are inputs × outputs.
    """

    loss: float
    sums: list[NDArray]
    activations: list[NDArray]
    deltas: list[NDArray]
    weight_gradients: list[NDArray]
    bias_gradients: list[NDArray]


def backpropagate(model: Model, data: Data) -> Backpropagation:
    """Run the training kernel on these rows, keeping what training throws away."""
    loss, gradient = FullBatch(model, data).loss_and_gradient()
    gradients = [layer.astype(np.float64) for layer in model.unpack(gradient)]
    panels = [
        _intermediates(model, data.take(slice(start, start + PANEL_ROWS))._replace(weight=None))
        for start in range(0, len(data.y), PANEL_ROWS)
    ]
    sums, deltas = (
        [np.concatenate(layer, dtype=np.float64) for layer in zip(*kept, strict=True)]
        for kept in zip(*panels, strict=True)
    )
    activations = [model.predict(data.X, layer + 1) for layer in range(len(gradients))]
    weights, biases = [layer[:-1] for layer in gradients], [layer[-1] for layer in gradients]
    return Backpropagation(loss, sums, activations, deltas, weights, biases)


def _intermediates(model: Model, panel: Data) -> tuple[list[NDArray], list[NDArray]]:
    """The weighted sums and the deltas of one panel of rows, read from the kernel's memory."""
    batch = FullBatch(model, panel, keep_sums=True)
    batch.loss_and_gradient()
    work, (layout, layers), count = batch.engine.work, batch.engine.workspace, len(panel.y)

    def read(offset: int, units: int) -> NDArray:
        return work[offset : offset + units * layout.width].reshape(units, -1)[:, :count].T

    return (
        [read(layer["sums"], layer["outputs"]) for layer in layers],
        [read(layout.panel_size + layer["deltas"], layer["outputs"]) * count for layer in layers],
    )
