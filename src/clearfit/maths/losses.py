"""Losses of one raw score and its target.

`gradient` and `curvature` are the first and second derivatives in the score, and `curvature_bound`
is the most that the curvature can be. `mean` is the expected target at a score (the inverse link),
and `link` the score at a mean. Each loss is half the unit deviance of its distribution, so it is 0
for a perfect prediction.
"""

from typing import Any, NamedTuple

import numpy as np

from clearfit.maths.activations import Sigmoid, sigmoid_pair


def _log_of_positive(values: Any) -> Any:
    """log(values), and 0 where they are not positive."""
    return np.log(np.where(values > 0.0, values, np.ones_like(values)))


class SquaredError(NamedTuple):
    """½(score − target)²."""

    curvature_bound: float = 1.0

    def value(self, score: Any, target: Any) -> Any:
        return 0.5 * np.square(score - target)

    def gradient(self, score: Any, target: Any) -> Any:
        return score - target

    def curvature(self, score: Any, target: Any) -> Any:
        return np.ones_like(score)

    def mean(self, score: Any) -> Any:
        return score

    def link(self, mean: Any) -> Any:
        return mean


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

    def mean(self, score: Any) -> Any:
        return Sigmoid().value(score)

    def link(self, mean: Any) -> Any:
        return np.log(mean) - np.log1p(-mean)


class PoissonLoss(NamedTuple):
    """Half the Poisson deviance, y·log(y/μ) − y + μ, with the mean μ = exp(score)."""

    curvature_bound: float = np.inf

    def value(self, score: Any, target: Any) -> Any:
        return target * (_log_of_positive(target) - score - 1.0) + np.exp(score)

    def gradient(self, score: Any, target: Any) -> Any:
        return np.exp(score) - target

    def curvature(self, score: Any, target: Any) -> Any:
        return np.exp(score)

    def mean(self, score: Any) -> Any:
        return np.exp(score)

    def link(self, mean: Any) -> Any:
        return np.log(mean)


class GammaLoss(NamedTuple):
    """Half the gamma deviance, y/μ − log(y/μ) − 1, with the mean μ = exp(score) and y > 0."""

    curvature_bound: float = np.inf

    def value(self, score: Any, target: Any) -> Any:
        return target * np.exp(-score) + (score - _log_of_positive(target)) - 1.0

    def gradient(self, score: Any, target: Any) -> Any:
        return 1.0 - target * np.exp(-score)

    def curvature(self, score: Any, target: Any) -> Any:
        return target * np.exp(-score)

    def mean(self, score: Any) -> Any:
        return np.exp(score)

    def link(self, mean: Any) -> Any:
        return np.log(mean)


class TweedieLoss(NamedTuple):
    """Half the Tweedie deviance, y²⁻ᵖ/((1 − p)(2 − p)) − y·μ¹⁻ᵖ/(1 − p) + μ²⁻ᵖ/(2 − p).

    The mean is μ = exp(score), and the variance is proportional to μᵖ. The `power` p is neither 1
    nor 2: `tweedie_loss` gives those limits. The loss is convex in the score only between them.
    """

    power: float = 1.5
    curvature_bound: float = np.inf

    def _terms(self, score: Any, target: Any) -> tuple[Any, Any]:
        """μ²⁻ᵖ and y·μ¹⁻ᵖ."""
        rising = np.exp((2.0 - self.power) * score)
        return rising, np.where(target == 0.0, target, target * np.exp((1.0 - self.power) * score))

    def value(self, score: Any, target: Any) -> Any:
        low, high = 1.0 - self.power, 2.0 - self.power
        rising, falling = self._terms(score, target)
        # Only the normal distribution, p = 0, counts a negative target in its first term.
        size = np.where(self.power == 0.0, np.abs(target), target)
        own = np.where(size > 0.0, np.exp(high * _log_of_positive(size)), 0.0)
        return own / (low * high) - falling / low + rising / high

    def gradient(self, score: Any, target: Any) -> Any:
        rising, falling = self._terms(score, target)
        return rising - falling

    def curvature(self, score: Any, target: Any) -> Any:
        rising, falling = self._terms(score, target)
        return (2.0 - self.power) * rising - (1.0 - self.power) * falling

    def mean(self, score: Any) -> Any:
        return np.exp(score)

    def link(self, mean: Any) -> Any:
        return np.log(mean)


def tweedie_loss(power: float) -> PoissonLoss | GammaLoss | TweedieLoss:
    """The loss with a log link whose variance is proportional to the mean to this power."""
    return PoissonLoss() if power == 1 else GammaLoss() if power == 2 else TweedieLoss(float(power))


class IdentityLink(NamedTuple):
    """A loss of `tweedie_loss`, with the mean itself as the score. That must be positive."""

    loss: PoissonLoss | GammaLoss | TweedieLoss

    def value(self, score: Any, target: Any) -> Any:
        return np.where(score > 0.0, self.loss.value(_log_of_positive(score), target), np.inf)

    def gradient(self, score: Any, target: Any) -> Any:
        return self.loss.gradient(_log_of_positive(score), target) / score

    def curvature(self, score: Any, target: Any) -> Any:
        log = _log_of_positive(score)
        return (self.loss.curvature(log, target) - self.loss.gradient(log, target)) / score / score

    def mean(self, score: Any) -> Any:
        return score

    def link(self, mean: Any) -> Any:
        return mean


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


# A loss of one score per row.
Loss = SquaredError | LogLoss | PoissonLoss | GammaLoss | TweedieLoss | IdentityLink
