"""How both MLP estimators fit."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

from sklearn.exceptions import ConvergenceWarning

from clearfit.errors import InputError
from clearfit.estimators.lazy import is_spread_out
from clearfit.estimators.mlp.rows import MLPRows
from clearfit.estimators.parameters import Rule, check_parameters
from clearfit.network.data import Data
from clearfit.network.fitting import Run
from clearfit.network.validation import Validation

EpochCallback = Callable[[int, float], None]


def is_stochastic(estimator: Any) -> bool:
    if estimator.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='adam' or 'sgd', not 'lbfgs'.")
    return True


class BaseMLP(MLPRows):
    """Training, and the attributes that describe it."""

    _rules: ClassVar[dict[str, Rule]]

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
        if X_val is None and sample_weight_val is not None:
            raise InputError("sample_weight_val needs X_val and y_val.")
        held_out = None if X_val is None else (X_val, y_val, sample_weight_val)
        fresh = not (self.warm_start and "_model" in vars(self))
        self._fit((X, y, sample_weight), fresh, self.max_iter, held_out, on_epoch)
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
        prepare = self._prepare_blocks if is_spread_out(given[0]) else self._prepare_rows
        data, count, validation = prepare(*given, fresh, held_out, classes)
        self._train(self._new_run(count, validation, epochs, on_epoch), data, epochs or 1)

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
            self._settings(rows, trainer.updates, trainer.epochs - progress.schedule_start),
            self.tol,
            self.n_iter_no_change,
            None if validation is None else Validation(trainer.model, validation),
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
                    and self._trainer.epochs - self._progress.schedule_start >= self.max_iter
                )
                self.converged_ = settled or annealed
        except ArithmeticError:
            self.__dict__.pop("_model", None)
            raise
        except BaseException:
            # A resumed run has already moved the weights that predict.
            if self.__sklearn_is_fitted__():
                self._publish()
            raise
        finally:
            self._trainer.release_rows()
        self._publish()
        self.n_iter_ = len(curves["loss"]) - done_before
        self._describe()

    def _describe(self) -> None:
        progress, (sizes, activations, *_) = self._progress, self._model.architecture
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
