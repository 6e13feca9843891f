"""One network learning one set of points, with the history that rewinding needs."""

import copy
import time
from typing import Any, NamedTuple

import numpy as np

from clearfit.errors import DivergenceError, InputError
from clearfit.maths.optimisers import Adam, Momentum, Optimiser
from clearfit.maths.schedules import Constant
from clearfit.network import trainer as training
from clearfit.network.data import Data
from clearfit.network.gradient import FullBatch
from clearfit.network.layout import Architecture
from clearfit.network.model import Model
from clearfit.playground import export
from clearfit.playground.datasets import built_in_points
from clearfit.playground.features import inputs_at
from clearfit.playground.own_table import OwnTable
from clearfit.playground.settings import ADJUSTABLE, Settings
from clearfit.trace.network import Network

# A checkpoint is kept each time the epoch has grown by this share, so a million epochs need 350.
CHECKPOINT_GROWTH = 1 / 30
MAX_ACTIONS = 2000
# Beyond this a run cannot recover, and its gradients would soon overflow.
BLOWN_UP = 1e12
# Updates in one call of the engine, at most: a few milliseconds.
UPDATES_PER_CALL = 4000

_OPTIMISERS: dict[str, Optimiser] = {"sgd": Momentum(), "momentum": Momentum(0.9), "adam": Adam()}


class Checkpoint(NamedTuple):
    """The run at one moment. The next one takes its place, unless it is `kept`."""

    epoch: int
    train_loss: float
    test_loss: float
    trainer: training.Trainer
    actions: tuple[export.Action, ...]
    kept: bool


class Run:
    """The playground without its page. The keywords are the fields of `Settings`.

    `file` is a table whose columns `x1`, `x2` and `target` take the place of a built-in set.
    `header` says whether its first row holds names, where that is not plain.
    """

    def __init__(self, file: Any = None, header: bool | None = None, **settings: Any) -> None:
        self.table = (
            file if file is None or isinstance(file, OwnTable) else OwnTable.read(file, header)
        )
        self.settings = Settings(dataset="circle" if file is None else "file").changed(**settings)
        if self.settings.dataset != "file":
            self.points = built_in_points(self.settings)
        elif self.table is None:
            raise InputError('dataset="file" needs a file.')
        else:
            self.settings = self.table.with_columns(self.settings)
            self.points = self.table.points(self.settings)
        self.first_settings = self.settings

        X = inputs_at(self.points.coordinates, self.settings.features)
        rows = Data(X, self.points.targets.astype(np.float64)[:, None])
        cut = int(np.clip(round(len(X) * self.settings.train_share / 100), 2, len(X) - 2))
        self.training, self.test = rows.take(np.arange(cut)), rows.take(np.arange(cut, len(X)))

        model = Model(self._architecture(), np.float64)
        model.initialise("glorot", np.random.default_rng(self.settings.seed))
        self.checkpoints: list[Checkpoint] = []
        self.position = -1
        self._resume(training.Trainer(model, self.settings.seed))
        self._record((), kept=True)

    @property
    def now(self) -> Checkpoint:
        """The epoch and the losses as they stand."""
        return self.checkpoints[self.position]

    @property
    def model(self) -> Model:
        return self._trainer.model

    @property
    def network(self) -> Network:
        return Network.from_engine(self.model)

    def gradients(self) -> list[np.ndarray]:
        """The training loss's slopes by layer: inputs × outputs, with the biases as a last row."""
        return self.model.unpack(self._on_training.loss_and_gradient()[1].copy())

    def change(self, **settings: Any) -> None:
        """Adjust how the next epochs are trained."""
        if fixed := settings.keys() - ADJUSTABLE:
            raise InputError(f"{min(fixed)} cannot change during a run. Start a new one.")
        self.settings = self.settings.changed(**settings)

    def train(self, epochs: int, seconds: float = np.inf) -> None:
        """Train for `epochs`, or until `seconds` have passed. What was rewound past is dropped."""
        deadline, goal = time.perf_counter() + seconds, self.now.epoch + epochs
        batches = -(-len(self.training.y) // self.settings.batch_size)
        while self.now.epoch < goal:
            last_kept = self.checkpoints[self.position - (not self.now.kept)].epoch
            mark = last_kept + max(1, int(last_kept * CHECKPOINT_GROWTH))
            stop = min(goal, mark, self.now.epoch + max(1, UPDATES_PER_CALL // max(batches, 25)))
            self._train_until(stop, kept=stop == mark)
            if time.perf_counter() > deadline:
                break

    def set_weight(self, layer: int, neuron: int, source: int | None, value: float) -> None:
        """Set one weight or, with no `source`, a bias. Positions count from 0."""
        actions = self._actions_with(export.Edit(layer, neuron, source, value))
        try:
            if source is None:
                self.model.biases[layer][neuron] = value
            else:
                self.model.weights[layer][source, neuron] = value
        except IndexError:
            raise InputError("The network has no such weight.") from None
        self.checkpoints[self.position] = self.now._replace(kept=True)
        self._record(actions, kept=True)

    def rewind(self, position: int) -> None:
        """Go to one of the `checkpoints`. Later ones stay until the run takes another way."""
        count = len(self.checkpoints)
        self.position = range(count)[min(position, count - 1)]
        self._resume(copy.deepcopy(self.now.trainer))

    def estimator(self) -> Any:
        """The network as a fitted `MLPClassifier` or `MLPRegressor`, in the data's own units."""
        return export.estimator(self.network, self.points, self.settings)

    def script(self) -> str:
        """Python that repeats this run up to where it stands."""
        table = self.table if self.settings.dataset == "file" else None
        return export.script(self.first_settings, table, self.now.actions)

    def _architecture(self) -> Architecture:
        settings, classes = self.settings, len(self.points.classes or ())
        last = "softmax" if classes > 2 else "sigmoid" if classes else "identity"
        return Architecture(
            (len(settings.features), *settings.layers, classes if classes > 2 else 1),
            (*[settings.activation] * len(settings.layers), last),
            settings.loss if classes else "squared_error",
        )

    def _train_until(self, epoch: int, kept: bool) -> None:
        settings, epochs = self.settings, epoch - self.now.epoch
        actions = self._actions_with(export.Training(settings, epochs))
        rule = training.Hyperparameters(
            _OPTIMISERS[settings.optimiser],
            Constant(settings.learning_rate),
            settings.batch_size,
            l1=settings.l1,
            l2=settings.l2,
            dropout=settings.dropout,
        )
        try:
            (*_, loss) = self._trainer.run(self.training, rule, epochs).loss
            if max(loss, np.abs(self.model.parameters).max()) > BLOWN_UP:
                raise DivergenceError
            self._record(actions, kept)
        except DivergenceError:
            self.rewind(self.position)
            raise DivergenceError(
                f"Training diverged after epoch {self.now.epoch:,}: the loss blew up at a "
                "learning rate of "
                f"{settings.learning_rate:g}. The network is back at that epoch. Lower the rate, "
                "then rewind or reset."
            ) from None

    def _actions_with(self, action: export.Action) -> tuple[export.Action, ...]:
        earlier = self.now.actions
        match (*earlier[-1:], action):
            case export.Training(before, done), export.Training(settings, epochs) if (
                before == settings
            ):
                return (*earlier[:-1], export.Training(settings, done + epochs))
        if len(earlier) >= MAX_ACTIONS:
            raise InputError(
                f"This run has had {MAX_ACTIONS:,} changes, which is the limit. Reset it."
            )
        return (*earlier, action)

    def _resume(self, trainer: training.Trainer) -> None:
        self._trainer = trainer
        self._on_training = FullBatch(trainer.model, self.training)
        self._on_test = FullBatch(trainer.model, self.test)

    def _record(self, actions: tuple[export.Action, ...], kept: bool) -> None:
        train, test = (rows.loss_and_gradient()[0] for rows in (self._on_training, self._on_test))
        replaces_last = bool(self.checkpoints) and not self.now.kept
        self.position += not replaces_last
        snapshot = copy.deepcopy(self._trainer)
        self.checkpoints[self.position :] = [
            Checkpoint(snapshot.epochs, train, test, snapshot, actions, kept)
        ]
