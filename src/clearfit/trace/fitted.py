"""The layers of a fitted MLP or linear model, from clearfit or from another library."""

import warnings
from typing import Protocol, runtime_checkable

import numpy as np
from scipy import sparse, special

from clearfit.errors import InputError
from clearfit.maths.activations import canonical_name
from clearfit.network.layers import Layers

# A model may predict in float32.
_TOLERANCE = 1e-4


@runtime_checkable
class _ForeignMLP(Protocol):
    activation: str
    out_activation_: str
    coefs_: list[np.ndarray]
    intercepts_: list[np.ndarray]


@runtime_checkable
class _Linear(Protocol):
    coef_: np.ndarray
    intercept_: np.ndarray | float

    def predict(self, X: np.ndarray) -> np.ndarray: ...


def layers_of(model: object) -> Layers:
    if isinstance(model, _ForeignMLP):
        names = [*[model.activation] * (len(model.coefs_) - 1), model.out_activation_]
        return Layers(model.coefs_, model.intercepts_, list(map(canonical_name, names)))
    if not isinstance(model, _Linear):
        raise InputError(f"This {type(model).__name__} is not a fitted MLP or linear model.")
    weights = np.atleast_2d(sparse.coo_array(model.coef_).toarray()).astype(np.float64)
    biases = np.broadcast_to(model.intercept_, len(weights))
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        # The model is asked about a bare row, and may warn that it has no column names.
        find = _class_activation if hasattr(model, "classes_") else _inverse_link
        return Layers([weights.T], [biases], [find(model, weights, biases)])


def _inverse_link(model: _Linear, weights: np.ndarray, biases: np.ndarray) -> str:
    """Read from the prediction for a row of zeros, whose score is the bias."""
    predicted = np.ravel(model.predict(np.zeros((1, weights.shape[1]))))
    for name, expected in ("identity", biases), ("exp", np.exp(biases)):
        if np.allclose(predicted, expected, _TOLERANCE):
            return name
    raise InputError(
        f"This {type(model).__name__} predicts neither coef_·x + intercept_ nor its exponential."
    )


def _class_activation(model: _Linear, weights: np.ndarray, biases: np.ndarray) -> str:
    """The function that gives the model's probabilities. Without one, a lone score gives its class.

    It is read from a row whose scores are small and unequal, where the candidates differ.
    """
    row = np.linalg.lstsq(weights, np.linspace(0.5, -1, len(biases)) - biases)[0]
    scores = weights @ row + biases
    if hasattr(model, "predict_proba"):
        shares, own = model.predict_proba(row[None])[0][-len(scores) :], special.expit(scores)
        if len(scores) > 1 and np.allclose(shares, special.softmax(scores), _TOLERANCE):
            return "softmax"
        # Each class against the rest: with three or more, the model then rescales them to sum to 1.
        if np.allclose(shares, own / own.sum() if len(scores) > 1 else own, _TOLERANCE):
            return "sigmoid"
    return "identity" if len(scores) > 1 else "step"
