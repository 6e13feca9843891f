"""How estimators take Dask collections. Dask itself is imported only once one is met."""

import copy
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import validate_data

from clearfit.cluster.connection import is_lazy
from clearfit.errors import InputError
from clearfit.estimators.types import MatrixLike
from clearfit.estimators.validation import check_labels, class_weights, in_memory, require_fitted
from clearfit.solvers.design import Design

if TYPE_CHECKING:
    from clearfit.cluster.design import BlockDesign
    from clearfit.cluster.targets import Tally

Method = TypeVar("Method", bound=Callable[..., Any])


def is_spread_out(X: object) -> bool:
    """Whether X is a Dask collection, or a design in blocks that already holds y."""
    return type(X) is not np.ndarray and (is_lazy(X) or isinstance(X, Design))


def _design(
    estimator: BaseEstimator, X: Any, reset: bool, y: ArrayLike | None, *rest: ArrayLike | None
) -> "BlockDesign":
    design, header = X, None
    if is_lazy(X):
        from clearfit.cluster.blocks import stand_in
        from clearfit.cluster.inputs import design_of

        if y is None:
            raise InputError(f"{type(estimator).__name__} requires y to be passed, but y is None.")
        design = design_of(X, y, *rest)
        header = stand_in(X) if hasattr(X, "columns") else None
    header = np.empty((0, design.n_columns)) if header is None else header
    validate_data(estimator, header, reset=reset, skip_check_array=True)
    return design


def lazy_regression(
    estimator: BaseEstimator,
    X: MatrixLike,
    y: ArrayLike | None,
    weight: ArrayLike | None,
    several: bool,
    reset: bool,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> tuple["BlockDesign", bool]:
    """The design, and whether y is a matrix."""
    from clearfit.cluster.targets import with_numeric_targets

    is_matrix = several and y is not None and (getattr(y, "ndim", None) or np.ndim(y)) == 2
    design = _design(estimator, X, reset, y, weight, offset, groups)
    return design.then(with_numeric_targets, not is_matrix), is_matrix


class Classified(NamedTuple):
    """Designs whose y holds class positions: `weighted` includes the class weights."""

    weighted: "BlockDesign"
    plain: "BlockDesign"
    classes: np.ndarray
    tallies: list["Tally"]


def lazy_classification(
    estimator: BaseEstimator,
    X: MatrixLike,
    y: ArrayLike | None,
    weight: ArrayLike | None,
    reset: bool,
    classes: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> Classified:
    from clearfit.cluster.targets import tally, with_class_weights, with_codes

    design = _design(estimator, X, reset, y, weight, offset, groups)
    tallies = design.map_rows(tally)
    labels = np.concatenate([block.labels for block in tallies])
    classes, codes = check_labels(estimator, labels, len(labels), classes)
    weighted = plain = design.then(with_codes, classes).kept_if_room()
    if estimator.class_weight is not None:
        totals = np.bincount(
            codes, np.concatenate([block.weights for block in tallies]), len(classes)
        )
        weighted = plain.then(
            with_class_weights, class_weights(estimator.class_weight, classes, totals)
        )
    return Classified(weighted, plain, classes, tallies)


class LazyScore:
    """Goes before scikit-learn's mixins, whose `score` would compute X and y one by one."""

    def score(self, X: MatrixLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R² for a regressor, and the accuracy for a classifier."""
        from sklearn.metrics import accuracy_score, r2_score

        predictions, y, sample_weight = outputs_beside(self.predict, X, y, sample_weight)  # type: ignore[attr-defined]
        metric = accuracy_score if is_classifier(self) else r2_score
        return metric(y, predictions, sample_weight=sample_weight)


def outputs_beside(
    method: Callable[[MatrixLike], np.ndarray],
    X: MatrixLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
) -> list[Any]:
    """``method(X)``, y and the weights, in this process and in step with each other."""
    if not is_lazy(X):
        X, y, sample_weight = in_memory("score", X=X, y=y, sample_weight=sample_weight)
        return [method(X), y, sample_weight]
    from clearfit.cluster import alignment

    return alignment.outputs_beside(method, X=X, y=y, sample_weight=sample_weight)


def blockwise(method: Method) -> Method:
    """Makes a method of X return a lazy array for a Dask array, and a lazy frame for a frame."""

    @functools.wraps(method)
    def lazily(self: BaseEstimator, X: MatrixLike, *args: object, **options: object) -> object:
        if type(X) is np.ndarray or not is_lazy(X):
            return method(self, X, *args, **options)
        from clearfit.cluster.outputs import map_rows_lazily

        require_fitted(self, "n_features_in_")
        # A copy, so that a later fit cannot change what is computed.
        bound = getattr(copy.deepcopy(self), method.__name__)
        return map_rows_lazily(X, bound, args, options)

    return cast(Method, lazily)
