"""What the least-squares estimators add to scikit-learn's, and the solvers of large problems."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model as theirs
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import clearfit
from clearfit import ElasticNet, Lasso, LassoCV, LinearRegression, MultiTaskLasso, Ridge, RidgeCV
from clearfit.solvers.squares import ridge

pytestmark = pytest.mark.filterwarnings("error")
TIGHT = {"tol": 1e-13, "max_iter": 100_000}
MSE = "neg_mean_squared_error"


def table(n=60, p=6, noise=1.0, decades=0):
    rng = np.random.default_rng(n * p)
    Z = rng.normal(1, size=(n, p))
    y = Z[:, :3] @ [2, -1, 0.5] + noise * rng.normal(size=n)
    return Z * np.logspace(-decades, decades, p), y


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("p", [6, 200])
@pytest.mark.parametrize("name", ["Ridge", "Lasso", "ElasticNet"])
def test_standardize_equals_a_scaler_in_front(name, p, form):
    X, y = table(p=p, decades=4)
    X[:, -1] = 3
    ours = getattr(clearfit, name)(0.1, standardize=True, **TIGHT).fit(form(X), y)
    peer = make_pipeline(StandardScaler(), getattr(theirs, name)(0.1, **TIGHT)).fit(X, y)
    np.testing.assert_allclose(ours.coef_ * peer[0].scale_, peer[1].coef_, atol=1e-6)
    np.testing.assert_allclose(ours.predict(X), peer.predict(X), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "peer", "cv", "scoring"),
    [
        (LassoCV(alphas=[0.1], **TIGHT), theirs.Lasso(0.1, **TIGHT), KFold(5), MSE),
        (RidgeCV([9.0], cv=4), theirs.Ridge(9.0), KFold(4), "r2"),
        (RidgeCV([9.0]), theirs.Ridge(9.0), LeaveOneOut(), MSE),
    ],
)
def test_standardize_is_refitted_in_each_fold(model, peer, cv, scoring):
    X, y = table(n=30, decades=2)
    X[0, 0] *= 30
    X[:, -1] = np.arange(30) == 7
    model.set_params(standardize=True).fit(X, y)
    scores = cross_val_score(make_pipeline(StandardScaler(), peer), X, y, cv=cv, scoring=scoring)
    np.testing.assert_allclose(model.cv_loss_, [-scores.mean()], rtol=1e-6)


@pytest.mark.parametrize("p", [6, 200])
@pytest.mark.parametrize(("name", "power"), [("Ridge", 0.5), ("Lasso", 1)])
def test_penalty_factor_equals_rescaling_and_projecting(name, power, p):
    X, y = table(p=p)
    factor = np.linspace(0, 3, p) + (np.arange(p) > 0)
    ours = getattr(clearfit, name)(0.1, penalty_factor=factor, **TIGHT).fit(X, y)
    free = np.linalg.qr(np.column_stack([np.ones(len(y)), X[:, 0]]))[0]
    rest = np.eye(len(y)) - free @ free.T
    units = factor[1:] ** power
    peer = getattr(theirs, name)(0.1, **TIGHT).fit(rest @ X[:, 1:] / units, rest @ y)
    assert peer.coef_.any()
    np.testing.assert_allclose(ours.coef_[1:], peer.coef_ / units, atol=1e-7)
    np.testing.assert_allclose(free.T @ (y - ours.predict(X)), 0, atol=1e-7)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_an_outlier_among_many_rows_does_not_set_its_own_scale(form):
    X, y = table(n=600)
    X[5, 0] = 500
    model = RidgeCV([300.0], standardize=True, store_cv_results=True).fit(form(X), y)
    for row in (5, 6):
        peer = make_pipeline(StandardScaler(), theirs.Ridge(300.0))
        peer.fit(np.delete(X, row, axis=0), np.delete(y, row))
        expected = (y[row] - peer.predict(X[[row]])) ** 2
        np.testing.assert_allclose(model.cv_results_[row], expected, rtol=1e-2)
    assert model.cv_loss_ == pytest.approx(model.cv_results_.mean())


def test_the_grid_starts_where_a_penalised_column_enters():
    X, y = table()
    _, coefs, _ = clearfit.lasso_path(X, y, penalty_factor=[0, 1, 1, 2, 1, 1], tol=1e-12)
    assert coefs[0].all()
    assert np.abs(coefs[1:, 0]).max() < 1e-9 < np.abs(coefs[1:, 1]).max()


@pytest.mark.parametrize(("p", "decades"), [(6, 6), (150, 0), (150, 5)])
def test_leave_one_out_is_exact_in_any_units(p, decades):
    X, y = table(n=14, p=p, decades=decades)
    factor = np.arange(p) != 1
    found = RidgeCV([0.01, 30], penalty_factor=factor).fit(X, y).cv_loss_
    for alpha, loss in zip([0.01, 30], found, strict=True):
        model = Ridge(alpha, penalty_factor=factor)
        scores = cross_val_score(model, X, y, cv=LeaveOneOut(), scoring=MSE)
        assert loss == pytest.approx(-scores.mean(), rel=1e-4)


@pytest.mark.parametrize("model", [LassoCV(), RidgeCV(), RidgeCV(cv=5)])
def test_the_one_standard_error_rule(model):
    X, y = table(p=20, noise=2)
    best = model.set_params(rule="best").fit(X, y).alpha_
    model.set_params(rule="1se").fit(X, y)
    if hasattr(model, "mse_path_"):
        np.testing.assert_allclose(model.cv_loss_error_, model.mse_path_.std(1, ddof=1) / 5**0.5)
    least = model.cv_loss_.argmin()
    close = model.cv_loss_ <= model.cv_loss_[least] + model.cv_loss_error_[least]
    assert model.alpha_ == model.alphas_[close].max() > best


@pytest.mark.parametrize("model", [LassoCV(), RidgeCV()])
def test_the_default_grid_widens_until_the_best_is_inside(model):
    X, y = table(n=40, p=30, noise=1e-3)
    model.fit(X, y)
    # Where the loss has levelled off, rounding decides whether the last value is the best.
    last, before = model.cv_loss_[model.alphas_.argsort()[:2]]
    assert last > (1 - 1e-6) * before
    assert model.alpha_ < 1e-3
    assert (np.diff(np.log(model.alphas_), 2) ** 2).max() < 1e-20


def test_a_given_grid_is_not_widened():
    X, y = table(noise=1e-4)
    assert LassoCV(alphas=[1, 0.1]).fit(X, y).alpha_ == 0.1
    assert len(LassoCV(eps=0.01, alphas=7).fit(X, y).alphas_) == 7
    assert RidgeCV([1, 10]).fit(X, y).alpha_ == 1


def test_the_grid_reaches_past_a_useless_timestamp():
    X, y = table(n=200, noise=0.3)
    X[:, -1] = 1.7e9 + 1e7 * X[:, -1]
    assert LassoCV().fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("p", [6, 900])
def test_history_optimality_and_warm_starts(p):
    X, y = table(p=p)
    X[:, 1:] += 2 * X[:, :1]
    model = Lasso(0.01, warm_start=True, tol=1e-9).fit(X, y)
    objective = ((y - model.predict(X)) ** 2).mean() / 2 + 0.01 * np.abs(model.coef_).sum()
    assert model.history_["loss"][-1] == pytest.approx(objective)
    assert (np.diff(model.history_["loss"]) < 1e-12).all()
    assert len(model.history_["optimality"]) == model.n_iter_ > 1
    assert model.optimality_ <= 1e-9
    assert model.fit(X, y).n_iter_ == 1
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        early = Lasso(0.01, max_iter=1).fit(X, y)
    assert not early.converged_
    assert 0 < early.history_["loss"][-1] - objective <= early.dual_gap_


@pytest.mark.parametrize("twin", [0.0, 1e-4, 1.0])
def test_a_float32_gram_matrix_is_corrected_or_given_up(twin):
    X, y = table(n=900, p=400)
    X[:, 5] = X[:, 0] + twin * X[:, 5]
    exact = theirs.Ridge(1e-3, solver="svd").fit(X, y)
    np.testing.assert_allclose(Ridge(1e-3).fit(X, y).coef_, exact.coef_, atol=1e-8)
    model = Lasso(1e-3, tol=1e-10).fit(X, y)
    slopes = X.T @ (y - model.predict(X)) / len(y)
    used = model.coef_ != 0
    np.testing.assert_allclose(slopes[used], 1e-3 * np.sign(model.coef_[used]), rtol=1e-6)
    assert np.abs(slopes).max() < 1.000001e-3


@pytest.mark.parametrize("shape", [(900, 420), (420, 900)])
@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_large_sparse_designs_are_never_factorised(monkeypatch, shape, alpha):
    monkeypatch.setattr(ridge, "LARGEST_SQUARE", 100)
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape) * (rng.random(shape) < 0.05)
    X[:, 0], X[:, 1] = rng.normal(1e6, 10, len(X)), 2 * X[:, 2]
    y = rng.normal(size=(len(X), 2))
    model = Ridge(alpha).fit(sparse.csr_array(X), y)
    assert model.solver_ == "sparse_cg"
    np.testing.assert_allclose(model.coef_, Ridge(alpha).fit(X, y).coef_, atol=3e-5)
    with pytest.warns(ConvergenceWarning):
        Ridge(alpha, max_iter=2).fit(sparse.csr_array(X), y)
    with pytest.raises(ValueError, match="cv=5"):
        RidgeCV().fit(sparse.csr_array(X), y)


@pytest.mark.parametrize("p", [3, 300])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model", [LinearRegression(), RidgeCV(), RidgeCV(cv=3), ElasticNet(), LassoCV()]
)
def test_nothing_to_learn(model, form, p):
    X, y = table(n=10, p=p)
    for rows, target in [(X * 0, y), (X * 0 + 0.1, y), (X, y * 0 + 0.1)]:
        model.fit(form(rows), target)
        assert not model.coef_.any()
        assert model.intercept_ == pytest.approx(target.mean())


def test_inputs_are_not_changed_or_kept():
    X, y = table(p=300)
    stored, tasks, weight = sparse.csc_array(X), np.column_stack([y, y**2]), np.abs(y)
    for array in (X, tasks, weight, stored.data, stored.indices):
        array.flags.writeable = False
    for model in (LinearRegression(), Ridge(), RidgeCV(), Lasso(0.1), MultiTaskLasso(0.1)):
        for rows in (X, stored):
            state = vars(model.fit(rows, tasks, weight))
            assert not any(60 in np.shape(state[name]) for name in state.keys() - {"singular_"})
