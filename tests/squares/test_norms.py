import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse

from clearfit import InputError, distance, norm

ORDERS = st.sampled_from([0, 0.5, 1, 2, 3, np.inf])
MATRICES = arrays(np.int8, array_shapes(min_dims=2, max_dims=2))


@given(MATRICES, ORDERS, ORDERS, st.sampled_from([np.asarray, sparse.csr_array]))
def test_agrees_with_numpy(A, p, q, form):
    exact = A.astype(float)
    assert norm(A[0], p) == pytest.approx(np.linalg.norm(exact[0], p))
    assert norm(form(A), p, q) == pytest.approx(np.linalg.norm(np.linalg.norm(exact, p, axis=0), q))
    assert norm(form(A), "fro") == pytest.approx(np.linalg.norm(exact))
    assert norm(form(A), "max") == np.abs(exact).max()
    assert distance(A[0], A[-1], p) == pytest.approx(np.linalg.norm(exact[0] - exact[-1], p))


def test_textbook_values_and_extremes():
    assert (norm([3, -4]), norm([3, -4], 1), norm([3, 0], 0), norm([]), norm([3j, 4])) == (
        5,
        7,
        1,
        0,
        5,
    )
    assert norm([3e200, 4e200]) == pytest.approx(5e200)
    assert norm([3e-200, 4e-200]) * 1e200 == pytest.approx(5)
    assert norm([3, 4], 1e6) == pytest.approx(4)
    assert norm([1, np.inf]) == np.inf
    assert np.isnan(norm([1, np.nan]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: norm([1], -1), "p must"),
        (lambda: norm([1], 2, 1), "q applies"),
        (lambda: norm(["a"]), "numbers"),
        (lambda: distance([1], [1, 2]), "same shape"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(InputError, match=message):
        call()
