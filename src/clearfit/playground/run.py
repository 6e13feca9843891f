"""One network learning one set of points."""

import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from clearfit.diagnosis.records import Finding
from clearfit.errors import DivergenceError, InputError
from clearfit.maths.optimisers import Adam, Momentum, Optimiser
from clearfit.maths.schedules import Constant
from clearfit.network.data import Data
from clearfit.network.gradient import FullBatch
from clearfit.network.layout import Architecture
from clearfit.network.model import Model
from clearfit.network.trainer import Hyperparameters, Trainer
from clearfit.playground import actions, export
from clearfit.playground.datasets import built_in_points
from clearfit.playground.features import inputs_at
from clearfit.playground.history import BaseRun, Checkpoint
from clearfit.playground.network_findings import NetworkClinic
from clearfit.playground.own_table import OwnTable
from clearfit.playground.scoring import Scoring
from clearfit.playground.settings import Settings
from clearfit.tables import ReadOptions
from clearfit.trace.network import Network

if TYPE_CHECKING:
    from clearfit.estimators.mlp.estimators import MLPClassifier, MLPRegressor

# Beyond this a run cannot recover, and its gradients would soon overflow.
BLOWN_UP = 1e12

_OPTIMISERS: dict[str, Optimiser] = {"sgd": Momentum(), "momentum": Momentum(0.9), "adam": Adam()}
_SCRIPT_END = """print(run.network)

model = run.estimator()  # For model.predict(rows), or clearfit.save(model, "playground.clearfit").
"""


class Run(BaseRun[Settings, Trainer]):
    """The network view without its page. The keywords are the fields of `Settings`.

    `file` is a table whose columns `x1`, `x2` and `target` take the place of a built-in set.
    `header` says whether its first row holds names, and `decimal` is its decimal mark, where these
    are not plain.
    """

    updates_per_call = 4000

    def __init__(
        self,
        file: object = None,
        header: bool | None = None,
        decimal: str | None = None,
        **settings: Any,
    ) -> None:
        if not (file is None or isinstance(file, OwnTable)):
            file = OwnTable(file, ReadOptions(header=header, decimal=decimal))
        self.table = file
        chosen = Settings(dataset="circle" if file is None else "file").changed(**settings)
        if chosen.dataset != "file":
            self.points = built_in_points(chosen, chosen.classes)
        elif self.table is None:
            raise InputError('dataset="file" needs a file.')
        else:
            chosen = self.table.with_columns(chosen)
            self.points = self.table.points(chosen)

        self._inputs = inputs_at(self.points.coordinates, chosen.features)
        rows = Data(self._inputs, self.points.targets.astype(np.float64)[:, None])
        self.cut = self.points.training_count(chosen.train_share)
        self.training, self.test = map(rows.take, np.split(np.arange(len(rows.y)), [self.cut]))
        self.scoring = Scoring.of(len(self.points.classes or ()), chosen.loss)

        model = Model(self._architecture(chosen), np.float64)
        model.initialise("glorot", np.random.default_rng(chosen.seed))
        self._drive(Trainer(model, chosen.seed))
        super().__init__(chosen)

    @property
    def model(self) -> Model:
        return self._trainer.model

    @property
    def network(self) -> Network:
        return Network.from_engine(self.model)

    @property
    def updates_per_epoch(self) -> int:
        return -(-self.cut // self.settings.batch_size)

    def scores(self) -> np.ndarray:
        return self.model.scores(self._inputs)

    def gradients(self) -> list[np.ndarray]:
        """Those of the training loss, by layer: inputs × outputs, with the biases as a last row."""
        return self.model.unpack(self._on_training.loss_and_gradient()[1].copy())

    def findings(self) -> list[Finding]:
        return NetworkClinic(self).findings()

    def set_weight(self, layer: int, neuron: int, source: int | None, value: float) -> None:
        """Set one weight or, with no `source`, a bias. Positions count from 0."""
        edit = actions.Edit.model_construct(layer=layer, neuron=neuron, source=source, value=value)
        journal = self._journal_with(edit)
        try:
            if source is None:
                self.model.biases[layer][neuron] = value
            else:
                self.model.weights[layer][source, neuron] = value
        except IndexError:
            raise InputError("The network has no such weight.") from None
        self._trainer.restart()
        self._record_edit(journal)

    def estimator(self) -> "MLPClassifier | MLPRegressor":
        """The network as a fitted estimator, in the data's own units."""
        return export.estimator(self.network, self.points, self.settings)

    def script(self) -> str:
        unused, source = {"x1", "x2", "target", "task"}, {}
        if self.table and self.settings.dataset == "file":
            unused, options = {"classes", "noise", "sample_size", "moved"}, self.table.options
            source = {"file": self.table.name, "header": options.header, "decimal": options.decimal}
        arguments = source | self.first_settings.model_dump(exclude=unused)
        return actions.script("Run", arguments, self.journal, self.scoring.metric) + _SCRIPT_END

    def restarted(self, settings: Settings) -> Self:
        return type(self)(self.table, **settings.model_dump())

    def _architecture(self, settings: Settings) -> Architecture:
        classes = self.scoring.objective.class_count
        last = "softmax" if classes > 2 else "sigmoid" if classes else "identity"
        return Architecture(
            (len(settings.features), *settings.layers, self.scoring.objective.score_count),
            (*[settings.activation] * len(settings.layers), last),
            self.scoring.loss,
        )

    def _advance(self, epochs: int) -> None:
        settings = self.settings
        rule = Hyperparameters(
            _OPTIMISERS[settings.optimiser],
            Constant(settings.learning_rate),
            settings.batch_size,
            l1=settings.l1,
            l2=settings.l2,
            dropout=settings.dropout,
        )
        (*_, loss) = self._trainer.run(self.training, rule, epochs).loss
        if max(loss, np.abs(self.model.parameters).max()) > BLOWN_UP:
            raise DivergenceError

    def _snapshot(self) -> tuple[int, float, float, Trainer]:
        losses = self._on_training.loss(), self._on_test.loss()
        return self._trainer.epochs, *losses, copy.deepcopy(self._trainer)

    def _resume(self, checkpoint: Checkpoint[Settings, Trainer]) -> None:
        self._drive(copy.deepcopy(checkpoint.state))

    def _drive(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._on_training = FullBatch(trainer.model, self.training)
        self._on_test = FullBatch(trainer.model, self.test)
