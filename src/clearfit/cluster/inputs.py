"""From the user's Dask arrays and frames to a design."""

import itertools
from typing import Any

import dask
import dask.array
import numpy as np
from scipy import sparse

from clearfit.cluster.blocks import Blocks, compute
from clearfit.cluster.connection import is_lazy
from clearfit.cluster.design import BlockDesign
from clearfit.cluster.memory import can_gather
from clearfit.errors import InputError
from clearfit.maths.finite import require_finite
from clearfit.solvers.design import Rows

_FLOATS = (np.float32, np.float64)


def design_of(X: Any, y: Any, weight: Any = None) -> BlockDesign:
    """The rows in X's blocks. y and the weights may be cut differently, or not be lazy at all."""
    named = {"X": _numeric(X), "y": y} | ({} if weight is None else {"sample_weight": weight})
    arrays = dict(zip(named, _with_known_lengths(list(named.values())), strict=True))
    X = arrays["X"]
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X must have rows and columns; its shape is {X.shape}.")
    if weight is not None and arrays["sample_weight"].ndim == 0:
        arrays["sample_weight"] = dask.array.broadcast_to(arrays["sample_weight"], (len(X),))
    for name, array in arrays.items():
        if array.dtype.kind == "c":
            raise InputError(f"Complex data not supported, but {name} holds {array.dtype}.")
        if array.ndim == 0 or len(array) != len(X):
            raise InputError(
                f"X and {name} have inconsistent numbers of samples: {X.shape} and {array.shape}."
            )
    heights = X.chunks[0]
    pieces = [
        array.rechunk((heights, *[-1] * (array.ndim - 1))).to_delayed(optimize_graph=False).ravel()
        for array in arrays.values()
    ]
    starts = itertools.accumulate(heights, initial=0)
    blocks = Blocks.of(
        [
            dask.delayed(_as_rows)(start, *block)
            for start, height, *block in zip(starts, heights, *pieces, strict=False)
            if height
        ]
    )
    entries = blocks.sum(_stored_entries) if sparse.issparse(X._meta) else None
    return BlockDesign(blocks, len(X), X.shape[1], entries).kept_if_room()


def gathered(X: Any, user: str) -> Any:
    """X in this process, for a `user` that cannot work on blocks."""
    if X.ndim == 2 and not sparse.issparse(X._meta):
        rows, columns = X.shape if hasattr(X, "columns") else with_known_shape(X).shape
        if not can_gather(size := 8 * compute(rows)[0] * columns):
            raise InputError(
                f"{user} needs these rows in one process, and they take {size / 1e9:.1f} GB. Pass "
                "fewer at a time, or use Ridge or LogisticRegression, which work on Dask blocks."
            )
    return compute(X)[0]


def with_known_shape(data: Any) -> Any:
    """A Dask array whose chunks have been measured if need be; anything else as it is."""
    is_unknown = isinstance(data, dask.array.Array) and np.isnan(data.shape).any()
    return data.copy().compute_chunk_sizes() if is_unknown else data


def _numeric(X: Any) -> Any:
    if not hasattr(X, "dtypes") or X.ndim != 2:
        return X
    for name, dtype in X.dtypes.items():
        if dtype.kind not in "fiub":
            raise InputError(
                f"Column {name!r} of X holds {dtype}, not numbers. Encode it, or use clearfit.fit."
            )
    return X if (X.dtypes == np.float32).all() else X.astype(np.float64)


def _with_known_lengths(collections: list[Any]) -> list[Any]:
    """As Dask arrays. The lengths of frames' partitions are all found in one pass."""
    arrays = [_as_array(data) for data in collections]
    unknown = [array for array in arrays if array.ndim and np.isnan(array.shape[0])]
    counts = [[dask.delayed(_height)(block) for block in _first_column(array)] for array in unknown]
    for array, heights in zip(unknown, compute(*counts), strict=True):
        # What `compute_chunk_sizes` does, without a pass for each array.
        array._chunks = (tuple(heights), *array.chunks[1:])
        array.__dict__.pop("shape", None)
    return arrays


def _as_array(data: Any) -> Any:
    if hasattr(data, "to_dask_array"):
        dtypes = data.dtypes if data.ndim == 2 else [data.dtype]
        if all(isinstance(dtype, np.dtype) for dtype in dtypes):
            return data.to_dask_array()
        # Dask would hand over pandas' own types, nullable numbers included, as objects.
        return data.map_partitions(_plain_values, meta=_plain_values(data._meta))
    if not is_lazy(data):
        return dask.array.from_array(np.asarray(data), name=False)
    return with_known_shape(data) if np.isnan(data.shape[1:]).any() else data.copy()


def _plain_values(partition: Any) -> np.ndarray:
    if partition.ndim == 2:
        return np.column_stack([_plain_values(column) for _, column in partition.items()])
    if partition.hasnans:
        raise InputError(f"Column {partition.name!r} has missing values.")
    return np.asarray(partition)


def _first_column(array: Any) -> Any:
    return array.to_delayed(optimize_graph=False).reshape(array.numblocks[0], -1)[:, 0]


def _height(block: Any) -> int:
    return block.shape[0]


def _stored_entries(rows: Rows) -> int:
    return rows.X.nnz


def _as_rows(start: int, X: Any, y: Any, weight: Any = None) -> Rows:
    dtype = X.dtype if X.dtype in _FLOATS else np.float64
    if sparse.issparse(X):
        X = sparse.csr_array(X, dtype=dtype, copy=True)
        X.sum_duplicates()
    else:
        X = np.asarray(X, dtype)
        X = X if X.flags.forc else np.ascontiguousarray(X)
    if weight is not None:
        weight = np.ascontiguousarray(weight, np.float64)
        require_finite(weight, "sample_weight")
        if weight.ndim != 1 or weight.min() < 0:
            raise InputError("sample_weight must hold one non-negative number for each row.")
    return Rows(X, np.asarray(y), weight, start)
