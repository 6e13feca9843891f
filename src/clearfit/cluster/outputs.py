"""Predictions for a Dask collection, as another one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clearfit.cluster.blocks import Call, Collection, stand_in
from clearfit.errors import InputError


def map_rows_lazily(
    X: Collection, method: Callable[..., np.ndarray], args: tuple, options: dict
) -> Collection:
    """`method(block, *args, **options)` for each block of rows of an array or frame."""
    if X.ndim != 2:
        raise InputError(f"X must have rows and columns; its shape is {X.shape}.")
    is_frame = hasattr(X, "columns")
    if not is_frame and np.isnan(X.shape[1]):
        X = X.copy().compute_chunk_sizes()
    # One row tells the outputs' shape and type, and finds wrong columns before any work is done.
    row = np.zeros((1, X.shape[1]))
    sample = method(
        type(stand_in(X))(row, columns=X.columns) if is_frame else row, *args, **options
    )
    apply = Call(_outputs, method, args, options, sample[:0])
    if is_frame:
        return X.map_partitions(Call(_as_frame, apply), meta=_as_frame(stand_in(X), apply))
    X = X.rechunk({1: -1})
    chunks = (X.chunks[0], *((width,) for width in sample.shape[1:]))
    return X.map_blocks(apply, chunks=chunks, drop_axis=[1] * (sample.ndim == 1), meta=sample[:0])


def _outputs(
    block: Any, method: Callable[..., np.ndarray], args: tuple, options: dict, empty: np.ndarray
) -> np.ndarray:
    return method(block, *args, **options) if block.shape[0] else empty


def _as_frame(partition: Any, apply: Call) -> Any:
    import pandas

    outputs = apply(partition)
    return (pandas.Series if outputs.ndim == 1 else pandas.DataFrame)(
        outputs, index=partition.index
    )
