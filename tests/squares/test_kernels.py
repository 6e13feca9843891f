"""The passes over the rows, against plain NumPy and exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from threadpoolctl import threadpool_info

from clearfit.kernels.linear import gram as gram_kernel
from clearfit.kernels.linear import products
from clearfit.kernels.linear.compensated import add_product
from clearfit.kernels.linear.gather import dense_columns, shifted_rows, sparse_columns
from clearfit.solvers import design
from clearfit.solvers.blas import with_one_blas_thread
from clearfit.solvers.moments import column_moments, moments
from clearfit.solvers.squares.folds import Subset
from clearfit.solvers.squares.problem import problem_of


def fenced(X, order):
    """A read-only view with NaN on every side, which any stray read would spread."""
    room = np.full(np.add(X.shape, 6), np.nan, X.dtype, order=order)
    view = room[3:-3, 3:-3]
    view[:] = X
    view.flags.writeable = False
    return view


FORMS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "C view": lambda X: fenced(X, "C"),
    "F view": lambda X: fenced(X, "F"),
    "csr": sparse.csr_array,
    "csc": sparse.csc_array,
}


@st.composite
def matrices(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    shape = draw(st.sampled_from([1, 2, 5, 127, 129, 300])), draw(st.integers(1, 70))
    X = rng.normal(size=shape) * (rng.random(shape) < draw(st.sampled_from([0.1, 1.0])))
    X[:, 0] += 1000
    X = X.astype(draw(st.sampled_from([np.float32, np.float64])))
    return X.astype(np.float64), FORMS[draw(st.sampled_from(list(FORMS)))](X), rng


@given(matrices(), st.booleans(), st.integers(0, 3), st.booleans())
def test_moments(case, weighted, n_targets, threaded):
    X, stored, rng = case
    y, weight = rng.normal(5, size=(len(X), n_targets)), rng.random(len(X)) if weighted else None
    with pytest.MonkeyPatch.context() as patch:
        if threaded:
            patch.setattr(design, "MIN_ENTRIES_PER_BLOCK", 1)
            patch.setattr(products, "_ENTRIES_PER_PART", 1)
        rows = design.LocalDesign(stored, y, weight)
        full, diagonal = moments(rows), column_moments(rows)
    mean = np.average(X, axis=0, weights=weight)
    weighted_X = (X - mean).T * (weight if weighted else 1)
    np.testing.assert_allclose(full.gram, weighted_X @ (X - mean), atol=1e-9)
    for found in (full, diagonal):
        np.testing.assert_allclose(found.mean, mean, atol=1e-12)
        np.testing.assert_allclose(found.squares, full.gram.diagonal(), atol=1e-9)
        np.testing.assert_allclose(found.cross.T, weighted_X @ y, atol=1e-8)


@given(matrices())
def test_a_gram_matrix_in_float32_on_some_columns(case):
    X, stored, rng = case
    columns = np.flatnonzero(np.append(True, rng.random(X.shape[1] - 1) < 0.7))
    centred = (X - X.mean(axis=0))[:, columns]
    found = moments(design.LocalDesign(stored, X[:, 0]), columns, np.float32)
    np.testing.assert_allclose(found.gram, centred.T @ centred, atol=1e-5 * len(X))


@given(matrices(), st.booleans(), st.booleans())
def test_a_gram_matrix_grows(case, is_rough, fit_intercept):
    X, stored, rng = case
    stored, weight = X if sparse.issparse(stored) else stored, rng.random(len(X))
    problem = problem_of(design.LocalDesign(stored, X[:, 0], weight), fit_intercept, False)
    columns, known = rng.permutation(X.shape[1]), rng.integers(X.shape[1] + 1)
    Z = (X - fit_intercept * np.average(X, axis=0, weights=weight))[:, columns]
    expected = (Z.T * weight) @ Z
    found = problem.grown_gram(expected[:known, :known], columns, is_rough)
    sizes = np.sqrt(expected.diagonal()) + 1e-3
    assert (
        np.abs(found - expected) <= (1e-5 if is_rough else 1e-11) * np.outer(sizes, sizes)
    ).all()


@given(matrices(), st.integers(1, 2), st.booleans())
def test_there_and_back(case, count, weighted):
    X, stored, rng = case
    vectors, targets = (rng.normal(size=(count, size)) for size in X.shape[::-1])
    weight, errors = rng.random(len(X)) if weighted else None, vectors @ X.T - targets
    pulls = errors * (weight if weighted else 1)
    expected = pulls @ X, pulls.sum(axis=1), (pulls * errors).sum(axis=1)
    found = products.there_and_back(stored, weight, vectors, targets)
    for own, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(own, other, rtol=1e-10, atol=1e-6)


@given(matrices())
def test_shifting_a_few_sparse_columns(case):
    X, _, rng = case
    shift = rng.normal(size=X.shape[1]) * (rng.random(X.shape[1]) < 0.2)
    np.testing.assert_array_equal(shifted_rows(sparse.csr_array(X), shift).toarray(), X - shift)


@given(matrices(), st.sampled_from([1, 2, 3, 9, 17]))
def test_products_and_gathering(case, count):
    X, stored, rng = case
    left, right = rng.normal(size=(count, len(X))), rng.normal(size=(count, X.shape[1]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(products, "_FEWEST_PANEL_ENTRIES", 0)
        np.testing.assert_allclose(products.column_sums(stored, left), left @ X, atol=1e-9)
        np.testing.assert_allclose(products.row_sums(stored, right), right @ X.T, atol=1e-9)
    columns = np.arange(0, X.shape[1], count)
    if sparse.issparse(stored):
        np.testing.assert_array_equal(sparse_columns(stored, columns).toarray(), X[:, columns])
    else:
        found = dense_columns(stored, columns, right[0, columns], left[0])
        np.testing.assert_allclose(found, (X - right[0])[:, columns] * left[0][:, None])


@given(matrices(), st.sampled_from([np.float32, np.float64]))
def test_the_gram_kernel_stays_inside_its_buffers(case, dtype):
    X, stored, _ = case
    guards, allocate = [], gram_kernel.aligned_zeros

    def guarded(count, kind):
        room = allocate(count + 512, kind)
        room[:256] = room[-256:] = 7
        guards.extend([room[:256], room[-256:]])
        return room[256:-256]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gram_kernel, "aligned_zeros", guarded)
        rows = stored.tocsr() if sparse.issparse(stored) else stored
        gram_kernel.gram(rows, None, np.ones((len(X), 2)), dtype=dtype)
    assert (np.concatenate(guards) == 7).all()


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_compensated_product_has_twice_the_digits(form):
    rng = np.random.default_rng(0)
    X, vector, out = rng.normal(size=(9, 70)), rng.normal(size=9), np.zeros((2, 70))
    add_product(out, vector, form(X))
    exact = np.vectorize(Fraction)
    assert np.abs(exact(out).sum(axis=0) - exact(vector) @ exact(X)).max() < 1e-29


@pytest.mark.parametrize("selection", [[slice(0, 3), slice(8, 20)], np.array([1, 1, 4, 12, 19])])
def test_a_subset_spans_blocks(monkeypatch, selection):
    monkeypatch.setattr(design, "MIN_ENTRIES_PER_BLOCK", 1)
    X = np.arange(40.0).reshape(20, 2)
    subset = Subset(design.LocalDesign(X, X[:, 0]), selection)
    expected = X[np.r_[tuple(selection)]]
    np.testing.assert_array_equal(subset.gather().X, expected)
    places = subset.map_rows(lambda rows: rows.start + np.arange(len(rows.y)))
    np.testing.assert_array_equal(np.concatenate(places), np.arange(len(expected)))


def test_the_limit_on_blas_is_lifted_even_after_an_error():
    def counts():
        return [one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"]

    @with_one_blas_thread
    def fit(X):
        raise ValueError(max(counts()))

    before = counts()
    with pytest.raises(ValueError, match="1"):
        fit(np.empty((1000, 200)))
    assert counts() == before
