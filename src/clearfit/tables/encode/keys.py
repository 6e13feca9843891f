"""Look up many texts at once, and no more often than needed."""

import weakref
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import numpy as np
import polars as pl

P = ParamSpec("P")
T = TypeVar("T")
ABSENT = -1


def find(keys: pl.Series, wanted: pl.Series) -> np.ndarray:
    """The position of each wanted text among the sorted keys, or ``ABSENT``."""
    if keys.is_empty():
        return np.full(len(wanted), ABSENT, np.int32)
    if len(wanted) == len(keys) and wanted.equals(keys):
        # So it is with block after block of a table on disk, each with all of a column's levels.
        return np.arange(len(keys), dtype=np.int32)
    nearest = np.minimum(keys.search_sorted(wanted).to_numpy(), len(keys) - 1).astype(np.int32)
    return np.where((keys.gather(nearest) == wanted).to_numpy(), nearest, np.int32(ABSENT))


def remembered(function: Callable[P, T]) -> Callable[P, T]:
    """Keep each result for as long as its arguments, the very same objects, are alive.

    The folds and batches of a table share its keys, so the work on them is done once.
    """
    results: dict[tuple[int, ...], tuple[T, list[weakref.ref[object]]]] = {}

    @wraps(function)
    def recall(*arguments: P.args, **keywords: P.kwargs) -> T:
        key = tuple(map(id, arguments))
        if (found := results.get(key)) is None:
            watchers = [weakref.ref(item, lambda _: results.pop(key, None)) for item in arguments]
            found = results[key] = function(*arguments, **keywords), watchers
        return found[0]

    return recall
