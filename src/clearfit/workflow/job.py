"""A table that is ready for learning: typed, split into training and test rows, and folded."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from clearfit.errors import InputError
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.rows import Rows, RowStore, sample_positions
from clearfit.evaluation.splits import FOLDS, Fold, Splitter
from clearfit.learners.problem import Problem
from clearfit.tables import Encoder
from clearfit.tables.encode.learn import encoder_from
from clearfit.tables.encode.summary import Summary, merge, summarise
from clearfit.workflow.options import Options
from clearfit.workflow.roles import Roles, RowCounts
from clearfit.workflow.split_rule import SplitRule

if TYPE_CHECKING:
    from clearfit.learners.time.learn import TimePlan, Timing

# Enough to choose by. A rare class takes more rows to show itself than a number does.
_MOST_VALIDATION_ROWS = {"regression": 20_000, "classification": 100_000}
_FEW_CLASSES = 10


class Split(NamedTuple):
    kind: str  # "stratified", "random" (for a large table), "chronological", "grouped" or "file"
    description: str


@dataclass(frozen=True)
class Job:
    """What there is to learn, from which rows.

    `store` has the training rows, and `splitter` covers its sample. Where rows of the table were
    held out for `test_store`, `whole` is the job that they were held out of. `columns` are the
    candidates for features, and `dropped` gives the reasons for those that were ruled out before
    any encoder saw them. A `time_plan` that is given is not chosen again.
    """

    roles: Roles
    objective: Objective
    columns: list[str]
    options: Options
    store: RowStore
    test_store: RowStore
    rule: SplitRule
    splitter: Splitter
    split: Split
    counts: RowCounts
    whole: "Job | None" = None
    task_reason: str = ""
    loss_reason: str = ""
    dropped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    time_plan: "TimePlan | None" = None
    most_folds: int = FOLDS

    @property
    def target(self) -> str:
        return self.roles.target

    @property
    def classes(self) -> np.ndarray | None:
        return self.roles.classes

    @property
    def train(self) -> Rows:
        """The training rows; of a table on disk, a sample."""
        return self.store.sample

    @property
    def test(self) -> Rows:
        return self.test_store.sample

    def take(self, positions: np.ndarray) -> "Job":
        """The same job on some of the rows of `train`, with an encoder and folds of its own."""
        store = RowStore.of(self.train.take(positions))
        return replace(self, store=store, splitter=self.splitter.take(positions), whole=None)

    def amended(self, **changes: Any) -> "Job":
        """With changes that leave the encoder and the folds as they are."""
        job, kept = replace(self, **changes), {"encoder", "folds"}
        if changes.keys() == {"loss_reason"}:
            kept |= {"baseline", "timing", "timed_store", "problem"}
        vars(job).update({key: vars(self)[key] for key in vars(self).keys() & kept})
        return job

    @cached_property
    def encoder(self) -> Encoder:
        """Learned from all the training rows, without their targets."""
        summaries, options = self.store.sum(partial(_summaries, self.columns), merge), self.options
        return encoder_from(summaries, degree=options.degree, keep=options.keep, text=options.text)

    @cached_property
    def baseline(self) -> np.ndarray:
        return self.objective.baseline(self.store.sum(partial(_totals, self.objective)))

    @cached_property
    def timing(self) -> "Timing | None":
        """The trend, and the weights of old rows, where the split is by a date or a number."""
        column = self.rule.time
        if column is None or self.train.table[column].kind == "text":
            return None
        from clearfit.learners.time.learn import learn_time, plan_time

        plan = self.time_plan or plan_time(self.objective, self.train, self.encoder, column)
        return learn_time(plan, self.objective, self.store, self.encoder)

    @cached_property
    def timed_store(self) -> RowStore:
        return self.store.then(self.timing) if self.timing else self.store

    def validated(self, scores: list[np.ndarray]) -> tuple[Rows, np.ndarray]:
        """The validation rows of the first folds, and the outputs for these raw scores of them."""
        folds = self.folds[: len(scores)]
        positions = np.concatenate([np.arange(0), *(fold.validation for fold in folds)])
        timed = self.timed_store.sample.targets.take(positions)
        joined = np.concatenate([np.empty((0, self.objective.score_count)), *scores])
        outputs = self.objective.outputs(joined, timed.exposure, timed.offset)
        return self.train.take(positions), outputs

    @cached_property
    def problem(self) -> Problem:
        """The job as a learner sees it."""
        weights = self.objective.to_learn(self.timed_store.sample.targets).weights
        unit = 1.0 if weights is None else float(weights.mean())
        store = self.timed_store.then(partial(_to_learn, self.objective, unit))
        given = self.objective.plain, store, self.encoder, self.folds
        in_time = self.splitter.times is not None
        return Problem(*given, in_time, self.options.seed, grouped=self.rule.grouped)

    @cached_property
    def folds(self) -> list[Fold]:
        """Folds of `train`, split as the test rows were."""
        folds = self._usable(self.splitter.folds())
        if not folds and self.splitter.kind != "stratified":
            # One group or one date cannot be split further, but its rows can.
            folds = self._usable(self.splitter.row_by_row().folds())
        if not folds and self.objective.class_count > _FEW_CLASSES:
            raise InputError(
                f"{self.target!r} is taken as classes ({self.task_reason}), but nearly every row "
                "has one of its own. If it is a number, say --numeric and --task regression."
            )
        if not folds:
            raise InputError(
                f"{len(self.train):,} training rows are too few to choose a model by: no part of "
                "them can be checked against a fit on the others. Use more rows."
            )
        return folds[: self.most_folds]

    def _usable(self, folds: list[Fold]) -> list[Fold]:
        """Keep the folds with something to learn, and validate only on classes that they have."""
        usable, y = [], self.train.y
        for fit, validation in folds:
            if self.objective.classifies:
                learned = np.bincount(y[fit], minlength=y.max() + 1) > 0
                validation = validation[learned[y[validation]] & (learned.sum() > 1)]
            most = _MOST_VALIDATION_ROWS[self.objective.task]
            validation = validation[sample_positions(len(validation), most, self.options.seed)]
            # A log link has no finite fit to targets that are all zero.
            if len(fit) > 1 and len(validation) and y[fit].any():
                usable.append(Fold(fit, validation))
        return usable


def _summaries(columns: list[str], rows: Rows) -> dict[str, Summary]:
    return summarise(rows.table, columns, rows.index)


def _totals(objective: Objective, rows: Rows) -> np.ndarray:
    return objective.totals(rows.targets)


def _to_learn(objective: Objective, mean_weight: float, rows: Rows) -> Rows:
    targets = objective.to_learn(rows.targets)
    if targets.weights is not None:
        targets = replace(targets, weights=targets.weights / mean_weight)
    return replace(rows, targets=targets)
