"""The arithmetic and the outputs that all kinds of model share, as ONNX operators."""

from collections.abc import Callable, Sequence

import numpy as np

from clearfit.formats.onnx.graph import Tensor, total
from clearfit.maths.activations import LeakyReLU
from clearfit.network.layers import Layers

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda z: z,
    "relu": lambda z: z.op("Relu"),
    "leaky_relu": lambda z: z.op("Max", z * LeakyReLU().leak),
    "sigmoid": lambda z: z.op("Sigmoid"),
    "tanh": lambda z: z.op("Tanh"),
    "silu": lambda z: z * z.op("Sigmoid"),
    "step": lambda z: (z > 0).cast(z.dtype),
    "exp": lambda z: z.op("Exp"),
    "softmax": lambda z: z.op("Softmax", axis=1),
}


def through_layers(X: Tensor, layers: Layers, looked_up: Sequence[Tensor] = ()) -> Tensor:
    """The network's outputs. `looked_up` are added to the first layer's sums."""
    X = X if layers.centre is None else X - layers.centre
    X = X if layers.scale is None else X * layers.scale
    for weights, biases, name in zip(
        layers.weights, layers.biases, layers.activations, strict=True
    ):
        X, looked_up = _ACTIVATIONS[name](total([X @ weights + biases, *looked_up])), ()
    return X


def class_shares(scores: Tensor, score_count: int) -> Tensor:
    """Softmax. A single score is the second class's lead over the first."""
    return (scores * [0, 1] if score_count == 1 else scores).op("Softmax", axis=1)


def add_numbers(outputs: Tensor, width: tuple[int, ...]) -> None:
    outputs.graph.output("prediction", outputs if width else outputs.column(0), *width)


def add_classes(classes: np.ndarray, ranks: Tensor, shares: Tensor | None) -> None:
    graph, labels = ranks.graph, np.array(classes.tolist())
    if labels.dtype.kind not in "bif":
        labels = classes.astype(str).astype(object)
    best = ranks.op("ArgMax", axis=1, keepdims=0, dtype=np.int64)
    graph.output("prediction", graph.constant(labels, labels.dtype).op("Gather", best))
    if shares is not None:
        graph.output("probabilities", shares, len(classes))
