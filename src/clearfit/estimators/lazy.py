"""How estimators take Dask collections. Dask itself is imported only once one is met."""

import copy
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

import numpy as np
from sklearn.utils.validation import validate_data

from clearfit.cluster.connection import is_lazy
from clearfit.errors import InputError
from clearfit.estimators.validation import check_labels, class_weights, require_fitted
from clearfit.solvers.design import Design

if TYPE_CHECKING:
    from clearfit.cluster.design import BlockDesign
    from clearfit.cluster.targets import Tally

Method = TypeVar("Method", bound=Callable[..., Any])


def is_spread_out(X: Any) -> bool:
    """Whether X is a Dask collection, or a design in blocks that already holds y."""
    return type(X) is not np.ndarray and (is_lazy(X) or isinstance(X, Design))


def _design(estimator: Any, X: Any, y: Any, weight: Any, reset: bool) -> "BlockDesign":
    from clearfit.cluster.inputs import design_of

    if is_lazy(X) and y is None:
        raise InputError(f"{type(estimator).__name__} requires y to be passed, but y is None.")
    design = design_of(X, y, weight) if is_lazy(X) else X
    header = X._meta if hasattr(X, "columns") else np.empty((0, design.n_columns))
    validate_data(estimator, header, reset=reset, skip_check_array=True)
    return design


def lazy_regression(
    estimator: Any, X: Any, y: Any, weight: Any, several: bool, reset: bool
) -> tuple["BlockDesign", bool]:
    """The design, and whether y is a matrix."""
    from clearfit.cluster.targets import with_numeric_targets

    is_matrix = several and (y.ndim if is_lazy(y) else np.ndim(y)) == 2
    return _design(estimator, X, y, weight, reset).then(
        with_numeric_targets, not is_matrix
    ), is_matrix


class Classified(NamedTuple):
    """Designs whose y holds class positions: `weighted` includes the class weights."""

    weighted: "BlockDesign"
    plain: "BlockDesign"
    classes: np.ndarray
    tallies: list["Tally"]


def lazy_classification(
    estimator: Any, X: Any, y: Any, weight: Any, reset: bool, classes: Any = None
) -> Classified:
    from clearfit.cluster.targets import tally, with_class_weights, with_codes

    design = _design(estimator, X, y, weight, reset)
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
    """Goes before scikit-learn's mixins, whose `score` must know the length of a Dask array."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² for a regressor, and the accuracy for a classifier."""
        return super().score(*with_known_shapes(X, y, sample_weight))  # type: ignore[misc]


def with_known_shapes(*given: Any) -> tuple[Any, ...]:
    if not any(map(is_lazy, given)):
        return given
    from clearfit.cluster.inputs import with_known_shape

    return tuple(map(with_known_shape, given))


def blockwise(method: Method) -> Method:
    """Makes a method of X return a lazy array for a Dask array, and a lazy frame for a frame."""

    @functools.wraps(method)
    def lazily(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        if type(X) is np.ndarray or not is_lazy(X):
            return method(self, X, *args, **options)
        from clearfit.cluster.outputs import map_rows_lazily

        require_fitted(self, "n_features_in_")
        # A copy, so that a later fit cannot change what is computed.
        bound = getattr(copy.deepcopy(self), method.__name__)
        return map_rows_lazily(X, bound, args, options)

    return cast(Method, lazily)
