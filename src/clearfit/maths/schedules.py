"""Learning-rate schedules: `rate(t)` is the rate once t updates (or rows, or epochs) are done."""

from typing import Any, NamedTuple

import numpy as np


class Constant(NamedTuple):
    """`start`, always."""

    start: float

    def rate(self, t: Any) -> Any:
        return self.start * np.ones_like(t)


class InverseScaling(NamedTuple):
    """start/(t + offset)^power."""

    start: float
    power: float = 0.5
    offset: float = 1.0

    def rate(self, t: Any) -> Any:
        return self.start / (t + self.offset) ** self.power


class Textbook(NamedTuple):
    """c1/(tᵃ + c2), the decaying rate of the LMS rule. With a = 0, tᵃ is 1 at t = 0 too."""

    c1: float
    c2: float = 1.0
    a: float = 0.0

    def rate(self, t: Any) -> Any:
        return self.c1 / (t**self.a + self.c2)


class Cosine(NamedTuple):
    """Half a cosine from `start` at t = 0 to 0 at t = `length`, ramped up until t = `warm_up`."""

    start: float
    length: float
    warm_up: float = 0.0

    def rate(self, t: Any) -> Any:
        ramp = np.minimum((t + 1.0) / (self.warm_up + 1.0), 1.0)
        return self.start * ramp * 0.5 * (1.0 + np.cos(np.pi * np.minimum(t / self.length, 1.0)))


Schedule = Constant | InverseScaling | Textbook | Cosine
