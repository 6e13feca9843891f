"""Activations: `value(z)` is a unit's output for the weighted sum z; `gradient(z)` its derivative.

`gain` is the factor on 1/fan-in in the weight variance that keeps a signal's size through a layer.
"""

from typing import Any, NamedTuple

import numpy as np


class Identity(NamedTuple):
    """z."""

    gain: float = 1.0

    def value(self, z: Any) -> Any:
        return z

    def gradient(self, z: Any) -> Any:
        return np.ones_like(z)


class ReLU(NamedTuple):
    """max(z, 0). The slope at 0 is taken as 0."""

    gain: float = 2.0

    def value(self, z: Any) -> Any:
        return np.maximum(z, 0.0)

    def gradient(self, z: Any) -> Any:
        return np.where(z > 0.0, np.ones_like(z), 0.0)


class LeakyReLU(NamedTuple):
    """z where z > 0, otherwise `leak`·z."""

    gain: float = 2.0
    leak: float = 0.01

    def value(self, z: Any) -> Any:
        return z * self.gradient(z)

    def gradient(self, z: Any) -> Any:
        return np.where(z > 0.0, np.ones_like(z), self.leak)


class Sigmoid(NamedTuple):
    """1/(1 + e⁻ᶻ), computed from e^−|z| so that it cannot overflow."""

    gain: float = 1.0

    def value(self, z: Any) -> Any:
        larger, smaller = sigmoid_pair(z)
        return np.where(z >= 0.0, larger, smaller)

    def gradient(self, z: Any) -> Any:
        larger, smaller = sigmoid_pair(z)
        return larger * smaller


class Tanh(NamedTuple):
    """(eᶻ − e⁻ᶻ)/(eᶻ + e⁻ᶻ)."""

    gain: float = 1.0

    def value(self, z: Any) -> Any:
        return np.tanh(z)

    def gradient(self, z: Any) -> Any:
        return 1.0 - np.square(self.value(z))


class SiLU(NamedTuple):
    """z·sigmoid(z)."""

    gain: float = 2.0

    def value(self, z: Any) -> Any:
        return z * Sigmoid().value(z)

    def gradient(self, z: Any) -> Any:
        return Sigmoid().value(z) + z * Sigmoid().gradient(z)


class Step(NamedTuple):
    """1 where z > 0, otherwise 0. No gradient passes through it."""

    gain: float = 1.0

    def value(self, z: Any) -> Any:
        return ReLU().gradient(z)

    def gradient(self, z: Any) -> Any:
        return np.zeros_like(z)


class Exponential(NamedTuple):
    """eᶻ, the output of a network for counts."""

    gain: float = 1.0

    def value(self, z: Any) -> Any:
        return np.exp(z)

    def gradient(self, z: Any) -> Any:
        return np.exp(z)


def sigmoid_pair(z: Any) -> tuple[Any, Any]:
    """sigmoid(|z|) and sigmoid(−|z|). They add up to 1, and each keeps all its digits."""
    decay = np.exp(-np.abs(z))
    larger = 1.0 / (1.0 + decay)
    return larger, decay * larger


Activation = Identity | ReLU | LeakyReLU | Sigmoid | Tanh | SiLU | Step

ACTIVATIONS: dict[str, Activation] = {
    "identity": Identity(),
    "relu": ReLU(),
    "leaky_relu": LeakyReLU(),
    "sigmoid": Sigmoid(),
    "tanh": Tanh(),
    "silu": SiLU(),
    "step": Step(),
}
# With those that only an output layer takes.
ELEMENT_WISE = {**ACTIVATIONS, "exp": Exponential()}
ACTIVATION_NAMES = (*ELEMENT_WISE, "softmax")


def canonical_name(activation: str) -> str:
    """The key in `ACTIVATIONS`: scikit-learn calls the sigmoid "logistic"."""
    return "sigmoid" if activation == "logistic" else activation
