"""The arithmetic of each kind of model, as ONNX operators."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from clearfit.formats.onnx.graph import Tensor, side_by_side
from clearfit.learners.ensemble.predictor import HARD_LIMIT, SOFT_LIMIT, NetworkPredictor
from clearfit.learners.predictors import LARGEST_LOG, LinearPredictor, TargetScale
from clearfit.maths.activations import LeakyReLU

_ACTIVATIONS = {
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


def through_layers(
    X: Tensor, weights: Iterable[Any], biases: Iterable[Any], activations: Sequence[str]
) -> Tensor:
    """A network whose weights are inputs × outputs. A linear model is one layer."""
    for matrix, bias, activation in zip(weights, biases, activations, strict=True):
        X = _ACTIVATIONS[activation](X @ matrix + bias)
    return X


def both_classes(second: Tensor) -> Tensor:
    return side_by_side([second.like(1) - second, second])


def class_shares(scores: Tensor, score_count: int) -> Tensor:
    """Softmax. A single score is the second class's lead over the first."""
    return (scores * [0, 1] if score_count == 1 else scores).op("Softmax", axis=1)


def linear_outputs(X: Tensor, predictor: LinearPredictor) -> Tensor:
    scores = X @ predictor.coef_.T + predictor.intercept_
    return class_shares(scores, len(predictor.coef_)) if predictor.classifies else scores


def recipe_outputs(X: Tensor, predictor: NetworkPredictor) -> Tensor:
    inputs = predictor.inputs
    z = ((X.cast(np.float32) - inputs.centre) * inputs.scale).op("Clip", -HARD_LIMIT, HARD_LIMIT)
    shrunk = z / SOFT_LIMIT
    fed = z / (shrunk * shrunk + 1).op("Sqrt")
    if len(inputs.source):
        ramps = (z.column(inputs.source) - inputs.start) * inputs.slope
        fed = side_by_side([fed, ramps.op("Clip", 0, 1)])
    mean = X.like(0)
    for member in predictor.networks:
        width = len(member.weights[0])
        activations = [*[member.activation] * (len(member.weights) - 1), "identity"]
        read = fed if width == inputs.width else fed.column(np.arange(width))
        outputs = through_layers(read, member.weights, member.biases, activations)
        mean += outputs.cast(np.float64) * member.share
    if predictor.class_count:
        return class_shares(mean, len(predictor.networks[0].biases[-1]))
    values = mean * predictor.target_scale + predictor.target_centre
    return values.op("Clip", predictor.lowest, predictor.highest)


def normalised(shares: Tensor) -> Tensor:
    """Each row over its sum. A row of zeros gives equal shares."""
    shares += np.finfo(np.float64).tiny
    return shares / shares.row_sums()


def in_target_units(values: Tensor, scale: TargetScale) -> Tensor:
    if not scale.log:
        return values
    return (values.op("Min", LARGEST_LOG).op("Exp") - scale.shift).op("Max", 0)
