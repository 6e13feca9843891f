"""A feed-forward network that can be read, drawn, and traced number by number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from clearfit.errors import InputError
from clearfit.maths.activations import ACTIVATION_NAMES, canonical_name
from clearfit.network.layers import Layers
from clearfit.network.layout import Architecture
from clearfit.network.model import Model
from clearfit.trace import gradient_check
from clearfit.trace.blocks import Block, Heading, Paragraph
from clearfit.trace.diagram import INDEX_NOTE, Counts, description, diagram
from clearfit.trace.gradient_check import GradientCheck
from clearfit.trace.inputs import counted, finite_array, finite_vector
from clearfit.trace.network_trace import NetworkTrace
from clearfit.trace.shown import Shown
from clearfit.trace.working import Working

_Entry = TypeVar("_Entry")


@dataclass(init=False, repr=False, eq=False)
class Network(Shown):
    """Layers that each compute ``activation(W·a + b)``, with W of shape (outputs, inputs).

    `activations` has one name for each layer, or is one name for all. The numbers are copied.
    """

    weights: list[np.ndarray]
    biases: list[np.ndarray]
    activations: list[str]

    def __init__(
        self, weights: Sequence[ArrayLike], biases: Sequence[ArrayLike], activations: Sequence[str]
    ) -> None:
        self.weights = _matrices(_listed("weights", weights))
        depth = len(self.weights)
        self.biases = [
            finite_vector(
                f"The biases of layer {layer}",
                bias,
                len(matrix),
                "row of its (outputs, inputs) weights",
            )
            for layer, (matrix, bias) in enumerate(
                zip(self.weights, _listed("biases", biases, depth), strict=True), 1
            )
        ]
        names = [activations] * depth if isinstance(activations, str) else activations
        self.activations = list(map(_activation, _listed("activations", names, depth)))
        Architecture(tuple(self.sizes), tuple(self.activations)).check()

    @classmethod
    def from_model(cls, model: object) -> "Network":
        """The network of a fitted MLP or linear model, from clearfit or from scikit-learn."""
        from clearfit.trace.fitted import layers_of

        return getattr(model, "network_", None) or cls.from_layers(layers_of(model))

    @classmethod
    def from_layers(cls, layers: Layers) -> "Network":
        """The same function. A looked-up feature becomes an input, after the dense ones."""
        layers = layers.folded()
        first, *rest = layers.weights
        first = first if layers.lookup is None else np.vstack([first, layers.lookup])
        return cls([matrix.T for matrix in (first, *rest)], layers.biases, layers.activations)

    @classmethod
    def from_engine(cls, model: Model) -> "Network":
        """The network that takes the inputs as the model has scaled them."""
        return cls.from_layers(replace(model.layers(), centre=None, scale=None))

    def layers(self) -> Layers:
        """A copy as the record that the engine and the exporters read."""
        weights, biases = [w.T.copy() for w in self.weights], [b.copy() for b in self.biases]
        return Layers(weights, biases, list(self.activations))

    @property
    def sizes(self) -> list[int]:
        """The number of inputs, then of each layer's neurons."""
        return [self.weights[0].shape[1], *map(len, self.weights)]

    @property
    def counts(self) -> Counts:
        return Counts.of(self.layers())

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The outputs, of shape (rows, outputs). `X` is (rows, inputs), or one row."""
        rows = np.atleast_2d(finite_array("X", X))
        if rows.shape[1:] != (self.sizes[0],):
            raise InputError(
                f"X must have shape (rows, {self.sizes[0]}), but it has {np.shape(X)}."
            )
        return Model.from_layers(self.layers()).predict(rows)

    def trace(
        self, x: ArrayLike, y: ArrayLike, loss: str = "squared_error", learning_rate: float = 0.5
    ) -> "WorkedStep":
        """The forward pass, backward pass and update for one example.

        `loss` is "squared_error", ½‖y − ŷ‖², or "log_loss" for a sigmoid or softmax output.
        For a softmax output, `y` may be the index of the class.
        """
        return WorkedStep.of(self.layers(), x, y, loss, learning_rate)

    def check_gradients(
        self,
        x: ArrayLike,
        y: ArrayLike,
        weight_gradients: Sequence[ArrayLike],
        bias_gradients: Sequence[ArrayLike],
        loss: str = "squared_error",
        tolerance: float = gradient_check.TOLERANCE,
    ) -> GradientCheck:
        """Compare your own gradients, one array for each layer, with the true ones."""
        trace = self.trace(x, y, loss, learning_rate=0)
        return gradient_check.check_gradients(trace, weight_gradients, bias_gradients, tolerance)

    def blocks(self) -> list[Block]:
        return [Heading(f"A {_shape(self.sizes)} network", 1), *description(self.layers())]


class WorkedStep(NetworkTrace, Shown):
    """A trace that writes itself out, with the `network` before the step and the `updated` one."""

    @cached_property
    def network(self) -> Network:
        return Network.from_layers(self.layers)

    @cached_property
    def updated(self) -> Network:
        return Network.from_layers(self.updated_layers)

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [
            Heading(f"One step of a {_shape(self.layers.sizes)} network", 1),
            Paragraph(
                f"{self.setting()} The step is plain gradient descent on this one example, with "
                "no penalty, momentum or Adam."
            ),
            Paragraph(INDEX_NOTE),
            diagram(self.layers, [self.x, *self.activations], self.deltas),
        ]
        for stage in Working(self).stages():
            blocks += [Heading(stage.title), *stage.blocks]
        return blocks


def _shape(sizes: Sequence[int]) -> str:
    return "-".join(map(str, sizes))


def _listed(name: str, entries: Sequence[_Entry], depth: int | None = None) -> list[_Entry]:
    listed = list(entries) if np.iterable(entries) else []
    if not listed or depth not in (None, len(listed)):
        layers = f": the weights make {counted(depth, 'layer')}" if depth else ""
        raise InputError(f"{name} must be a list with one entry for each layer{layers}.")
    return listed


def _matrices(weights: Sequence[ArrayLike]) -> list[np.ndarray]:
    matrices: list[np.ndarray] = []
    for layer, values in enumerate(weights, 1):
        matrix = np.atleast_2d(finite_array(f"The weights of layer {layer}", values))
        if matrix.ndim > 2 or not matrix.size:
            raise InputError(f"The weights of layer {layer} must be a matrix, (outputs, inputs).")
        if matrices and matrix.shape[1] != len(matrices[-1]):
            raise InputError(
                f"The weights of layer {layer} have shape {matrix.shape}, but layer "
                f"{layer - 1} has "
                f"{counted(len(matrices[-1]), 'neuron')}. Each matrix is (outputs, inputs)."
            )
        matrices.append(matrix)
    return matrices


def _activation(name: object) -> str:
    known = canonical_name(str(name).lower())
    if known not in ACTIVATION_NAMES:
        raise InputError(f"There is no activation {name!r}. Use {', '.join(ACTIVATION_NAMES)}.")
    return known


def _linear_output(model: ArrayLike, outputs: int) -> str:
    """Log-odds become probabilities. ArrayLike other classifier's one score becomes its class."""
    if not hasattr(model, "classes_"):
        return "identity"
    if type(model).__name__.startswith("LogisticRegression"):
        return "softmax" if outputs > 1 else "sigmoid"
    if getattr(model, "loss", None) == "log_loss":
        return "sigmoid"
    return "identity" if outputs > 1 else "step"
