"""The table model as a scikit-learn estimator."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from clearfit.estimators.validation import check_labels, check_sample_weight, check_targets
from clearfit.workflow.fit import fit_all_rows
from clearfit.workflow.options import Names

if TYPE_CHECKING:
    import pandas as pd

    Frame: TypeAlias = pl.DataFrame | pd.DataFrame

# A class is learned under this prefix and its position, so that no two labels are read as one,
# and none as a code for a gap.
_CLASS = "class_"


class _TableEstimator(BaseEstimator):
    """The parameters are the options of `clearfit.fit`. The fitted `TableModel` is `model_`."""

    def __init__(
        self,
        model: str = "auto",
        *,
        loss: str = "auto",
        seed: int = 0,
        drop: Names = None,
        keep: Names = None,
        categorical: Names = None,
        numeric: Names = None,
        text: Names = None,
        missing: list[str | float] | str | float | None = None,
        degree: int = 1,
        log_target: bool = False,
        exposure: str | None = None,
        time: str | None = None,
        group: str | None = None,
    ) -> None:
        self.model = model
        self.loss = loss
        self.seed = seed
        self.drop = drop
        self.keep = keep
        self.categorical = categorical
        self.numeric = numeric
        self.text = text
        self.missing = missing
        self.degree = degree
        self.log_target = log_target
        self.exposure = exposure
        self.time = time
        self.group = group

    def _fit(
        self, table: "Frame", y: np.ndarray, sample_weight: ArrayLike | None, task: str
    ) -> Self:
        target, weight = (_unused(name, table.columns) for name in ("target", "sample_weight"))
        weights = check_sample_weight(sample_weight, len(y))
        added = {target: y} | ({} if weights is None else {weight: weights})
        if isinstance(table, pl.DataFrame):
            table = table.with_columns(pl.Series(name, cells) for name, cells in added.items())
        else:
            table = table.assign(**added)
        options: dict[str, Any] = {"task": task, "weight": None if weights is None else weight}
        self.model_ = fit_all_rows(table, target, **self.get_params(), **options)
        return self

    def _table(self, X: "Frame | ArrayLike", reset: bool = False) -> "Frame":
        """A frame is read by its columns' names. An array's columns are x0, x1, …"""
        if not reset:
            check_is_fitted(self)
        if hasattr(X, "columns"):
            return validate_data(self, X, skip_check_array=True) if reset else X
        array = check_array(X, dtype=None, ensure_all_finite="allow-nan")
        validate_data(self, array, reset=reset, skip_check_array=True)
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(array.shape[1])])
        return pl.DataFrame(
            pl.Series(name, cells.tolist() if array.dtype == object else cells, strict=False)
            for name, cells in zip(names, array.T, strict=True)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


class TableRegressor(RegressorMixin, _TableEstimator):
    """`clearfit.fit` for a number, on a raw frame with text, dates and gaps. No row is held out."""

    def fit(
        self, X: "Frame | ArrayLike", y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        table = self._table(X, reset=True)
        return self._fit(table, check_targets(self, y, len(table)), sample_weight, "regression")

    def predict(self, X: "Frame | ArrayLike") -> np.ndarray:
        table = self._table(X)
        return self.model_.predict(table)


class TableClassifier(ClassifierMixin, _TableEstimator):
    """`clearfit.fit` for classes, on a raw frame with text, dates and gaps. No row is held out."""

    def fit(
        self, X: "Frame | ArrayLike", y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        table = self._table(X, reset=True)
        self.classes_, codes = check_labels(self, y, len(table))
        names = np.array([f"{_CLASS}{code}" for code in range(len(self.classes_))])
        return self._fit(table, names[codes], sample_weight, "classification")

    def predict_proba(self, X: "Frame | ArrayLike") -> np.ndarray:
        """A class whose rows had no weight has probability 0."""
        table = self._table(X)
        learned = self.model_.predict_proba(table)
        probabilities = np.zeros((len(learned), len(self.classes_)))
        codes = [int(name.removeprefix(_CLASS)) for name in np.asarray(self.model_.classes_)]
        probabilities[:, codes] = learned
        return probabilities

    def predict(self, X: "Frame | ArrayLike") -> np.ndarray:
        chosen = self.predict_proba(X).argmax(axis=1)
        return self.classes_[chosen]


def _unused(name: str, columns: Iterable[object]) -> str:
    taken = {str(column).strip().casefold() for column in columns}
    while name in taken:
        name += "_y"
    return name
