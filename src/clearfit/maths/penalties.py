"""Penalties on one weight."""

from typing import Any, NamedTuple

import numpy as np


class L1(NamedTuple):
    """strength·|w|. The slope at 0 is the subgradient 0."""

    strength: Any

    def value(self, weight: Any) -> Any:
        return self.strength * np.abs(weight)

    def gradient(self, weight: Any) -> Any:
        return self.strength * np.sign(weight)


class L2(NamedTuple):
    """(strength/2)·w²."""

    strength: Any

    def value(self, weight: Any) -> Any:
        return 0.5 * self.strength * weight * weight

    def gradient(self, weight: Any) -> Any:
        return self.strength * weight


class Penalty(NamedTuple):
    """l1·|w| + (l2/2)·w²: ridge, lasso and elastic net. A field may hold one value per weight."""

    l1: Any = 0.0
    l2: Any = 0.0

    def value(self, weight: Any) -> Any:
        return L1(self.l1).value(weight) + L2(self.l2).value(weight)

    def gradient(self, weight: Any) -> Any:
        return L1(self.l1).gradient(weight) + L2(self.l2).gradient(weight)

    def prox(self, weight: Any, step: Any) -> Any:
        """The v that minimises ½(v − weight)² + step·value(v): soft-threshold, then shrink."""
        threshold = step * self.l1
        return (weight - np.clip(weight, -threshold, threshold)) / (1.0 + step * self.l2)
