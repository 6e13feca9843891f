"""Train the networks of the ensemble, side by side."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from clearfit.errors import DivergenceError
from clearfit.evaluation.progress import Progress
from clearfit.evaluation.tasks import side_by_side
from clearfit.kernels.cpu import HAS_QUICK_BFLOAT16
from clearfit.learners.ensemble.plans import Plan
from clearfit.learners.ensemble.stack import Stack, Stacked, spread
from clearfit.maths.optimisers import Adam
from clearfit.maths.schedules import Cosine
from clearfit.network.data import Data
from clearfit.network.engine import batch_count
from clearfit.network.gradient import FullBatch
from clearfit.network.layout import Architecture
from clearfit.network.model import Model
from clearfit.network.trainer import Hyperparameters, Trainer
from clearfit.tables.encode.blocks import NO_SLOT, Blocks

# The most inputs that are held at a time. More rows than that are fed in parts.
_PART_CELLS = 1 << 24
# A run is checked this many times, and ends after this many checks in a row that are not its best.
_CHECKS, _PATIENCE = 12, 4
# The first weights are uniform within ±√3/√fan-in, which gives them LeCun's variance.
_FIRST_WEIGHTS = 1.7
# With fewer rows to a batch, packing the weights takes back most of what bfloat16 gains.
_LEAST_BFLOAT16_BATCH = 128
# The share of the run over which the rate rises from 0.
_WARM_UP = 0.05
# The share of the run that the moving average of the weights looks back over.
_MEMORY = 0.05
# No input is made more than this many times the usual size, at which the rates were chosen.
_MOST_FOCUS = 4.0
# As in Laplace's rule of succession: n rows cannot show that a mistake is rarer than about 1/n.
_DOUBTED_LABELS = 2.0
# A standardised target whose square is still finite in float32.
_LARGEST_TARGET = 1e15


class Member:
    """One network, trained by AdamW on a cosine schedule with a moving average of its weights.

    With `validation` rows it keeps its best weights, and `length` is the share of the schedule at
    which it had them. Without, it ends at its plan's length, where others were at their best.
    One that diverges keeps the weights of an earlier check. `done` goes from 0 to 1.
    """

    def __init__(
        self, stack: Stack, plan: Plan, seed: int, validation: Stacked | None = None
    ) -> None:
        self.stack, self.plan, inputs = stack, plan, stack.inputs
        self.width = inputs.width if plan.bin_gain else len(inputs.centre)
        model = self._first_model(np.random.default_rng(seed))
        self.best, self._trainer = model.blank(), Trainer(model, seed)
        self._validation = validation and FullBatch(model.blank(), self._data(validation))
        batch = plan.batch(stack.count)
        self._epoch = batch_count(stack.count, batch) + len(stack.pieces) - 1
        self._schedule = updates = round(plan.epochs(stack.count) * self._epoch)
        self._end = max(self._epoch, round(plan.length * updates))
        self._hyper = Hyperparameters(
            Adam(0.9, 0.95, 1e-8),
            Cosine(plan.rate, updates, _WARM_UP * updates),
            batch,
            l1=plan.l1,
            weight_decay=plan.decay,
            dropout=plan.dropout,
            averaging=1 - 1 / max(2.0, _MEMORY * updates),
            lookup_decay=plan.decay,
            label_smoothing=stack.objective.classifies * _DOUBTED_LABELS / (stack.count + 2),
            bfloat16=HAS_QUICK_BFLOAT16 and batch >= _LEAST_BFLOAT16_BATCH,
        )
        self._fed: tuple[Stacked, list[Data]] | None = None
        self._turns: list[tuple[int, float, float]] = []
        self._checks: list[float] = []
        self.length, self.done = 1.0, 0.0

    @classmethod
    def alone(
        cls, stack: Stack, plan: Plan, seed: int, rows: Stacked, validation: Stacked | None = None
    ) -> "Member":
        """Trained at once, on just these rows."""
        member = cls(
            replace(stack, pieces=stack.pieces[:1], count=len(rows.targets)), plan, seed, validation
        )
        while member.done < 1:
            member.take_turn(rows, are_all=True)
        return member

    def take_turn(self, rows: Stacked, are_all: bool) -> None:
        """One pass over some of the rows, or on all of them, as far as the next check."""
        if self._fed is None or self._fed[0] is not rows:
            self._fed = rows, [self._data(rows)]
        trainer = self._trainer
        stop = min(self._end, -(-self._schedule * (len(self._checks) + 1) // _CHECKS))
        one_pass = batch_count(len(rows.targets), self._hyper.batch_size)
        updates = max(1, stop - trainer.updates) if are_all else one_pass
        try:
            loss = trainer.train(self._fed[1], self._hyper, updates)
        except DivergenceError:
            self._turns.append((trainer.updates + 1, np.nan, np.nan))
            self.done = 1.0
        else:
            held_out = self._check() if trainer.updates >= stop else np.nan
            self._turns.append((trainer.updates, loss, held_out))
            self.done = min(1.0, trainer.updates / self._end)
        if self.done == 1:
            self._fed = None
            trainer.release_rows()

    def _check(self) -> float:
        averaged = self._trainer.averaged()
        if self._validation is None:
            self._checks.append(np.nan)
            self.best = averaged
            return np.nan
        self._validation.engine.model.parameters[:] = averaged.parameters
        self._checks.append(loss := self._validation.loss())
        since = len(self._checks) - 1 - int(np.nan_to_num(self._checks, nan=np.inf).argmin())
        if since == 0:
            self.best, self.length = averaged, min(1.0, self._trainer.updates / self._schedule)
        elif since >= _PATIENCE:
            self._end = self._trainer.updates
        return loss

    @property
    def history(self) -> dict[str, np.ndarray]:
        """By epoch: the mean loss of the turn in which it ended, and any check's loss or NaN."""
        updates, loss, held_out = np.array(self._turns).T
        ends = np.arange(1, -(-updates[-1] // self._epoch) + 1) * self._epoch
        checks, checked = np.full(len(ends), np.nan), np.isfinite(held_out)
        checks[ends.searchsorted(updates[checked])] = held_out[checked]
        return {"loss": loss[updates[:-1].searchsorted(ends)], "validation_loss": checks}

    def scores(self, rows: Stacked) -> np.ndarray:
        return self._offset(rows) + self.stack.unit * self.best.scores(self.seen(rows.inputs))

    def seen(self, inputs: Blocks) -> Blocks:
        index = inputs.index
        if self.plan.effects and index.size:
            is_rare = self.stack.is_rare.take(
                index + inputs.offsets[:-1] - inputs.offsets[0], mode="clip"
            )
            index = np.where(is_rare, np.int32(NO_SLOT), index)
        return replace(inputs, dense=inputs.dense[:, : self.width], index=index)

    def _offset(self, rows: Stacked) -> np.ndarray:
        scores = rows.linear_scores
        return scores if self.plan.boosted else np.broadcast_to(self.stack.base, scores.shape)

    def _data(self, rows: Stacked) -> Data:
        """Numbers are learned in units that keep them near 1."""
        objective, y, offset = self.stack.objective, rows.targets.y, self._offset(rows)
        if objective.log_link:
            y, offset = y / np.exp(self.stack.base), offset - self.stack.base
        elif not objective.classifies:
            y, offset = (
                ((y - offset[:, 0]) / self.stack.unit).clip(-_LARGEST_TARGET, _LARGEST_TARGET),
                np.zeros(offset.shape),
            )
        return Data(self.seen(rows.inputs), y, rows.targets.weights, offset)

    def _first_model(self, random: np.random.Generator) -> Model:
        plan, stack, objective = self.plan, self.stack, self.stack.objective
        if objective.classifies:
            output, loss = "softmax" if objective.score_count > 1 else "sigmoid", "log_loss"
        else:
            output, loss = (
                ("exp", objective.name) if objective.log_link else ("identity", "squared_error")
            )
        sizes = (self.width, *plan.hidden, objective.score_count)
        activations = (*[plan.activation] * len(plan.hidden), output)
        lookups = 0 if stack.inputs.embedded is None else len(stack.inputs.embedded)
        model = Model(Architecture(sizes, activations, loss, lookups))
        model.initialise(_FIRST_WEIGHTS, random)
        model.weights[-1][:] *= plan.last_gain
        focus = stack.relevance**plan.focus
        focus = np.minimum(focus / spread(focus), _MOST_FOCUS) if len(focus) else focus
        focus = focus * (plan.effects | ~stack.stand_ins)
        gains = np.append(plan.number_gain * focus, plan.bin_gain * focus[stack.inputs.source])
        gains[len(gains) - stack.steps :] = 1.0
        model.set_scaling(stack.input_means[: self.width], gains[: self.width])
        if not gains.any():
            # With levels alone, a first layer of zeros would pass no gradient through a ReLU.
            model.biases[0][:] = random.uniform(-0.5, 0.5, sizes[1])
        return model


def train_members(members: Sequence[Member], stage: str, progress: Progress) -> None:
    """The members take turns together, so that each part of the rows is encoded once for all."""
    feeds = {id(member.stack): _feed(member.stack) for member in members}
    while waiting := [member for member in members if member.done < 1]:
        progress(stage, float(np.mean([member.done for member in members])))
        keys = list(dict.fromkeys(id(member.stack) for member in waiting))
        parts = dict(zip(keys, side_by_side([feeds[key].__next__ for key in keys]), strict=True))
        side_by_side([partial(member.take_turn, *parts[id(member.stack)]) for member in waiting])


def _feed(stack: Stack) -> Iterator[tuple[Stacked, bool]]:
    """The rows in random parts that fit in memory, over and over; and whether a part is all."""
    random = np.random.default_rng(0)
    while True:
        for index in random.permutation(len(stack.pieces)):
            piece = stack.pieces[index]()
            count = len(piece.targets)
            parts = -(-count * max(1, stack.inputs.width) // _PART_CELLS)
            for positions in np.array_split(random.permutation(count), parts) if count else ():
                rows = stack.own_rows(piece, np.sort(positions))
                if parts == len(stack.pieces) == 1:
                    yield from itertools.repeat((rows, True))
                yield rows, False


def draw(seeds: np.random.Generator) -> int:
    return int(seeds.integers(2**31))
