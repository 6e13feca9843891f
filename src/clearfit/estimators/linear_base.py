"""What all linear estimators share."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from clearfit.estimators.lazy import LazyScore, blockwise
from clearfit.estimators.parameters import Rule
from clearfit.estimators.validation import check_features, require_fitted


class LinearModel(BaseEstimator):
    """A model whose raw scores are ``X @ coef_.T + intercept_``.

    A subclass lists its parameters' rules in `_rules`, and its `fit` starts with
    ``check_parameters(self, self._rules)``.
    """

    _rules: ClassVar[dict[str, Rule]]
    coef_: np.ndarray
    intercept_: Any
    n_features_in_: int

    def _scores(self, X: Any) -> np.ndarray:
        require_fitted(self, "coef_")
        X = check_features(self, X, reset=False, formats=("csr", "csc"))
        return X @ self.coef_.T + self.intercept_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearRegressor(LazyScore, RegressorMixin, LinearModel):
    @blockwise
    def predict(self, X: Any) -> np.ndarray:
        """The predicted target of each row: shape (rows,), or (rows, targets)."""
        return self._scores(X)
