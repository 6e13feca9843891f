"""`MLPClassifier` and `MLPRegressor`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from clearfit.errors import InputError
from clearfit.estimators.lazy import LazyScore, blockwise, lazy_classification, lazy_regression
from clearfit.estimators.mlp.base import BaseMLP, Given
from clearfit.estimators.mlp.parameters import RULES
from clearfit.estimators.parameters import CLASS_WEIGHT, Rule, one_of
from clearfit.estimators.types import ClassWeight, MatrixLike
from clearfit.estimators.validation import check_labels, check_targets, weigh_classes
from clearfit.network.data import Data, Matrix

if TYPE_CHECKING:
    from clearfit.cluster.design import BlockDesign
    from clearfit.solvers.design import Rows


def is_stochastic(estimator: BaseMLP) -> bool:
    if estimator.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='adam' or 'sgd', not 'lbfgs'.")
    return True


@dataclass(eq=False, repr=False)
class MLPClassifier(LazyScore, ClassifierMixin, BaseMLP):
    """A feed-forward network that minimises mean log loss + α‖W‖²/(2·batch size) + l1·‖W‖₁.

    It takes the parameters of scikit-learn's `MLPClassifier`, standardises its inputs, and adds
    `dropout`, `weight_decay`, `l1`, `init`, `warm_up`, `averaging`, `augment`, `standardize`,
    `dtype`, `class_weight` and `multi_class` ("softmax", or "ovr" for one sigmoid per class).
    A `y` with several columns of 0 and 1 is multilabel.
    """

    hidden_layer_sizes: Sequence[int] | int = (100,)
    activation: str = "relu"
    _: KW_ONLY
    class_weight: ClassWeight = None
    multi_class: str = "softmax"

    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "class_weight": CLASS_WEIGHT,
        "multi_class": one_of("softmax", "ovr"),
    }

    @available_if(is_stochastic)
    def partial_fit(
        self,
        X: MatrixLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch. The first call fixes the scaling, and needs all `classes`."""
        if not self._is_trained():
            if classes is None:
                raise InputError("classes must be passed on the first call to partial_fit.")
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise InputError(f"classes={classes!r} is not the same as before: {self.classes_!r}.")
        return self._partial_fit((X, y, sample_weight), classes)

    @blockwise
    def predict_proba(self, X: MatrixLike) -> NDArray:
        """Each class's probability; for multilabel, each label's own."""
        outputs = self._outputs(X)
        if self.n_outputs_ == 1:
            both = np.empty((len(outputs), 2))
            np.subtract(1.0, outputs[:, 0], out=both[:, 0])
            both[:, 1] = outputs[:, 0]
            return both
        if self._model.architecture.activations[-1] == "sigmoid" and not self._is_multilabel:
            outputs += np.finfo(np.float64).tiny
            outputs /= outputs.sum(axis=1, keepdims=True)
        return outputs

    @blockwise
    def predict_log_proba(self, X: MatrixLike) -> NDArray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @blockwise
    def predict(self, X: MatrixLike) -> NDArray:
        probabilities = self.predict_proba(X)
        if self._is_multilabel:
            return (probabilities > 0.5).astype(np.int64)
        return self.classes_[probabilities.argmax(axis=1)]

    def _read_targets(
        self, X: Matrix, y: Any, weight: NDArray | None, reset: bool, classes: ArrayLike | None
    ) -> Data:
        y = y.toarray() if sparse.issparse(y) else y if y is None else np.asarray(y)
        if reset:
            self.multilabel_ = _has_several_columns(y)
        if self.multilabel_:
            data = Data(X, check_targets(self, y, X.shape[0], several=True), weight)
            self._check_indicators(*_indicator_outline(data), reset)
            return data
        classes, codes = check_labels(self, y, X.shape[0], classes if reset else self.classes_)
        self._set_classes(classes)
        weight = weigh_classes(self.class_weight, classes, codes, weight)
        if weight is not None and not weight.any():
            raise InputError("class_weight gives every row a weight of zero.")
        return Data(X, codes, weight)

    def _read_design(self, given: Given, reset: bool, classes: ArrayLike | None) -> "BlockDesign":
        if reset:
            self.multilabel_ = _has_several_columns(given[1])
        if self.multilabel_:
            design, _ = lazy_regression(self, *given, True, reset)
            binary, widths = zip(*design.map_rows(_indicator_outline), strict=True)
            self._check_indicators(all(binary), widths[0], reset)
            return design
        rows = lazy_classification(self, *given, reset, classes if reset else self.classes_)
        self._set_classes(rows.classes)
        return rows.weighted

    def _set_classes(self, classes: NDArray) -> None:
        if len(classes) < 2:
            raise InputError("classes holds only one class; a classifier needs at least two.")
        self.classes_, self.n_outputs_ = classes, 1 if len(classes) == 2 else len(classes)

    def _check_indicators(self, is_binary: bool, columns: int, reset: bool) -> None:
        if reset:
            self.classes_, self.n_outputs_ = np.arange(columns), columns
        if columns != self.n_outputs_ or not is_binary:
            raise InputError(f"A multilabel y must have {self.n_outputs_} columns of 0 and 1.")
        if self.class_weight is not None:
            raise InputError("class_weight does not apply to a multilabel y; use sample_weight.")

    @property
    def _is_multilabel(self) -> bool:
        # A network that was assigned, not trained, says so as in scikit-learn.
        is_logistic = (
            self.multi_class == "softmax" and vars(self).get("out_activation_") == "logistic"
        )
        return vars(self).get("multilabel_", is_logistic and self.n_outputs_ > 1)

    def _output_layer(self) -> tuple[str, str]:
        exclusive = (
            self.n_outputs_ > 1 and self.multi_class == "softmax" and not self._is_multilabel
        )
        return "softmax" if exclusive else "sigmoid", "log_loss"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@dataclass(eq=False, repr=False)
class MLPRegressor(LazyScore, RegressorMixin, BaseMLP):
    """A feed-forward network that minimises mean ½‖y − ŷ‖² + α‖W‖²/(2·batch size) + l1·‖W‖₁.

    It takes the parameters of scikit-learn's `MLPRegressor`, standardises its inputs and targets,
    and adds `dropout`, `weight_decay`, `l1`, `init`, `warm_up`, `averaging`, `augment`,
    `standardize` and `dtype`. `loss="poisson"` fits counts through an exponential output.
    """

    loss: str = "squared_error"
    hidden_layer_sizes: Sequence[int] | int = (100,)
    activation: str = "relu"

    _rules: ClassVar[dict[str, Rule]] = RULES | {"loss": one_of("squared_error", "poisson")}

    @available_if(is_stochastic)
    def partial_fit(
        self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one epoch. The first call fixes the scaling."""
        return self._partial_fit((X, y, sample_weight))

    @blockwise
    def predict(self, X: MatrixLike) -> NDArray:
        outputs = self._outputs(X)
        outputs /= self.target_scale_
        outputs += self.target_centre_
        return outputs[:, 0] if self.n_outputs_ == 1 else outputs

    def _read_targets(
        self, X: Matrix, y: Any, weight: NDArray | None, reset: bool, classes: ArrayLike | None
    ) -> Data:
        y = check_targets(self, y, X.shape[0], several=True).reshape(X.shape[0], -1)
        self._check_outline(y.min(), y.shape[1], reset)
        return Data(X, y, weight)

    def _read_design(self, given: Given, reset: bool, classes: ArrayLike | None) -> "BlockDesign":
        design, _ = lazy_regression(self, *given, True, reset)
        lowest, widths = zip(*design.map_rows(_target_outline), strict=True)
        self._check_outline(min(lowest), widths[0], reset)
        return design

    def _check_outline(self, lowest: float, columns: int, reset: bool) -> None:
        if reset:
            self.n_outputs_ = columns
        if columns != self.n_outputs_:
            raise InputError(f"y has {columns} columns, but the network has {self.n_outputs_}.")
        if self.loss == "poisson" and lowest < 0:
            raise InputError("loss='poisson' needs a y with no negative values.")

    def _output_layer(self) -> tuple[str, str]:
        return "exp" if self.loss == "poisson" else "identity", self.loss

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _has_several_columns(y: Any) -> bool:
    shape = y.shape if hasattr(y, "shape") else np.shape(y)
    return len(shape) == 2 and shape[1] > 1


def _indicator_outline(rows: "Data | Rows") -> tuple[bool, int]:
    return bool(((rows.y == 0) | (rows.y == 1)).all()), rows.y.size // len(rows.y)


def _target_outline(rows: "Rows") -> tuple[float, int]:
    return rows.y.min(), rows.y.size // len(rows.y)
