"""The health of a network, layer by layer."""

from collections.abc import Sequence

import numpy as np

from clearfit.diagnosis.display import figure
from clearfit.diagnosis.matrices import Matrix
from clearfit.diagnosis.records import LayerHealth
from clearfit.diagnosis.trials import Symptom
from clearfit.maths.activations import ELEMENT_WISE
from clearfit.network.layers import Layers

# In a healthy network the layers' gradients are within a factor of about 30 of each other.
_UNEVEN = 200.0
# An output this near either end of its range has under a tenth of the greatest slope.
_FLAT = 0.95
_MEASURED_ROWS = 1000


@np.errstate(all="ignore")
def layer_health(
    network: Layers, X: Matrix, errors: np.ndarray, lookups: Matrix | None = None
) -> list[LayerHealth]:
    """Backpropagate `errors`, each row's gradient in the last sums, and measure each layer.

    With a loss that matches its link, that gradient is the output less the target. Of two
    classes, a network with one output has the second.
    """
    rows = slice(None, None, -(-len(errors) // _MEASURED_ROWS))
    X, deltas = X[rows], errors[rows, -network.sizes[-1] :]
    folded = network.folded()
    sums = X @ folded.weights[0] + folded.biases[0]
    if lookups is not None and network.lookup is not None:
        sums += lookups[rows] @ network.lookup
    powers, slopes, idle = [_input_power(network, X)], [], []
    for name, weights, biases in zip(
        network.activations, network.weights[1:], network.biases[1:], strict=False
    ):
        outputs = ELEMENT_WISE[name].value(sums)
        powers.append(np.mean(outputs**2, axis=1))
        slopes.append(ELEMENT_WISE[name].gradient(sums))
        idle.append(_idle_shares(name, outputs))
        sums = outputs @ weights + biases
    idle.append((0.0, 0.0))
    layers = []
    for index, weights in reversed(list(enumerate(network.weights))):
        # A row's gradient is the outer product of the layer's inputs and its deltas. Unlike
        # the mean gradient over all rows, it does not shrink to zero at a minimum.
        gradient = np.sqrt(np.mean(powers[index] * np.mean(deltas**2, axis=1)))
        weight = np.sqrt(np.square(weights, dtype=np.float64).sum() / max(weights.size, 1))
        sizes = np.fmin([gradient, weight, *idle[index]], 1e300).tolist()
        layers.append(LayerHealth(index + 1, weights.shape[1], network.activations[index], *sizes))
        if index:
            deltas = deltas @ weights.T * slopes[index - 1]
    return layers[::-1]


def _idle_shares(activation: str, outputs: np.ndarray) -> tuple[float, float]:
    """The shares of dead units and of saturated outputs."""
    if activation in ("sigmoid", "tanh"):
        centred = 2 * outputs - 1 if activation == "sigmoid" else outputs
        return 0.0, float(np.mean(np.abs(centred) > _FLAT))
    return float(np.mean(~outputs.any(axis=0))) * (activation == "relu"), 0.0


def _input_power(network: Layers, X: Matrix) -> np.ndarray:
    """Each row's mean squared input, as the first layer sees it."""
    centre = np.zeros(X.shape[1]) if network.centre is None else network.centre
    scale = np.ones(X.shape[1]) if network.scale is None else network.scale
    if isinstance(X, np.ndarray):
        squares = np.sum(((X - centre) * scale) ** 2, axis=1)
    else:
        squares = X.power(2) @ scale**2 - 2 * (X @ (centre * scale**2))
        squares = np.maximum(squares + np.sum((centre * scale) ** 2), 0)
    return squares / max(len(scale), 1)


def check_layers(
    layers: Sequence[LayerHealth], target_power: float = 1.0, struggling: bool = False
) -> list[Symptom]:
    """What is wrong with these layers. `target_power` is the mean square of the target.

    A network that fits well can afford some idle units. In one that is `struggling`, milder
    signs are reported too, as the likely cause.
    """
    messages = {
        "exploding_gradients": _exploding(
            layers, max(target_power, 1.0), 20 if struggling else 100
        ),
        "vanishing_gradients": _vanishing(layers),
        "dead_units": _dead(layers, struggling),
        "saturated_units": _saturated(layers, 0.5 if struggling else 0.7),
    }
    return [Symptom(code, text) for code, text in messages.items() if text]


def _exploding(layers: Sequence[LayerHealth], target_power: float, huge: float) -> str | None:
    largest, output = max(layers, key=lambda layer: layer.gradient_size), layers[-1]
    size = f"The gradient in layer {largest.layer} has size {figure(largest.gradient_size)}"
    if largest.gradient_size > huge * target_power:
        return f"{size}, where about 1 or less is healthy: each step throws the weights far off."
    if largest.gradient_size > max(_UNEVEN * output.gradient_size, target_power):
        return (
            f"{size}, against {figure(output.gradient_size)} at the output: it grows on the way "
            "back, so that no one learning rate suits all layers."
        )
    return None


def _vanishing(layers: Sequence[LayerHealth]) -> str | None:
    first, output = layers[0], layers[-1]
    # Behind a dead layer there is no gradient at all, which is that other finding.
    if any(layer.dead_share == 1 for layer in layers):
        return None
    largest = max(layer.gradient_size for layer in layers)
    if first.gradient_size * _UNEVEN > output.gradient_size and largest > 0:
        return None
    if largest == 0 and min(layer.weight_size for layer in layers) > 0:
        return None
    return (
        f"The gradient shrinks from {figure(output.gradient_size)} in layer {output.layer} to "
        f"{figure(first.gradient_size)} in layer 1, so the first layers hardly learn."
    )


def _dead(layers: Sequence[LayerHealth], struggling: bool) -> str | None:
    def excess(layer: LayerHealth) -> float:
        # Up to a quarter of the units are silent in a healthy deep layer, give or take chance.
        chance = layer.units**-0.5
        limit = 0.25 + 0.8 * chance if struggling else max(0.25 + 1.1 * chance, 0.45)
        return layer.dead_share - min(limit, 0.9)

    worst = max(layers, key=excess)
    if excess(worst) <= 0:
        return None
    return (
        f"In layer {worst.layer}, {round(worst.dead_share * worst.units)} of the {worst.units} "
        "ReLU units give 0 for every row. No gradient reaches them, so they cannot recover."
    )


def _saturated(layers: Sequence[LayerHealth], limit: float) -> str | None:
    worst = max(layers, key=lambda layer: layer.saturated_share)
    if worst.saturated_share < limit:
        return None
    return (
        f"In layer {worst.layer}, {worst.saturated_share:.0%} of the {worst.activation} outputs "
        "lie on the flat ends of the curve, where little gradient gets through."
    )
