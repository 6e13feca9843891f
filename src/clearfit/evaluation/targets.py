"""What belongs to a row besides its features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Targets:
    """One entry for each row. None stands for weights and exposures of 1, and offsets of 0.

    `y` holds numbers, or class indices, where -1 marks a class that the model has never seen.
    A row's expected target is `exposure · link⁻¹(score + offset)`.
    """

    y: np.ndarray
    weights: np.ndarray | None = None
    exposure: np.ndarray | None = None
    offset: np.ndarray | None = None

    @classmethod
    def joined(cls, parts: Sequence["Targets"]) -> "Targets":
        y, *rest = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(np.concatenate(y), *(None if x[0] is None else np.concatenate(x) for x in rest))

    def __len__(self) -> int:
        return len(self.y)

    def take(self, positions: np.ndarray | slice) -> "Targets":
        y, *rest = vars(self).values()
        return Targets(y[positions], *(None if x is None else x[positions] for x in rest))

    @property
    def relative_weights(self) -> np.ndarray:
        """The weights, scaled to a mean of 1."""
        return np.ones(len(self)) if self.weights is None else self.weights / self.weights.mean()

    def mean(self, values: np.ndarray) -> float:
        """The weighted mean of one value for each row."""
        return float(np.average(values, weights=self.weights))

    def standard_error(self, values: np.ndarray) -> float:
        """That of `mean`, by the sandwich formula √Σ(wᵢ(vᵢ − v̄))² / Σwᵢ."""
        influence = self.relative_weights * (values - self.mean(values))
        return float(np.hypot.reduce(influence) / len(self))
