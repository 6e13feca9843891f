"""What both MLP estimators do: read rows, train, and serve the fitted network."""

import functools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state

from clearfit.errors import InputError
from clearfit.estimators.lazy import blockwise, is_spread_out
from clearfit.estimators.mlp import parameters
from clearfit.estimators.mlp.parameters import AUTO_BATCH, MLPParameters
from clearfit.estimators.mlp.rows import augmented, canonical, hold_out, with_scaled_targets
from clearfit.estimators.mlp.units import RawWeights
from clearfit.estimators.parameters import Rule, check_parameters
from clearfit.estimators.types import MatrixLike
from clearfit.estimators.validation import check_features, check_sample_weight, require_fitted
from clearfit.maths.activations import canonical_name
from clearfit.maths.finite import require_finite
from clearfit.network.data import Data, Matrix, by_rows, matrix_of, standardisation
from clearfit.network.engine import batch_count
from clearfit.network.fitting import Plateau, TrainingLoop, TrainingRows
from clearfit.network.layers import Layers
from clearfit.network.layout import Architecture
from clearfit.network.model import Model
from clearfit.network.trainer import Trainer, TrainerState
from clearfit.network.validation import Validation

if TYPE_CHECKING:
    from clearfit.cluster.design import BlockDesign
    from clearfit.trace.network import Network

EpochCallback = Callable[[int, float], None]
# X, y and sample_weight as the user gave them: arrays, frames, sparse matrices or Dask collections.
Given = tuple[Any, Any, Any]

# Validation rows are brought from Dask's workers to this process, so their size is bounded.
_MOST_GATHERED_CELLS = 5_000_000
_LIVE_STATE = ("_model", "_trainer", "_plateau", "_curves", "_raw")
_LOSS_AFTER = {"identity": "squared_error", "exp": "poisson"}


class MLPTrainingState(NamedTuple):
    """What `partial_fit` and `warm_start` need in order to resume exactly."""

    trainer: TrainerState
    plateau: Plateau


class _Prepared(NamedTuple):
    rows: TrainingRows
    batches: int  # in an epoch
    weight: float  # of all the rows
    validation: Data | None


class BaseMLP(MLPParameters):
    """A subclass says how targets are read, and what the output layer is.

    The network sees the targets as (y − `target_centre_`)·`target_scale_`.
    """

    hidden_layer_sizes: Sequence[int] | int
    activation: str
    _rules: ClassVar[dict[str, Rule]]
    _model: Model  # the one that predicts: the trainer's own, or its best or averaged copy
    _trainer: Trainer
    _plateau: Plateau
    _curves: dict[str, list[float]]
    _raw: RawWeights | None = None  # made on request
    n_features_in_: int
    n_outputs_: int

    def _read_targets(
        self, X: Matrix, y: Any, weight: NDArray | None, reset: bool, classes: ArrayLike | None
    ) -> Data:
        """The rows with y as numbers, not yet standardised. `reset` learns what kind y is."""
        raise NotImplementedError

    def _read_design(self, given: Given, reset: bool, classes: ArrayLike | None) -> "BlockDesign":
        """The same for Dask collections."""
        raise NotImplementedError

    def _output_layer(self) -> tuple[str, str]:
        """The last activation and the loss."""
        raise NotImplementedError

    def fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: MatrixLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        on_epoch: EpochCallback | None = None,
    ) -> Self:
        """Train for up to `max_iter` epochs.

        The loss on `X_val` and `y_val` is recorded each epoch, and `early_stopping` watches it
        instead of holding out rows. `on_epoch(epoch, loss)` is called after each epoch.
        """
        if (X_val is None) != (y_val is None):
            raise InputError("X_val and y_val must be given together.")
        if X_val is None and sample_weight_val is not None:
            raise InputError("sample_weight_val needs X_val and y_val.")
        self._check_parameters()
        if not self.warm_start:
            self._forget()
        held_out = None if X_val is None else (X_val, y_val, sample_weight_val)
        prepared = self._prepare((X, y, sample_weight), held_out, None)
        self._plateau.schedule_start = self._trainer.epochs
        self._train(prepared, self.max_iter, on_epoch)
        if not self.converged_:
            # Only L-BFGS gives up early: out of evaluations, or when its line search fails.
            limit = "max_iter" if self.n_iter_ >= self.max_iter else "max_fun or tol"
            warnings.warn(
                f"Training stopped after {self.n_iter_} iterations (max_iter={self.max_iter}) "
                f"before the loss had settled. Raise {limit}, or set early_stopping=True.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _partial_fit(self, given: Given, classes: ArrayLike | None = None) -> Self:
        if self.early_stopping:
            raise InputError("partial_fit does not support early_stopping=True.")
        self._check_parameters()
        prepared = self._prepare(given, None, classes)
        # A finished cosine starts over: its rate of 0 would learn nothing.
        if self._trainer.epochs - self._plateau.schedule_start >= self.max_iter:
            self._plateau.schedule_start = self._trainer.epochs
        self._train(prepared, 1, None)
        return self

    def _check_parameters(self) -> None:
        check_parameters(self, self._rules)
        parameters.refuse_clashes(self)

    def _forget(self) -> None:
        """Become unfitted, so that a fit that fails leaves no old weights beside its classes."""
        for name in _LIVE_STATE:
            self.__dict__.pop(name, None)

    def _is_trained(self) -> bool:
        return "_model" in vars(self) and bool(self._curves["loss"])

    def _prepare(
        self, given: Given, held_out: Given | None, classes: ArrayLike | None
    ) -> _Prepared:
        # Weights that were assigned are for raw inputs, so only a new network is standardised.
        standardise = self.standardize and not self.__sklearn_is_fitted__()
        if self.__sklearn_is_fitted__():
            self._take_edits()
        prepare = self._prepare_blocks if is_spread_out(given[0]) else self._prepare_rows
        return prepare(given, held_out, classes, standardise)

    def _prepare_rows(
        self, given: Given, held_out: Given | None, classes: ArrayLike | None, standardise: bool
    ) -> _Prepared:
        (X, y, weight), reset = given, not self._is_trained()
        # Standardising finds NaN for free, in its column sums.
        X = by_rows(check_features(self, X, reset=reset, finite=not standardise))
        weight = check_sample_weight(weight, X.shape[0])
        data = self._read_targets(X, y, weight, reset, classes)
        trainer = self._ready_trainer()
        validation = None if held_out is None else self._read_rows(*held_out)
        rows: NDArray | slice = slice(None)
        if self.early_stopping and validation is None:
            stratify = is_classifier(self) and data.y.ndim == 1
            rows, others = hold_out(data, self.validation_fraction, stratify, trainer.seed)
            data, validation = data.take(rows), data.take(others)
        batch_size = parameters.batch_size(self)
        if self.augment is not None:
            require_finite(X, "X")
            y = y.toarray() if sparse.issparse(y) else np.asarray(y)
            own = (matrix_of(data.X), y[rows], None if weight is None else weight[rows])
            draw = functools.partial(augmented, self.augment, own, self._read_rows, trainer.seed)
            data = draw(trainer.epochs)
        elif len(data.y) <= min(batch_size, AUTO_BATCH) and not self.dropout:
            require_finite(X, "X")
            data = canonical(data)
        if standardise:
            centre, scale, constant = standardisation(matrix_of(data.X), data.weight)
            if data.X is not X or not np.isfinite(centre + scale).all():
                require_finite(X, "X")
            self._standardise_inputs(centre, scale, constant)
            if not is_classifier(self):
                self._standardise_targets(*standardisation(data.y, data.weight)[:2])
        return _Prepared(
            (lambda epoch: self._scaled(draw(epoch))) if self.augment else self._scaled(data),
            batch_count(len(data.y), batch_size),
            len(data.y) if data.weight is None else data.weight.sum(),
            validation and self._scaled(validation),
        )

    def _prepare_blocks(
        self, given: Given, held_out: Given | None, classes: ArrayLike | None, standardise: bool
    ) -> _Prepared:
        from clearfit.cluster.relay import MixedRows
        from clearfit.cluster.shuffle import shuffled
        from clearfit.solvers.moments import column_moments

        if self.augment is not None:
            raise InputError("augment needs rows in memory, not a Dask collection.")
        design = self._read_design(given, not self._is_trained(), classes)
        moments = column_moments(design)
        if not moments.weight > 0:
            raise InputError("sample_weight and class_weight leave every row a weight of zero.")
        trainer = self._ready_trainer()
        if standardise:
            self._standardise_inputs(moments.mean, 1 / moments.scale, ~moments.varies)
            if not is_classifier(self):
                spread = np.sqrt(moments.target_squares / moments.weight)
                self._standardise_targets(moments.target_mean, 1 / np.where(spread > 0, spread, 1))
        design = design.then(with_scaled_targets, self.target_centre_, self.target_scale_)
        rows = MixedRows(shuffled(design, trainer.seed))
        validation = None if held_out is None else self._scaled(self._read_rows(*held_out))
        if self.early_stopping and validation is None:
            most = _MOST_GATHERED_CELLS / (rows.count * design.n_columns)
            rows, validation = rows.split(min(self.validation_fraction, most))
        return _Prepared(
            rows, rows.batches(parameters.batch_size(self)), moments.weight, validation
        )

    def _read_rows(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None) -> Data:
        matrix = by_rows(check_features(self, X, reset=False))
        weight = check_sample_weight(sample_weight, matrix.shape[0])
        return self._read_targets(matrix, y, weight, False, None)

    def _architecture(self, hidden: tuple[int, ...]) -> Architecture:
        output, loss = self._output_layer()
        activations = (*[canonical_name(self.activation)] * len(hidden), output)
        return Architecture((self.n_features_in_, *hidden, self.n_outputs_), activations, loss)

    def _start(self, architecture: Architecture) -> Model:
        """A network of zeros in raw units, with no history."""
        self.target_centre_, self.target_scale_ = np.zeros(1), np.ones(1)
        self._curves = {"loss": []}
        return Model(architecture, parameters.training_dtype(self))

    def _ready_trainer(self) -> Trainer:
        """The trainer as it was left; else a new one, for the fitted weights or for random ones."""
        hidden = tuple(map(int, parameters.hidden_sizes(self.hidden_layer_sizes)))
        architecture, dtype = self._architecture(hidden), parameters.training_dtype(self)
        is_fitted = "_model" in vars(self)
        if is_fitted and architecture != self._model.architecture:
            raise InputError(
                "hidden_layer_sizes, activation, loss and multi_class cannot change when training "
                "resumes, and must match coefs_. Fit afresh, with warm_start=False."
            )
        if not (is_fitted and "_trainer" in vars(self)):
            random = check_random_state(self.random_state)
            model = self._model if is_fitted else self._start(architecture)
            if not is_fitted:
                model.initialise(self.init, random, canonical_name(self.activation))
            self._trainer, self._plateau = Trainer(model, random.randint(2**31)), Plateau()
        if dtype != self._trainer.model.dtype:
            self._trainer.restore(self._trainer.state(), dtype)
            self._plateau.best_epoch = 0
        return self._trainer

    def _standardise_inputs(self, centre: NDArray, scale: NDArray, constant: NDArray) -> None:
        model = self._trainer.model
        model.set_scaling(centre, scale)
        # Nothing can be learned from these, so their random weights would stay, as noise.
        # But a stream may start with one row, and a ReLU with no weight and no bias never learns.
        if model.biases[0].any() or not constant.all():
            model.weights[0][constant] = 0.0

    def _standardise_targets(self, centre: NDArray, scale: NDArray) -> None:
        if self._output_layer()[0] == "exp":
            # Counts cannot be centred; in units of their mean, the starting output of 1 is right.
            centre, scale = np.zeros_like(centre), 1 / np.where(centre > 0, centre, 1.0)
        self.target_centre_, self.target_scale_ = centre, scale

    def _scaled(self, data: Data) -> Data:
        if is_classifier(self):
            return data
        return data._replace(y=(data.y - self.target_centre_) * self.target_scale_)

    def _train(self, prepared: _Prepared, epochs: int, on_epoch: EpochCallback | None) -> None:
        def report(epoch: int, loss: float) -> None:
            if self.verbose:
                print(f"Iteration {epoch}, loss = {loss:.8f}")
            if on_epoch:
                on_epoch(epoch, loss)

        parameters.refuse_weightless(self, prepared.weight / prepared.batches)
        trainer, plateau, done_before = self._trainer, self._plateau, len(self._curves["loss"])
        start = trainer.updates - (trainer.epochs - plateau.schedule_start) * prepared.batches
        loop = TrainingLoop(
            trainer,
            parameters.hyperparameters(self, prepared.batches, start),
            plateau,
            self._curves,
            self.tol,
            self.n_iter_no_change,
            prepared.validation and Validation(trainer.model, prepared.validation),
            self.early_stopping,
            self._model if self.early_stopping and plateau.best_epoch else None,
            report if self.verbose or on_epoch else None,
        )
        try:
            if self.solver == "lbfgs":
                self.converged_ = loop.minimise(prepared.rows, epochs, self.max_fun)
            else:
                is_adaptive = self.solver == "sgd" and self.learning_rate == "adaptive"
                self.converged_ = loop.descend(prepared.rows, epochs, is_adaptive) or (
                    self.learning_rate == "cosine"
                    and trainer.epochs - plateau.schedule_start >= self.max_iter
                )
        except ArithmeticError:
            self._forget()
            raise
        except BaseException:
            # A resumed run has already moved the weights that predict.
            if "_model" in vars(self):
                self._publish(loop)
            raise
        finally:
            trainer.release_rows()
        self._publish(loop)
        self.n_iter_, self.loss_ = len(self.loss_curve_) - done_before, self.loss_curve_[-1]

    def _publish(self, loop: TrainingLoop) -> None:
        """Serve what training has reached."""
        trainer, plateau, scores = loop.trainer, loop.plateau, self._curves.get("validation_score")
        self._model = loop.best or (trainer.averaged() if self.averaging else trainer.model)
        self._raw = None
        sizes, activations, *_ = self._model.architecture
        self.n_layers_, self.t_ = len(sizes), trainer.rows_seen
        self.out_activation_ = "logistic" if activations[-1] == "sigmoid" else activations[-1]
        self.loss_curve_, self.validation_scores_ = self._curves["loss"], scores
        self.best_loss_ = None if loop.best else plateau.best_loss
        self.best_validation_score_ = (
            scores[plateau.best_epoch - 1] if scores and loop.best else None
        )

    def _lent(self) -> RawWeights:
        if self._raw is None:
            self._raw = RawWeights()
            if "_model" in vars(self):
                self._raw.read(self._model, self.target_centre_, self.target_scale_)
        return self._raw

    def _take_edits(self) -> None:
        """Bring what the user did to `coefs_` and `intercepts_` into the network."""
        if not self.__sklearn_is_fitted__():
            require_fitted(self, "_model")
        if (raw := self._raw) is None:
            return
        if "_model" not in vars(self):
            *hidden, self.n_outputs_ = map(np.size, raw.intercepts)
            self.n_features_in_ = len(raw.coefs[0])
            model = self._start(self._architecture(tuple(hidden)))
            raw.write(model, self.target_centre_, self.target_scale_)
            self._model = model
            self.__dict__.pop("_trainer", None)
        elif raw.is_edited():
            raw.write(self._model, self.target_centre_, self.target_scale_)
            if "_trainer" in vars(self):
                raw.write(self._trainer.model, self.target_centre_, self.target_scale_)
                self._trainer.restart()

    @property
    def coefs_(self) -> list[NDArray]:
        """Each layer's weights, inputs × outputs, in raw units. They can be edited or assigned."""
        if not (self._raw and self._raw.coefs):
            require_fitted(self, "_model")
        return self._lent().coefs

    @coefs_.setter
    def coefs_(self, coefs: list[NDArray]) -> None:
        self._lent().coefs = list(coefs)

    @property
    def intercepts_(self) -> list[NDArray]:
        if not (self._raw and self._raw.intercepts):
            require_fitted(self, "_model")
        return self._lent().intercepts

    @intercepts_.setter
    def intercepts_(self, intercepts: list[NDArray]) -> None:
        self._lent().intercepts = list(intercepts)

    @property
    def model_(self) -> Model:
        """The network as it is computed: in `dtype`, for standardised inputs and targets."""
        self._take_edits()
        return self._model

    @property
    def layers_(self) -> Layers:
        """A copy of `model_` as plain arrays."""
        return self.model_.layers()

    @property
    def network_(self) -> "Network":
        """The fitted network as a `clearfit.Network`, to draw or trace."""
        from clearfit.trace.network import Network

        activations = list(self.model_.architecture.activations)
        return Network([coef.T for coef in self.coefs_], self.intercepts_, activations)

    @property
    def history_(self) -> dict[str, NDArray]:
        require_fitted(self, "_model")
        return {name: np.array(curve) for name, curve in self._curves.items()}

    @blockwise
    def hidden(self, X: MatrixLike, layer: int = -1) -> NDArray:
        """The learned features: the outputs of a hidden layer, from 1, or from −1 for the last."""
        depth = len(self.model_.architecture.sizes) - 2
        if not (isinstance(layer, (int, np.integer)) and 1 <= abs(layer) <= depth):
            raise InputError(f"layer must be from 1 to {depth}, or from -1 back; got {layer!r}.")
        return self._outputs(X, layer % (depth + 1))

    def _outputs(self, X: MatrixLike, layer: int | None = None) -> NDArray:
        outputs = self.model_.predict(check_features(self, X, reset=False), layer)
        if not np.isfinite(outputs).all():
            row = np.isfinite(outputs).all(axis=1).argmin()
            raise InputError(
                f"Row {row} of X is so far from the training rows that the network overflows."
            )
        return outputs

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self) or bool(
            self._raw and self._raw.coefs and self._raw.intercepts
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Parameters and public attributes only, since this is also what a model file holds."""
        state: dict[str, Any] = {}
        if self.__sklearn_is_fitted__():
            state = {"layers_": self.layers_, "history_": self.history_}
            if "_trainer" in vars(self):
                state["training_state_"] = MLPTrainingState(
                    self._trainer.state(), replace(self._plateau)
                )
        return {k: v for k, v in super().__getstate__().items() if k not in _LIVE_STATE} | state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        layers, history, training = (
            state.pop(name, None) for name in ("layers_", "history_", "training_state_")
        )
        super().__setstate__(state)
        if layers:
            self._model = Model.from_layers(
                layers, _LOSS_AFTER.get(layers.activations[-1], "log_loss")
            )
            self._curves = {name: np.asarray(curve).tolist() for name, curve in history.items()}
        if training:
            self._trainer, self._plateau = Trainer.from_state(training.trainer), training.plateau
