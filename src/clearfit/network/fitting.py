"""Training to a stop: by epochs of a stochastic optimiser, or by L-BFGS."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from clearfit.errors import DivergenceError
from clearfit.maths.penalties import Penalty
from clearfit.network.data import Data
from clearfit.network.gradient import FullBatch
from clearfit.network.model import Model
from clearfit.network.progress import Progress
from clearfit.network.trainer import Epochs, Hyperparameters, Trainer
from clearfit.network.validation import Validation

_RATE_CUT = 5.0
_SMALLEST_RATE = 1e-6


class RowsElsewhere(Protocol):
    """Rows that are not in this process, and can still be trained on."""

    def train(self, trainer: Trainer, settings: Hyperparameters, epochs: int) -> Epochs: ...

    def full_batch(self, model: Model) -> Any: ...


@dataclass
class Run:
    """One call of `fit` or `partial_fit`.

    It stops once the watched loss has gone more than `patience` epochs without falling by
    `tolerance`. That is the validation loss under `early_stopping`, else the training loss.
    """

    trainer: Trainer
    progress: Progress
    settings: Hyperparameters
    tolerance: float
    patience: float
    validation: Validation | None = None
    early_stopping: bool = False
    on_epoch: Callable[[int, float], None] | None = None

    def begin(self, epochs: int) -> None:
        """Forget the stalls of an earlier run, whose rows may have been others."""
        progress = self.progress
        if not self.early_stopping:
            progress.best_model = None
        # A run too short to stall by itself is taken as one step of a longer one.
        if epochs > self.patience:
            if progress.stalls > self.patience:
                # An adaptive rate that ran to its end is too small to learn anything.
                progress.rate_cuts = 0
            progress.stalls, progress.best_loss = 0, math.inf
        if self.early_stopping and self.validation:
            best = progress.best_model
            progress.best_loss = self.validation.measure(best.parameters)[0] if best else math.inf

    def descend(
        self, data: Data | Callable[[int], Data] | RowsElsewhere, epochs: int, adaptive: bool
    ) -> bool:
        """Run up to `epochs` epochs, and return whether the loss settled.

        `data` may be a function of the epoch's number. An `adaptive` rate is cut at each stall,
        and the run ends only once it is tiny.
        """
        trainer, progress = self.trainer, self.progress
        stepwise = callable(data) or self.validation or self.on_epoch
        end = trainer.epochs + epochs
        while trainer.epochs < end:
            # No stop can fall inside this many epochs, so the kernel may run them in one go.
            safe = 1 if stepwise else max(1, self.patience + 1 - progress.stalls)
            schedule: Any = self.settings.schedule
            if adaptive:
                schedule = schedule._replace(start=schedule.start / _RATE_CUT**progress.rate_cuts)
            rows = data(trainer.epochs) if callable(data) else data
            plan = (self.settings._replace(schedule=schedule), int(min(safe, end - trainer.epochs)))
            done = (
                trainer.run(rows, *plan) if isinstance(rows, Data) else rows.train(trainer, *plan)
            )
            if self._stalled_after(
                loss=done.loss.tolist(), learning_rate=done.learning_rate.tolist()
            ):
                if not adaptive or schedule.start <= _SMALLEST_RATE:
                    return True
                progress.rate_cuts, progress.stalls = progress.rate_cuts + 1, 0
        return False

    def minimise(self, data: Data | RowsElsewhere, iterations: int, evaluations: int) -> bool:
        """L-BFGS on all rows, until no slope exceeds `tolerance`. Returns whether it got there."""
        # Importing this takes longer than many a fit, and only L-BFGS needs it.
        from scipy.optimize import minimize

        model, settings = self.trainer.model, self.settings
        batch = FullBatch(model, data) if isinstance(data, Data) else data.full_batch(model)
        places = model.unpack(np.arange(len(model.parameters), dtype=model.dtype))
        weights, biases = (
            np.concatenate([layer[part].ravel() for layer in places]) for part in (slice(-1), -1)
        )
        used = np.concatenate([weights, biases]).astype(np.intp)
        penalty = Penalty(settings.l1, settings.l2 + settings.alpha / batch.total_weight)
        latest_gradient = np.empty(0)

        def objective(point: NDArray) -> tuple[float, NDArray]:
            nonlocal latest_gradient
            model.parameters[used] = point
            loss, gradient = batch.loss_and_gradient()
            latest_gradient = gradient[used]
            latest_gradient[: len(weights)] += penalty.gradient(point[: len(weights)])
            return loss + penalty.value(point[: len(weights)]).sum(), latest_gradient

        def record(loss: float) -> bool:
            norm = math.sqrt(np.square(latest_gradient).sum())
            return self._stalled_after(loss=[float(loss)], gradient_norm=[norm])

        def after_iteration(intermediate_result: Any) -> None:
            if record(intermediate_result.fun) and self.early_stopping:
                raise StopIteration

        options = {"maxiter": iterations, "maxfun": evaluations, "gtol": self.tolerance}
        result = minimize(
            objective,
            model.parameters[used],
            method="L-BFGS-B",
            jac=True,
            callback=after_iteration,
            options=options,
        )
        if not np.isfinite(result.fun):
            raise DivergenceError(
                f"Training diverged at step {result.nit + 1} of L-BFGS: the loss overflowed. "
                "Standardise the columns (standardize=True)."
            )
        model.parameters[used] = result.x
        if result.nit == 0:
            record(result.fun)
        return bool(result.success) or (
            self.early_stopping and self.progress.stalls > self.patience
        )

    def _stalled_after(self, **curves: list[float]) -> bool:
        progress, watched = self.progress, curves["loss"]
        if self.validation:
            parameters = self.trainer.averaged_parameters()
            loss, score = self.validation.measure(parameters)
            curves |= {"validation_loss": [loss], "validation_score": [score]}
            if self.early_stopping:
                watched = [loss]
        progress.record(**curves)
        for loss in watched:
            if progress.watch(loss, self.tolerance) and self.early_stopping:
                progress.keep_best(self.trainer.model, parameters)
        if self.on_epoch:
            self.on_epoch(len(progress.curves["loss"]), curves["loss"][-1])
        return progress.stalls > self.patience
