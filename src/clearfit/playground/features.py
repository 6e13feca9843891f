"""The inputs that a network can be given, made from a point's two coordinates."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

# Points lie in the square from −REACH to REACH: about two waves of a sine.
REACH = 6.0


class Feature(NamedTuple):
    title: str
    # Its name in an exported model, with the two coordinates to be put in.
    formula: str
    value: Callable[[np.ndarray, np.ndarray], np.ndarray]


FEATURES = {
    "x1": Feature("x₁", "{0}", lambda x1, x2: x1),
    "x2": Feature("x₂", "{1}", lambda x1, x2: x2),
    "x1_squared": Feature("x₁²", "({0})**2", lambda x1, x2: x1 * x1),
    "x2_squared": Feature("x₂²", "({1})**2", lambda x1, x2: x2 * x2),
    "product": Feature("x₁x₂", "({0})*({1})", lambda x1, x2: x1 * x2),
    "sin_x1": Feature("sin x₁", "sin({0})", lambda x1, x2: np.sin(x1)),
    "sin_x2": Feature("sin x₂", "sin({1})", lambda x1, x2: np.sin(x2)),
}


def inputs_at(coordinates: np.ndarray, features: Sequence[str]) -> np.ndarray:
    """The (rows, features) inputs for (rows, 2) coordinates."""
    return np.column_stack([FEATURES[name].value(*coordinates.T) for name in features])
