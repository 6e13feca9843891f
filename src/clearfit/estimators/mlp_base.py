"""How both MLP estimators fit."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from clearfit.errors import InputError
from clearfit.estimators.mlp_parameters import AUTO_BATCH, hidden_sizes
from clearfit.estimators.mlp_weights import FittedMLP
from clearfit.estimators.parameters import Rule, check_parameters
from clearfit.estimators.validation import check_features, check_sample_weight, require_finite
from clearfit.maths.activations import canonical_name
from clearfit.network.data import Data, by_rows, standardisation
from clearfit.network.fitting import Run
from clearfit.network.layout import Architecture
from clearfit.network.model import Model
from clearfit.network.progress import Progress
from clearfit.network.trainer import Trainer
from clearfit.network.validation import Validation, split_rows

EpochCallback = Callable[[int, float], None]


def is_stochastic(estimator: Any) -> bool:
    if estimator.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='adam' or 'sgd', not 'lbfgs'.")
    return True


class BaseMLP(FittedMLP):
    """A subclass says how targets are read, and what the output layer is."""

    _rules: ClassVar[dict[str, Rule]]
    hidden_layer_sizes: Any
    activation: str
    classes_: NDArray

    def _read_targets(
        self, X: Any, y: Any, weight: NDArray | None, reset: bool, classes: Any = None
    ) -> Data:
        """The rows with y as numbers, not yet standardised. `reset` learns what kind y is."""
        raise NotImplementedError

    def _output_layer(self) -> tuple[str, str]:
        """The last activation and the loss."""
        raise NotImplementedError

    def _target_scaling(self, data: Data) -> tuple[NDArray, NDArray]:
        return np.zeros(1), np.ones(1)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        on_epoch: EpochCallback | None = None,
    ) -> Self:
        """Train for up to `max_iter` epochs.

        The loss on `X_val` and `y_val` is recorded each epoch, and `early_stopping` watches it
        instead of holding out rows. `on_epoch(epoch, loss)` is called after each epoch.
        """
        if (X_val is None) != (y_val is None):
            raise InputError("X_val and y_val must be given together.")
        held_out = None if X_val is None else (X_val, y_val, sample_weight_val)
        fresh = not (self.warm_start and "_model" in vars(self))
        self._fit((X, y, sample_weight), fresh, self.max_iter, held_out, on_epoch)
        if not self.converged_:
            warnings.warn(
                f"Training stopped after {self.n_iter_} iterations (max_iter={self.max_iter}) "
                "before the loss had settled. Raise max_iter, or set early_stopping=True.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        if self.early_stopping:
            raise InputError("partial_fit does not support early_stopping=True.")
        self._fit((X, y, sample_weight), "_model" not in vars(self), None, classes=classes)
        return self

    def _fit(
        self,
        given: tuple[Any, Any, Any],
        fresh: bool,
        epochs: int | None,
        held_out: Any = None,
        on_epoch: EpochCallback | None = None,
        classes: Any = None,
    ) -> None:
        """`epochs` is None for `partial_fit`, which does one epoch of a longer run."""
        check_parameters(self, self._rules)
        self._refuse_clashes()
        if fresh:
            # Should this fit fail, the old weights must not be left beside its classes.
            self.__dict__.pop("_model", None)
        else:
            self._check_resumable()
        X, y, sample_weight = given
        # A fresh start finds NaN for free, in its column sums.
        X = by_rows(check_features(self, X, reset=fresh, finite=not (fresh and self.standardize)))
        sample_weight = check_sample_weight(sample_weight, X.shape[0])
        data = self._read_targets(X, y, sample_weight, fresh, classes)
        if fresh:
            random = check_random_state(self.random_state)
            model = Model(self._architecture(), self._training_dtype()).initialise(
                self.init, random
            )
            self._trainer, self._progress = Trainer(model, random.randint(2**31)), Progress()
        validation = None if held_out is None else self._read_rows(*held_out)
        rows: Any = slice(None)
        if self.early_stopping and validation is None:
            rows, validation = self._hold_out(data)
            data = data.take(rows)
        augmented = None
        if self.augment is not None:
            weight = None if sample_weight is None else sample_weight[rows]
            augmented = self._augmenter(data.X, np.asarray(y)[rows], weight)
        elif len(data.y) <= min(self._batch_size(), AUTO_BATCH) and not self.dropout:
            require_finite(X, "X")
            data = data.canonical()
        first = augmented(self._trainer.epochs) if augmented else data
        if fresh:
            self._learn_scaling(first, X)
        run = self._new_run(first.X.shape[0], validation, epochs, on_epoch)
        self._train(
            run,
            (lambda epoch: self._scaled(augmented(epoch))) if augmented else self._scaled(data),
            epochs or 1,
        )

    def _architecture(self) -> Architecture:
        hidden = tuple(map(int, hidden_sizes(self.hidden_layer_sizes)))
        output, loss = self._output_layer()
        activations = (*[canonical_name(self.activation)] * len(hidden), output)
        return Architecture((self.n_features_in_, *hidden, self.n_outputs_), activations, loss)

    def _check_resumable(self) -> None:
        model = self.model_
        if self._architecture() != model.architecture:
            raise InputError(
                "hidden_layer_sizes, activation, loss and multi_class cannot change when training "
                "resumes. Fit afresh, with warm_start=False."
            )
        if self._training_dtype() != model.dtype:
            self._trainer, self._progress.best_model = (
                self._trainer.cast(self._training_dtype()),
                None,
            )

    def _read_rows(self, X: Any, y: Any, sample_weight: Any) -> Data:
        X = by_rows(check_features(self, X, reset=False))
        return self._read_targets(X, y, check_sample_weight(sample_weight, X.shape[0]), False)

    def _hold_out(self, data: Data) -> tuple[NDArray, Data]:
        classes = data.y if is_classifier(self) and data.y.ndim == 1 else None
        counted = np.arange(len(data.y)) if data.weight is None else np.flatnonzero(data.weight)
        training, held_out = split_rows(
            len(counted),
            self.validation_fraction,
            None if classes is None else classes[counted],
            self._trainer.seed,
        )
        if len(held_out) < 2 or len(training) < 1:
            raise InputError(
                f"The validation set is too small or too large: {len(held_out)} of {len(counted)} "
                "samples. Change validation_fraction, or pass X_val and y_val."
            )
        return counted[training], data.take(counted[held_out])

    def _augmenter(self, X: Any, y: NDArray, weight: NDArray | None) -> Callable[[int], Data]:
        require_finite(X, "X")
        augment: Any = self.augment

        def augmented(epoch: int) -> Data:
            rng = np.random.default_rng([self._trainer.seed, epoch])
            # Copies, so that an augmenter that works in place cannot touch the user's rows.
            new_X, new_y = augment(X.copy(), y.copy(), rng)
            if weight is not None and len(new_y) != len(y):
                raise InputError("With sample_weight, augment must keep the number of rows.")
            with warnings.catch_warnings():
                # The augmenter works on arrays, also when the user gave a frame.
                warnings.filterwarnings("ignore", "X does not have valid feature names")
                return self._read_rows(new_X, new_y, weight)

        return augmented

    def _learn_scaling(self, data: Data, whole_X: Any) -> None:
        self._target_centre, self._target_scale = self._target_scaling(data)
        if self.standardize:
            centre, scale, constant = standardisation(data.X, data.weight)
            if data.X is not whole_X or not np.isfinite(centre + scale).all():
                require_finite(whole_X, "X")
            model = self._trainer.model
            model.set_scaling(centre, scale)
            # Nothing can be learned from these, so their random weights would stay, as noise.
            model.weights[0][constant] = 0.0

    def _scaled(self, data: Data) -> Data:
        if is_classifier(self):
            return data
        return data._replace(y=(data.y - self._target_centre) * self._target_scale)

    def _new_run(
        self, rows: int, validation: Data | None, epochs: int | None, on_epoch: EpochCallback | None
    ) -> Run:
        trainer, progress = self._trainer, self._progress
        # A finished cosine starts over: its rate of 0 would learn nothing.
        if epochs or trainer.epochs - progress.schedule_start >= self.max_iter:
            progress.schedule_start = trainer.epochs

        def report(epoch: int, loss: float) -> None:
            if self.verbose:
                print(f"Iteration {epoch}, loss = {loss:.8f}")
            if on_epoch:
                on_epoch(epoch, loss)

        return Run(
            trainer,
            progress,
            self._settings(rows, progress.schedule_start),
            self.tol,
            self.n_iter_no_change,
            None if validation is None else Validation(trainer.model, self._scaled(validation)),
            self.early_stopping,
            report if self.verbose or on_epoch else None,
        )

    def _train(self, run: Run, data: Any, epochs: int) -> None:
        curves = self._progress.curves
        done_before = len(curves["loss"])
        run.begin(epochs)
        try:
            if self.solver == "lbfgs":
                self.converged_ = run.minimise(data, epochs, self.max_fun)
            else:
                settled = run.descend(
                    data, epochs, self.solver == "sgd" and self.learning_rate == "adaptive"
                )
                annealed = (
                    self.learning_rate == "cosine"
                    and self._trainer.epochs - run.settings.schedule_start >= self.max_iter
                )
                self.converged_ = settled or annealed
        except ArithmeticError:
            self.__dict__.pop("_model", None)
            raise
        finally:
            self._trainer.release_rows()
        self._publish()
        self.n_iter_ = len(curves["loss"]) - done_before
        self._describe()

    def _describe(self) -> None:
        progress, (sizes, activations, _) = self._progress, self._model.architecture
        self.n_layers_, self.t_ = len(sizes), self._trainer.rows_seen
        self.out_activation_ = "logistic" if activations[-1] == "sigmoid" else activations[-1]
        self.loss_curve_ = progress.curves["loss"]
        self.loss_ = self.loss_curve_[-1]
        scores = progress.curves.get("validation_score")
        self.validation_scores_ = scores
        self.best_loss_ = None if progress.best_model else progress.best_loss
        self.best_validation_score_ = (
            scores[progress.best_epoch - 1] if scores and progress.best_model else None
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
