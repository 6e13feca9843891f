"""One example's way through a network, with every number kept."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from clearfit.errors import InputError
from clearfit.network.data import Data
from clearfit.network.gradient import FullBatch, backpropagate
from clearfit.network.layers import Layers
from clearfit.network.model import Model
from clearfit.trace.inputs import finite_array, finite_number, finite_vector
from clearfit.trace.notation import number, vector

LOSSES = ("squared_error", "log_loss")


@dataclass(frozen=True, repr=False, eq=False)
class NetworkTrace:
    """Backpropagation, and then one step of gradient descent: w ← w − η·∂L/∂w.

    The lists have one entry for each layer. `deltas` are ∂L/∂z, and `weight_gradients` are
    (outputs, inputs).
    """

    layers: Layers
    x: np.ndarray
    y: np.ndarray
    loss_name: str
    learning_rate: float
    pre_activations: list[np.ndarray]
    activations: list[np.ndarray]
    loss: float
    deltas: list[np.ndarray]
    weight_gradients: list[np.ndarray]
    bias_gradients: list[np.ndarray]
    updated_layers: Layers
    updated_loss: float

    @classmethod
    def of(cls, layers: Layers, x: ArrayLike, y: ArrayLike, loss: str, rate: float) -> Self:
        x, y = finite_vector("x", x, layers.sizes[0], "input"), _target(layers, y, loss)
        rate = finite_number("learning_rate", rate, lowest=0)
        example = Data(x[None], y[None])
        found = backpropagate(Model.from_layers(layers, loss), example)

        def stepped(old: list[np.ndarray], gradients: list[np.ndarray]) -> list[np.ndarray]:
            with np.errstate(all="ignore"):
                return [a - rate * gradient for a, gradient in zip(old, gradients, strict=True)]

        weights = stepped(layers.weights, found.weight_gradients)
        biases = stepped(layers.biases, found.bias_gradients)
        results = (np.asarray(found.loss), *found.sums, *weights, *biases)
        if not all(np.isfinite(numbers).all() for numbers in results):
            raise InputError("The pass overflows: its numbers are too large for floating point.")
        updated = replace(layers, weights=weights, biases=biases)
        return cls(
            layers,
            x,
            y,
            loss,
            rate,
            pre_activations=[rows[0] for rows in found.sums],
            activations=[rows[0] for rows in found.activations],
            loss=found.loss,
            deltas=[rows[0] for rows in found.deltas],
            weight_gradients=[gradient.T.copy() for gradient in found.weight_gradients],
            bias_gradients=found.bias_gradients,
            updated_layers=updated,
            updated_loss=FullBatch(Model.from_layers(updated, loss), example).loss(),
        )

    def arriving(self, layer: int) -> np.ndarray:
        """∂L/∂a for a layer, counted from 1: the gradient that reaches its outputs."""
        if layer < len(self.deltas):
            return self.layers.weights[layer] @ self.deltas[layer]
        output = self.activations[-1]
        if self.loss_name == "squared_error":
            return output - self.y
        if self.layers.activations[-1] == "softmax":
            return -self.y / output
        return (output - self.y) / (output * (1 - output))

    def setting(self) -> str:
        """A sentence that gives the example, the loss and the rate."""
        if self.loss_name == "squared_error":
            loss = "squared error, $L = ½·‖y − ŷ‖^{2}$"
        elif self.layers.activations[-1] == "softmax":
            loss = "log loss, $L = −∑_{j} y_{j}·log(ŷ_{j})$"
        else:
            loss = "log loss, $L = −∑_{j} (y_{j}·log(ŷ_{j}) + (1 − y_{j})·log(1 − ŷ_{j}))$"
        return (
            f"The input is $x = {vector(self.x)}$ and the target is $y = {vector(self.y)}$. "
            f"The loss of the output $ŷ$ is {loss}, and the learning rate is "
            f"$η = {number(self.learning_rate)}$."
        )


def _target(layers: Layers, y: ArrayLike, loss: str) -> np.ndarray:
    outputs, last = layers.sizes[-1], layers.activations[-1]
    if not isinstance(loss, str) or loss not in LOSSES:
        raise InputError(f"The loss is {' or '.join(LOSSES)}, not {loss!r}.")
    given = finite_array("y", y)
    if last == "softmax" and given.size == 1 < outputs:
        if given.item() not in range(outputs):
            raise InputError(f"As a class, y must be a whole number from 0 to {outputs - 1}.")
        given = np.arange(outputs) == given.item()
    target = finite_vector("y", given, outputs, "output")
    if loss == "log_loss":
        if last not in ("sigmoid", "softmax"):
            raise InputError(f"Log loss needs a sigmoid or softmax output, not {last}.")
        if target.min() < 0 or target.max() > 1:
            raise InputError("Log loss needs targets from 0 to 1.")
        if last == "softmax" and abs(target.sum() - 1) > 1e-9:
            raise InputError("Log loss on a softmax output needs targets that add up to 1.")
    return target
