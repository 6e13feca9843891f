"""Checks of the data given to any estimator.

An array, a sparse matrix or a frame that holds floats under the expected names takes a path of a
few microseconds. Everything else goes through scikit-learn's checks, which word the errors.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from clearfit.cluster.connection import is_lazy
from clearfit.errors import InputError
from clearfit.estimators.types import ClassWeight
from clearfit.maths.finite import require_finite
from clearfit.solvers.design import group_codes

FLOATS: tuple[np.dtype, ...] = (np.dtype(np.float64), np.dtype(np.float32))
# Each dtype has kernels of its own; a smaller array is sooner converted.
_WORTH_COMPILING = 1_000_000


def in_memory(user: str, **named: Any) -> list[Any]:
    """The arguments, with any Dask collections among them computed together, row for row."""
    if not any(map(is_lazy, named.values())):
        return list(named.values())
    from clearfit.cluster.alignment import gathered

    return gathered(user, **named)


def _beside_rows(values: Any, name: str) -> Any:
    """A Dask collection that is given beside an X in memory, unless its order is left to chance."""
    if not is_lazy(values):
        return values
    from clearfit.cluster.alignment import computed_in_order

    return computed_in_order(values, name)


def check_features(
    estimator: BaseEstimator,
    X: Any,
    *,
    reset: bool,
    formats: tuple[str, ...] = ("csr",),
    finite: bool = True,
    integers: bool = False,
) -> Any:
    """X as a float32 or float64 matrix: an array, or sparse in one of `formats`.

    An array has unit stride along at least one axis, but may be a view or read-only. A sparse
    matrix has sorted indices and no duplicates. `reset` records the number and names of the
    columns on the estimator; otherwise they are compared with that record. With `finite=False`
    the caller saves a pass over X, and must call `require_finite` if its sums are not finite.
    With `integers`, a large array of those is left as it is, for kernels to convert as they read.
    """
    dtypes = FLOATS
    if integers and _is_large_array_of_integers(X):
        X = X.view(np.uint8) if X.dtype == bool else X
        dtypes += (X.dtype,)
    values, names = (X, None) if type(X) is np.ndarray else _unwrapped(X, formats)
    is_plain = values is not None and values.ndim == 2 and values.dtype in dtypes
    if is_plain and 0 not in values.shape and _has_columns(estimator, values, names, reset):
        X = values
    else:
        (X,) = in_memory(type(estimator).__name__, X=X)
        try:
            X = validate_data(
                estimator,
                X,
                reset=reset,
                accept_sparse=formats,
                dtype=dtypes,
                ensure_all_finite=False,
            )
        except np.exceptions.DTypePromotionError as error:
            if not is_pandas_dataframe(X):
                raise
            names = [name for name, dtype in X.dtypes.items() if dtype.kind in "mM"]
            raise InputError(
                f"X has dates or durations in {names}. Turn them into numbers, or use clearfit.fit."
            ) from error
    if isinstance(X, np.ndarray):
        X = _with_unit_stride(X)
    elif len(X.data) != X.indptr.item(-1) or not X.has_canonical_format:
        # Copying also drops spare room after the last entry.
        X = X.copy()
        X.sum_duplicates()
    if finite:
        require_finite(X, "X")
    return X


def _is_large_array_of_integers(X: Any) -> bool:
    is_large = type(X) is np.ndarray and X.size > _WORTH_COMPILING
    return is_large and X.dtype.kind in "iub" and X.dtype.isnative


def _unwrapped(X: Any, formats: tuple[str, ...]) -> tuple[Any, list[str] | None]:
    """The numbers and the names in a sparse matrix or an ordinary frame. None for other things."""
    if sparse.issparse(X):
        return X if X.format in formats else None, None
    if is_pandas_dataframe(X):
        is_numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "fiu" for dtype in X.dtypes)
    else:
        is_numeric = is_polars_dataframe(X) and all(
            d.is_float() or d.is_integer() for d in X.dtypes
        )
    names = list(X.columns) if is_numeric else []
    kinds = set(map(type, names))
    if kinds not in ({str}, {int}) or len(set(names)) < len(names):
        return None, None
    values = X.to_numpy()
    return values.astype(
        float
    ) if values.dtype.kind in "iu" else values, names if str in kinds else None


def _has_columns(estimator: BaseEstimator, X: Any, names: list[str] | None, reset: bool) -> bool:
    """Whether X's columns are those on record. With `reset`, they go on record."""
    known = estimator.__dict__
    if reset:
        known.pop("feature_names_in_", None)
        estimator.n_features_in_ = X.shape[1]
        if names:
            estimator.feature_names_in_ = np.array(names, object)
        return True
    recorded = known.get("feature_names_in_")
    same_names = names == (recorded if recorded is None else list(recorded))
    return same_names and X.shape[1] == known.get("n_features_in_")


def _with_unit_stride(X: np.ndarray) -> np.ndarray:
    flags = X.flags
    if flags.aligned and (flags.forc or (X.itemsize in X.strides and min(X.strides) > 0)):
        return X
    return np.array(X, order="C")


def _check_target(estimator: BaseEstimator, y: ArrayLike | None) -> Any:
    if y is None:
        name = type(estimator).__name__
        raise InputError(f"{name} requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise InputError("y is sparse, but must be dense: pass y.toarray().")
    return _beside_rows(y, "y")


def _check_length(values: np.ndarray, name: str, n_rows: int) -> None:
    if len(values) != n_rows:
        raise InputError(
            f"X and {name} have inconsistent numbers of samples: {n_rows} and {len(values)}."
        )


def _as_floats(values: Any, name: str) -> np.ndarray:
    if not (type(values) is np.ndarray and values.dtype.kind in "fiub" and values.ndim in (1, 2)):
        try:
            values = check_array(
                values, dtype=np.float64, ensure_2d=False, ensure_all_finite=False, input_name=name
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must be an array of real numbers. {error}") from error
    values = np.ascontiguousarray(values, dtype=np.float64)
    require_finite(values, name)
    return values


def check_targets(
    estimator: BaseEstimator, y: ArrayLike | None, n_rows: int, *, several: bool = False
) -> np.ndarray:
    """A regression target as finite C-ordered float64: (rows,), or (rows, targets) if `several`."""
    values = _as_floats(_check_target(estimator, y), "y")
    if values.ndim != 1 and not several:
        values = column_or_1d(values, warn=True)
    _check_length(values, "y", n_rows)
    if values.size == 0:
        raise InputError("y has no columns.")
    return values


def check_labels(
    estimator: BaseEstimator, y: ArrayLike | None, n_rows: int, classes: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position among them.

    Without `classes` they are those in y, and must be two or more. `partial_fit` passes its own.
    """
    labels = _check_target(estimator, y)
    if not (type(labels) is np.ndarray and labels.ndim == 1):
        labels = column_or_1d(labels, warn=True)
    _check_length(labels, "y", n_rows)
    found, codes = _encode(labels)
    if classes is None:
        if len(found) < 2:
            raise InputError(
                f"y has only one class ({found.tolist()[0]!r}); a classifier needs at least two."
            )
        return found, codes
    classes = np.unique(classes)
    unknown = found[~np.isin(found, classes)]
    if len(unknown):
        raise InputError(f"y has labels {unknown.tolist()} that are not in classes {classes}.")
    return classes, np.searchsorted(classes, found)[codes]


def _encode(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if y.dtype.kind == "f":
        require_finite(y, "y")
    if y.dtype.kind in "fiub" and y.min() >= 0 and y.max() < 4096:
        # Small whole numbers are counted, which is many times faster than sorting them.
        whole = y.astype(np.intp)
        if y.dtype.kind != "f" or (whole == y).all():
            present = np.bincount(whole) > 0
            found = present.nonzero()[0].astype(y.dtype)
            return found, whole if len(found) == len(present) else (present.cumsum() - 1)[whole]
    try:
        found = np.unique(y)
    except TypeError as error:
        raise InputError("y has missing labels, or mixes text with numbers.") from error
    # Twice over, lest scikit-learn warn that nearly every row is a class of its own.
    check_classification_targets(np.tile(found, 2))
    return found, np.searchsorted(found, y)


def check_numbers(values: ArrayLike, name: str, length: int, per: str = "row") -> np.ndarray:
    """`length` finite float64 numbers; a single number stands for all of them."""
    if isinstance(values, (int, float, np.number)):
        values = np.full(length, values)
    values = _as_floats(_beside_rows(values, name), name)
    if values.shape != (length,):
        raise InputError(
            f"{name} must hold one number per {per}, {length} in all; its shape is {values.shape}."
        )
    return values


def check_groups(groups: ArrayLike | None, n_rows: int) -> np.ndarray | None:
    """Each row's group as its position among the sorted groups."""
    if groups is None:
        return None
    _, codes = group_codes(np.asarray(_beside_rows(groups, "groups")))
    _check_length(codes, "groups", n_rows)
    return codes


def check_weights(values: ArrayLike, name: str, length: int, per: str) -> np.ndarray:
    """`length` non-negative float64 numbers; a single number stands for all of them."""
    values = check_numbers(values, name, length, per)
    if values.min() < 0:
        raise InputError(f"Negative values are not allowed in {name}.")
    return values


def check_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray | None:
    """Weights as float64, or None where there are none. It may be the caller's own array."""
    if sample_weight is None:
        return None
    weight = check_weights(sample_weight, "sample_weight", n_rows, "row")
    if not weight.any():
        raise InputError("Every sample_weight is zero; at least one weight must be non-zero.")
    return weight


def check_penalty_factor(penalty_factor: ArrayLike | None, n_columns: int) -> np.ndarray:
    """One multiplier of the penalty per column; all ones for None."""
    if penalty_factor is None:
        return np.ones(n_columns)
    return check_weights(penalty_factor, "penalty_factor", n_columns, "column")


def class_weights(class_weight: ClassWeight, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """One weight per class. `totals` holds each class's sum of sample weights."""
    if isinstance(class_weight, Mapping):
        labels = classes.tolist()
        strangers = [label for label in class_weight if label not in labels]
        if strangers and any(label not in class_weight for label in labels):
            raise InputError(f"class_weight names {strangers}, but the classes are {labels}.")
        given = np.array([class_weight.get(label, 1.0) for label in labels])
        return check_weights(given, "class_weight", len(labels), "class")
    present = totals > 0
    return totals.sum() / (present.sum() * np.where(present, totals, np.inf))


def weigh_classes(
    class_weight: ClassWeight, classes: np.ndarray, codes: np.ndarray, weight: np.ndarray | None
) -> np.ndarray | None:
    """The rows' weights, multiplied by those of their classes (None, "balanced" or a dict)."""
    if class_weight is None:
        return weight
    totals = np.bincount(codes, weight, len(classes))
    by_row = class_weights(class_weight, classes, totals)[codes]
    return by_row if weight is None else by_row * weight


def require_fitted(estimator: BaseEstimator, attribute: str) -> None:
    if attribute not in estimator.__dict__:
        raise NotFittedError(
            f"This {type(estimator).__name__} is not fitted yet. Call fit before using it."
        )


def column_names(estimator: BaseEstimator) -> list[str]:
    """The names seen in `fit`, or x0, x1, ... for a plain array."""
    if hasattr(estimator, "feature_names_in_"):
        return list(estimator.feature_names_in_)
    return [f"x{column}" for column in range(estimator.n_features_in_)]
