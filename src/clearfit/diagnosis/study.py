"""Everything that the checks look at: the model, samples of its rows, and its columns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from clearfit.diagnosis import sampling
from clearfit.diagnosis.records import Errors
from clearfit.diagnosis.scoring import RMSE, Sample, predictions, row_losses
from clearfit.errors import InputError
from clearfit.estimators.validation import class_weights, require_finite

# Labels are cheap to count, and a rare class needs many more rows than the other checks.
_COUNTED_LABELS = 50_000
_RARE_ROWS = 500


@dataclass(frozen=True)
class RarestClass:
    label: Any
    share: float
    commonest_share: float
    recall: float
    rows: str  # on which the recall was measured: "test" or "training"


@dataclass(frozen=True)
class Study:
    """`sources` gives the user's name for each column of X.

    In a table, several columns may share one source, and a product of columns has None.
    """

    model: Any
    metric: str
    n_rows: int
    train: Sample
    test: Sample | None
    sources: Sequence[Any]
    rarest: RarestClass | None
    # Fetches every training row, for the one check that a sample cannot settle.
    all_rows: Callable[[], Sample]
    # A table fit has scored all its rows already, in the target's own units.
    quoted: Errors | None = None
    log_target: bool = False

    @property
    def classifies(self) -> bool:
        return self.metric != RMSE

    @cached_property
    def spread(self) -> tuple[np.ndarray, np.ndarray]:
        return sampling.spread(self.train.X)

    @cached_property
    def varying(self) -> np.ndarray:
        """The positions of the columns that vary and stand for one column of the user's."""
        named = np.array([source is not None for source in self.sources])
        return np.flatnonzero(named & (self.spread[1] > 0))

    @cached_property
    def fingerprints(self) -> np.ndarray:
        return sampling.fingerprints(self.train.X, self.train.targets)

    def most_related(self, targets: np.ndarray, most: int) -> np.ndarray:
        """The `most` varying columns that correlate best with one of the targets, best first."""
        covariance = np.abs(self.train.X.T @ sampling.standardised(targets)).max(axis=1)
        strength = covariance[self.varying] / self.spread[1][self.varying]
        return self.varying[np.argsort(-strength, kind="stable")[:most]]

    def names(self, columns: Iterable[int]) -> list[Any]:
        """The user's names for some columns of X, in order and each once."""
        sources = (self.sources[column] for column in sorted(columns))
        return list(dict.fromkeys(source for source in sources if source is not None))


def listed(names: Sequence[Any], most: int = 6) -> str:
    """Column names as part of a sentence."""
    words = [f"'{name}'" if isinstance(name, str) else f"column {name}" for name in names[:most]]
    if len(names) > most:
        words.append(f"{len(names) - most} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


class _Sampler:
    """Turns rows as the user gave them into a `Sample`."""

    def __init__(self, model: Any, preparation: Any, y: Any, seed: int) -> None:
        self.model, self.preparation, self.seed = model, preparation, seed
        # A target with several labels per row is judged like a regression on the probabilities.
        one_label = len(y.shape) == 1 or y.shape[1] == 1
        self.classes = np.asarray(model.classes_) if hasattr(model, "classes_") else None
        if not one_label:
            self.classes = None
        self.metric = RMSE
        self.class_weight: np.ndarray | None = None
        targets = self.targets(y, self.counted_rows(y))
        self.shares = self.guess = targets.mean(axis=0, dtype=float)
        if self.classes is None:
            return
        if self.shares.sum() < 0.999999:
            raise InputError(
                f"y has labels that the model was not fitted to; its classes are {self.classes}."
            )
        if getattr(model, "class_weight", None) is not None:
            self.class_weight = class_weights(model.class_weight, self.classes, self.shares)
            self.guess = self.shares * self.class_weight / (self.shares @ self.class_weight)

    def counted_rows(self, y: Any) -> np.ndarray:
        return sampling.draw(y.shape[0], _COUNTED_LABELS, self.seed)

    def targets(self, y: Any, rows: np.ndarray) -> np.ndarray:
        values = np.asarray(sampling.take(y, rows)).reshape(len(rows), -1)
        if self.classes is not None:
            position = {label: index for index, label in enumerate(self.classes.tolist())}
            codes = np.array([position.get(label, -1) for label in values[:, 0].tolist()])
            return codes[:, None] == np.arange(len(position))
        try:
            values = values.astype(float)
        except ValueError as error:
            raise InputError(f"The target of a regression must be numbers: {error}.") from error
        require_finite(values, "y")
        return values

    def sample(self, X: Any, y: Any, rows: np.ndarray | None = None) -> Sample:
        if rows is None:
            rows = sampling.draw(X.shape[0], sampling.sample_size(X), self.seed)
        X, targets = sampling.take(X, rows), self.targets(y, rows).astype(float)
        if self.preparation is not None:
            X = self.preparation.transform(X)
        with np.errstate(all="ignore"):
            metric, predicted = predictions(self.model, X)
        if predicted.shape != targets.shape:
            raise InputError(
                f"The model predicts {predicted.shape[1]} targets, but y has {targets.shape[1]}."
            )
        self.metric = RMSE if self.classes is None else metric
        weight = np.ones(len(rows))
        if self.class_weight is not None and (targets @ self.class_weight).any():
            weight = targets @ self.class_weight / np.mean(targets @ self.class_weight)
        loss, baseline = (
            weight * row_losses(self.metric, np.broadcast_to(guess, targets.shape), targets)
            for guess in (predicted, self.guess)
        )
        return Sample(sampling.as_matrix(X), targets, predicted, weight, loss, baseline)

    def rarest(self, sides: dict[str, tuple[Any, Any]]) -> RarestClass | None:
        """The rarest class, with its recall on the first side that has ten rows of it."""
        if self.classes is None:
            return None
        index = int(np.argmin(np.where(self.shares > 0, self.shares, np.inf)))
        for side, (X, y) in sides.items():
            counted = self.counted_rows(y)
            rows = counted[self.targets(y, counted)[:, index]][:_RARE_ROWS]
            if len(rows) >= 10 or side == "training":
                recall = np.mean(self.sample(X, y, rows).predicted.argmax(axis=1) == index)
                label = self.classes.tolist()[index]
                return RarestClass(label, self.shares[index], self.shares.max(), recall, side)
        return None


def prepare_study(
    model: Any,
    train: tuple[Any, Any],
    test: tuple[Any, Any] | None,
    sources: Sequence[Any] | None,
    preparation: Any = None,
    seed: int = 0,
) -> Study:
    """Sample and score the rows. `preparation` transforms them before the model sees them."""
    train = sampling.check_pair(*train, ("X", "y"))
    sides = {"training": train}
    if test is not None:
        sides = {"test": sampling.check_pair(*test, ("X_test", "y_test")), **sides}
    sampler = _Sampler(model, preparation, train[1], seed)
    samples = {side: sampler.sample(*pair) for side, pair in sides.items()}
    width = samples["training"].X.shape[1]
    return Study(
        model,
        sampler.metric,
        train[0].shape[0],
        samples["training"],
        samples.get("test"),
        range(width) if sources is None else sources,
        sampler.rarest(sides),
        lambda: sampler.sample(*train, np.arange(train[0].shape[0])),
    )
