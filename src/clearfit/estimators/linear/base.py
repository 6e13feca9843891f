"""What all linear estimators share."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from clearfit.errors import InputError
from clearfit.estimators.lazy import LazyScore, blockwise
from clearfit.estimators.parameters import Rule
from clearfit.estimators.types import MatrixLike
from clearfit.estimators.validation import check_features, require_fitted
from clearfit.kernels.linear.predict import predict_few_sparse, predict_rows
from clearfit.maths.finite import require_finite

# A plain loop or SciPy's product starts sooner, and is as quick until a second thread pays.
_FEW_ENTRIES = 200_000


class LinearModel(BaseEstimator):
    """A model whose raw scores are ``X @ coef_.T + intercept_``.

    A subclass lists its parameters' rules in `_rules`, and its `fit` starts with
    ``check_parameters(self, self._rules)``.
    """

    _rules: ClassVar[dict[str, Rule]]
    coef_: np.ndarray
    intercept_: Any
    n_features_in_: int

    def _outputs(self, X: MatrixLike, shares: bool = False) -> np.ndarray:
        """Scores (rows, outputs), or with `shares` the logistic class probabilities."""
        require_fitted(self, "coef_")
        formats = ("csr",) if shares else ("csr", "csc")
        X = check_features(self, X, reset=False, formats=formats, finite=False)
        coef = np.array(self._dense_coef(), np.float64, copy=None, order="C", ndmin=2)
        intercept = np.array(self.intercept_, np.float64, ndmin=1)
        if len(intercept) == 1 < len(coef):
            intercept = intercept.repeat(len(coef))
        if coef.shape != (len(intercept), X.shape[1]):
            raise InputError(
                f"coef_ has shape {coef.shape}, which does not fit {X.shape[1]} columns and "
                f"{len(intercept)} intercepts."
            )
        if type(X) is np.ndarray or shares or (X.format == "csr" and X.nnz > _FEW_ENTRIES):
            outputs, finite = predict_rows(X, coef, intercept, shares)
        elif X.format == "csr" and len(coef) == 1:
            outputs = np.empty((X.shape[0], 1))
            finite = predict_few_sparse(X.data, X.indices, X.indptr, coef, intercept, outputs)
        else:
            outputs = X @ coef.T + intercept
            finite = np.isfinite(outputs).all()
        if not finite:
            require_finite(X, "X")
        return outputs

    def _dense_coef(self) -> np.ndarray:
        coef: Any = self.coef_
        return coef if type(coef) is np.ndarray or not sparse.issparse(coef) else coef.toarray()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearRegressor(LazyScore, RegressorMixin, LinearModel):
    @blockwise
    def predict(self, X: MatrixLike) -> np.ndarray:
        """The predicted target of each row: shape (rows,), or (rows, targets)."""
        outputs = self._outputs(X)
        return outputs[:, 0] if np.ndim(self.coef_) == 1 else outputs
