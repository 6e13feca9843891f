"""A panel's loss, and the deltas of its last layer."""

from typing import Any

import numpy as np

from clearfit.kernels.compile import inlined, routine
from clearfit.kernels.formulas import one_of
from clearfit.kernels.network.forward import activate
from clearfit.kernels.network.records import SOFTMAX, SQUARED_ERROR
from clearfit.kernels.softmax import softmax
from clearfit.kernels.vectors import lanes, load, pointer, splat, store, total
from clearfit.maths.losses import (
    GammaLoss,
    LogLoss,
    PoissonLoss,
    SoftmaxLoss,
    SquaredError,
    TweedieLoss,
)


def _evaluate(loss: Any, score: Any, target: Any, power: Any) -> tuple[Any, Any]:
    loss = loss._replace(power=power) if isinstance(loss, TweedieLoss) else loss
    return loss.value(score, target), loss.gradient(score, target)


# In the order of LOSS_NAMES.
_value_and_gradient = one_of(
    [SquaredError(), LogLoss(), PoissonLoss(), GammaLoss(), TweedieLoss()], _evaluate
)
_CROSS_ENTROPY = SoftmaxLoss()


@inlined
def _target(targets: Any, unit: int, width: int, are_classes: bool, smoothing: Any) -> Any:
    kept, even_share = smoothing
    if are_classes:
        return np.where(load(targets, 0) == unit, kept, 0.0) + even_share
    return load(targets, unit * width) * kept + even_share


@routine
def measure_loss(
    task: Any, layer: Any, panel: Any, scratch: Any, width: int, label_smoothing: float
) -> float:
    """The weighted loss of the panel; its derivatives become the deltas.

    Squared error works on the outputs, so its gradient is taken back through the activation. The
    other losses work on the weighted sums, and include their own output activation.
    """
    loss, weights = task[0].layout.loss, pointer(scratch, task[0].layout.targets)
    are_classes = task[0].targets.values.shape[1] < layer.outputs
    power = splat(panel, task[0].targets.power)
    classes = layer.outputs if layer.activation == SOFTMAX else 2
    smoothing = (splat(panel, 1.0 - label_smoothing), splat(panel, label_smoothing / classes))
    units = layer.outputs
    if loss == SQUARED_ERROR:
        sums, values = pointer(panel, layer.sums), pointer(panel, layer.above)
        activate(layer.activation, units, width, sums, values, pointer(scratch, layer.deltas))
    losses = splat(panel, 0.0)
    for row in range(0, width, lanes(panel)):
        sums, values = pointer(panel, layer.sums + row), pointer(panel, layer.above + row)
        deltas, targets = pointer(scratch, layer.deltas + row), pointer(weights, width + row)
        weight = load(weights, row)
        row_loss = splat(panel, 0.0)
        if layer.activation == SOFTMAX and loss != SQUARED_ERROR:
            normaliser = softmax(sums, values, units, width)
            for unit in range(units):
                index, target = unit * width, _target(targets, unit, width, are_classes, smoothing)
                row_loss += _CROSS_ENTROPY.value(load(sums, index) - normaliser, target)
                store(deltas, index, weight * _CROSS_ENTROPY.gradient(load(values, index), target))
        else:
            scores = values if loss == SQUARED_ERROR else sums
            for unit in range(units):
                index, target = unit * width, _target(targets, unit, width, are_classes, smoothing)
                value, gradient = _value_and_gradient(loss, (load(scores, index), target, power))
                if loss == SQUARED_ERROR and layer.activation != SOFTMAX:
                    gradient *= load(deltas, index)
                row_loss += value
                store(deltas, index, weight * gradient)
            if layer.activation == SOFTMAX:
                _back_through_softmax(values, deltas, units, width)
        # Spare lanes hold leftovers, which need not be finite.
        losses += np.where(weight > 0, weight * row_loss, 0.0)
    return total(losses)


@inlined
def _back_through_softmax(probabilities: Any, gradients: Any, units: int, width: int) -> None:
    mean = splat(gradients, 0.0)
    for index in range(0, units * width, width):
        mean += load(probabilities, index) * load(gradients, index)
    for index in range(0, units * width, width):
        store(gradients, index, load(probabilities, index) * (load(gradients, index) - mean))
