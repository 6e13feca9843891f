"""From a user's X, y and cv to a design and its folds, in memory or on Dask."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from clearfit.errors import InputError
from clearfit.estimators.lazy import is_spread_out, lazy_regression
from clearfit.estimators.types import MatrixLike, Splitter
from clearfit.estimators.validation import (
    check_features,
    check_groups,
    check_numbers,
    check_sample_weight,
    check_targets,
)
from clearfit.solvers.design import Design, LocalDesign
from clearfit.solvers.squares.folds import Split, consecutive_splits


def regression_design(
    estimator: BaseEstimator,
    X: MatrixLike | Design,
    y: ArrayLike | None,
    sample_weight: ArrayLike | None,
    *,
    several: bool,
    reset: bool = True,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    least_squares: bool = True,
) -> tuple[Design, bool]:
    """The checked design, and whether y is a matrix. The first pass over it finds any NaN in X.

    X may be a design already, which holds its own y. Only the passes of `least_squares` read CSC
    matrices and integers, so for the others X is converted.
    """
    if isinstance(X, LocalDesign):
        estimator.n_features_in_ = X.n_columns
        return X, X.rows.y.ndim == 2
    if is_spread_out(X):
        return lazy_regression(estimator, X, y, sample_weight, several, reset, offset, groups)
    formats = ("csr", "csc") if least_squares else ("csr",)
    matrix = check_features(
        estimator, X, reset=reset, formats=formats, finite=False, integers=least_squares
    )
    y = check_targets(estimator, y, matrix.shape[0], several=several)
    weight = check_sample_weight(sample_weight, len(y))
    offset = None if offset is None else check_numbers(offset, "offset", len(y))
    return LocalDesign(matrix, y, weight, offset, check_groups(groups, len(y))), y.ndim == 2


def check_splits(
    cv: Splitter, design: Design, X: MatrixLike, y: ArrayLike, groups: ArrayLike | None
) -> list[Split]:
    """The folds of a number, a splitter, or an iterable of (train, test).

    For a Dask X, the splitter is given the design's own y and groups, which are in its order.
    """
    if cv is None or isinstance(cv, (int, np.integer)):
        if groups is not None:
            raise InputError("groups needs a cv that uses them, such as GroupKFold().")
        return consecutive_splits(design.n_rows, 5 if cv is None else int(cv))
    if is_spread_out(X) and hasattr(cv, "split"):
        labels = design.labels()
        X, y, groups = labels.X, labels.y, labels.group
    pairs = cv.split(X, y, groups) if hasattr(cv, "split") else cv
    everything = np.arange(design.n_rows)
    try:
        splits = [
            Split(*(np.sort(everything[np.asarray(rows)]) for rows in pair)) for pair in pairs
        ]
    except (IndexError, TypeError) as error:
        raise InputError(f"cv must give (train, test) positions of rows. {error}") from error
    if not splits or not all(len(rows) for split in splits for rows in split):
        raise InputError("cv must give at least one split, each with training and test rows.")
    return splits


class CrossValidated:
    """Under metadata routing, asks for `groups` exactly when the splitter in `cv` does."""

    cv: Splitter

    def get_metadata_routing(self) -> MetadataRequest:
        request = super().get_metadata_routing()  # type: ignore[misc]
        if request.fit.requests.get("groups") is None:
            wanted = get_routing_for_object(self.cv).consumes("split", ["groups"])
            request.fit.add_request(param="groups", alias=bool(wanted))
        return request
