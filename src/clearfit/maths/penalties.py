"""Penalties on one weight."""

from typing import Any, NamedTuple

import numpy as np


class Penalty(NamedTuple):
    """l1·|w| + (l2/2)·w²: ridge, lasso and elastic net. A field may hold one value per weight."""

    l1: Any = 0.0
    l2: Any = 0.0

    def value(self, weight: Any) -> Any:
        return self.l1 * np.abs(weight) + 0.5 * self.l2 * weight * weight

    def slope(self, weight: Any) -> Any:
        """The derivative; at 0, the subgradient 0."""
        return self.l1 * np.sign(weight) + self.l2 * weight

    def prox(self, weight: Any, step: Any) -> Any:
        """The v that minimises ½(v − weight)² + step·value(v): soft-threshold, then shrink."""
        threshold = step * self.l1
        return (weight - np.clip(weight, -threshold, threshold)) / (1.0 + step * self.l2)
