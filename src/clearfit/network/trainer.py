"""Stochastic training that can be stepped, copied and resumed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clearfit.errors import DivergenceError, InputError
from clearfit.kernels.cpu import aligned_zeros
from clearfit.kernels.network.lookup import catch_up_averages
from clearfit.kernels.network.records import ADAM, MARK, MOMENTUM, UpdateRule
from clearfit.kernels.random import fill_permutations
from clearfit.maths.optimisers import Adam, Momentum, Optimiser
from clearfit.maths.penalties import Penalty
from clearfit.maths.schedules import Constant, InverseScaling, Schedule
from clearfit.network.data import Data
from clearfit.network.engine import Engine
from clearfit.network.gradient import FullBatch
from clearfit.network.layers import Layers
from clearfit.network.model import Model

# A loss this many times that of an untrained network has blown up, even if it is finite. Sound
# runs at a high rate overshoot by a factor of tens.
BLOW_UP = 1e4


class Hyperparameters(NamedTuple):
    """A batch's objective is its mean loss + l1·‖W‖₁ + (l2 + alpha/batch weight)·‖W‖²/2.

    Biases are neither penalised nor decayed. The schedule counts updates from update
    `schedule_start`, except that `InverseScaling` counts the rows of finished epochs, as in
    scikit-learn. `weight_decay` multiplies the weights by 1 − rate·weight_decay at each update.
    `averaging` is the decay per update of a moving average of the weights, or 0 for none.
    `label_smoothing` is the share of each target that is spread evenly over the classes.
    `bfloat16` rounds the operands of matrix products to that format, on a CPU that has it.

    A looked-up feature's weights w are updated only by the batches that hold it, at r = rate·
    `lookup_rate`. If k updates have passed since the last, w is multiplied by exp(−k·r·
    `lookup_decay`), and its gradient gains k·`lookup_l2`·w. So both act as if at every update, and
    shrink a rare feature more than a common one. The reported loss leaves that penalty out.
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
    schedule_start: int = 0
    label_smoothing: float = 0.0
    lookup_rate: float = 1.0
    lookup_decay: float = 0.0
    lookup_l2: float = 0.0
    bfloat16: bool = False


class Epochs(NamedTuple):
    """For each epoch run, its mean batch objective and the rate of its last update."""

    loss: NDArray
    learning_rate: NDArray


class TrainerState(NamedTuple):
    """A trainer as plain data. The lists are shaped like `Model.parts`."""

    layers: Layers
    loss: str
    power: float
    seed: int
    epochs: int
    updates: int
    rows_seen: int
    optimiser: str
    optimiser_updates: int
    first: list[NDArray] | None  # moments
    second: list[NDArray] | None
    average: list[NDArray] | None = None  # it began at 0, and is not yet corrected for that
    averaging: float = 0.0
    average_start: float = 0  # the update after which it began
    first_loss: float | None = None
    position: tuple[int, int] = (0, 0)  # the blocks done in this epoch, and batches in this block
    lookup_updates: NDArray | None = None  # each looked-up feature's latest


class _Steps(NamedTuple):
    """For each update: its pass over the rows, its batch's objective and weight, and its rate."""

    epoch: NDArray
    loss: NDArray
    weight: NDArray
    rate: NDArray

    def by_epoch(self) -> Epochs:
        weights = np.bincount(self.epoch, self.weight)
        with np.errstate(invalid="ignore", over="ignore"):
            sums = np.bincount(self.epoch, self.loss * self.weight)
        lasts = np.bincount(self.epoch).cumsum() - 1
        return Epochs(sums / np.where(weights > 0, weights, 1.0), self.rate[lasts])


class Trainer:
    """Updates `model` in place. The outcome does not depend on how the work is split among calls.

    `copy.deepcopy` takes a snapshot: the weights, the optimiser's state and the random stream.
    """

    def __init__(self, model: Model, seed: int) -> None:
        self.model, self.seed = model, int(seed)
        self.epochs = self.updates = self.rows_seen = 0
        # How many blocks of this epoch are done, and how many batches of this block.
        self._blocks = self._batches = 0
        self._optimiser, self._optimiser_updates = "", 0
        # First moments, second moments, and the average before its correction.
        self._state = aligned_zeros(3 * len(model.parameters), model.dtype).reshape(3, -1)
        self._marks = np.zeros(model.architecture.lookups, MARK)
        # The average's decay, and the update after which it began.
        self._averaging, self._average_start = 0.0, 0.0
        self._first_loss: float | None = None
        self._engine: Engine | None = None
        self._setup: tuple[int, bool, bool] | None = None
        self._stream: Sequence[Data] | None = None

    def run(self, data: Data, hyper: Hyperparameters, epochs: int = 1) -> Epochs:
        """Train for whole epochs. The rows and the settings may change from call to call."""
        engine = self._engine_for(data, hyper, even=False)
        self._blocks = self._batches = 0
        parts = []
        for done in range(0, epochs, most := engine.epochs_per_call):
            count = min(most, epochs - done)
            parts.append(self._step(engine, hyper, count * engine.batches)[1])
            self.epochs += count
        return Epochs(*map(np.concatenate, zip(*parts, strict=True)))

    def train(self, blocks: Sequence[Data], hyper: Hyperparameters, updates: int) -> float:
        """Make this many more updates on a stream of blocks. Returns their mean objective.

        Each epoch takes the blocks in a new order, and cuts each into `batch_count` even batches.
        A block is asked for when its turn comes, so the sequence may read it from disk.
        """
        loss = weight = 0.0
        empty = 0
        while updates > 0:
            if not (self._batches and self._stream is blocks and self._engine):
                self._blocks %= len(blocks)
                data = blocks[self._order(len(blocks), 1, hyper.shuffle)[0, self._blocks]]
                self._stream = blocks
            else:
                data = self._engine.data
            passes, empty = 1, 0 if len(data.y) else empty + 1
            if empty >= 2 * len(blocks):
                raise InputError("There are no rows to train on.")
            if not empty:
                engine = self._engine_for(data, hyper, even=True)
                self._batches %= engine.batches
                most = engine.epochs_per_call if len(blocks) == 1 else 1
                count = min(updates, most * engine.batches - self._batches)
                passes = (self._batches + count) // engine.batches
                steps, _ = self._step(engine, hyper, count)
                loss, weight = loss + (steps.loss * steps.weight).sum(), weight + steps.weight.sum()
                updates -= count
            epochs, self._blocks = divmod(self._blocks + passes, len(blocks))
            self.epochs += epochs
        return float(loss / weight) if weight else 0.0

    def state(self) -> TrainerState:
        model = self.model
        first, second, average = (
            [part.copy() for part in model.parts(flat)] if is_used else None
            for flat, is_used in zip(self._state, (True, True, self._averaging), strict=True)
        )
        return TrainerState(
            model.layers(),
            model.architecture.loss,
            model.architecture.power,
            self.seed,
            self.epochs,
            self.updates,
            self.rows_seen,
            self._optimiser,
            self._optimiser_updates,
            first,
            second,
            average,
            self._averaging,
            self._average_start,
            self._first_loss,
            (self._blocks, self._batches),
            self._marks["update"].copy() if len(self._marks) else None,
        )

    def restore(self, state: TrainerState, dtype: np.dtype | None = None) -> None:
        """Go on from this state with a new `model`, in another precision if one is given."""
        weights = [matrix.astype(dtype or matrix.dtype) for matrix in state.layers.weights]
        model = Model.from_layers(replace(state.layers, weights=weights), state.loss, state.power)
        Trainer.__init__(self, model, state.seed)
        self.epochs, self.updates, self.rows_seen = state.epochs, state.updates, state.rows_seen
        self._optimiser, self._optimiser_updates = state.optimiser, state.optimiser_updates
        self._averaging, self._average_start = state.averaging, state.average_start
        self._first_loss, (self._blocks, self._batches) = state.first_loss, state.position
        for parts, flat in zip(
            (state.first, state.second, state.average), self._state, strict=True
        ):
            if parts is not None:
                model.pack(parts, flat)
        if state.lookup_updates is not None:
            self._marks["update"] = state.lookup_updates

    @classmethod
    def from_state(cls, state: TrainerState) -> "Trainer":
        trainer = cls.__new__(cls)
        trainer.restore(state)
        return trainer

    def __reduce__(self) -> tuple[object, ...]:
        return Trainer.from_state, (self.state(),)

    def release_rows(self) -> None:
        """Drop the rows and the working memory that are kept between calls."""
        self._engine = self._stream = None

    def averaged(self) -> Model:
        """A new model with the moving average of the weights; without averaging, a copy."""
        model, dense = self.model, self.model.dense_size
        if not self._averaging:
            return model.with_parameters(model.parameters)
        average = model.with_parameters(self._state[2])
        if len(self._marks):
            tables = average.parameters[dense:], model.parameters[dense:]
            catch_up_averages(*tables, self._marks, self._averaging, self.updates)
        # The average started from 0, which this makes up for, as in Adam.
        average.parameters /= 1 - self._averaging ** (self.updates - self._average_start)
        return average

    def restart(self) -> None:
        """Forget the moving average and the first loss, since the weights were set by hand."""
        self._first_loss = None
        self._begin_average(0.0)

    def _begin_average(self, decay: float) -> None:
        if self._averaging:
            self._state[2] = 0
        self._averaging, self._average_start = decay, self.updates
        self._marks["update"] = self.updates

    def _engine_for(self, data: Data, hyper: Hyperparameters, even: bool) -> Engine:
        size, bfloat16 = hyper.batch_size, hyper.bfloat16
        if not (
            self._engine and self._engine.data is data and self._setup == (size, even, bfloat16)
        ):
            self._engine = Engine(
                self.model, data, size, even=even, bfloat16=bfloat16, marks=self._marks
            )
            self._setup = (size, even, bfloat16)
        return self._engine

    def _order(self, count: int, epochs: int, shuffle: bool) -> NDArray:
        """A permutation for each of the next epochs."""
        order = np.empty((epochs, count), np.intp)
        if shuffle:
            fill_permutations(order, self.seed, self.epochs)
        else:
            order[:] = np.arange(count)
        return order

    def _step(self, engine: Engine, hyper: Hyperparameters, count: int) -> tuple[_Steps, Epochs]:
        """Make `count` updates, going round the engine's rows as often as that takes."""
        rule, done = self._adopt(hyper), self._batches
        order = self._order(engine.row_count, -(-(done + count) // engine.batches), hyper.shuffle)
        rounds, batch, weights = engine.rounds(order.ravel())
        chosen = slice(*np.searchsorted(batch, [done, done + count]))
        rounds, batch, weights = rounds[chosen], batch[chosen] - done, weights[done:][:count]
        updates, epoch = (
            np.arange(count, dtype=float),
            np.arange(done, done + count) // engine.batches,
        )
        epoch_rows = engine.row_count + engine.data.merged_rows
        if isinstance(hyper.schedule, InverseScaling):
            rates = hyper.schedule.rate(float(self.rows_seen) + epoch * epoch_rows)
        else:
            rates = hyper.schedule.rate(self.updates - hyper.schedule_start + updates)
        corrected = hyper.optimiser.corrected_rate(rates, updates + (self._optimiser_updates + 1))
        rounds["rate"], rounds["corrected_rate"] = rates[batch], corrected[batch]
        rounds["l2"] = hyper.l2 + hyper.alpha * rounds["scale"]
        rounds["update"] = self.updates + 1 + batch
        losses = np.bincount(batch, engine.run(rounds, order.ravel(), rule, self._state))
        steps = _Steps(epoch, losses, weights, rates)
        epochs = steps.by_epoch()
        self._judge(steps, epochs.loss.max(), engine.data, hyper)
        passes, self._batches = divmod(done + count, engine.batches)
        self.rows_seen += passes * epoch_rows
        self.updates += count
        self._optimiser_updates += count
        return steps, epochs

    def _adopt(self, hyper: Hyperparameters) -> UpdateRule:
        """The kernel's form of the settings. Another optimiser or average starts afresh."""
        if (optimiser := type(hyper.optimiser).__name__) != self._optimiser:
            if self._optimiser_updates:
                self._state[:2] = 0
            self._optimiser, self._optimiser_updates = optimiser, 0
        if hyper.averaging != self._averaging:
            self._begin_average(float(hyper.averaging))
        numbers = map(float, hyper.optimiser)
        if isinstance(hyper.optimiser, Adam):
            optimisers = (ADAM, Momentum(), Adam(*numbers))
        else:
            optimisers = (MOMENTUM, Momentum(*numbers), Adam())
        # The fields between the optimisers and the random stream have the same names in both.
        amounts = [float(getattr(hyper, name)) for name in UpdateRule._fields[3:-2]]
        return UpdateRule._make([*optimisers, *amounts, ~self.seed, self.rows_seen])

    def _judge(self, steps: _Steps, worst: float, data: Data, hyper: Hyperparameters) -> None:
        """Raise if an epoch's objective overflowed, or is `BLOW_UP` times what it was untrained.

        That is the objective of the very first batch, or of a freshly drawn network on these rows,
        which may be harder than the first. Neither moves with training, so a slow blow-up over
        many calls is caught too.
        """
        if self._first_loss is None:
            self._first_loss = float(steps.loss[0])
        limit = BLOW_UP * max(1.0, self._first_loss)
        if np.isfinite(worst) and worst > limit:
            drawn = self.model.blank().initialise("glorot", np.random.default_rng(self.seed))
            penalty = Penalty(hyper.l1, hyper.l2 + hyper.alpha / steps.weight.mean())
            penalties = sum(float(penalty.value(layer).sum()) for layer in drawn.weights)
            limit = max(limit, BLOW_UP * (FullBatch(drawn, data).loss() + penalties))
        weights = self.model.parameters[: self.model.dense_size]
        if not (np.isfinite(worst) and worst <= limit and np.isfinite(weights).all()):
            at = int(np.append(steps.loss[:-1] <= limit, False).argmin())
            raise DivergenceError(
                f"Training diverged at step {self.updates + at + 1} (epoch "
                f"{self.epochs + steps.epoch[at] + 1}): the loss blew up at a learning rate of "
                f"{steps.rate[at]:.3g}. Lower the learning rate (try learning_rate_init="
                f"{steps.rate[at] / 10:.3g}), standardise the columns (standardize=True), or use "
                "solver='adam'."
            )
