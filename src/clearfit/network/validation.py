"""A model's loss and score on rows that it does not train on."""

import numpy as np
from numpy.typing import NDArray

from clearfit.network.data import Data
from clearfit.network.gradient import FullBatch
from clearfit.network.model import Model


class Validation:
    """Measures any parameters for one model on the same rows, again and again."""

    def __init__(self, model: Model, data: Data) -> None:
        self._model, self._data = model.with_parameters(model.parameters), data
        self._batch = FullBatch(self._model, data)
        self._targets = data.y.reshape(len(data.y), -1)

    def measure(self, parameters: NDArray) -> tuple[float, float]:
        """The mean loss without a penalty, and the accuracy or R²."""
        self._model.parameters[:] = parameters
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


def split_rows(
    count: int, share: float, classes: NDArray | None, seed: int
) -> tuple[NDArray, NDArray]:
    """Training and validation rows, each in the original order, with like shares of each class."""
    order = np.random.default_rng(seed).permutation(count)
    if classes is not None:
        order = order[np.argsort(classes[order], kind="stable")]
    size = int(np.ceil(share * count))
    held_out = np.zeros(count, bool)
    held_out[order[((np.arange(size) + 0.5) * count / max(size, 1)).astype(np.intp)]] = True
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)
