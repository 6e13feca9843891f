"""The kinds of network that the table recipe tries, and how much it spends on them."""

from typing import NamedTuple

import numpy as np


class Plan(NamedTuple):
    """How to train one kind of network.

    The columns are multiplied by `column_gain` and the ramps by `ramp_gain` (0 leaves them out),
    and both by their column's relevance to the power `focus`. A larger input learns faster and
    suffers less from weight decay.
    """

    name: str
    activation: str
    rate: float
    column_gain: float = 1.0
    ramp_gain: float = 0.0
    focus: float = 0.0
    decay: float = 0.15
    l1: float = 0.0
    hidden: tuple[int, ...] = (64, 64, 64)
    epochs: int = 64
    batch: int = 32


class Budget(NamedTuple):
    """`pilot` finds the relevant columns, and `plans` compete on the first `folds` folds."""

    pilot: Plan
    plans: list[Plan]
    folds: int
    refits: int


# Each is the best on some tables and well behind on others, and they err on different rows.
_PLANS = [
    Plan("binned SiLU", "silu", 0.035, ramp_gain=0.2, focus=0.7),
    Plan("binned ReLU", "relu", 0.015, ramp_gain=0.2),
    Plan("smooth SiLU", "silu", 0.025, column_gain=2.0, focus=0.5),
]
_PILOT = Plan("pilot", "silu", 0.035, l1=1e-4)
_LARGE = 7_000


def budget_for(rows: int) -> Budget:
    """The work grows with the square root of the rows, until one epoch is all that is left."""
    epochs = int(np.clip(64 * (4_000 / rows) ** 0.5, 1, 128))
    batch = 32 << int(np.searchsorted([4_000, 10_000, 60_000], rows))
    plans = [plan._replace(epochs=epochs, batch=batch) for plan in _PLANS]
    if rows > _LARGE:
        plans = [plan._replace(hidden=(128, 128, 128), rate=0.6 * plan.rate) for plan in plans]
    pilot = _PILOT._replace(hidden=(64, 64), epochs=max(1, epochs // 2), batch=batch)
    folds = 5 if rows < 200 else 3 if rows < 600 else 2 if rows < 2_500 else 1
    return Budget(pilot, plans, folds, refits=2 if rows > _LARGE else 4)
