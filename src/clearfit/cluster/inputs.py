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
from clearfit.errors import InputError
from clearfit.linear.design import Rows
from clearfit.maths.finite import require_finite

_FLOATS = (np.float32, np.float64)


def design_of(X: Any, y: Any, weight: Any = None) -> BlockDesign:
    """The rows in X's blocks. y and the weights may be cut differently, or not be lazy at all."""
    named = {"X": _numeric(X), "y": y} | ({} if weight is None else {"sample_weight": weight})
    arrays = dict(zip(named, _with_known_lengths(list(named.values())), strict=True))
    X = arrays["X"]
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X must have rows and columns; its shape is {X.shape}.")
    for name, array in arrays.items():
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
        # Text labels are kept in an extension type, which has no array of its own.
        is_text = data.ndim == 1 and data.dtype.kind in "OUT"
        return (data.astype(object) if is_text else data).to_dask_array()
    return data.copy() if is_lazy(data) else dask.array.from_array(np.asarray(data), name=False)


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
