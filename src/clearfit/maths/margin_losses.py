"""Losses with a kink, a flat stretch or a straight tail.

The hinge family takes targets of ±1. At a kink, `gradient` is that of the side on which there is a
loss to learn from, so the perceptron learns from a score of exactly 0.
"""

from typing import Any, NamedTuple

import numpy as np


class Hinge(NamedTuple):
    """max(0, threshold − target·score): the support-vector loss, and at 0 the perceptron's."""

    threshold: float = 1.0

    def value(self, score: Any, target: Any) -> Any:
        return np.maximum(self.threshold - target * score, 0.0)

    def gradient(self, score: Any, target: Any) -> Any:
        return np.where(target * score <= self.threshold, -target, 0.0)


class SquaredHinge(NamedTuple):
    """The square of the hinge, which goes on as a straight line from a shortfall of `limit`.

    With a limit of 2 it is the modified Huber loss.
    """

    limit: float = np.inf

    def value(self, score: Any, target: Any) -> Any:
        shortfall = Hinge().value(score, target)
        held = np.minimum(shortfall, self.limit)
        return held * (2.0 * shortfall - held)

    def gradient(self, score: Any, target: Any) -> Any:
        return -2.0 * target * np.minimum(Hinge().value(score, target), self.limit)


class Huber(NamedTuple):
    """½(score − target)² up to an error of `epsilon`, and a straight line beyond."""

    epsilon: float = 0.1

    def value(self, score: Any, target: Any) -> Any:
        slope = self.gradient(score, target)
        return slope * (score - target - 0.5 * slope)

    def gradient(self, score: Any, target: Any) -> Any:
        return np.clip(score - target, -self.epsilon, self.epsilon)


class EpsilonInsensitive(NamedTuple):
    """max(0, |score − target| − epsilon)."""

    epsilon: float = 0.1

    def value(self, score: Any, target: Any) -> Any:
        return np.maximum(np.abs(score - target) - self.epsilon, 0.0)

    def gradient(self, score: Any, target: Any) -> Any:
        return np.where(np.abs(score - target) > self.epsilon, np.sign(score - target), 0.0)


class SquaredEpsilonInsensitive(NamedTuple):
    """max(0, |score − target| − epsilon)²."""

    epsilon: float = 0.1

    def value(self, score: Any, target: Any) -> Any:
        return np.square(EpsilonInsensitive(self.epsilon).value(score, target))

    def gradient(self, score: Any, target: Any) -> Any:
        return 2.0 * (score - target - Huber(self.epsilon).gradient(score, target))
