"""Optimisers: one update of one weight.

`step(weight, gradient, first, second, rate)` returns the new weight and the two running values,
which start at 0. Its rate is `corrected_rate(rate, count)` for update number `count`, from 1.
"""

from typing import Any, NamedTuple

import numpy as np


class Momentum(NamedTuple):
    """v ← momentum·v − rate·g, then w ← w + v; `first` is the velocity v.

    With `nesterov` = 1 the weight moves by momentum·v − rate·g, looking one step ahead.
    With `momentum` = 0 this is plain gradient descent.
    """

    momentum: float = 0.0
    nesterov: float = 0.0

    def corrected_rate(self, rate: Any, count: Any) -> Any:
        return rate

    def step(self, weight: Any, gradient: Any, first: Any, second: Any, rate: Any) -> Any:
        velocity = self.momentum * first - rate * gradient
        ahead = self.momentum * velocity - rate * gradient
        return weight + np.where(self.nesterov > 0.0, ahead, velocity), velocity, second


class Adam(NamedTuple):
    """m ← β₁m + (1−β₁)g, v ← β₂v + (1−β₂)g², then w ← w − rate·m/(√v + ε).

    `first` is m and `second` is v. Both start at 0, which the corrected rate makes up for.
    """

    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8

    def corrected_rate(self, rate: Any, count: Any) -> Any:
        return rate * np.sqrt(1.0 - self.beta_2**count) / (1.0 - self.beta_1**count)

    def step(self, weight: Any, gradient: Any, first: Any, second: Any, rate: Any) -> Any:
        first = self.beta_1 * first + (1.0 - self.beta_1) * gradient
        second = self.beta_2 * second + (1.0 - self.beta_2) * gradient * gradient
        return weight - rate * first / (np.sqrt(second) + self.epsilon), first, second


Optimiser = Momentum | Adam
