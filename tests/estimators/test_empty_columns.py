"""Sparse matrices with many empty columns, as hashed words give, are fitted on the others."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone, is_classifier

import clearfit
from clearfit.kernels.linear.gather import full_columns
from clearfit.solvers import stored_columns

WIDTH = 20_000
SHORT = {"max_iter": 4, "tol": None, "random_state": 0}
FACTOR = np.random.default_rng(1).uniform(0.5, 2, WIDTH)
STOCHASTIC = [
    clearfit.SGDRegressor(**SHORT),
    clearfit.SGDRegressor(penalty="elasticnet", alpha=1e-3, average=True, **SHORT),
    clearfit.SGDRegressor(learning_rate="constant", alpha=0.1, average=40, **SHORT),
    clearfit.SGDClassifier(standardize=True, penalty_factor=FACTOR, **SHORT),
    clearfit.SGDClassifier(penalty="l1", learning_rate="optimal", alpha=1e-3, **SHORT),
    clearfit.Perceptron(**SHORT),
]


def hashed(seed, n_rows=90):
    rng = np.random.default_rng(seed)
    words = np.random.default_rng(0).permutation(WIDTH)[
        (900 ** rng.random(12 * n_rows)).astype(int)
    ]
    X = sparse.csr_array(
        (np.ones(len(words)), (np.arange(n_rows).repeat(12), words)), (n_rows, WIDTH)
    )
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, X @ np.sin(np.arange(WIDTH))


def target(model, y):
    return np.digitize(y, [-1, 1]) if is_classifier(model) else y


def on_all_columns(monkeypatch, job):
    with monkeypatch.context() as patch:
        patch.setattr(stored_columns, "_MOST_KEPT", 0.0)
        return job()


def assert_same(model, other):
    np.testing.assert_allclose(model.coef_, other.coef_, atol=1e-11)
    np.testing.assert_allclose(model.intercept_, other.intercept_, atol=1e-11)
    np.testing.assert_allclose(model.history_["loss"], other.history_["loss"], rtol=1e-10)


@pytest.mark.parametrize("model", STOCHASTIC)
def test_a_fit_and_its_warm_start_are_those_on_all_columns(model, monkeypatch):
    def fitted():
        warm = clone(model).set_params(warm_start=True)
        for X, y in hashed(0), hashed(1):
            warm.fit(X, target(model, y))
        return warm

    ours = fitted()
    assert len(ours.training_state_.columns) < 900
    assert_same(ours, on_all_columns(monkeypatch, fitted))


@pytest.mark.parametrize("model", STOCHASTIC)
def test_a_stream_meets_new_words_a_file_and_a_dense_batch(model, monkeypatch, tmp_path):
    def streamed():
        stream, classes = clone(model), {"classes": [0, 1, 2]} if is_classifier(model) else {}
        for batch in range(6):
            X, y = hashed(batch, 30)
            stream.partial_fit(X.toarray() if batch == 4 else X, target(model, y), **classes)
            clearfit.save(stream, tmp_path / "stream.clearfit")
            stream = clearfit.load(tmp_path / "stream.clearfit")
        return stream

    assert_same(streamed(), on_all_columns(monkeypatch, streamed))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("name", ["Ridge", "LinearRegression"])
def test_least_squares_agree_with_scikit_learn_on_the_dense_matrix(name, form):
    X, y = hashed(0)
    Y = np.column_stack([y, y**2])
    ours, theirs = getattr(clearfit, name)().fit(form(X), Y), getattr(linear_model, name)()
    np.testing.assert_allclose(ours.coef_, theirs.fit(X.toarray(), Y).coef_, atol=1e-7)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)


@pytest.mark.parametrize("model", [clearfit.Ridge(), clearfit.SGDRegressor(**SHORT)])
def test_an_error_names_the_users_column_and_no_entries_give_the_mean(model):
    X, y = hashed(0)
    X.data[7] = np.nan
    with pytest.raises(clearfit.InputError, match=f"NaN, in column {X.indices[7]}"):
        model.fit(X, y)
    model.fit(sparse.csr_array(X.shape), y)
    assert model.coef_.shape == (WIDTH,)
    assert model.intercept_ == pytest.approx(y.mean(), abs=0.3)


@pytest.mark.parametrize("seed", range(20))
def test_full_columns_have_no_zero_in_a_counted_row(seed):
    rng = np.random.default_rng(seed)
    X = sparse.csr_array(1.0 * (rng.random((6, 8)) < 0.85))
    X.data[rng.integers(X.nnz)] = 0.0
    counted = np.append(rng.random(5) < 0.7, True)
    expected = np.flatnonzero(X.toarray()[counted].all(axis=0))
    for form in X, X.tocsc():
        np.testing.assert_array_equal(full_columns(form, counted), expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_few_sparse_rows_are_predicted_as_dense_ones_and_checked(dtype):
    X, y = hashed(0)
    model, X = clearfit.Ridge().fit(X, y), sparse.vstack([X[:5], X[:1] * 0], "csr", dtype)
    np.testing.assert_allclose(model.predict(X), X.toarray() @ model.coef_ + model.intercept_)
    X.data[3] = np.inf
    with pytest.raises(clearfit.InputError, match=f"infinity, in column {X.indices[3]}"):
        model.predict(X)
