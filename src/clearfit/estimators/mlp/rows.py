"""What happens to an MLP's rows before training: holding out, merging and augmenting."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from clearfit.augment import Augmenter
from clearfit.errors import InputError
from clearfit.network.data import Data, Matrix, matrix_of
from clearfit.solvers.design import Rows


def hold_out(data: Data, share: float, stratify: bool, seed: int) -> tuple[NDArray, NDArray]:
    """Training and validation rows, in their own order. Rows with no weight are in neither."""
    counted = np.arange(len(data.y)) if data.weight is None else np.flatnonzero(data.weight)
    count, size = len(counted), int(np.ceil(share * len(counted)))
    if not 2 <= size < count:
        raise InputError(
            f"The validation set is too small or too large: {size} of {count} samples. "
            "Change validation_fraction, or pass X_val and y_val."
        )
    order = np.random.default_rng(seed).permutation(count)
    if stratify:
        order = order[np.argsort(data.y[counted][order], kind="stable")]
    is_held = np.zeros(count, bool)
    is_held[order[((np.arange(size) + 0.5) * count / size).astype(np.intp)]] = True
    return counted[~is_held], counted[is_held]


def canonical(data: Data) -> Data:
    """The same batch, sorted, with identical rows merged and weightless ones left out.

    Training amplifies float32's rounding, which depends on the order of a sum. After this,
    neither the order of the rows nor whether they were repeated or weighted has any effect.
    """
    X, count = matrix_of(data.X), len(data.y)
    probe = np.cos(np.arange(X.shape[1]))
    with np.errstate(over="ignore", invalid="ignore"):
        keys = (X * probe).sum(axis=1) if isinstance(X, np.ndarray) else X @ probe
    order = np.lexsort((*data.y.reshape(count, -1).T, keys))
    X, y = X[order], data.y[order]
    changes = np.asarray((X[1:] != X[:-1]).sum(axis=1)).ravel() > 0
    changes |= (y[1:] != y[:-1]).any(axis=tuple(range(1, y.ndim)))
    firsts = np.flatnonzero(np.append(True, changes))
    weight = np.add.reduceat(np.ones(count) if data.weight is None else data.weight[order], firsts)
    kept = firsts[weight > 0]
    return Data(X[kept], y[kept], weight[weight > 0], merged_rows=count - len(kept))


def augmented(
    augment: Augmenter,
    given: tuple[Matrix, NDArray, NDArray | None],
    read: Callable[[Matrix, NDArray, NDArray | None], Data],
    seed: int,
    epoch: int,
) -> Data:
    """One epoch's rows, from the X, y and weights that the user gave."""
    X, y, weight = given
    # Copies, so that an augmenter that works in place cannot touch the user's rows.
    new_X, new_y = augment(X.copy(), y.copy(), np.random.default_rng([seed, epoch]))
    if weight is not None and len(new_y) != len(y):
        raise InputError("With sample_weight, augment must keep the number of rows.")
    with warnings.catch_warnings():
        # The augmenter works on arrays, also when the user gave a frame.
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return read(new_X, new_y, weight)


def with_scaled_targets(rows: Rows, centre: NDArray, scale: NDArray) -> Rows:
    return replace(rows, y=(rows.y - centre) * scale)
