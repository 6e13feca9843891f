"""A run to take away: as an estimator, and as Python that repeats it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from clearfit.playground.datasets import Axis, Points
from clearfit.playground.features import FEATURES, REACH
from clearfit.playground.own_table import OwnTable
from clearfit.playground.settings import Settings
from clearfit.trace.network import Network


class Training(NamedTuple):
    settings: Settings
    epochs: int


class Edit(NamedTuple):
    layer: int
    neuron: int
    source: int | None
    value: float


Action = Training | Edit

_SCRIPT = '''"""A run of the clearfit playground, repeated epoch for epoch."""

from clearfit.playground import Run

run = Run(
{arguments}
)
{actions}
print(run.network)
print(f"training loss {{run.now.train_loss:.6f}}, test loss {{run.now.test_loss:.6f}}")

model = run.estimator()  # For model.predict(rows), or clearfit.save(model, "playground.clearfit").
'''


def script(first: Settings, table: OwnTable | None, actions: Sequence[Action]) -> str:
    unused = {"classes", "noise"} if table else {"x1", "x2", "target", "task"}
    source = {"file": table.name, "header": table.header} if table else {}
    arguments = source | first.model_dump(exclude=unused)
    return _SCRIPT.format(
        arguments="\n".join(f"    {argument}," for argument in _keywords(arguments)),
        actions="".join(f"run.{call}\n" for call in _calls(first, actions)),
    )


def _calls(settings: Settings, actions: Sequence[Action]) -> Iterator[str]:
    for action in actions:
        if isinstance(action, Edit):
            yield f"set_weight({', '.join(_keywords(action._asdict()))})"
            continue
        if changes := action.settings.differences(settings):
            yield f"change({', '.join(_keywords(changes))})"
        settings = action.settings
        yield f"train(epochs={action.epochs})"


def _keywords(arguments: dict[str, Any]) -> list[str]:
    return [f"{name}={value!r}" for name, value in arguments.items()]


def estimator(network: Network, points: Points, settings: Settings) -> Any:
    """An MLP with the network's weights. Its `feature_names_in_` say what each input is."""
    from clearfit.estimators.mlp.estimators import MLPClassifier, MLPRegressor

    names = _take_raw_inputs(network, points, settings.features)
    shape: dict[str, Any] = {
        "hidden_layer_sizes": settings.layers,
        "activation": settings.activation,
        "dtype": "float64",
    }
    # A step on blank rows gives the estimator its layers, whose weights are then replaced.
    blank = pl.DataFrame(
        np.zeros((len(points.classes or [0]), len(names))), schema=names, orient="row"
    )
    model: Any
    if points.classes:
        model = MLPClassifier(**shape).partial_fit(blank, points.classes, classes=points.classes)
        _sort_classes(network, points.classes)
    else:
        model = MLPRegressor(**shape).partial_fit(blank, [0.0])
        middle, reach = _middle_and_reach(points.target)
        network.weights[-1] *= reach
        network.biases[-1] = network.biases[-1] * reach + middle
    model.coefs_ = [matrix.T.copy() for matrix in network.weights]
    model.intercepts_ = network.biases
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
