"""Which columns a model relies on, found by changing them and predicting again.

The work is bounded by budgets of rows and cells, so it does not grow with the table.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from clearfit.diagnosis.study import weighted_losses
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.targets import Targets
from clearfit.evaluation.tasks import side_by_side
from clearfit.report.records import Importance

T = TypeVar("T")

CELLS = 4_000_000  # changed rows times columns, for one question
# The rows that are scored for importance, and those over which an effect is averaged.
SCORED_ROWS, AVERAGED_ROWS = 2000, 50_000
MEASURED_COLUMNS = 30
_SCREENING_GROUPS = 120
# Fewer rows than this do not repay the setting up of a prediction.
_ROWS_PER_TASK = 8000


@dataclass(frozen=True)
class Variable:
    """One column. `kind` is "number", "date", "text", or "fixed" for one that is no feature.

    A text column's values are codes, which `labels` turns into the names of their levels.
    """

    name: str
    kind: str = "number"
    labels: Callable[[np.ndarray], Sequence[str]] = list


@dataclass(frozen=True)
class Probe:
    """A model and some of a `population` of rows, as a matrix with a column for each variable.

    ``predict`` maps such a matrix to (rows, 1) predictions or (rows, classes) probabilities;
    a classifier that has no probabilities gives 1 to the class that it picks.
    """

    predict: Callable[[np.ndarray], np.ndarray]
    variables: Sequence[Variable]
    rows: np.ndarray
    classes: Sequence[str]
    objective: Objective
    population: int = 0
    is_thread_safe: bool = False

    def run(self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        return side_by_side(tasks) if self.is_thread_safe else [task() for task in tasks]

    @property
    def width(self) -> int:
        """The numbers that one row takes, going in and coming out."""
        return len(self.variables) + len(self.classes)


def shuffled_positions(rows: int, columns: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """The rows that a probe should hold, in random order."""
    return rng.choice(rows, min(rows, most, max(50, CELLS // max(columns, 1))), replace=False)


def measure_importance(
    probe: Probe,
    targets: Targets,
    rng: np.random.Generator,
    donors: np.ndarray | None = None,
    candidates: np.ndarray | None = None,
) -> Importance:
    """Permutation importance: the rise in error when a column takes the values of other rows.

    Those are the `donors`, by default the probe's own rows. `candidates` are the columns that may
    matter, where that is known.
    """
    objective, base = probe.objective, probe.predict(probe.rows)
    donors = probe.rows if donors is None else donors
    features = np.flatnonzero([variable.kind != "fixed" for variable in probe.variables])
    candidates = features if candidates is None else np.intersect1d(candidates, features)
    columns = _leading_columns(probe, candidates, donors, base, rng)
    budget = int(np.clip(CELLS // (len(columns) * probe.width), 50, SCORED_ROWS))
    count = min(len(targets), budget)
    # A small sample is shuffled several times, so that the luck of one shuffle does not show.
    repeats = int(np.clip(budget // (2 * count), 1, 10))
    outputs = _predict_shuffled(probe, np.repeat(columns, repeats)[:, None], count, donors, rng)
    before, *losses = (
        weighted_losses(objective, targets.take(slice(count)), x if probe.classes else x[:, 0])
        for x in (base[:count], *outputs)
    )
    after = np.reshape(losses, (-1, repeats, count)).mean(axis=1)
    rises = np.array([objective.error(x.mean()) - objective.error(before.mean()) for x in after])
    # In the units of the error, by the ratio of the two rises.
    gaps = after.mean(axis=1) - before.mean()
    std_errors = (after - before).std(axis=1) / count**0.5 * rises / np.where(gaps, gaps, np.inf)
    order = np.argsort(-rises, kind="stable")
    names = [probe.variables[column].name for column in columns[order]]
    return Importance(
        objective.error_name, names, rises[order], std_errors[order], count, len(features)
    )


def _predict_shuffled(
    probe: Probe,
    groups: Sequence[np.ndarray] | np.ndarray,
    count: int,
    donors: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Outputs (groups, count, outputs), with each group of columns shuffled in turn."""
    givers = [rng.choice(len(donors), count, replace=count > len(donors)) for _ in groups]
    at_once = max(1, min(_ROWS_PER_TASK, CELLS // probe.width) // count)

    def predict(batch: range) -> np.ndarray:
        changed = np.tile(probe.rows[:count].T, len(batch)).T
        for block, at in zip(np.split(changed, len(batch)), batch, strict=True):
            block[:, groups[at]] = donors[np.ix_(givers[at], groups[at])]
        return probe.predict(changed)

    every = range(len(groups))
    outputs = probe.run([partial(predict, every[at : at + at_once]) for at in every[::at_once]])
    return np.concatenate(outputs).reshape(len(groups), count, -1)


def _leading_columns(
    probe: Probe,
    columns: np.ndarray,
    donors: np.ndarray,
    base: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Narrow a wide table down to the columns that move the output most.

    Shuffling every column in turn would cost the square of the width. Each round shuffles
    random groups of columns instead, and keeps the quarter of the groups that matter most.
    """
    while len(columns) > MEASURED_COLUMNS:
        groups = np.array_split(rng.permutation(columns), min(len(columns), _SCREENING_GROUPS))
        count = min(len(base), int(np.clip(CELLS // (len(groups) * probe.width), 8, 100)))
        shuffled = _predict_shuffled(probe, groups, count, donors, rng)
        moves = np.abs(shuffled - base[:count]).sum(axis=(1, 2))
        kept = np.argsort(-moves, kind="stable")[:MEASURED_COLUMNS]
        columns = np.concatenate([groups[index] for index in kept])
    return np.sort(columns)
