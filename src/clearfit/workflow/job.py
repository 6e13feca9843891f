"""A table that is ready for learning: typed, split into training and test rows, and folded."""

from collections.abc import Callable, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from clearfit.errors import InputError
from clearfit.evaluation.old_metrics import Task
from clearfit.evaluation.splits import Fold, Splitter
from clearfit.tables import Encoder, Table, learn_encoder
from clearfit.tables.encode.learn import encoder_from
from clearfit.workflow.options import Options

if TYPE_CHECKING:
    from clearfit.workflow.store.large_rows import LargeRows

Form = Literal["linear", "network"]
# Called with the name of the stage and the share of the work that is done.
Progress = Callable[[str, float], None]

# Enough to choose by. A rare class takes more rows to show itself than a number does.
_MOST_VALIDATION_ROWS = {"regression": 20_000, "classification": 100_000}
_FEW_CLASSES = 10


def no_progress(stage: str, share: float) -> None:
    pass


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """The progress of a step that takes the whole from `start` to `end`."""
    return lambda stage, share: progress(stage, start + (end - start) * share)


@dataclass(frozen=True)
class Rows:
    """Some rows of a table, by position, with their targets: numbers, or class indices."""

    table: Table
    index: np.ndarray
    y: np.ndarray

    def __len__(self) -> int:
        return len(self.index)

    def take(self, positions: np.ndarray) -> "Rows":
        return Rows(self.table, self.index[positions], self.y[positions])

    def sample(self, most: int, seed: int) -> "Rows":
        return self.take(sample_positions(len(self), most, seed))

    def target_total(self, classes: Sized | None) -> np.ndarray:
        """The sum of the targets, or the number of rows in each class."""
        return self.y.sum() if classes is None else np.bincount(self.y, minlength=len(classes))

    def encode(self, encoder: Encoder, dtype: DTypeLike = np.float64) -> np.ndarray:
        return encoder.transform(self.table, self.index, dtype=dtype)


class Scored(NamedTuple):
    """Test rows' targets and a model's outputs. Rows of one cluster count as one observation."""

    y: np.ndarray
    outputs: np.ndarray
    clusters: np.ndarray | None


def sample_positions(count: int, most: int, seed: int) -> np.ndarray:
    """All of `count` positions, or a random `most` of them, in rising order."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, most, replace=False))


class Split(NamedTuple):
    kind: str  # "stratified", "random" (for a large table), "chronological", "grouped" or "file"
    description: str


@dataclass(frozen=True)
class Job:
    """What there is to learn, from which rows.

    `columns` are the candidates for features, and `dropped` gives the reasons for those that
    were ruled out before any encoder saw them. `splitter` covers the training rows. A test
    row's class index is -1 if no training row has its class. Where the table is larger than
    memory, `train` and `test` are samples, and `whole` reaches all the training rows.
    """

    target: str
    task: Task
    classes: np.ndarray | None
    columns: list[str]
    options: Options
    train: Rows
    test: Rows
    splitter: Splitter
    split: Split
    test_clusters: np.ndarray | None = None
    task_reason: str = ""
    table_rows: int = 0
    rows_without_target: int = 0
    dropped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    whole: "LargeRows | None" = None
    _encoders: dict[Form, Encoder] = field(default_factory=dict, init=False, repr=False)

    @property
    def train_count(self) -> int:
        return self.whole.count if self.whole else len(self.train)

    @property
    def first_encoder(self) -> Encoder:
        """One that will be needed. Both forms use the same columns, in different ways."""
        return self.encoder("network" if self.options.model == "mlp" else "linear")

    @property
    def baseline(self) -> np.ndarray:
        """The mean target of the training rows, or their class shares."""
        total = self.whole.target_total if self.whole else self.train.target_total(self.classes)
        return np.asarray(total / self.train_count)

    def take(self, positions: np.ndarray) -> "Job":
        """The same job on some of the training rows, with folds of its own."""
        splitter = self.splitter.take(positions)
        return replace(self, train=self.train.take(positions), splitter=splitter)

    def with_test(self, test: Rows, notes: list[str]) -> "Job":
        job = replace(self, test=test, notes=[*self.notes, *notes])
        job._encoders.update(self._encoders)
        return job

    def encoder(self, form: Form, positions: np.ndarray | None = None) -> Encoder:
        """The encoder of the training rows, or one learned afresh from some of them."""
        if form not in self._encoders:
            self._encoders[form] = self._learn(form, self.columns, None)
        whole = self._encoders[form]
        if positions is None:
            return whole
        try:
            return self._learn(form, whole.columns, self.train.index[positions])
        except InputError:
            # No column varies within these rows, and a model of them needs some column.
            return whole

    def _learn(self, form: Form, columns: list[str], index: np.ndarray | None) -> Encoder:
        degree = self.options.degree if form == "linear" else 1
        if index is None and self.whole:
            return encoder_from(self.whole.summaries, form, degree, self.options.keep)
        index = self.train.index if index is None else index
        return learn_encoder(self.train.table, columns, index, form, degree, self.options.keep)

    @cached_property
    def folds(self) -> list[Fold]:
        """Folds of the training rows, split as the test rows were."""
        folds = self._usable(self.splitter.folds())
        if not folds and self.splitter.kind != "stratified":
            # One group or one date cannot be split further, but its rows can.
            folds = self._usable(self.splitter.row_by_row().folds())
        if not folds and self.classes is not None and len(self.classes) > _FEW_CLASSES:
            raise InputError(
                f"{self.target!r} is taken as classes ({self.task_reason}), but nearly every row "
                "has one of its own. If it is a number, say --numeric and --task regression."
            )
        if not folds:
            raise InputError(
                f"{len(self.train):,} training rows are too few to choose a model by: no part of "
                "them can be checked against a fit on the others. Use more rows."
            )
        return folds

    def _usable(self, folds: list[Fold]) -> list[Fold]:
        """Keep the folds with two classes to learn, and validate only on classes they have."""
        usable = []
        for fit, validation in folds:
            if self.task == "classification":
                learned = np.bincount(self.train.y[fit], minlength=self.train.y.max() + 1) > 0
                validation = validation[learned[self.train.y[validation]] & (learned.sum() > 1)]
            most = _MOST_VALIDATION_ROWS[self.task]
            validation = validation[sample_positions(len(validation), most, self.options.seed)]
            if len(fit) > 1 and len(validation):
                usable.append(Fold(fit, validation))
        return usable
