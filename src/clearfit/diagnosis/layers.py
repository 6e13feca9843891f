"""The health of a network, layer by layer."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from clearfit.diagnosis import sampling, traits
from clearfit.diagnosis.display import figure
from clearfit.diagnosis.records import Finding, LayerHealth
from clearfit.maths.activations import canonical_name
from clearfit.network.data import Data
from clearfit.network.gradient import backpropagate
from clearfit.network.layout import Architecture
from clearfit.network.model import Model

_MEASURED_ROWS = 512
# In a healthy network the layers' gradients are within a factor of about 30 of each other.
_UNEVEN = 200.0
# An output this near either end of its range has under a tenth of the greatest slope.
_FLAT = 0.95

_ADVICE = {
    "vanishing_gradients": "Use ReLU units or fewer layers.",
    "exploding_gradients": "Lower the learning rate, and start from smaller weights.",
    "dead_units": "Lower the learning rate and start again, or use leaky ReLU units.",
    "saturated_units": "Lower the learning rate and start again, or use ReLU units.",
}


def layer_health(network: Model, data: Data) -> list[LayerHealth]:
    """Measure each layer on a sample of the rows, by the code that trains the network."""
    if data.y.ndim == 2:
        # Two classes have one output, for the second of them.
        data = data._replace(y=np.ascontiguousarray(data.y[:, -network.architecture.sizes[-1] :]))
    everything = data
    data = data.take(sampling.draw(data.X.shape[0], _MEASURED_ROWS, seed=0))
    with np.errstate(all="ignore"):
        passed = backpropagate(network, data)
        powers = [_input_power(network, data.X), *((a**2).mean(axis=1) for a in passed.activations)]
        layers = []
        for index, activation in enumerate(network.architecture.activations):
            outputs, hidden = passed.activations[index], index < len(passed.deltas) - 1
            # A row's gradient is the outer product of the layer's inputs and its deltas. Unlike
            # the mean gradient over all rows, it does not shrink to zero at a minimum.
            gradient = np.sqrt(np.mean(powers[index] * (passed.deltas[index] ** 2).mean(axis=1)))
            dead = saturated = 0.0
            if hidden and activation == "relu" and not outputs.any(axis=0).all():
                # A unit that fires on few rows is alive, so more rows are asked.
                dead = float(np.mean(~network.predict(everything.X, index + 1).any(axis=0)))
            if hidden and activation in ("sigmoid", "tanh"):
                centred = 2 * outputs - 1 if activation == "sigmoid" else outputs
                saturated = float(np.mean(np.abs(centred) > _FLAT))
            weight = np.sqrt(np.mean(np.square(network.weights[index], dtype=np.float64)))
            sizes = np.fmin([gradient, weight, dead, saturated], 1e300).tolist()
            layers.append(LayerHealth(index + 1, outputs.shape[1], activation, *sizes))
    return layers


def _input_power(network: Model, X: Any) -> np.ndarray:
    """Each row's mean squared input, as the first layer sees it."""
    centre, scale = network.scaling.centre, network.scaling.scale
    if isinstance(X, np.ndarray):
        return np.mean(((X - centre) * scale) ** 2, axis=1)
    squares = X.power(2) @ scale**2 - 2 * (X @ (centre * scale**2)) + np.sum((centre * scale) ** 2)
    return np.maximum(squares, 0) / len(scale)


def estimator_health(mlp: Any, X: Any, targets: np.ndarray) -> tuple[list[LayerHealth], float]:
    """The layers of a fitted MLP, and the variance of its target in the network's own units."""
    if traits.is_ours(mlp):
        network = mlp.model_
        targets = mlp._scaled(Data(X, targets)).y
    else:
        sizes = (len(mlp.coefs_[0]), *(len(bias) for bias in mlp.intercepts_))
        names = [mlp.activation] * (len(sizes) - 2) + [mlp.out_activation_]
        architecture = Architecture(sizes, tuple(map(canonical_name, names)), mlp.loss)
        network = Model(architecture, np.float64).set_weights(mlp.coefs_, mlp.intercepts_)
    return layer_health(network, Data(X, targets)), float(np.mean(targets**2))


def layer_findings(
    layers: Sequence[LayerHealth],
    remedy: Callable[[str], str] = _ADVICE.__getitem__,
    target_power: float = 1.0,
    struggling: bool = False,
) -> list[Finding]:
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
    return [Finding(code, text, [], remedy(code)) for code, text in messages.items() if text]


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
