"""A fitted MLP's weights in the user's units, and its predictions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clearfit.errors import InputError
from clearfit.estimators.lazy import blockwise
from clearfit.estimators.mlp.parameters import MLPParameters
from clearfit.estimators.validation import check_features, require_fitted
from clearfit.network.model import Model
from clearfit.network.progress import Progress
from clearfit.network.trainer import Trainer


class _Handout:
    """The weights as lent to the user, who may edit them, with a copy to notice that by."""

    def __init__(self) -> None:
        self.coefs: list[NDArray] = []
        self.intercepts: list[NDArray] = []
        self._lent: list[bytes] = []

    def remember(self) -> None:
        self._lent = self._contents()

    def is_edited(self) -> bool:
        return self._contents() != self._lent

    def _contents(self) -> list[bytes]:
        return [np.asarray(array).tobytes() for array in (*self.coefs, *self.intercepts)]


class FittedMLP(MLPParameters):
    """The network lives in standardised units; `coefs_` and `intercepts_` are made on request."""

    _trainer: Trainer
    _progress: Progress
    _model: Model  # the one that predicts: the trainer's own, or its best or averaged copy
    _target_centre: NDArray
    _target_scale: NDArray
    _handout: _Handout

    @property
    def coefs_(self) -> list[NDArray]:
        """Each layer's weights, inputs × outputs, in raw units. They can be edited."""
        return self._lend().coefs

    @coefs_.setter
    def coefs_(self, coefs: Any) -> None:
        self._lend().coefs = list(coefs)

    @property
    def intercepts_(self) -> list[NDArray]:
        return self._lend().intercepts

    @intercepts_.setter
    def intercepts_(self, intercepts: Any) -> None:
        self._lend().intercepts = list(intercepts)

    @property
    def model_(self) -> Model:
        """The network as it is computed: in `dtype`, for standardised inputs and targets."""
        require_fitted(self, "_model")
        if self._handout.coefs and self._handout.is_edited():
            self._take_back()
        return self._model

    @property
    def network_(self) -> Any:
        """The fitted network as a `clearfit.Network`, to draw or trace."""
        from clearfit.trace.network import Network

        activations = list(self.model_.architecture.activations)
        return Network([coef.T for coef in self.coefs_], self.intercepts_, activations)

    @property
    def history_(self) -> dict[str, NDArray]:
        require_fitted(self, "_model")
        return {name: np.array(curve) for name, curve in self._progress.curves.items()}

    @blockwise
    def hidden(self, X: Any, layer: int = -1) -> NDArray:
        """The learned features: the outputs of a hidden layer, from 1, or from −1 for the last."""
        depth = len(self.model_.architecture.sizes) - 2
        if not (isinstance(layer, (int, np.integer)) and 1 <= abs(layer) <= depth):
            raise InputError(f"layer must be from 1 to {depth}, or from -1 back; got {layer!r}.")
        return self._outputs(X, layer % (depth + 1))

    def _outputs(self, X: Any, layer: int | None = None) -> NDArray:
        outputs = self.model_.predict(check_features(self, X, reset=False), layer)
        if not np.isfinite(outputs).all():
            row = np.isfinite(outputs).all(axis=1).argmin()
            raise InputError(
                f"Row {row} of X is so far from the training rows that the network overflows."
            )
        return outputs

    def _output_line(self) -> tuple[NDArray, NDArray]:
        """The factor and shift that take the last weighted sums to the target's units."""
        if self._model.architecture.loss == "poisson":
            return np.ones_like(self._target_scale), -np.log(self._target_scale)
        return 1 / self._target_scale, self._target_centre

    def _lend(self) -> _Handout:
        require_fitted(self, "_model")
        handout, scaling = self._handout, self._model.scaling
        if not handout.coefs:
            layers = [
                layer.astype(np.float64) for layer in self._model.unpack(self._model.parameters)
            ]
            layers[0][:-1] *= scaling.scale[:, None]
            layers[0][-1] -= scaling.centre @ layers[0][:-1]
            factor, shift = self._output_line()
            layers[-1] *= factor
            layers[-1][-1] += shift
            handout.intercepts = [layer[-1].copy() for layer in layers]
            handout.coefs = [layer[:-1].copy() for layer in layers]
            handout.remember()
        return handout

    def _take_back(self) -> None:
        handout, model = self._handout, self._model
        expected = [array.shape for array in (*model.weights, *model.biases)]
        if [np.shape(array) for array in (*handout.coefs, *handout.intercepts)] != expected:
            raise InputError(f"coefs_ and then intercepts_ must have the shapes {expected}.")
        layers = [
            np.vstack(pair, dtype=np.float64)
            for pair in zip(handout.coefs, handout.intercepts, strict=True)
        ]
        factor, shift = self._output_line()
        layers[-1][-1] -= shift
        layers[-1] /= factor
        layers[0][-1] += model.scaling.centre @ layers[0][:-1]
        layers[0][:-1] /= model.scaling.scale[:, None]
        for holder in (model, self._trainer.model):
            holder.pack(layers, holder.parameters)
        self._trainer.restart()
        handout.remember()

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_model" in state:
            state["_model"] = None if self.model_ is self._trainer.model else self._model
            del state["_handout"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_model" in state:
            self._model, self._handout = self._model or self._trainer.model, _Handout()

    def _publish(self) -> None:
        """Serve what training has reached."""
        trainer, self._handout = self._trainer, _Handout()
        self._model = self._progress.best_model or trainer.model
        if self.averaging and not self._progress.best_model:
            self._model = trainer.model.with_parameters(trainer.averaged_parameters())
