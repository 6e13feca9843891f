"""The records of a comparison of models and of a learning or validation curve."""

from dataclasses import dataclass

import numpy as np

from clearfit.diagnosis.display import Displayed, Layout, figure


@dataclass(frozen=True)
class ModelScore:
    """One model's error over the folds. Lower is better."""

    name: str
    mean: float
    spread: float  # standard deviation over the folds
    folds: list[float]
    seconds: float  # mean time of one fit
    parameters: int  # for trees, thresholds and leaf values
    within_noise: bool  # of the best model; true for the best itself
    reference: bool = False  # one of scikit-learn's trees, shown for scale
    accuracy: float | None = None


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    """Models scored on the same folds, best first."""

    task: str
    target: str
    metric: str  # "RMSE", "log loss" or "error rate"
    models: list[ModelScore]
    notes: list[str]

    def layout(self) -> Layout:
        rows = [[m.name, figure(m.mean), figure(m.spread)] for m in self.models]
        return Layout(self.metric, ["model", "mean", "spread"], rows, self.notes, (1, 2))


@dataclass(frozen=True, repr=False)
class Curve(Displayed):
    """Training and validation error as one setting changes. Lower is better.

    A learning curve is the curve whose ``parameter`` is "rows". The others are "penalty",
    "degree", "learning_rate", "batch_size" and "epochs". A fit that diverged scores NaN.
    """

    parameter: str
    label: str  # for the horizontal axis
    model: str
    metric: str
    values: np.ndarray
    train: np.ndarray  # (values, folds)
    validation: np.ndarray  # (values, folds)
    baseline: float
    log_scale: bool

    @property
    def best(self) -> float:
        """The value with the lowest mean validation error."""
        return self.values[np.nanargmin(self.validation.mean(axis=1))].item()

    def layout(self) -> Layout:
        rows = [
            [f"{value:g}", figure(train.mean()), figure(validation.mean())]
            for value, train, validation in zip(
                self.values, self.train, self.validation, strict=True
            )
        ]
        return Layout(self.metric, [self.label, "training", "validation"], rows, [], (0, 1, 2))
