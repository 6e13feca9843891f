"""What the linear classifiers share."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin

from clearfit.errors import InputError
from clearfit.estimators.lazy import LazyScore, blockwise
from clearfit.estimators.linear_base import LinearModel
from clearfit.estimators.validation import check_features, require_fitted
from clearfit.kernels.linear.predict import predict_rows
from clearfit.maths.finite import require_finite


class SparsifiableModel(LinearModel):
    """A linear model that predicts in one compiled pass, and whose `coef_` may be held sparse."""

    def _outputs(self, X: Any, shares: bool = False) -> np.ndarray:
        """Scores (rows, outputs), or with `shares` the logistic class probabilities."""
        require_fitted(self, "coef_")
        X = check_features(self, X, reset=False, finite=False)
        coef = np.array(self._dense_coef(), np.float64, copy=None, order="C", ndmin=2)
        intercept = np.array(self.intercept_, np.float64, ndmin=1)
        if coef.shape != (len(intercept), X.shape[1]):
            raise InputError(
                f"coef_ has shape {coef.shape}, which does not fit {X.shape[1]} columns and "
                f"{len(intercept)} intercepts."
            )
        outputs, finite = predict_rows(X, coef, intercept, shares)
        if not finite:
            require_finite(X, "X")
        return outputs

    def _dense_coef(self) -> np.ndarray:
        coef: Any = self.coef_
        return coef if type(coef) is np.ndarray or not sparse.issparse(coef) else coef.toarray()

    def sparsify(self) -> Self:
        """Hold `coef_` as a sparse matrix, which is smaller when most of it is zero."""
        require_fitted(self, "coef_")
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Hold `coef_` as an array again."""
        require_fitted(self, "coef_")
        self.coef_ = self._dense_coef()
        return self


class LinearClassifier(LazyScore, ClassifierMixin, SparsifiableModel):
    classes_: np.ndarray

    @blockwise
    def decision_function(self, X: Any) -> np.ndarray:
        """Raw scores: (rows, classes), or for two classes (rows,), positive for the second."""
        scores = self._outputs(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @blockwise
    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score."""
        scores = self.decision_function(X)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))
