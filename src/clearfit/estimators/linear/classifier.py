"""What the linear classifiers share."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin

from clearfit.estimators.lazy import LazyScore, blockwise
from clearfit.estimators.linear.base import LinearModel
from clearfit.estimators.types import MatrixLike
from clearfit.estimators.validation import require_fitted


class SparsifiableModel(LinearModel):
    """A linear model whose `coef_` may be held sparse."""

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
    def decision_function(self, X: MatrixLike) -> np.ndarray:
        """Raw scores: (rows, classes), or for two classes (rows,), positive for the second."""
        scores = self._outputs(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @blockwise
    def predict(self, X: MatrixLike) -> np.ndarray:
        """The class with the highest score."""
        scores = self.decision_function(X)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))
