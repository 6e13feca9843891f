"""The records of a comparison of models and of a learning or validation curve."""

from dataclasses import asdict, dataclass, field

import numpy as np

from clearfit.diagnosis.display import Displayed, Layout, figure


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
    def best(self) -> float | None:
        """The value with the lowest mean validation error; None if every fit diverged."""
        means = self.validation.mean(axis=1)
        return None if np.isnan(means).all() else self.values[np.nanargmin(means)].item()

    @property
    def conclusion(self) -> str:
        """What the curve says, in a sentence."""
        if self.best is None:
            return "Every fit diverged."
        means = self.validation.mean(axis=1)
        if self.parameter != "rows" or len(means) < 2 or np.isnan(means[-2:]).any():
            lowest = figure(np.nanmin(means))
            return f"Validation {self.metric} is lowest, {lowest}, at {self.label} {self.best:,g}."
        gains = self.validation[-2] - self.validation[-1]
        # Beyond the noise of the folds, and enough to notice.
        falls = gains.mean() > max(
            2 * gains.std() / max(len(gains) - 1, 1) ** 0.5, 0.01 * means[-1]
        )
        return (
            f"More rows would {'probably help' if falls else 'probably help little'}: from "
            f"{self.values[-2]:,} to {self.values[-1]:,} rows, validation {self.metric} went from "
            f"{figure(means[-2])} to {figure(means[-1])}."
        )

    def to_dict(self) -> dict[str, object]:
        """The same as lists for JSON, with None for a fit that diverged."""
        errors = {
            side: [[None if np.isnan(x) else x for x in row] for row in values.tolist()]
            for side, values in (("train", self.train), ("validation", self.validation))
        }
        return {**asdict(self), **errors, "values": self.values.tolist(), "best": self.best}

    def layout(self) -> Layout:
        rows = []
        for value, train, validation in zip(self.values, self.train, self.validation, strict=True):
            errors = [figure(x) for x in (train.mean(), validation.mean(), validation.std(ddof=1))]
            if np.isnan(validation).any():
                errors = ["diverged", "", ""]
            setting = f"{value:,}" if isinstance(value, np.integer) else f"{value:,g}"
            rows.append([setting, *errors, "best" if value == self.best else ""])
        return Layout(
            f"{self.model}: {self.metric} by {self.label} (baseline {figure(self.baseline)})",
            [self.label, "training", "validation", "spread", ""],
            rows,
            [self.conclusion],
            figures=(0, 1, 2, 3),
        )


@dataclass(frozen=True)
class ModelScore:
    """One model's error over the folds. Lower is better."""

    name: str
    mean: float
    spread: float  # standard deviation over the folds
    folds: list[float]
    seconds: float  # median time of one fit, with the encoding of the columns and any tuning
    parameters: int  # for trees, thresholds and leaf values
    within_noise: bool  # of the best model; true for the best itself
    reference: bool = False  # one of scikit-learn's trees, shown for scale
    accuracy: float | None = None
    tied_with: list[str] = field(default_factory=list)  # every model within noise of this one
    command: str = ""  # the one that fits it; a model that `fit` does not offer has none


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    """Models scored on the same folds, best first. ``comparison["ridge"]`` is one of them."""

    task: str
    target: str
    metric: str  # "RMSE", "deviance" or "log loss"
    models: list[ModelScore]
    notes: list[str]
    rows: int = 0
    split: str = ""
    skipped: dict[str, str] = field(default_factory=dict)  # model -> reason
    curves: dict[str, Curve] = field(default_factory=dict)

    def __getitem__(self, name: str) -> ModelScore:
        return {model.name: model for model in self.models}[name]

    def to_dict(self) -> dict[str, object]:
        return asdict(self) | {"curves": {name: c.to_dict() for name, c in self.curves.items()}}

    def layout(self) -> Layout:
        rows = [self._row(model) for model in self.models]
        header = ["model", self.metric, "spread", "accuracy", "seconds", "parameters", "vs best"]
        if self.task == "regression":
            header, *rows = ([*row[:3], *row[4:]] for row in (header, *rows))
        headline = (
            f"'{self.target}', {self.rows:,} rows: mean {self.metric} over "
            f"{len(self.models[0].folds)} {self.split} folds"
        )
        notes = [*self.notes, *(f"Skipped {name}: {why}" for name, why in self.skipped.items())]
        ties = [model.within_noise for model in self.models]
        if ties != sorted(ties, reverse=True):
            notes.append(
                "Each model is compared with the best on the same rows. One that is a little "
                "behind in every fold is worse; one with a higher mean that varies may not be."
            )
        figures = tuple(range(1, len(header) - 1))
        return Layout(headline, header, rows, notes, figures, list(self.curves.values()))

    def _row(self, model: ModelScore) -> list[str]:
        standing = "within noise" if model.within_noise else "worse"
        return [
            model.name + " *" * model.reference,
            figure(model.mean),
            figure(model.spread),
            "" if model.accuracy is None else f"{model.accuracy:.1%}",
            f"{model.seconds:.3f}",
            f"{model.parameters:,}",
            "best" if model is self.models[0] else standing,
        ]
