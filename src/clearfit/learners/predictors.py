"""What turns encoded rows into predictions, and the record of how it was chosen."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

# exp overflows just above this.
LARGEST_LOG = 700.0


class Predictor(Protocol):
    def outputs(self, X: np.ndarray) -> np.ndarray:
        """One number per row, or one probability per row and class."""
        ...


@dataclass
class LinearPredictor:
    """A linear model as plain arrays, so that predicting needs neither a solver nor a compiler.

    `coef_` has one row for regression and for two classes, and otherwise one for each class.
    """

    coef_: np.ndarray
    intercept_: np.ndarray
    classifies: bool
    history_: dict[str, np.ndarray] = field(default_factory=dict)

    def outputs(self, X: np.ndarray) -> np.ndarray:
        return self.from_products(X @ self.coef_.T)

    def from_products(self, products: np.ndarray) -> np.ndarray:
        """The outputs, given `X @ coef_.T`."""
        scores = products + self.intercept_
        return class_probabilities(scores) if self.classifies else scores[:, 0]


def class_probabilities(scores: np.ndarray) -> np.ndarray:
    """Softmax over the classes. A single score is the second class's lead over the first."""
    # With one class per row of the array, every step runs along contiguous memory.
    by_class = np.array([np.zeros(len(scores)), scores[:, 0]] if scores.shape[1] == 1 else scores.T)
    by_class = np.ascontiguousarray(by_class)
    by_class -= by_class.max(axis=0)
    np.exp(by_class, out=by_class)
    by_class /= by_class.sum(axis=0)
    return by_class.T


@dataclass
class TargetScale:
    """The scale on which a target is learned: its own, or `log(y + shift)`."""

    log: bool = False
    shift: float = 0.0

    @classmethod
    def of(cls, y: np.ndarray, log: bool) -> "TargetScale":
        return cls(log, shift=1.0 if log and y.min() == 0 else 0.0)

    def forward(self, y: np.ndarray) -> np.ndarray:
        return np.log(y + self.shift) if self.log else y

    def back(self, values: np.ndarray) -> np.ndarray:
        if not self.log:
            return values
        return np.maximum(np.exp(np.minimum(values, LARGEST_LOG)) - self.shift, 0.0)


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
    settings: dict[str, Any] = field(default_factory=dict)
    candidates: dict[str, float] = field(default_factory=dict)
    path: TuningPath | None = None


class Trained(NamedTuple):
    """A predictor fitted to the training rows, with the evidence for it.

    `validation` holds held-out outputs for the validation rows of the first folds, one array
    for each fold used. `estimator` is what diagnosis examines.
    """

    predictor: Predictor
    choice: Choice
    validation: list[np.ndarray]
    estimator: Any
