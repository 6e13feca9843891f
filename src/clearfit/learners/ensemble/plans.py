"""The kinds of network that the recipe tries, and how much it spends on them.

The values were chosen on the tables of the accuracy benchmark that are not set aside.
"""

from typing import NamedTuple

import numpy as np


class Plan(NamedTuple):
    """How to train one kind of network.

    The numbers are multiplied by `number_gain` and their bins by `bin_gain` (0 leaves them out),
    and both by the number's relevance to the power `focus`. A larger input learns faster and
    suffers less from weight decay. With `effects`, a column of many levels enters by its effect in
    the linear model, in place of its rare levels' embeddings. A `boosted` network learns what the
    linear model leaves. The last layer's first weights are multiplied by `last_gain`. `effort`
    scales the schedule, and `length` is the share of it that is run.
    """

    name: str
    activation: str
    rate: float
    number_gain: float = 1.0
    bin_gain: float = 0.2
    focus: float = 0.0
    effects: bool = False
    boosted: bool = False
    decay: float = 0.15
    l1: float = 0.0
    dropout: float = 0.0
    last_gain: float = 1.0
    hidden: tuple[int, ...] = (128, 64)
    effort: float = 1.0
    length: float = 1.0

    def batch(self, rows: int) -> int:
        """About √rows. A small table still gets several updates in an epoch."""
        return min(int(np.clip(2 ** round(np.log2(rows**0.5)), 32, 512)), -(-rows // 8))

    def epochs(self, rows: int) -> float:
        """The work grows with the square root of the rows, until one epoch is all that is left."""
        return max(1.0, self.effort * min(32.0, 1000 / rows**0.5))


# Each is the best on some tables and well behind on others, and they err on different rows.
KINDS = [
    Plan("binned ReLU", "relu", 0.015, decay=0.08, hidden=(128, 64, 64)),
    Plan("binned SiLU", "silu", 0.03, focus=0.7, hidden=(64, 64, 64)),
    Plan("smooth SiLU", "silu", 0.025, number_gain=2.0, bin_gain=0.0, focus=0.5, effects=True),
    Plan(
        "sparse ReLU", "relu", 0.015, bin_gain=1.2, focus=0.7, decay=0.02, l1=2e-4, hidden=(64, 64)
    ),
    Plan("ReLU with dropout", "relu", 0.01, focus=0.5, effects=True, dropout=0.2, last_gain=0.3),
    Plan("boosted ReLU", "relu", 0.01, effects=True, boosted=True, dropout=0.1, last_gain=0.1),
]
PILOT = Plan("pilot", "silu", 0.03, bin_gain=0.0, effects=True, l1=1e-4, hidden=(64, 64))
CURVES = PILOT._replace(name="curves", focus=1.0, boosted=True, l1=0.0)
# Every kind is tried at the first efforts. The best go on to a further one if the last one
# lowered their validation loss by the share that stands beside it.
FIRST_EFFORTS = (0.4, 1.2)
FURTHER_EFFORTS = ((3.6, 0.015), (9.0, 0.05))
MOST_EPOCHS = 200
