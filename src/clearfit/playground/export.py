"""A network of the playground as an estimator, to take away."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from clearfit.playground.datasets import Axis, Points
from clearfit.playground.features import FEATURES, REACH
from clearfit.playground.settings import Settings
from clearfit.trace.network import Network

if TYPE_CHECKING:
    from clearfit.estimators.mlp.estimators import MLPClassifier, MLPRegressor


def estimator(
    network: Network, points: Points, settings: Settings
) -> "MLPClassifier | MLPRegressor":
    """An MLP with the network's weights. Its `feature_names_in_` say what each input is."""
    from clearfit.estimators.mlp.estimators import MLPClassifier, MLPRegressor

    names = _take_raw_inputs(network, points, settings.features)
    shape: dict[str, Any] = {
        "hidden_layer_sizes": settings.layers,
        "activation": settings.activation,
        "dtype": "float64",
    }
    model = (MLPClassifier if points.classes else MLPRegressor)(**shape)
    if points.classes:
        model.classes_ = np.sort(points.classes)
        _sort_classes(network, points.classes)
    else:
        middle, reach = _middle_and_reach(points.target)
        network.weights[-1] *= reach
        network.biases[-1] = network.biases[-1] * reach + middle
    model.coefs_ = [matrix.T.copy() for matrix in network.weights]
    model.intercepts_ = network.biases
    model.feature_names_in_ = np.array(names, object)
    return model


def _take_raw_inputs(network: Network, points: Points, features: Sequence[str]) -> list[str]:
    """Fold the scaling of the two columns into the first layer, and name the inputs."""
    scaled, plain = [], {}
    for feature, axis in zip(("x1", "x2"), points.axes, strict=True):
        middle, reach = _middle_and_reach(axis)
        scale = REACH / reach
        scaled.append(
            axis.name if (middle, scale) == (0, 1) else f"({axis.name} - {middle!r})*{scale!r}"
        )
        if feature in features:
            plain[feature] = axis.name
            column = network.weights[0][:, features.index(feature)]
            column *= scale
            network.biases[0] -= column * middle
    return [plain.get(feature) or FEATURES[feature].formula.format(*scaled) for feature in features]


def _sort_classes(network: Network, classes: Sequence[Any]) -> None:
    """Put the outputs in the order of an estimator's `classes_`."""
    order = np.argsort(classes)
    for last in network.weights[-1], network.biases[-1]:
        last[:] = last[order] if len(classes) > 2 else -last if order[0] else last


def _middle_and_reach(axis: Axis) -> tuple[float, float]:
    return (axis.low + axis.high) / 2, (axis.high - axis.low) / 2
