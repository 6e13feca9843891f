"""What a report draws. These are summaries, saved with a model: none of them holds a row."""

from dataclasses import dataclass, field

import numpy as np


def _nothing() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True)
class Importance:
    """The rise in error when one column is shuffled, largest first."""

    metric: str  # "RMSE", "deviance", "log loss" or "error rate"
    names: list[str]
    rises: np.ndarray
    std_errors: np.ndarray
    rows: int
    columns: int  # all that the model reads; of very many, only the leading ones are measured


@dataclass(frozen=True)
class Effect:
    """The mean output when every row is given the same value in one column."""

    column: str
    kind: str  # "number", "date" or "text"
    values: np.ndarray  # the values tried; for text, positions in ``levels``
    levels: list[str]
    outputs: np.ndarray  # (values, len(classes) or 1)
    classes: list[str]  # those whose share is shown; empty for a regression
    std_errors: np.ndarray | None = None  # of the outputs, due to sampling
    rows: int = 0  # those on which each value was tried
    level_count: int = 0  # all that the column has; of many, only some are shown


@dataclass(frozen=True)
class Residuals:
    """Actual against predicted values, counted in cells, and the spread of their differences."""

    predicted: np.ndarray  # centres of the cells that hold a row
    actual: np.ndarray
    counts: np.ndarray
    edges: np.ndarray  # of the histogram of actual minus predicted
    shares: np.ndarray
    centres: np.ndarray  # mean prediction in groups of rows of equal size
    quantiles: np.ndarray  # (groups, 3): the 10th, 50th and 90th percentile of the residual
    typical: float  # half of the rows are missed by less than this
    large: float  # nine in ten are


@dataclass(frozen=True)
class Confusion:
    classes: list[str]
    counts: np.ndarray  # (actual, predicted)


@dataclass(frozen=True)
class Calibration:
    """Stated probability against observed frequency, in groups of rows."""

    positive: str | None  # the class spoken of; None for each row's predicted class
    stated: np.ndarray
    observed: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True)
class Coefficients:
    """A linear model's weights for one unit of each feature, the most influential first."""

    model: str
    unit: str  # what a coefficient adds to
    names: list[str]
    classes: list[str]  # one for each column of ``values``; empty if there is only one
    values: np.ndarray  # (features, outputs)
    steps: np.ndarray | None  # a typical change in each feature, where it is known
    intercepts: np.ndarray
    features: int  # all that the model has; of very many, only the leading ones are kept
    zeros: int
    partial: bool = False  # networks add to these terms


@dataclass(frozen=True)
class Words:
    """The words of a text column with the most sway over the linear part of a model."""

    column: str
    unit: str  # what an effect adds to
    words: list[str]
    effects: np.ndarray  # the mean contribution of each, in the rows that hold it
    shares: np.ndarray  # of the rows that hold it
    classes: list[str]  # of three or more, the one that each word speaks for


@dataclass(frozen=True)
class Thresholds:
    """What follows from flagging the rows whose chance of the class reaches each threshold."""

    positive: str
    thresholds: np.ndarray
    precision: np.ndarray  # NaN where no row is flagged
    recall: np.ndarray
    flagged: np.ndarray


@dataclass(frozen=True)
class PenaltyPath:
    """Validation error and coefficients as the penalty changes."""

    model: str
    parameter: str  # "α" or "C"
    chosen: float
    penalties: np.ndarray
    errors: np.ndarray = field(default_factory=_nothing)
    std_errors: np.ndarray = field(default_factory=_nothing)
    metric: str = ""
    names: list[str] = field(default_factory=list)
    coefficients: np.ndarray = field(default_factory=_nothing)  # (penalties, len(names))


@dataclass(frozen=True)
class Losses:
    """The loss after each epoch or iteration."""

    step: str  # "epoch" or "iteration"
    steps: np.ndarray
    training: np.ndarray
    validation: np.ndarray | None


@dataclass
class Evidence:
    """Everything that the plots of one model need. What does not apply is None."""

    target: str
    importance: Importance | None = None
    effects: list[Effect] = field(default_factory=list)
    residuals: Residuals | None = None
    confusion: Confusion | None = None
    calibration: Calibration | None = None
    coefficients: Coefficients | None = None
    path: PenaltyPath | None = None
    losses: Losses | None = None
    thresholds: Thresholds | None = None
    words: list[Words] = field(default_factory=list)
