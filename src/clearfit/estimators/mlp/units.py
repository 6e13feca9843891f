"""An MLP's weights in the user's units. The network itself lives in standardised ones."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from clearfit.errors import InputError
from clearfit.network.model import Model


@dataclass
class RawWeights:
    """The arrays that the user is lent, and may edit or replace.

    The network was trained on the targets (y − centre)·scale.
    """

    coefs: list[NDArray] = field(default_factory=list)
    intercepts: list[NDArray] = field(default_factory=list)
    _synced: list[bytes] = field(default_factory=list)

    def is_edited(self) -> bool:
        return self._contents() != self._synced

    def read(self, model: Model, centre: NDArray, scale: NDArray) -> None:
        layers = [layer.astype(np.float64) for layer in model.unpack(model.parameters)]
        layers[0][:-1] *= model.scaling.scale[:, None]
        layers[0][-1] -= model.scaling.centre @ layers[0][:-1]
        factor, shift = _output_line(model, centre, scale)
        layers[-1] *= factor
        layers[-1][-1] += shift
        self.coefs = [layer[:-1].copy() for layer in layers]
        self.intercepts = [layer[-1].copy() for layer in layers]
        self._synced = self._contents()

    def write(self, model: Model, centre: NDArray, scale: NDArray) -> None:
        expected = [array.shape for array in (*model.weights, *model.biases)]
        if [np.shape(array) for array in (*self.coefs, *self.intercepts)] != expected:
            raise InputError(f"coefs_ and then intercepts_ must have the shapes {expected}.")
        pairs = zip(self.coefs, self.intercepts, strict=True)
        layers = [np.vstack(pair, dtype=np.float64) for pair in pairs]
        factor, shift = _output_line(model, centre, scale)
        layers[-1][-1] -= shift
        layers[-1] /= factor
        layers[0][-1] += model.scaling.centre @ layers[0][:-1]
        layers[0][:-1] /= model.scaling.scale[:, None]
        model.pack(layers, model.parameters)
        self._synced = self._contents()

    def _contents(self) -> list[bytes]:
        return [np.asarray(array).tobytes() for array in (*self.coefs, *self.intercepts)]


def _output_line(model: Model, centre: NDArray, scale: NDArray) -> tuple[NDArray, NDArray]:
    """The factor and shift that take the last weighted sums to the target's units."""
    if model.architecture.activations[-1] == "exp":
        return np.ones_like(scale), -np.log(scale)
    return 1 / scale, centre
