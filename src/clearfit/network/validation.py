"""A model's loss and score on rows that it does not train on."""

import numpy as np
from numpy.typing import NDArray

from clearfit.network.data import Data
from clearfit.network.gradient import FullBatch
from clearfit.network.model import Model


class Validation:
    """Measures models of one shape on the same rows, again and again."""

    def __init__(self, model: Model, data: Data) -> None:
        self._model, self._data = model.blank(), data
        self._batch = FullBatch(self._model, data)
        self._targets = data.y.reshape(len(data.y), -1)

    def measure(self, model: Model) -> tuple[float, float]:
        """The mean loss without a penalty, and the accuracy or R²."""
        self._model.parameters[:] = model.parameters
        loss, outputs = self._batch.loss(), self._model.predict(self._data.X)
        if self._model.architecture.loss == "log_loss":
            return loss, float(np.average(self._are_right(outputs), weights=self._data.weight))
        return loss, self._r_squared(outputs)

    def _are_right(self, probabilities: NDArray) -> NDArray:
        if self._targets.shape == probabilities.shape:
            return ((probabilities > 0.5) == self._targets).all(axis=1)
        return probabilities.argmax(axis=1) == self._targets[:, 0]

    def _r_squared(self, outputs: NDArray) -> float:
        def mean(values: NDArray) -> NDArray:
            return np.average(values, axis=0, weights=self._data.weight)

        error, spread = (
            mean((outputs - self._targets) ** 2),
            mean((self._targets - mean(self._targets)) ** 2),
        )
        return float(
            np.mean(1 - np.divide(error, spread, out=np.ones_like(error), where=spread > 0))
        )
