"""One example's way through a network, with every number kept."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from clearfit.errors import InputError
from clearfit.maths.optimisers import Momentum
from clearfit.network.data import Data
from clearfit.network.gradient import FullBatch, backpropagate
from clearfit.trace.blocks import Block, Heading, Paragraph
from clearfit.trace.diagram import MAX_NEURONS, diagram
from clearfit.trace.inputs import finite_array, finite_number, finite_vector
from clearfit.trace.notation import number, vector
from clearfit.trace.shown import Shown
from clearfit.trace.working import Working

if TYPE_CHECKING:
    from clearfit.trace.network import Network

LOSSES = {"squared_error": "squared error, $½·‖y − ŷ‖^{2}$", "log_loss": "log loss"}


@dataclass(frozen=True, repr=False, eq=False)
class NetworkTrace(Shown):
    """The lists have one entry for each layer. `deltas` are the slopes ∂L/∂z of the loss."""

    network: "Network"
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
    updated: "Network"
    updated_loss: float

    def arriving(self, layer: int) -> np.ndarray:
        """∂L/∂a for a layer, counted from 1: its error before the activation's slope is applied."""
        if layer < len(self.deltas):
            return self.network.weights[layer].T @ self.deltas[layer]
        output = self.activations[-1]
        if self.loss_name == "squared_error":
            return output - self.y
        if self.network.activations[-1] == "softmax":
            return -self.y / output
        return (output - self.y) / (output * (1 - output))

    def setting(self) -> str:
        """A sentence that gives the example, the loss and the rate."""
        return (
            f"The input is $x = {vector(self.x, MAX_NEURONS)}$ and the target is "
            f"$y = {vector(self.y, MAX_NEURONS)}$. The loss is {LOSSES[self.loss_name]}, "
            f"and the learning rate is $η = {number(self.learning_rate)}$."
        )

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [
            Heading(f"One step of a {'-'.join(map(str, self.network.sizes))} network", 1),
            Paragraph(
                f"{self.setting()} The weight $w_{{j,i}}^{{(l)}}$ leads to neuron $j$ of layer $l$ "
                "from its input $i$."
            ),
            diagram(self.network, [self.x, *self.activations], self.deltas),
        ]
        for stage in Working(self).stages():
            blocks += [Heading(stage.title), *stage.blocks]
        return blocks


def trace_example(
    network: "Network", x: Any, y: Any, loss: str, learning_rate: float
) -> NetworkTrace:
    x = finite_vector("x", x, network.sizes[0], "input")
    y = _target(network, y, loss)
    rate = finite_number("learning_rate", learning_rate, lowest=0)
    example = Data(x[None], y[None])
    found = backpropagate(network.to_engine(loss), example)
    weight_gradients = [gradient.T.copy() for gradient in found.weight_gradients]
    with np.errstate(all="ignore"):
        weights, biases = (
            [
                Momentum().step(old, gradient, 0.0, 0.0, rate)[0]
                for old, gradient in zip(*pair, strict=True)
            ]
            for pair in [
                (network.weights, weight_gradients),
                (network.biases, found.bias_gradients),
            ]
        )
    results: list[Any] = [found.loss, *found.sums, *weights, *biases]
    if not all(np.isfinite(numbers).all() for numbers in results):
        raise InputError("The pass overflows: its numbers are too large for floating point.")
    updated = replace(network, weights=weights, biases=biases)
    return NetworkTrace(
        replace(network),
        x,
        y,
        loss,
        rate,
        pre_activations=[rows[0] for rows in found.sums],
        activations=[rows[0] for rows in found.activations],
        loss=found.loss,
        deltas=[rows[0] for rows in found.deltas],
        weight_gradients=weight_gradients,
        bias_gradients=found.bias_gradients,
        updated=updated,
        updated_loss=FullBatch(updated.to_engine(loss), example).loss_and_gradient()[0],
    )


def _target(network: "Network", y: Any, loss: str) -> np.ndarray:
    outputs, last = network.sizes[-1], network.activations[-1]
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
