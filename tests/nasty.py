"""Seeded tables of the columns on which solvers go wrong, and the forms that X can take."""

import numpy as np
from scipy import sparse

YEAR, NOW = 3.15e7, 1.7e9


def _plain(rng, z):
    return [z * 10.0 ** rng.uniform(-6, 6)]


def _offset(rng, z):
    return [z + 10.0 ** rng.uniform(3, 9)]


def _code(rng, z):
    """A few rows hold a code for a missing value."""
    return [np.where(rng.permutation(len(z)) < 3, 99999999.0, z)]


def _start_and_end(rng, z):
    """The signal is a duration of 0.1 s to an hour, between two Unix times."""
    start = NOW + rng.uniform(0, YEAR, len(z))
    return [start, start + 10.0 ** rng.uniform(-1, 3.5) * (z + 5)]


def _start_end_and_duration(rng, z):
    """Whole seconds, so that the three are exactly dependent."""
    start, end = np.round(_start_and_end(rng, 10 * z))
    return [start, end, end - start]


def _near_copies(rng, z):
    shared = rng.normal(size=len(z))
    return [shared, shared + 10.0 ** rng.uniform(-8, -2) * z]


def _copies(rng, z):
    return [z, -2 * z, np.full(len(z), 0.1)]


def _mostly_zero(rng, z):
    return [np.where(z > 1, z * 10.0 ** rng.uniform(-3, 6), 0.0)]


def _levels(rng, z):
    """Every level of a category, one of them rare."""
    return list(np.eye(3)[np.digitize(z, [0, np.sort(z)[-3]])].T)


KINDS = [
    _plain,
    _offset,
    _code,
    _start_and_end,
    _start_end_and_duration,
    _near_copies,
    _copies,
    _mostly_zero,
    _levels,
]


def nasty_table(seed, n_rows=120, n_kinds=4):
    """X, and the standard normal signals (rows, kinds) that its columns carry."""
    rng = np.random.default_rng(seed)
    signals = rng.normal(size=(n_rows, n_kinds))
    kinds = [KINDS[at] for at in rng.integers(len(KINDS), size=n_kinds)]
    columns = [column for kind, z in zip(kinds, signals.T, strict=True) for column in kind(rng, z)]
    return np.column_stack(columns), signals


def in_blocks(X):
    import dask.array

    return dask.array.from_array(X, (len(X) // 2 + 7, -1))


FORMS = {"dense": np.asarray, "sparse": sparse.csr_array, "dask": in_blocks}
