import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

from clearfit.kernels.compile import kernel
from clearfit.kernels.cpu import lane_count, padded
from clearfit.kernels.product import multiply
from clearfit.kernels.softmax import softmax
from clearfit.kernels.transpose import transpose
from clearfit.kernels.vectors import lanes, load, load_as, pointer, splat, store, total

DTYPES = [np.float32, np.float64]
GUARD = 12345.0


@kernel
def run_multiply(rows, columns, depth, a, a_row, a_depth, b, c, accumulate):
    a, b_start, c_start = pointer(a, 0), pointer(b, 0), pointer(c, c.shape[1])
    multiply(
        rows,
        columns,
        depth,
        a,
        a_row,
        a_depth,
        b_start,
        b.shape[1],
        c_start,
        c.shape[1],
        accumulate,
    )


@kernel
def run_transpose(source, target):
    rows, columns = source.shape
    transpose(rows, columns, pointer(source, 0), columns, pointer(target, 0), rows)


@kernel
def run_functions(x, out):
    size = len(x)
    for start in range(0, size, lanes(x)):
        vector = load(x, start, size - start)
        store(out, start, np.exp(vector), size - start)
        store(out, size + start, np.log(vector), size - start)
        store(out, 2 * size + start, np.log1p(vector), size - start)
        store(out, 3 * size + start, np.tanh(vector), size - start)


@kernel
def sum_of_positives(x):
    sums = splat(np.float64, 0)
    for start in range(0, len(x), lanes(sums)):
        vector = load_as(sums, x, start, len(x) - start)
        sums += np.where((vector > 0) & (vector == vector), vector, 0.0)
    return total(sums)


@kernel
def run_softmax(scores, normalisers):
    store(normalisers, 0, softmax(scores, scores, len(scores), lanes(scores)))


@pytest.mark.parametrize("dtype", DTYPES)
@given(st.integers(1, 30), st.integers(1, 150), st.integers(1, 20), st.booleans(), st.booleans())
def test_product_matches_numpy_and_stays_in_bounds(dtype, rows, columns, depth, turned, accumulate):
    rng = np.random.default_rng(rows)
    wide = padded(columns, dtype)
    a = rng.normal(size=(rows, depth)).astype(dtype)
    b = rng.normal(size=(depth, wide)).astype(dtype)
    c = np.full((rows + 2, wide + 3), GUARD, dtype)
    c[1:-1, :wide] = 1
    expected = c.copy()
    expected[1:-1, :wide] = a.astype(float) @ b + accumulate
    stored, strides = (a.T.ravel(), (1, rows)) if turned else (a.ravel(), (depth, 1))
    run_multiply(rows, columns, depth, stored, *strides, b, c, accumulate)
    np.testing.assert_allclose(c, expected, atol=100 * np.finfo(dtype).eps, rtol=0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_transpose(dtype):
    source = np.arange(6 * lane_count(dtype) ** 2, dtype=dtype).reshape(2 * lane_count(dtype), -1)
    target = np.empty(source.shape[::-1], dtype)
    run_transpose(source, target)
    np.testing.assert_array_equal(target, source.T)


@pytest.mark.parametrize("dtype", DTYPES)
def test_transcendentals_are_accurate_over_the_whole_range(dtype):
    info = np.finfo(dtype)
    sizes = np.geomspace(float(info.tiny) * 4, float(info.max) / 4, 3001)
    special = [0, 1, -1, np.inf, -np.inf, np.nan]
    x = np.concatenate([sizes, -sizes, np.linspace(-80, 80, 4001), special]).astype(dtype)
    out = np.full(4 * len(x) + 20, GUARD, dtype)
    run_functions(x, out)
    assert (out[-20:] == GUARD).all()
    for got, function in zip(
        out[:-20].reshape(4, -1), [np.exp, np.log, np.log1p, np.tanh], strict=True
    ):
        with np.errstate(all="ignore"):
            expected = function(x.astype(float)).astype(dtype)
        np.testing.assert_allclose(got, expected, rtol=4 * info.eps, atol=2 * info.tiny)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8])
def test_converting_loads_stop_at_the_end(dtype):
    x = np.arange(-5, 200).astype(dtype)[:-6]
    assert sum_of_positives(x) == x[x > 0].astype(float).sum()


def test_softmax_survives_huge_scores():
    scores = np.random.default_rng(0).normal(size=(5, lane_count(float))) * 1000
    got, normalisers = scores.copy(), np.empty(lane_count(float))
    run_softmax(got, normalisers)
    np.testing.assert_allclose(got, scipy.special.softmax(scores, axis=0), atol=1e-15)
    np.testing.assert_allclose(normalisers, scipy.special.logsumexp(scores, axis=0))
