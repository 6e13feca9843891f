"""A feed-forward network that can be read, drawn, and traced number by number."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from clearfit.errors import InputError
from clearfit.maths.activations import ACTIVATION_NAMES, canonical_name
from clearfit.network.layout import Architecture
from clearfit.network.model import Model
from clearfit.trace import gradient_check
from clearfit.trace.blocks import Block, Heading
from clearfit.trace.diagram import description
from clearfit.trace.gradient_check import GradientCheck
from clearfit.trace.inputs import counted, finite_array, finite_vector
from clearfit.trace.network_trace import NetworkTrace, trace_example
from clearfit.trace.shown import Shown


class Counts(NamedTuple):
    """Inputs are not counted as neurons."""

    neurons: int
    weights: int
    biases: int
    parameters: int


@dataclass(init=False, repr=False, eq=False)
class Network(Shown):
    """Layers that each compute ``activation(W·a + b)``, with W of shape (outputs, inputs).

    `activations` has one name for each layer, or is one name for all. The numbers are copied.
    """

    weights: list[np.ndarray]
    biases: list[np.ndarray]
    activations: list[str]

    def __init__(
        self, weights: Sequence[Any], biases: Sequence[Any], activations: Sequence[str]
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
    def from_model(cls, model: Any) -> "Network":
        """The network of a fitted MLP or linear model, from clearfit or from scikit-learn."""
        if hasattr(model, "network_"):
            return model.network_
        if hasattr(model, "coefs_"):
            names = [*[model.activation] * (len(model.coefs_) - 1), model.out_activation_]
            return cls([matrix.T for matrix in model.coefs_], model.intercepts_, names)
        if hasattr(model, "coef_"):
            weights = np.atleast_2d(model.coef_)
            biases = np.broadcast_to(model.intercept_, len(weights))
            return cls([weights], [biases], [_linear_output(model, len(weights))])
        raise InputError(f"This {type(model).__name__} is not a fitted MLP or linear model.")

    @classmethod
    def from_engine(cls, model: Model) -> "Network":
        """The reverse of `to_engine`. The network takes the inputs as the model has scaled them."""
        weights = [matrix.T for matrix in model.weights]
        return cls(weights, model.biases, model.architecture.activations)

    @property
    def sizes(self) -> list[int]:
        """The number of inputs, then of each layer's neurons."""
        return [self.weights[0].shape[1], *map(len, self.weights)]

    @property
    def counts(self) -> Counts:
        neurons, weights = sum(self.sizes[1:]), sum(matrix.size for matrix in self.weights)
        return Counts(neurons, weights, neurons, weights + neurons)

    def to_engine(self, loss: str = "squared_error") -> Model:
        """A copy in the form that the training engine runs."""
        model = Model(Architecture(tuple(self.sizes), tuple(self.activations), loss), np.float64)
        return model.set_weights([matrix.T for matrix in self.weights], self.biases)

    def predict(self, X: Any) -> np.ndarray:
        """The outputs, of shape (rows, outputs). `X` is (rows, inputs), or one row."""
        rows = np.atleast_2d(finite_array("X", X))
        if rows.shape[1:] != (self.sizes[0],):
            raise InputError(
                f"X must have shape (rows, {self.sizes[0]}), but it has {np.shape(X)}."
            )
        return self.to_engine().predict(rows)

    def trace(
        self, x: Any, y: Any, loss: str = "squared_error", learning_rate: float = 0.5
    ) -> NetworkTrace:
        """The forward pass, backward pass and update for one example.

        `loss` is "squared_error", ½‖y − ŷ‖², or "log_loss" for a sigmoid or softmax output.
        For a softmax output, `y` may be the index of the class.
        """
        return trace_example(self, x, y, loss, learning_rate)

    def check_gradients(
        self,
        x: Any,
        y: Any,
        weight_gradients: Sequence[Any],
        bias_gradients: Sequence[Any],
        loss: str = "squared_error",
        tolerance: float = gradient_check.TOLERANCE,
    ) -> GradientCheck:
        """Compare your own gradients, one array for each layer, with the true ones."""
        trace = self.trace(x, y, loss, learning_rate=0)
        return gradient_check.check_gradients(trace, weight_gradients, bias_gradients, tolerance)

    def blocks(self) -> list[Block]:
        return [Heading(f"A {'-'.join(map(str, self.sizes))} network", 1), *description(self)]


def _listed(name: str, entries: Any, depth: int | None = None) -> list[Any]:
    listed = list(entries) if np.iterable(entries) else []
    if not listed or depth not in (None, len(listed)):
        layers = f": the weights make {counted(depth, 'layer')}" if depth else ""
        raise InputError(f"{name} must be a list with one entry for each layer{layers}.")
    return listed


def _matrices(weights: Sequence[Any]) -> list[np.ndarray]:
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


def _activation(name: Any) -> str:
    known = canonical_name(str(name).lower())
    if known not in ACTIVATION_NAMES:
        raise InputError(f"There is no activation {name!r}. Use {', '.join(ACTIVATION_NAMES)}.")
    return known


def _linear_output(model: Any, outputs: int) -> str:
    """Log-odds become probabilities. Any other classifier's one score becomes its class."""
    if not hasattr(model, "classes_"):
        return "identity"
    if type(model).__name__.startswith("LogisticRegression"):
        return "softmax" if outputs > 1 else "sigmoid"
    if getattr(model, "loss", None) == "log_loss":
        return "sigmoid"
    return "identity" if outputs > 1 else "step"
