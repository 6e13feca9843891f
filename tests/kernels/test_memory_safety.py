"""Whole fits, on any shape, stride and dtype, touch no memory but their own.

Vector code goes through pointers, which Numba's bounds checks do not see. So every buffer that
clearfit allocates gets guard bytes on both sides, and X ends at a page that cannot be read.
"""

import contextlib
import ctypes
import mmap
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone, is_classifier

import clearfit

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")

MARGIN, GUARD = 256, 0xA5
ESTIMATORS = [
    clearfit.LinearRegression(),
    clearfit.RidgeCV([0.1, 10]),
    clearfit.ElasticNet(0.05, tol=1e-9),
    clearfit.LogisticRegression(tol=1e-8),
    clearfit.LogisticRegression(l1_ratio=0.5, tol=1e-8),
    clearfit.SGDRegressor(
        penalty="elasticnet", learning_rate="constant", eta0=1e-4, max_iter=2, random_state=0
    ),
    clearfit.MLPClassifier((17, 3), max_iter=2, batch_size=19, random_state=0),
]


@contextlib.contextmanager
def guarded_allocations():
    """Yields the whole buffers, guards included."""
    buffers, plain = [], {"empty": np.empty, "zeros": np.zeros}

    def guarded(shape, dtype=float):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        whole = np.full(size + 2 * MARGIN + 64, GUARD, np.uint8)
        whole = whole[-whole.ctypes.data % 64 :][: size + 2 * MARGIN]
        whole[MARGIN:-MARGIN] = 0
        buffers.append(whole)
        return whole[MARGIN:-MARGIN].view(dtype).reshape(shape)

    def for_clearfit(name):
        def allocate(*args, **options):
            is_ours = sys._getframe(1).f_globals["__name__"].startswith("clearfit.")
            is_plain = len(args) <= 2 and not options and object not in args[1:]
            return (guarded if is_ours and is_plain else plain[name])(*args, **options)

        return allocate

    with pytest.MonkeyPatch.context() as patch:
        for name in plain:
            patch.setattr(np, name, for_clearfit(name))
        for name, module in list(sys.modules.items()):
            if name.startswith("clearfit.") and "aligned_zeros" in vars(module):
                patch.setattr(module, "aligned_zeros", guarded)
        yield buffers


def before_a_wall(values):
    """A read-only copy whose last byte is the last one that may be read."""
    size = values.nbytes + -values.nbytes % mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    copy = pages[size - values.nbytes : size].view(values.dtype).reshape(values.shape)
    copy[...] = values
    wall = ctypes.c_void_p(pages.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(wall, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy.flags.writeable = False
    return copy


def compressed(X):
    matrix = sparse.csr_array(X)
    matrix.data, matrix.indices = before_a_wall(matrix.data), before_a_wall(matrix.indices)
    return matrix


STORAGE = {
    "by rows": before_a_wall,
    "by columns": lambda X: before_a_wall(X.T).T,
    "some columns": lambda X: before_a_wall(np.hstack([X, X]))[:, X.shape[1] :],
    "every other entry": lambda X: before_a_wall(X.repeat(2, 0).repeat(2, 1))[1::2, 1::2],
    "backwards": lambda X: before_a_wall(X[::-1])[::-1],
    "sparse": compressed,
}


def outputs(estimator, X, y):
    model = clone(estimator).fit(X, y)
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda model: type(model).__name__)
@settings(max_examples=25)
@given(
    rows=st.integers(6, 140),
    columns=st.integers(1, 140),
    classes=st.sampled_from([2, 3]),
    dtype=st.sampled_from([np.float64, np.float32, np.int16]),
    storage=st.sampled_from(list(STORAGE)),
)
def test_any_storage_gives_the_same_fit_within_its_buffers(
    estimator, rows, columns, classes, dtype, storage
):
    rng = np.random.default_rng(rows)
    X = rng.integers(-3, 4, (rows, columns)).astype(float)
    y = (
        rng.permutation(rows) % classes
        if is_classifier(estimator)
        else X[:, 0] + rng.normal(size=rows)
    )
    with warnings.catch_warnings(action="ignore"):
        expected = outputs(estimator, X, y)
        with guarded_allocations() as buffers:
            found = outputs(estimator, STORAGE[storage](X.astype(dtype)), y)
    assert buffers
    assert all((b[:MARGIN] == GUARD).all() and (b[-MARGIN:] == GUARD).all() for b in buffers)
    np.testing.assert_allclose(found, expected, atol=2e-3)
