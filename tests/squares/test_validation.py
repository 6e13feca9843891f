import numpy as np
import pytest
from scipy import sparse

import clearfit
from clearfit.estimators import validation
from clearfit.estimators.validation import check_features, check_labels, weigh_classes

X, Y = np.random.default_rng(0).normal(size=(12, 3)), np.arange(12.0)
NAMES = ["LinearRegression", "Ridge", "RidgeCV", "Lasso", "ElasticNetCV"]


def spoiled(values, bad):
    values = values.copy()
    values.flat[4] = bad
    return values


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((spoiled(X, np.nan), Y), "X contains NaN, in column 1"),
        ((spoiled(X, np.nan), Y, Y != 1), "X contains NaN"),
        ((sparse.csc_array(spoiled(X, np.inf)), Y), "X contains infinity, in column 1"),
        ((X * 1e200, Y), "X has values too large"),
        ((X * 1e-200, Y), "X has values too small"),
        ((X, spoiled(Y, np.nan)), "y contains NaN"),
        ((X, Y[1:]), "X and y have inconsistent"),
        ((X, ["a"] * 12), "y must be an array of real numbers"),
        ((X, Y, Y[1:]), "sample_weight must hold one number per row"),
        ((X, Y, -Y), "Negative values are not allowed in sample_weight"),
        ((X, Y, 0 * Y), "sample_weight is zero"),
    ],
)
def test_bad_data_is_named(name, arguments, message):
    with pytest.raises(clearfit.InputError, match=message):
        getattr(clearfit, name)().fit(*arguments)


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("Ridge", "alpha", -1),
        ("Ridge", "alpha", [1, 2]),
        ("Ridge", "solver", "qr"),
        ("Ridge", "penalty_factor", [1, 1]),
        ("Lasso", "alpha", np.nan),
        ("Lasso", "max_iter", 0),
        ("Lasso", "penalty_factor", [1, -1, 1]),
        ("ElasticNet", "l1_ratio", 2),
        ("ElasticNetCV", "l1_ratio", [0.5, 2]),
        ("ElasticNetCV", "l1_ratio", 0),
        ("LassoCV", "alphas", []),
        ("LassoCV", "cv", 13),
        ("LassoCV", "cv", [([0, 1], [99])]),
        ("LassoCV", "rule", "2se"),
        ("RidgeCV", "alphas", [0, 1]),
        ("RidgeCV", "alphas", ["a"]),
        ("RidgeCV", "scoring", "nonsense"),
        ("LinearRegression", "fit_intercept", "yes"),
    ],
)
def test_bad_parameters_are_named(name, parameter, value):
    with pytest.raises(clearfit.InputError, match=parameter):
        getattr(clearfit, name)(**{parameter: value}).fit(X, Y)


def test_float_arrays_are_not_copied():
    for given in (X, np.asfortranarray(X, np.float32), X[:, :2], X[::2]):
        assert check_features(clearfit.Ridge(), given, reset=True) is given


@pytest.mark.parametrize(
    "given", [X[::-1, ::2], X.astype(">f8"), X.astype(np.float16), X > 0, (9 * X).astype(np.int8)]
)
def test_other_arrays_give_the_same_fit(given):
    expected = clearfit.Ridge().fit(np.array(given, np.float64, order="C"), Y).coef_
    np.testing.assert_allclose(clearfit.Ridge().fit(given, Y).coef_, expected)


def test_large_integer_arrays_are_read_as_they_are(monkeypatch):
    monkeypatch.setattr(validation, "_WORTH_COMPILING", 0)
    counts = (np.abs(X) * 80).astype(np.uint8)[:, [0, 1, 2, 2]]
    assert check_features(clearfit.Ridge(), counts, reset=True, integers=True) is counts
    for given in (counts, counts > 50):
        expected = clearfit.LinearRegression().fit(given.astype(float), Y).coef_
        np.testing.assert_allclose(clearfit.LinearRegression().fit(given, Y).coef_, expected)


def test_repeated_sparse_entries_add_up():
    twice = sparse.csr_array((np.tile(X, 2).ravel(), np.tile([0, 1, 2], 24), np.arange(0, 73, 6)))
    expected = clearfit.Ridge().fit(2 * X, Y).coef_
    np.testing.assert_allclose(clearfit.Ridge().fit(twice, Y).coef_, expected)
    assert twice.nnz == 72


@pytest.mark.parametrize(
    "labels", [[7, 2, 7], [7.0, -2.0, 7.0], ["b", "a", "b"], [True, False, True]]
)
def test_labels_and_class_weights(labels):
    classes, codes = check_labels(None, np.array(labels), 3)
    assert classes[codes].tolist() == labels
    np.testing.assert_allclose(weigh_classes("balanced", classes, codes, None), [0.75, 1.5, 0.75])
    np.testing.assert_allclose(weigh_classes({labels[1]: 4}, classes, codes, Y[1:4]), [1, 8, 3])


def test_spare_room_in_a_sparse_matrix_never_reaches_a_kernel():
    roomy = sparse.csr_array(X)
    roomy.data, roomy.indices = np.tile(roomy.data, 2), np.tile(roomy.indices, 2)
    checked = check_features(clearfit.Ridge(), roomy, reset=True)
    assert (len(checked.data), len(checked.indices), len(roomy.data)) == (36, 36, 72)
