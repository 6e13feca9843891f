"""The table model as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from clearfit.estimators.validation import check_labels, check_sample_weight, check_targets
from clearfit.workflow.fit import fit_all_rows
from clearfit.workflow.options import Names, Source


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
        self, table: Source, y: np.ndarray, sample_weight: ArrayLike | None, task: str
    ) -> Self:
        target, weight = (_unused(name, table.columns) for name in ("target", "sample_weight"))
        weights = check_sample_weight(sample_weight, len(y))
        added = {target: y} | ({} if weights is None else {weight: weights})
        is_polars = isinstance(table, pl.DataFrame)
        table = table.with_columns(**added) if is_polars else table.assign(**added)
        options: dict[str, Any] = {"task": task, "weight": None if weights is None else weight}
        self.model_ = fit_all_rows(table, target, **self.get_params(), **options)
        return self

    def _table(self, X: Source, reset: bool = False) -> Source:
        """A frame is read by its columns' names. An array's columns are x0, x1, …"""
        if not reset:
            check_is_fitted(self)
        if not hasattr(X, "columns"):
            X = check_array(X, dtype=None, ensure_all_finite="allow-nan")
        if reset or not hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
        if hasattr(X, "columns"):
            return X
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(X.shape[1])])
        return pl.DataFrame(
            pl.Series(name, cells.tolist() if X.dtype == object else cells, strict=False)
            for name, cells in zip(names, X.T, strict=True)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


class TableRegressor(RegressorMixin, _TableEstimator):
    """`clearfit.fit` for a number, on a raw frame with text, dates and gaps. No row is held out."""

    def fit(self, X: Source, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        table = self._table(X, reset=True)
        return self._fit(table, check_targets(self, y, len(table)), sample_weight, "regression")

    def predict(self, X: Source) -> np.ndarray:
        table = self._table(X)
        return self.model_.predict(table)


class TableClassifier(ClassifierMixin, _TableEstimator):
    """`clearfit.fit` for classes, on a raw frame with text, dates and gaps. No row is held out."""

    def fit(self, X: Source, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        table = self._table(X, reset=True)
        # The model learns the labels' positions, so that no two labels are read as one.
        self.classes_, codes = check_labels(self, y, len(table))
        return self._fit(table, codes, sample_weight, "classification")

    def predict_proba(self, X: Source) -> np.ndarray:
        """A class whose rows had no weight has probability 0."""
        table = self._table(X)
        learned = self.model_.predict_proba(table)
        probabilities = np.zeros((len(learned), len(self.classes_)))
        probabilities[:, np.asarray(self.model_.classes_, np.intp)] = learned
        return probabilities

    def predict(self, X: Source) -> np.ndarray:
        chosen = self.predict_proba(X).argmax(axis=1)
        return self.classes_[chosen]


def _unused(name: str, columns: list[object]) -> str:
    taken = {str(column).strip().casefold() for column in columns}
    while name in taken:
        name += "_y"
    return name
