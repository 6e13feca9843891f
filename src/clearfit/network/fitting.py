"""Training to a stop: by epochs of a stochastic optimiser, or by L-BFGS."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from clearfit.errors import DivergenceError
from clearfit.maths.penalties import Penalty
from clearfit.maths.schedules import Constant
from clearfit.network.data import Data
from clearfit.network.gradient import FullBatch
from clearfit.network.model import Model
from clearfit.network.trainer import Epochs, Hyperparameters, Trainer
from clearfit.network.validation import Validation

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

# An adaptive rate falls and ends as in scikit-learn.
_RATE_CUT = 5.0
_SMALLEST_RATE = 1e-6


class Differentiable(Protocol):
    total_weight: float

    def loss_and_gradient(self) -> tuple[float, NDArray]: ...


class RowsElsewhere(Protocol):
    """Rows that are not in this process, and can still be trained on."""

    def train(self, trainer: Trainer, hyper: Hyperparameters, epochs: int) -> Epochs: ...

    def full_batch(self, model: Model) -> Differentiable: ...


# A function gives the rows for an epoch's number.
TrainingRows: TypeAlias = Data | Callable[[int], Data] | RowsElsewhere


@dataclass
class Plateau:
    """How long the watched loss has stood still, and what was done about it."""

    best_loss: float = math.inf
    best_epoch: int = 0  # whose weights early stopping has kept; 0 for none
    stalls: int = 0
    rate_cuts: int = 0
    schedule_start: int = 0  # an epoch


@dataclass
class TrainingLoop:
    """One call of `fit` or `partial_fit`, which adds its epochs to `curves`.

    It stops once the watched loss has gone more than `patience` epochs without falling by
    `tolerance`. That is the validation loss under `early_stopping`, which keeps the `best` model,
    and else the training loss.
    """

    trainer: Trainer
    hyper: Hyperparameters
    plateau: Plateau
    curves: dict[str, list[float]]
    tolerance: float
    patience: float
    validation: Validation | None = None
    early_stopping: bool = False
    best: Model | None = None
    on_epoch: Callable[[int, float], None] | None = None

    def descend(self, data: TrainingRows, epochs: int, adaptive: bool) -> bool:
        """Run up to `epochs` epochs, and return whether the loss settled.

        An `adaptive` rate is cut at each stall, and the run ends only once it is tiny.
        """
        self._begin(epochs)
        trainer, plateau, hyper = self.trainer, self.plateau, self.hyper
        stepwise = callable(data) or self.validation or self.on_epoch
        end, rate = trainer.epochs + epochs, float(hyper.schedule.rate(0.0))
        while trainer.epochs < end:
            # No stop can fall inside this many epochs, so the kernel may run them in one go.
            safe = 1 if stepwise else max(1, self.patience + 1 - plateau.stalls)
            count, cut_rate = (
                int(min(safe, end - trainer.epochs)),
                rate / _RATE_CUT**plateau.rate_cuts,
            )
            if adaptive:
                hyper = hyper._replace(schedule=Constant(cut_rate))
            rows = data(trainer.epochs) if callable(data) else data
            loss, rates = (
                trainer.run(rows, hyper, count)
                if isinstance(rows, Data)
                else rows.train(trainer, hyper, count)
            )
            if self._stalled_after(loss=loss.tolist(), learning_rate=rates.tolist()):
                if not adaptive or cut_rate <= _SMALLEST_RATE:
                    return True
                plateau.rate_cuts, plateau.stalls = plateau.rate_cuts + 1, 0
        return False

    def minimise(self, data: TrainingRows, iterations: int, evaluations: int) -> bool:
        """L-BFGS on all rows, until no gradient exceeds `tolerance`. Returns whether it did."""
        # Importing this takes longer than many a fit, and only L-BFGS needs it.
        from scipy.optimize import minimize

        self._begin(iterations)
        model, hyper = self.trainer.model, self.hyper
        rows = data(self.trainer.epochs) if callable(data) else data
        batch = FullBatch(model, rows) if isinstance(rows, Data) else rows.full_batch(model)
        places = model.unpack(np.arange(len(model.parameters), dtype=model.dtype))
        weights, biases = (
            np.concatenate([layer[part].ravel() for layer in places]) for part in (slice(-1), -1)
        )
        used = np.concatenate([weights, biases]).astype(np.intp)
        penalty = Penalty(hyper.l1, hyper.l2 + hyper.alpha / batch.total_weight)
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

        def after_iteration(intermediate_result: "OptimizeResult") -> None:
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
        return bool(result.success) or (self.early_stopping and self.plateau.stalls > self.patience)

    def _begin(self, epochs: int) -> None:
        """Forget the stalls of an earlier run, whose rows may have been others."""
        plateau = self.plateau
        # A run too short to stall by itself is taken as one step of a longer one.
        if epochs > self.patience:
            if plateau.stalls > self.patience:
                # An adaptive rate that ran to its end is too small to learn anything.
                plateau.rate_cuts = 0
            plateau.stalls, plateau.best_loss = 0, math.inf
        if not self.best:
            plateau.best_epoch = 0
        if self.early_stopping and self.validation:
            plateau.best_loss = self.validation.measure(self.best)[0] if self.best else math.inf

    def _stalled_after(self, **values: list[float]) -> bool:
        """Add some epochs. A curve that is not measured in all epochs has NaN in the others."""
        plateau, curves, watched = self.plateau, self.curves, values["loss"]
        if self.validation:
            model = self.trainer.averaged()
            loss, score = self.validation.measure(model)
            values |= {"validation_loss": [loss], "validation_score": [score]}
            watched = [loss] if self.early_stopping else watched
        curves |= {name: [math.nan] * len(curves["loss"]) for name in values if name not in curves}
        for name, curve in curves.items():
            curve += values.get(name) or [math.nan] * len(watched)
        for loss in watched:
            plateau.stalls = 0 if loss <= plateau.best_loss - self.tolerance else plateau.stalls + 1
            if loss < plateau.best_loss:
                plateau.best_loss = loss
                if self.early_stopping:
                    self.best, plateau.best_epoch = model, len(curves["loss"])
        if self.on_epoch:
            self.on_epoch(len(curves["loss"]), values["loss"][-1])
        return plateau.stalls > self.patience
