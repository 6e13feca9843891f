"""Find the layer where a student's backpropagation goes wrong, and name the slip."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from clearfit.errors import InputError
from clearfit.maths.activations import ACTIVATIONS
from clearfit.trace.network_trace import NetworkTrace

# Working to four significant digits passes.
TOLERANCE = 2e-3
# 1 − a has no correct digits below this when a saturates.
ROUNDING = 1e-14


@dataclass(frozen=True)
class GradientCheck:
    """`layer` is the wrong layer nearest the output, counted from 1. `slip` is one of "shape",
    "transpose", "sign", "missing_slope", "extra_slope", "slope_of_output", "factor" and "unknown".
    """

    ok: bool
    layer: int | None
    message: str
    slip: str | None = None

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self.message


class _Gradients(NamedTuple):
    weight: np.ndarray
    bias: np.ndarray


def check_gradients(
    trace: NetworkTrace,
    weight_gradients: Sequence[ArrayLike],
    bias_gradients: Sequence[ArrayLike],
    tolerance: float,
) -> GradientCheck:
    depth = len(trace.deltas)
    weights = _per_layer("weight_gradients", weight_gradients, depth)
    biases = _per_layer("bias_gradients", bias_gradients, depth)
    for layer in range(depth, 0, -1):
        given = _Gradients(weights[layer - 1], biases[layer - 1].ravel())
        with np.errstate(all="ignore"):
            fault = _fault(trace, layer, given, tolerance)
        if fault:
            slip, explanation = fault
            above = " The layers after it are right." if layer < depth else ""
            return GradientCheck(
                False, layer, f"Layer {layer} is wrong. {explanation}{above}", slip
            )
    return GradientCheck(True, None, "Every gradient is right.")


def _per_layer(name: str, gradients: Sequence[ArrayLike], depth: int) -> list[np.ndarray]:
    try:
        arrays = [np.asarray(gradient, dtype=np.float64) for gradient in gradients]
    except (TypeError, ValueError):
        arrays = []
    if len(arrays) != depth:
        raise InputError(f"{name} must be a list of {depth} arrays of numbers, first layer first.")
    return arrays


def _fault(
    trace: NetworkTrace, layer: int, given: _Gradients, tolerance: float
) -> tuple[str, str] | None:
    right = _Gradients(trace.weight_gradients[layer - 1], trace.bias_gradients[layer - 1])
    if given.weight.ndim < 2 and given.weight.size == right.weight.size == max(right.weight.shape):
        given = given._replace(weight=given.weight.reshape(right.weight.shape))
    for part, mine, true in zip(given._fields, given, right, strict=True):
        if mine.shape != true.shape:
            shapes = f"Its {part} gradient has shape {mine.shape}, where {true.shape} is due"
            if mine.shape == true.shape[::-1]:
                return "transpose", f"{shapes}. It is transposed: a row belongs to each neuron."
            return "shape", f"{shapes}."
    wrong = [i for i in range(2) if not _close(given[i], right[i], tolerance)]
    if not wrong:
        return None
    subject = "Its gradients" if len(wrong) == 2 else f"Its {given._fields[wrong[0]]} gradients"
    for slip, explanation, result in _slips(
        trace, layer, right, _scale(given[wrong[0]], right[wrong[0]])
    ):
        if all(
            result[i].shape == given[i].shape and _close(given[i], result[i], tolerance)
            for i in wrong
        ):
            return slip, f"{subject} {explanation}"
    mine, true = given[wrong[0]], right[wrong[0]]
    worst = np.unravel_index(np.abs(mine - true).argmax(), true.shape)
    place = f"neuron {worst[0] + 1}" + "".join(f", input {source + 1}" for source in worst[1:])
    return "unknown", (
        f"The {given._fields[wrong[0]]} gradient at {place} is {mine[worst]:.6g}, but should be "
        f"{true[worst]:.6g}."
    )


def _slips(
    trace: NetworkTrace, layer: int, right: _Gradients, scale: float
) -> Iterator[tuple[str, str, _Gradients]]:
    """What each usual slip would have produced. A factor comes last: with one neuron, all are."""
    name, inputs = trace.layers.activations[layer - 1], [trace.x, *trace.activations][layer - 1]
    arriving, is_output = trace.arriving(layer), layer == len(trace.deltas)

    def from_errors(errors: np.ndarray) -> _Gradients:
        return _Gradients(np.outer(errors, inputs), errors)

    yield (
        "sign",
        "have the wrong sign. The error is output minus target, and the update brings "
        "its own minus.",
        from_errors(-right.bias),
    )
    yield (
        "transpose",
        "are transposed: a row belongs to each neuron.",
        _Gradients(right.weight.T, right.bias),
    )
    yield (
        "missing_slope",
        f"are missing the activation's slope: multiply the error by the derivative of {name}.",
        from_errors(arriving),
    )
    if activation := ACTIVATIONS.get(name):
        derivatives = activation.gradient(trace.pre_activations[layer - 1])
        yield (
            "slope_of_output",
            f"take the slope of {name} at the neuron's output a, not at its weighted sum z.",
            from_errors(arriving * activation.gradient(trace.activations[layer - 1])),
        )
        if is_output and trace.loss_name == "log_loss":
            yield (
                "extra_slope",
                f"have the slope of {name} once too often: with log loss it cancels, and the "
                "error is a − y.",
                from_errors(right.bias * derivatives),
            )
        if not is_output and len(above := trace.layers.weights[layer].T) == len(derivatives):
            yield (
                "transpose",
                "send the error back through the next layer's weights W, not through "
                "their transpose.",
                from_errors(above @ trace.deltas[layer] * derivatives),
            )
    if np.isfinite(scale) and scale:
        doubled = trace.loss_name == "squared_error" and round(abs(scale), 2) == 2
        hints = {
            " That includes the wrong sign.": scale < 0,
            " Squared error is ½‖y − ŷ‖² here, so no 2 appears.": doubled,
        }
        hint = "".join(text for text, applies in hints.items() if applies)
        yield (
            "factor",
            f"are off by a constant factor of {scale:.4g}.{hint}",
            from_errors(scale * right.bias),
        )


def _scale(given: np.ndarray, right: np.ndarray) -> float:
    largest = np.abs(right).argmax()
    return float(given.flat[largest] / right.flat[largest])


def _close(given: np.ndarray, right: np.ndarray, tolerance: float) -> bool:
    """Entries far below the largest may come from cancellation, and are held to fewer digits.

    That is mostly in a neuron's error, so entries are set against the others of the same input.
    """
    sizes = np.abs(right)
    floor = ROUNDING + tolerance * (0.5 * sizes.max(axis=0) + 0.01 * sizes.max())
    return np.allclose(given, right, rtol=tolerance, atol=floor)
