"""A plain float64 network, sharing no code with clearfit, to test the kernels against."""

import numpy as np
from scipy.special import xlogy

FUNCTIONS = {
    "identity": lambda z: z,
    "relu": lambda z: np.where(z.real > 0, z, 0),
    "leaky_relu": lambda z: np.where(z.real > 0, z, 0.01 * z),
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "tanh": np.tanh,
    "silu": lambda z: z / (1 + np.exp(-z)),
    "exp": np.exp,
    "softmax": lambda z: np.exp(z) / np.exp(z).sum(axis=1, keepdims=True),
}


def outputs(layers, activations, X, offset=0):
    for layer, name in zip(layers, activations, strict=True):
        X = FUNCTIONS[name](X @ layer[:-1] + layer[-1] + (offset if layer is layers[-1] else 0))
    return X


def mean_loss(layers, architecture, X, Y, weight=None, offset=0):
    p = outputs(layers, architecture.activations, X, offset)
    if architecture.loss == "squared_error":
        terms = (p - Y) ** 2 / 2
    elif architecture.loss == "poisson":
        terms = xlogy(Y, Y) - Y * np.log(p) - Y + p
    elif architecture.loss == "gamma":
        terms = np.log(p / Y) + Y / p - 1
    elif architecture.loss == "tweedie":
        low, high = 1 - architecture.power, 2 - architecture.power
        terms = Y**high / (low * high) - Y * p**low / low + p**high / high
    elif architecture.activations[-1] == "softmax":
        terms = -Y * np.log(p)
    else:
        terms = -Y * np.log(p) - (1 - Y) * np.log(1 - p)
    return np.average(terms.sum(axis=1), weights=weight)


def differences(function, layers):
    """Finite differences with an imaginary step, which are exact to rounding."""
    layers = [layer.astype(complex) for layer in layers]
    gradients = [np.zeros(layer.shape) for layer in layers]
    for layer, gradient in zip(layers, gradients, strict=True):
        for index in np.ndindex(layer.shape):
            layer[index] += 1e-30j
            gradient[index] = function(layers).imag / 1e-30
            layer[index] = layer[index].real
    return gradients
