"""From the user's Dask arrays and frames to a design."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from clearfit.cluster.alignment import align
from clearfit.cluster.blocks import Collection, stand_in
from clearfit.cluster.design import BlockDesign
from clearfit.errors import InputError
from clearfit.maths.finite import require_finite
from clearfit.solvers.design import Matrix, Rows, group_codes

_FLOATS = (np.float32, np.float64)


def design_of(
    X: Collection,
    y: ArrayLike,
    weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> BlockDesign:
    """The rows in X's blocks. The rest may be cut differently, or not be lazy at all."""
    if X.ndim != 2 or not (n_columns := _width(X)):
        raise InputError(f"X must have rows and columns; its shape is {X.shape}.")
    named = {"X": X, "y": y, "sample_weight": weight, "offset": offset, "groups": groups}
    aligned, n_rows, is_shuffled = align(named)
    blocks = aligned.then(_as_rows)
    entries = blocks.sum(_stored_entries) if sparse.issparse(stand_in(X)) else None
    design = BlockDesign(blocks, n_rows, n_columns, entries).kept_if_room()
    if groups is not None:
        labels, _ = group_codes(np.concatenate(design.map_rows(_groups)))
        design = design.then(_with_group_codes, labels)
    # Folds are sets of positions, so every pass must find a row in the same place.
    return design.then(_in_fixed_order) if is_shuffled and not design.blocks.is_kept else design


def _width(X: Collection) -> int:
    if not hasattr(X, "columns"):
        return (X.copy().compute_chunk_sizes() if np.isnan(X.shape[1]) else X).shape[1]
    for name, dtype in X.dtypes.items():
        if dtype.kind not in "fiub":
            raise InputError(
                f"Column {name!r} of X holds {dtype}, not numbers. Encode it, or use clearfit.fit."
            )
    return len(X.columns)


def _as_rows(block: tuple[int, dict[str, Any]]) -> Rows:
    start, parts = block
    X = _matrix(parts["X"])
    y, weight, offset, groups = (
        _plain(parts[name], name) for name in ("y", "sample_weight", "offset", "groups")
    )
    if y is None or y.ndim == 0:
        raise InputError("X and y have inconsistent numbers of samples: y is a single value.")
    weight = _numbers(weight, "sample_weight", len(y))
    if weight is not None and weight.min() < 0:
        raise InputError("sample_weight must hold one non-negative number for each row.")
    return Rows(X, y, weight, start, _numbers(offset, "offset", len(y)), groups)


def _matrix(X: Any) -> Matrix:
    if hasattr(X, "columns"):
        X = X.astype(np.float32 if (X.dtypes == np.float32).all() else np.float64).to_numpy()
    _require_real(X, "X")
    dtype = X.dtype if X.dtype in _FLOATS else np.float64
    if sparse.issparse(X):
        X = sparse.csr_array(X, dtype=dtype, copy=True)
        X.sum_duplicates()
        return X
    X = np.asarray(X, dtype)
    return X if X.flags.forc else np.ascontiguousarray(X)


def _plain(values: Any, name: str) -> np.ndarray | None:
    """An array of NumPy's own types. pandas would hand over its nullable numbers as objects."""
    if values is None:
        return None
    if hasattr(values, "iloc") and values.ndim == 2:
        return np.column_stack([np.asarray(_plain(column, name)) for _, column in values.items()])
    if getattr(values, "hasnans", False) and not isinstance(values.dtype, np.dtype):
        raise InputError(f"Column {values.name!r} has missing values.")
    values = np.asarray(values)
    _require_real(values, name)
    return values


def _require_real(values: Matrix, name: str) -> None:
    if values.dtype.kind == "c":
        raise InputError(f"Complex data not supported, but {name} holds {values.dtype}.")


def _numbers(values: np.ndarray | None, name: str, count: int) -> np.ndarray | None:
    if values is None:
        return None
    if values.ndim > 1:
        raise InputError(f"{name} must hold one number for each row.")
    values = np.array(np.broadcast_to(values, count), np.float64)
    require_finite(values, name)
    return values


def _stored_entries(rows: Rows) -> int:
    return rows.X.nnz


def _groups(rows: Rows) -> np.ndarray:
    return group_codes(np.asarray(rows.group))[0]


def _with_group_codes(rows: Rows, labels: np.ndarray) -> Rows:
    return replace(rows, group=labels.searchsorted(np.asarray(rows.group)))


def _in_fixed_order(rows: Rows) -> Rows:
    """The rows of a shuffled frame, sorted by a hash of all that they hold."""
    from pandas import DataFrame
    from pandas.util import hash_pandas_object

    parts = (rows.X, rows.y, rows.weight, rows.offset, rows.group)
    keys = [hash_pandas_object(DataFrame(part), index=False) for part in parts if part is not None]
    return rows.take(np.lexsort(keys), rows.start)
