"""Inputs on which the usual methods go wrong, against exact or certified answers."""

import json
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_score

from clearfit import (
    ElasticNet,
    ElasticNetCV,
    Lasso,
    LassoCV,
    LinearRegression,
    MultiTaskLasso,
    Ridge,
    RidgeCV,
    ridge_path,
)

pytestmark = pytest.mark.filterwarnings("error")

FORMS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda X: np.hstack([X, X])[:, : X.shape[1]],
    sparse.csr_array,
    sparse.csc_matrix,
]
any_form = pytest.mark.parametrize("form", FORMS, ids=["C", "F", "view", "csr", "csc"])


def exact_ridge(X, y, alpha):
    """Intercept and coefficients in 150 digits; a vanishing alpha gives the shortest answer."""
    with mpmath.workdps(150):
        X, y = (np.vectorize(mpmath.mpf)(values.astype(float)) for values in (X, y))
        mean, level = X.sum(axis=0) / len(y), y.sum() / len(y)
        Z = X - mean
        lift = mpmath.mpf(alpha or 1e-70)
        small = Z @ Z.T if len(y) < len(mean) else Z.T @ Z
        right = y - level if len(y) < len(mean) else Z.T @ (y - level)
        matrix = mpmath.matrix(small.tolist()) + lift * mpmath.eye(len(small))
        answer = np.array(list(mpmath.lu_solve(matrix, right.tolist())))
        coef = Z.T @ answer if len(y) < len(mean) else answer
        return float(level - mean @ coef), coef.astype(float)


def assert_exact(model, X, y, alpha, tolerance=1e-8):
    intercept, coef = exact_ridge(X, y, alpha)
    spread = np.ptp(X, axis=0) + 0.0
    assert np.abs((model.coef_ - coef) * spread).max() < tolerance * np.abs(coef * spread).max()
    assert not model.coef_[spread == 0].any()
    assert abs(model.intercept_ - intercept) < tolerance * (np.abs(X) @ np.abs(coef)).max()


@any_form
@pytest.mark.parametrize("name", ["Norris", "Pontius", "Longley", "Filip", "Wampler1", "Wampler5"])
def test_certified_digits(shared_data, name, form):
    certified = json.loads((shared_data / "nist" / "certified.json").read_text())[name]
    table = np.genfromtxt(shared_data / "nist" / f"{name}.csv", delimiter=",", names=True)
    X = np.column_stack([table[column] for column in table.dtype.names if column != "y"])
    if certified["degree"]:
        X = X ** np.arange(1, certified["degree"] + 1)
    expected = [float(Fraction(text)) for text in certified["coefficients"]]
    for model in (LinearRegression(), Ridge(0), Lasso(0)):
        model.fit(form(X), table["y"])
        digits = 7 if name in ("Filip", "Wampler5") else 9
        np.testing.assert_allclose([model.intercept_, *model.coef_], expected, rtol=10.0**-digits)


@any_form
def test_a_flag_beside_a_column_in_millions(form):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(5e6, 2e6, 1000), rng.integers(0, 2, 1000)])
    y = X @ [1e-6, 10] + rng.normal(0, 0.5, 1000)
    for model in (LinearRegression(), Ridge(), RidgeCV(), Lasso(1e-3), LassoCV()):
        np.testing.assert_allclose(model.fit(form(X), y).coef_, [1e-6, 10], rtol=0.03)


@any_form
def test_many_float32_rows_far_from_zero(form):
    X = np.random.default_rng(0).integers(9990, 10010, (500_000, 2)).astype(np.float32)
    model = LinearRegression().fit(form(X), 2 * X[:, 0] - X[:, 1] + 7)
    np.testing.assert_allclose([model.intercept_, *model.coef_], [7, 2, -1], atol=1e-7)


@any_form
def test_raw_breast_cancer(form):
    X, y = load_breast_cancer(return_X_y=True)
    stacked = np.vstack([X - X.mean(axis=0), np.eye(30)])
    expected = np.linalg.lstsq(stacked, np.append(y - y.mean(), np.zeros(30)))[0]
    np.testing.assert_allclose(Ridge().fit(form(X), y).coef_, expected, rtol=1e-7)


def test_the_ridge_grid_follows_weak_columns():
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(2100, 90)), rng.normal(0, 0.1, 90)
    y = X @ coef + rng.normal(size=2100)
    model = RidgeCV().fit(X[:100], y[:100])
    assert 20 < model.alpha_ < 500
    assert model.score(X[100:], y[100:]) > 0.1
    for unit in (1e-8, 1e8):
        assert RidgeCV().fit(X[:100] * unit, y[:100]).alpha_ == pytest.approx(
            model.alpha_ * unit**2
        )


def test_ridge_without_intercept_is_the_textbook_formula():
    X, y = np.array([[1.0, 2], [3, 5], [4, 4]]), np.array([1.0, 0, 2])
    expected = np.linalg.solve(X.T @ X + 2 * np.eye(2), X.T @ y)
    np.testing.assert_allclose(Ridge(2, fit_intercept=False).fit(X, y).coef_, expected)


def awkward_table(seed, n, p, decades):
    """Units (powers of two, so copies are exact), offsets, a constant, a copy and a sum."""
    rng = np.random.default_rng(seed)
    Z = np.round(rng.normal(size=(n, p)) * 256) / 256
    y = Z[:, :5] @ rng.normal(size=5) + rng.normal(size=n)
    units = 2.0 ** np.round(rng.uniform(-decades, decades, p) * np.log2(10))
    X = (Z + rng.choice([0, 1, 2**20], p)) * units
    extra = [np.full(n, 0.1), -4 * X[:, 0], X[:, 1] + Z[:, 2] * units[1]]
    return np.column_stack([X, *extra]), y


def drawn(*choices):
    """Thirty seeds, each with one of every list of choices."""
    rng = np.random.default_rng(0)
    return [(seed, *(some[rng.integers(len(some))] for some in choices)) for seed in range(30)]


@pytest.mark.parametrize(
    ("seed", "shape", "decades", "alpha", "form"),
    drawn([(30, 6), (7, 12), (8, 140)], [0, 2, 6], [0, 1e-6, 1], FORMS),
)
def test_awkward_tables_get_the_shortest_exact_answer(seed, shape, decades, alpha, form):
    X, y = awkward_table(seed, *shape, decades)
    assert_exact(Ridge(alpha).fit(form(X), y), X, y, alpha, tolerance=1e-6)


@any_form
def test_every_level_of_a_category_beside_the_intercept(form):
    rng = np.random.default_rng(1)
    X = np.column_stack([np.eye(4)[rng.integers(0, 4, 50)], rng.normal(1.7e9, 1e4, 50)])
    y = rng.normal(size=50)
    assert_exact(LinearRegression().fit(form(X), y), X, y, 0)
    assert LinearRegression().fit(X, y).rank_ == 4


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_total_that_was_rounded_is_still_aliased(dtype):
    parts = np.random.default_rng(2).normal(5, 1, size=(200, 2)).astype(dtype)
    X = np.column_stack([parts, parts.sum(axis=1)])
    model = LinearRegression().fit(X, 3 * parts[:, 0] + 0.01 * np.cos(np.arange(200)))
    assert model.rank_ == 2
    np.testing.assert_allclose(model.coef_, [2, -1, 1], atol=0.01)


@pytest.mark.parametrize("seed", range(10))
def test_unpenalised_columns_that_are_aliased_beside_a_tiny_penalty(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3, 70))[[0, 1, 2, 0, 1, 2, 0]]
    y = X[:, 0] + rng.normal(1e6, 0.01, 7)
    model = Ridge(2e-7, penalty_factor=np.arange(70) > 3).fit(X, y)
    expected = np.linalg.pinv(X[:, :4] - X[:, :4].mean(axis=0), 1e-9) @ (y - y.mean())
    np.testing.assert_allclose(model.coef_, [*expected, *np.zeros(66)], atol=1e-6)


def optimality_violation(model, X, y, l1, l2=0.0):
    """The largest breach of the optimality conditions, as a correlation with the residual."""
    coef, residual = np.atleast_2d(model.coef_), (y - model.predict(X)).reshape(len(y), -1)
    slopes = (residual - residual.mean(axis=0)).T @ (X - X.mean(axis=0)) / len(y) - l2 * coef
    lengths = np.linalg.norm(coef, axis=0)
    breach = np.where(
        lengths > 0,
        np.linalg.norm(slopes - l1 * coef / np.where(lengths > 0, lengths, 1), axis=0),
        np.maximum(np.linalg.norm(slopes, axis=0) - l1, 0),
    )
    return (breach / np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1) / y.std()).max()


@pytest.mark.parametrize(
    ("seed", "shape", "decades", "alpha", "l1_ratio", "form"),
    drawn([(60, 6), (20, 40), (30, 300)], [0, 2, 6], [1e-3, 0.1], [1.0, 0.5], FORMS),
)
def test_the_elastic_net_converges_on_awkward_tables(seed, shape, decades, alpha, l1_ratio, form):
    X, y = awkward_table(seed, *shape, decades)
    model = ElasticNet(alpha, l1_ratio=l1_ratio).fit(form(X), y)
    assert optimality_violation(model, X, y, alpha * l1_ratio, alpha * (1 - l1_ratio)) < 1e-4


@pytest.mark.parametrize("alpha", [1e-2, 1e-5, 1e-8])
def test_the_lasso_converges_on_nearly_collinear_columns(alpha):
    X, y = load_breast_cancer(return_X_y=True)
    assert optimality_violation(Lasso(alpha).fit(X, y), X, y, alpha) < 1e-7
    tasks = np.column_stack([y, np.log(X[:, 0])])
    assert optimality_violation(MultiTaskLasso(alpha).fit(X, tasks), X, tasks, alpha) < 1e-4


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_near_exact_fit_of_far_off_targets_with_free_columns(form):
    rng = np.random.default_rng(6)
    X, tasks = (rng.random((25, 140)) < 0.2) * 1.0, rng.normal(1e6, size=(25, 2))
    factor = np.arange(140) > 3
    for model, y in ((Lasso(1e-3), tasks[:, 0]), (MultiTaskLasso(1e-3), tasks)):
        model.set_params(penalty_factor=factor).fit(form(X), y)
        assert optimality_violation(model, X, y, 1e-3 * factor) < 1e-5


@any_form
@pytest.mark.parametrize("p", [4, 300])
def test_the_lasso_shares_evenly_between_copies(form, p):
    X = np.random.default_rng(3).normal(size=(50, p))
    y = 4 * X[:, 0] + X[:, 1]
    single = Lasso(0.1, tol=1e-12).fit(X, y).coef_
    shared = Lasso(0.1, tol=1e-12).fit(form(np.column_stack([X, -X[:, 0]])), y).coef_
    np.testing.assert_allclose(shared, [single[0] / 2, *single[1:], -single[0] / 2], atol=1e-8)


@any_form
@pytest.mark.parametrize("shape", [(40, 5), (20, 200)])
@pytest.mark.parametrize(
    "model",
    [LinearRegression(), Ridge(standardize=True), ElasticNet(0.1, standardize=True, tol=1e-12)],
)
def test_weights_equal_repeated_rows(model, shape, form):
    rng = np.random.default_rng(4)
    X, y, counts = rng.normal(3, size=shape), rng.normal(size=shape[0]), np.arange(shape[0]) % 4
    X[counts == 0] *= 1e6
    repeated = model.fit(X.repeat(counts, axis=0), y.repeat(counts)).coef_
    assert repeated.any()
    np.testing.assert_allclose(model.fit(form(X), y, counts).coef_, repeated, atol=3e-6)


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_extreme_units(unit):
    X, y = awkward_table(5, 30, 6, 0)
    for model in (LinearRegression(), RidgeCV(), LassoCV()):
        expected = model.fit(X, y).predict(X)
        np.testing.assert_allclose(model.fit(X * unit, y).predict(X * unit), expected, atol=1e-4)


@pytest.mark.parametrize(("unit", "target_unit"), [(1, 1e10), (1e-10, 1)])
def test_the_elastic_nets_grid_gets_past_an_l2_term_that_crushes_every_column(unit, target_unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3))
    X, y = X * unit, (X.sum(axis=1) + 0.3 * rng.normal(size=100)) * target_unit
    assert ElasticNetCV().fit(X, y).score(X, y) > LinearRegression().fit(X, y).score(X, y) - 0.01


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("span", [1e7, 1e10])
@pytest.mark.parametrize("ratio", [1.0, 0.5])
def test_the_lasso_finds_a_duration_between_a_start_and_an_end_time(form, span, ratio):
    rng = np.random.default_rng(0)
    start, duration, others = span * rng.normal(size=80), rng.normal(size=80), rng.random((80, 6))
    X, y = np.c_[start, start + duration, others], duration + others[:, 0] + rng.normal(size=80)
    model = ElasticNet(0.03, l1_ratio=ratio).fit(form(X), y)
    used, l1, l2 = model.coef_ != 0, 80 * 0.03 * ratio, 80 * 0.03 * (1 - ratio)
    with mpmath.workdps(80):
        Z, target = (np.vectorize(mpmath.mpf)(values) for values in (X, y))
        Z -= Z.sum(axis=0) / 80
        matrix = mpmath.matrix((Z[:, used].T @ Z[:, used] + l2 * np.eye(used.sum())).tolist())
        pull = Z[:, used].T @ target - l1 * np.sign(model.coef_[used])
        exact = np.array(list(mpmath.lu_solve(matrix, pull.tolist())))
        assert (np.abs(Z[:, ~used].T @ (target - Z[:, used] @ exact)) < l1).all()
    np.testing.assert_allclose(model.coef_[used], exact.astype(float), atol=1e-5)
    path = ElasticNet.path(form(X), y, l1_ratio=ratio, alphas=[0.1, 0.03], fit_intercept=True)
    np.testing.assert_allclose(path[1][:, -1], model.coef_, atol=1e-5)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("shape", [(20, 50), (50, 200)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_an_exact_fit_beside_timestamps_counts_as_converged(seed, shape, fit_intercept):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    X[:, 0] = 1.7e9 + rng.uniform(0, 1 if fit_intercept else 1e4, len(y))
    X[:, 1] = X[:, 0] + rng.random(len(y))
    model = LinearRegression(fit_intercept=fit_intercept).fit(X, y)
    assert model.converged_
    np.testing.assert_allclose(model.predict(X), y, atol=1e-4)


@pytest.mark.parametrize("span", [1e7, 1e9])
def test_the_folds_of_ridge_see_a_duration_between_two_times(span):
    rng = np.random.default_rng(0)
    start, duration = span * rng.normal(size=200), rng.normal(size=200)
    X, y = np.c_[start, start + duration], duration + 0.3 * rng.normal(size=200)
    alphas = [0.1, 10, 1000]
    expected = [cross_val_score(Ridge(alpha), X, y, cv=5).mean() for alpha in alphas]
    np.testing.assert_allclose(-RidgeCV(alphas, cv=5).fit(X, y).cv_loss_, expected, atol=1e-5)


@pytest.mark.parametrize(("offset", "spread"), [(0, 1e10), (1e10, 1e9), (0, 1e5)])
def test_a_tiny_ridge_penalty_shares_evenly_between_large_copies(offset, spread):
    z = np.random.default_rng(0).normal(size=(50, 4))
    X = np.c_[offset + spread * z[:, 0], z[:, 1], offset + spread * z[:, 0], z[:, 2]]
    y = spread * (0.83 * z[:, 0] + 0.1 * z[:, 3])
    half = np.linalg.lstsq(np.c_[z[:, :3], np.ones(50)], y)[0][0] / spread / 2
    path = ridge_path(X, y, alphas=[1e-2, 1e-4, 1e-6, 1e-8], fit_intercept=True)[1]
    for coef in (Ridge(1e-6).fit(X, y).coef_, RidgeCV([1e-6]).fit(X, y).coef_, *path.T):
        np.testing.assert_allclose(coef[[0, 2]], half, rtol=1e-5)


def test_conjugate_gradients_on_correlated_dense_columns(monkeypatch):
    monkeypatch.setattr("clearfit.solvers.squares.ridge._ENTRY_COST", 100)
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(1200, 410)).cumsum(axis=1) + 50) * rng.lognormal(size=410)
    X[:, 7], y = 3.0, X[:, ::40].sum(axis=1) + rng.normal(size=1200)
    model, Z = Ridge(tol=1e-2).fit(X, y), X - X.mean(axis=0)
    best = np.linalg.solve(Z.T @ Z + np.eye(410), Z.T @ y)
    found, least = (((y - y.mean() - Z @ w) ** 2).sum() + w @ w for w in (model.coef_, best))
    assert (model.solver_, model.coef_[7]) == ("sparse_cg", 0)
    assert found == pytest.approx(least, rel=1e-5)
