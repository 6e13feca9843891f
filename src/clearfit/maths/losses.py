"""Losses of one raw score and its target.

`gradient` and `curvature` are the first and second derivatives in the score, and `curvature_bound`
is the most that the curvature can be.
"""

from typing import Any, NamedTuple

import numpy as np

from clearfit.maths.activations import Sigmoid, sigmoid_pair


class SquaredError(NamedTuple):
    """½(score − target)²."""

    curvature_bound: float = 1.0

    def value(self, score: Any, target: Any) -> Any:
        return 0.5 * np.square(score - target)

    def gradient(self, score: Any, target: Any) -> Any:
        return score - target

    def curvature(self, score: Any, target: Any) -> Any:
        return np.ones_like(score)


class LogLoss(NamedTuple):
    """−y·log p − (1 − y)·log(1 − p), with p = sigmoid(score) and the target y from 0 to 1."""

    curvature_bound: float = 0.25

    def value(self, score: Any, target: Any) -> Any:
        return np.maximum(score, 0.0) - target * score + np.log1p(np.exp(-np.abs(score)))

    def gradient(self, score: Any, target: Any) -> Any:
        # This is p − y, arranged to keep its digits when p is nearly 1.
        _, smaller = sigmoid_pair(score)
        return np.where(score >= 0.0, (1.0 - target) - smaller, smaller - target)

    def curvature(self, score: Any, target: Any) -> Any:
        return Sigmoid().gradient(score)


class PoissonLoss(NamedTuple):
    """Half the Poisson deviance, y·log(y/μ) − y + μ, with the mean μ = exp(score)."""

    curvature_bound: float = np.inf

    def value(self, score: Any, target: Any) -> Any:
        log_target = np.log(np.where(target > 0.0, target, 1.0))
        return target * (log_target - score - 1.0) + np.exp(score)

    def gradient(self, score: Any, target: Any) -> Any:
        return np.exp(score) - target

    def curvature(self, score: Any, target: Any) -> Any:
        return np.exp(score)


class SoftmaxLoss(NamedTuple):
    """One class's term −y·log p of the cross-entropy, where p = softmax(scores) for that class.

    The classes are coupled through the softmax, so the methods take what it gives: log p or p.
    `gradient` and `curvature` are those of the sum over classes, in this class's score.
    """

    curvature_bound: float = 0.5

    def value(self, log_probability: Any, target: Any) -> Any:
        return -target * log_probability

    def gradient(self, probability: Any, target: Any) -> Any:
        return probability - target

    def curvature(self, probability: Any, target: Any) -> Any:
        return probability * (1.0 - probability)
