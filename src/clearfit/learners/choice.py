"""The record of how a model was chosen."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class TuningPath:
    """Validation loss along a penalty, from strong to weak. The loss is MSE or log loss.

    `coefs` has a row for each penalty and a column for each of the leading `features` (None for
    all). With three or more classes, it holds the length of a feature's coefficients.
    """

    penalties: np.ndarray
    loss: np.ndarray
    std_error: np.ndarray
    coefs: np.ndarray
    chosen: float
    name: str = "alpha"
    features: np.ndarray | None = None


@dataclass
class Choice:
    """The model that was chosen, and the validation loss of each one that was tried."""

    model: str
    description: str
    settings: dict[str, float | str] = field(default_factory=dict)
    candidates: dict[str, float] = field(default_factory=dict)
    path: TuningPath | None = None
