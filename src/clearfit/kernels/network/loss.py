"""A panel's loss, and the deltas of its last layer."""

from typing import Any

import numpy as np

from clearfit.kernels.compile import inlined, routine
from clearfit.kernels.formulas import one_of
from clearfit.kernels.network.forward import activate
from clearfit.kernels.network.records import SOFTMAX, SQUARED_ERROR
from clearfit.kernels.softmax import softmax
from clearfit.kernels.vectors import lanes, load, pointer, splat, store, total
from clearfit.maths.losses import LogLoss, PoissonLoss, SoftmaxLoss, SquaredError

# In the order of LOSS_NAMES.
_value_and_slope = one_of(
    [SquaredError(), LogLoss(), PoissonLoss()], lambda f, z, y: (f.value(z, y), f.gradient(z, y))
)
_CROSS_ENTROPY = SoftmaxLoss()


@inlined
def _target(targets: Any, unit: int, width: int, are_classes: bool) -> Any:
    if are_classes:
        return np.where(load(targets, 0) == unit, splat(targets, 1.0), 0.0)
    return load(targets, unit * width)


@routine
def measure_loss(
    loss: int,
    layer: Any,
    panel: Any,
    scratch: Any,
    goal: Any,
    are_classes: bool,
    width: int,
    scale: float,
) -> float:
    """The weighted loss of the panel times `scale`; its derivatives become the deltas.

    Log loss and Poisson loss work on the weighted sums, and include their own output activation.
    Squared error works on the outputs, so its slope is taken back through the activation.
    """
    units = layer.outputs
    if loss == SQUARED_ERROR:
        sums, values = pointer(panel, layer.sums), pointer(panel, layer.above)
        activate(layer.activation, units, width, sums, values, pointer(scratch, layer.deltas))
    losses = splat(panel, 0.0)
    for row in range(0, width, lanes(panel)):
        sums, values = pointer(panel, layer.sums + row), pointer(panel, layer.above + row)
        deltas, targets = pointer(scratch, layer.deltas + row), pointer(goal, width + row)
        weight = load(goal, row) * scale
        row_loss = splat(panel, 0.0)
        if layer.activation == SOFTMAX and loss != SQUARED_ERROR:
            normaliser = softmax(sums, values, units, width)
            for unit in range(units):
                index, target = unit * width, _target(targets, unit, width, are_classes)
                row_loss += _CROSS_ENTROPY.value(load(sums, index) - normaliser, target)
                store(deltas, index, weight * _CROSS_ENTROPY.gradient(load(values, index), target))
        else:
            scores = values if loss == SQUARED_ERROR else sums
            for unit in range(units):
                index, target = unit * width, _target(targets, unit, width, are_classes)
                value, slope = _value_and_slope(loss, (load(scores, index), target))
                if loss == SQUARED_ERROR and layer.activation != SOFTMAX:
                    slope *= load(deltas, index)
                row_loss += value
                store(deltas, index, weight * slope)
            if layer.activation == SOFTMAX:
                _back_through_softmax(values, deltas, units, width)
        # Spare lanes hold leftovers, which need not be finite.
        losses += np.where(weight > 0, weight * row_loss, 0.0)
    return total(losses)


@inlined
def _back_through_softmax(probabilities: Any, slopes: Any, units: int, width: int) -> None:
    mean = splat(slopes, 0.0)
    for index in range(0, units * width, width):
        mean += load(probabilities, index) * load(slopes, index)
    for index in range(0, units * width, width):
        store(slopes, index, load(probabilities, index) * (load(slopes, index) - mean))
