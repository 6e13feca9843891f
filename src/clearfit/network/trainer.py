"""Stochastic training that can be stepped, copied and resumed."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clearfit.errors import DivergenceError
from clearfit.kernels.cpu import aligned_zeros
from clearfit.kernels.network.records import ADAM, MOMENTUM, Rule
from clearfit.kernels.random import fill_permutations
from clearfit.maths.optimisers import Adam, Momentum, Optimiser
from clearfit.maths.penalties import Penalty
from clearfit.maths.schedules import Constant, InverseScaling, Schedule
from clearfit.network.data import Data
from clearfit.network.engine import Engine
from clearfit.network.gradient import FullBatch
from clearfit.network.model import Model

# An epoch whose loss is this many times the loss at the start has blown up, even if it is finite.
BLOW_UP = 1e4


class Settings(NamedTuple):
    """A batch's objective is its mean loss + l1·‖W‖₁ + (l2 + alpha/batch weight)·‖W‖²/2.

    Biases are neither penalised nor decayed. The schedule counts updates from the start of epoch
    `schedule_start`, except that `InverseScaling` counts the rows of finished epochs, as in
    scikit-learn. `weight_decay` multiplies the weights by 1 − rate·weight_decay at each update.
    `averaging` is the decay per update of a moving average of the weights, or 0 for none.
    """

    optimiser: Optimiser = Adam()
    schedule: Schedule = Constant(0.001)
    batch_size: int = 200
    shuffle: bool = True
    alpha: float = 0.0
    l2: float = 0.0
    l1: float = 0.0
    weight_decay: float = 0.0
    dropout: float = 0.0
    averaging: float = 0.0
    schedule_start: float = 0


class Epochs(NamedTuple):
    """For each epoch run, its mean batch objective and the rate of its last update."""

    loss: NDArray
    learning_rate: NDArray


class _Session:
    """What is kept between calls while the rows and the batch size stay the same."""

    def __init__(self, model: Model, data: Data, batch_size: int) -> None:
        self.data, self.engine = data, Engine(model, data, batch_size)
        self._starting_parameters = model.parameters.copy()

    @functools.cached_property
    def _start(self) -> tuple[Model, float]:
        model = self.engine.model.with_parameters(self._starting_parameters)
        return model, FullBatch(model, self.data).loss()

    def starting_loss(self, penalty: Penalty) -> float:
        """The objective of these rows before any training on them, or 1 if that is more."""
        model, loss = self._start
        return max(1.0, loss + sum(float(penalty.value(layer).sum()) for layer in model.weights))


class Trainer:
    """Updates `model` in place. The outcome does not depend on how epochs are split among calls.

    `copy.deepcopy` takes a snapshot: the weights, the optimiser's state and the random stream.
    """

    def __init__(self, model: Model, seed: int) -> None:
        self.model, self.seed = model, int(seed)
        self.epochs = self.updates = self.rows_seen = 0
        self._optimiser = ""
        # First moments, second moments, and the average before its correction.
        self._state = aligned_zeros(3 * len(model.parameters), model.dtype).reshape(3, -1)
        self._optimiser_updates, self._average_mass = 0, 0.0
        self._session: _Session | None = None

    def run(self, data: Data, settings: Settings, epochs: int = 1) -> Epochs:
        """Train for whole epochs. The rows and the settings may change from call to call."""
        batch_size = min(settings.batch_size, data.X.shape[0])
        session = self._session
        if session is None or session.data is not data or session.engine.batch_size != batch_size:
            session = self._session = _Session(self.model, data, batch_size)
        if (optimiser := type(settings.optimiser).__name__) != self._optimiser:
            self._optimiser, self._optimiser_updates = optimiser, 0
            self._state[:2] = 0
        most = session.engine.epochs_per_call
        parts = [
            self._run(session, settings, min(most, epochs - done))
            for done in range(0, epochs, most)
        ]
        return (
            parts[0] if len(parts) == 1 else Epochs(*map(np.concatenate, zip(*parts, strict=True)))
        )

    def cast(self, dtype: np.dtype) -> "Trainer":
        """A copy that goes on in another precision."""
        old = self.model
        model = Model(old.architecture, dtype, (old.scaling.centre, old.scaling.scale))
        trainer = Trainer.__new__(Trainer)
        trainer.__setstate__(
            self.__getstate__() | {"model": model.set_weights(old.weights, old.biases)}
        )
        return trainer

    def release_rows(self) -> None:
        """Drop the rows and the working memory that are kept between calls of `run`."""
        self._session = None

    def averaged_parameters(self) -> NDArray:
        """The moving average of the parameters; without averaging, a copy of them."""
        if not self._average_mass:
            return self.model.parameters.copy()
        return self._state[2] / self._average_mass

    def forget_average(self) -> None:
        """Start the moving average again with the next update."""
        if self._average_mass:
            self._state[2], self._average_mass = 0, 0.0

    def _run(self, session: _Session, settings: Settings, epochs: int) -> Epochs:
        engine = session.engine
        count = engine.row_count
        epoch_rows = count + session.data.merged_rows
        order = np.empty((epochs, count), np.intp)
        if settings.shuffle:
            fill_permutations(order, self.seed, self.epochs)
        else:
            order[:] = np.arange(count)
        rounds, batch, batch_weights = engine.rounds(order.ravel())
        steps = np.arange(len(batch_weights), dtype=np.float64)
        per_epoch = len(steps) // epochs
        if isinstance(settings.schedule, InverseScaling):
            rates = settings.schedule.rate(self.rows_seen + steps // per_epoch * epoch_rows)
        else:
            rates = settings.schedule.rate(
                (self.epochs - settings.schedule_start) * per_epoch + steps
            )
        rounds["rate"] = settings.optimiser.corrected_rate(
            rates, steps + (self._optimiser_updates + 1)
        )[batch]
        rounds["decay"] = rates[batch] * settings.weight_decay
        rounds["l2"] = settings.l2 + settings.alpha * rounds["scale"]
        losses = np.bincount(
            batch, engine.run(rounds, order.ravel(), self._rule(settings), self._state)
        )
        shares = batch_weights.reshape(epochs, -1)
        with np.errstate(invalid="ignore", over="ignore"):
            loss = (losses.reshape(epochs, -1) * shares).sum(axis=1) / shares.sum(axis=1)
        l2 = settings.l2 + settings.alpha * len(steps) / (batch_weights.sum() or np.inf)
        penalty = Penalty(settings.l1, l2)
        if self._has_blown_up(loss.max(), session, penalty):
            sound = losses <= BLOW_UP * session.starting_loss(penalty)
            step = len(losses) - 1 if sound.all() else int(sound.argmin())
            raise divergence(
                self.updates + step + 1, self.epochs + step // per_epoch + 1, rates[step]
            )
        self.epochs += epochs
        self.rows_seen += epochs * epoch_rows
        self.updates += len(steps)
        self._optimiser_updates += len(steps)
        if settings.averaging:
            for _ in range(epochs):
                self._average_mass = 1 - (1 - self._average_mass) * settings.averaging**per_epoch
        return Epochs(loss, rates[per_epoch - 1 :: per_epoch])

    def _rule(self, settings: Settings) -> Rule:
        numbers = map(float, settings.optimiser)
        if isinstance(settings.optimiser, Adam):
            optimisers = (ADAM, Momentum(), Adam(*numbers))
        else:
            optimisers = (MOMENTUM, Momentum(*numbers), Adam())
        amounts = (float(settings.l1), float(settings.averaging), float(settings.dropout))
        return Rule(*optimisers, *amounts, ~self.seed, self.rows_seen)

    def _has_blown_up(self, loss: float, session: _Session, penalty: Penalty) -> bool:
        if not (np.isfinite(loss) and np.isfinite(self.model.parameters).all()):
            return True
        # Only a large loss is worth the pass over the rows that it takes to judge it.
        return loss > BLOW_UP and loss > BLOW_UP * session.starting_loss(penalty)

    def __getstate__(self) -> dict[str, Any]:
        names = ("model", "seed", "epochs", "updates", "rows_seen")
        first, second, average = (
            [layer.copy() for layer in self.model.unpack(flat)] for flat in self._state
        )
        return {name: getattr(self, name) for name in names} | {
            "optimiser": self._optimiser,
            "optimiser_updates": self._optimiser_updates,
            "first": first,
            "second": second,
            "average": average if self._average_mass else None,
            "average_mass": self._average_mass,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Trainer.__init__(self, state["model"], state["seed"])
        self.epochs, self.updates, self.rows_seen = (
            state["epochs"],
            state["updates"],
            state["rows_seen"],
        )
        self._optimiser, self._optimiser_updates = state["optimiser"], state["optimiser_updates"]
        self._average_mass = state["average_mass"]
        for name, flat in zip(("first", "second", "average"), self._state, strict=True):
            if state[name] is not None:
                self.model.pack(state[name], flat)


def divergence(update: int, epoch: int, rate: float) -> DivergenceError:
    return DivergenceError(
        f"Training diverged at step {update} (epoch {epoch}): the loss blew up at a learning rate "
        f"of {rate:.3g}. Lower the learning rate (try learning_rate_init={rate / 10:.3g}), "
        "standardise the columns (standardize=True), or use solver='adam'."
    )
