"""What the checks look at: samples of the rows, the user's columns, the model's traits."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from clearfit.diagnosis import matrices
from clearfit.diagnosis.matrices import Matrix
from clearfit.diagnosis.records import Errors, LayerHealth, Name
from clearfit.evaluation.objectives import Objective
from clearfit.evaluation.rows import sample_positions
from clearfit.evaluation.targets import Targets

# Differences of a tenth of the loss show on this many rows. Wide tables get fewer.
_SAMPLE_ROWS, _FEWEST_ROWS, _SAMPLE_CELLS = 4000, 1000, 4_000_000
# Enough rows of the rarest class to know its recall to within 0.04.
_RARE_ROWS = 200
# Far beyond any real error, yet its square is finite.
_LARGEST_LOSS = 1e150


def sample_size(cells_per_row: float) -> int:
    return int(np.clip(_SAMPLE_CELLS // max(cells_per_row, 1), _FEWEST_ROWS, _SAMPLE_ROWS))


def draw(
    objective: Objective, targets: Targets, most: int, seed: int = 0
) -> tuple[np.ndarray, Targets]:
    """The positions of about `most` rows, and their targets.

    A very rare class gets more than its share of the rows, and weights that make up for that.
    """
    positions = sample_positions(len(targets), most, seed)
    if not objective.classifies or len(positions) == len(targets):
        return positions, targets.take(positions)
    labels, counts = np.unique(targets.y, return_counts=True)
    is_rare = targets.y == labels[counts.argmin()]
    if is_rare[positions].sum() >= _RARE_ROWS:
        return positions, targets.take(positions)
    rare = np.flatnonzero(is_rare)[sample_positions(counts.min(), _RARE_ROWS, seed)]
    others = positions[~is_rare[positions]]
    positions = np.union1d(others, rare)
    drawn = targets.take(positions)
    stands_for = np.where(is_rare[positions], counts.min() / len(rare), len(targets) / most)
    return positions, replace(
        drawn, weights=drawn.relative_weights * stands_for / stands_for.mean()
    )


def weighted_losses(objective: Objective, targets: Targets, outputs: np.ndarray) -> np.ndarray:
    """Each row's loss times its weight, so that a plain mean is the weighted one."""
    with np.errstate(all="ignore"):
        losses = np.fmin(objective.row_losses(targets.y, outputs), _LARGEST_LOSS)
    return targets.relative_weights * losses


def as_columns(objective: Objective, y: np.ndarray) -> np.ndarray:
    """Targets as (rows, targets), and classes one-hot."""
    if objective.classifies:
        return np.equal.outer(y, np.arange(objective.class_count)).astype(np.float64)
    return y.reshape(len(y), -1)


@dataclass(frozen=True)
class Sample:
    """Some rows as the model gets them, with the weighted losses of the model and the baseline."""

    X: Matrix
    targets: Targets
    outputs: np.ndarray
    loss: np.ndarray
    baseline: np.ndarray

    @classmethod
    def of(
        cls,
        objective: Objective,
        X: Matrix,
        targets: Targets,
        outputs: np.ndarray,
        guess: np.ndarray,
    ) -> "Sample":
        """`guess` is the objective's baseline on the training rows."""
        sides = outputs, objective.guesses(guess, targets)
        return cls(X, targets, outputs, *(weighted_losses(objective, targets, x) for x in sides))

    def __len__(self) -> int:
        return len(self.targets)


class Columns(NamedTuple):
    """The user's own columns: numbers, or a category's codes, with NaN for a gap."""

    names: Sequence[Name]
    values: np.ndarray
    is_category: np.ndarray

    @classmethod
    def of_numbers(cls, names: Sequence[Name], values: np.ndarray) -> "Columns":
        return cls(names, values, np.zeros(len(names), bool))

    @property
    def many_levels(self) -> np.ndarray:
        """Which columns cannot stand for a number. Two levels are as good as 0 and 1."""
        return self.is_category & (self.values > 1).any(axis=0)

    def named(self, positions: Iterable[int]) -> list[Name]:
        return [self.names[position] for position in sorted(positions)]


class Penalty(NamedTuple):
    """`strength` is alpha, or 1/C, as the `parameter` says."""

    parameter: str = "alpha"
    strength: float = 0.0
    l1_share: float = 0.0
    on_sum: bool = False  # it is weighed against the sum of the rows' losses, not their mean
    factor: np.ndarray | float = 1.0


class Stopping(NamedTuple):
    """How training ended."""

    ran_out: bool = False  # at its limit, without meeting a stopping rule
    steps: int = 0
    unit: str = "iteration"
    losses: np.ndarray = np.empty(0)
    optimality: float | None = None


@dataclass(frozen=True)
class Traits:
    """What the checks need to know of a model. The defaults are those of a plain network."""

    coef: np.ndarray | None = None  # (outputs, features), for a linear model
    penalty: Penalty = field(default_factory=Penalty)
    stopping: Stopping = field(default_factory=Stopping)
    tuned: bool = False  # validation chose the penalty, or when to stop
    stochastic: bool = False  # a linear model that takes one step for each row
    raw_steps: bool = False  # it takes gradient steps of one size in all columns
    scale_free: bool = True  # it standardises the columns itself
    solver: str = ""  # a first-order one that does not correct for the scales
    rank: float = np.inf  # that of the columns, as a solver that can lose some found it
    may_separate: bool = False  # a logistic regression whose weights a separation would inflate
    class_weighted: bool = False
    interpreted: bool = False  # its weights or importances are read
    designed: bool = False  # clearfit chose its layers and their training

    @property
    def linear(self) -> bool:
        return self.coef is not None


@dataclass(frozen=True)
class Study:
    """`train` samples the `row_count` training rows, and `columns` has the same rows."""

    objective: Objective
    traits: Traits
    row_count: int
    train: Sample
    test: Sample | None
    columns: Columns
    # The user's name for a column of `train.X`.
    feature_name: Callable[[int], Name] = int
    classes: Sequence[object] = ()
    # "file" if the user gave the test rows; else "stratified", "chronological", "grouped", …
    split: str = "file"
    # Columns that the user has declared to be no leak.
    kept: Collection[Name] = ()
    layers: list[LayerHealth] = field(default_factory=list)
    # The mean square of the target, in the units in which the network learns it.
    target_power: float = 1.0
    # Errors that were measured on all the rows, to be quoted in place of the samples'.
    quoted: Errors | None = None
    # Fetches every training row and its class, for the one check that a sample cannot settle.
    all_rows: Callable[[], tuple[Matrix, np.ndarray]] | None = None

    @cached_property
    def spread(self) -> tuple[np.ndarray, np.ndarray]:
        return matrices.spread(self.train.X)

    @cached_property
    def varying(self) -> np.ndarray:
        return np.flatnonzero(self.spread[1] > 0)

    @cached_property
    def target_columns(self) -> np.ndarray:
        return as_columns(self.objective, self.train.targets.y)

    @cached_property
    def class_shares(self) -> np.ndarray:
        return self.objective.baseline(self.objective.totals(self.train.targets))

    @property
    def rarest_class(self) -> int:
        return int(np.where(self.class_shares > 0, self.class_shares, np.inf).argmin())

    def fingerprints(self, rows: Sample) -> np.ndarray:
        return matrices.fingerprints(rows.X, rows.targets.y.reshape(len(rows), -1))

    def names(self, features: Iterable[int]) -> list[Name]:
        """The user's names for some columns of X, in order and each once."""
        return list(dict.fromkeys(self.feature_name(int(at)) for at in sorted(features)))
