import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine, make_regression
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from clearfit import DivergenceError, InputError, Perceptron, SGDClassifier, SGDRegressor
from clearfit.kernels.linear.stochastic import LOSSES

pytestmark = pytest.mark.filterwarnings("error")
LITERAL = {"max_iter": 3, "tol": None, "shuffle": False}
GRID = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def table(n_rows=120, n_columns=11):
    rng = np.random.default_rng(0)
    X = 0.5 * rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.4)
    return X, X @ rng.normal(size=n_columns) + 0.3 * rng.normal(size=n_rows) + 0.2


def assert_same(ours, theirs, tol=1e-9):
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=tol, strict=True)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=tol, strict=True)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("rate", ["constant", "optimal", "invscaling"])
def test_a_named_schedule_is_literal(loss, rate):
    X, target = table()
    y, weight = np.digitize(target, [-0.3, 0.6]), np.linspace(0.5, 1.5, len(X))
    options = {"loss": loss, "learning_rate": rate, "alpha": 0.5, "class_weight": {1: 2}} | LITERAL
    ours = SGDClassifier(**options).fit(X, y, sample_weight=weight)
    theirs = linear_model.SGDClassifier(**options).fit(X, y, sample_weight=weight)
    assert_same(ours, theirs)
    assert (ours.t_, ours.n_iter_) == (theirs.t_, theirs.n_iter_)
    assert hasattr(ours, "predict_proba") == hasattr(theirs, "predict_proba")
    if hasattr(ours, "predict_proba"):
        np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"average": True},
        {"average": 150, "alpha": 2.0, "eta0": 0.1},
        {"penalty": "l1", "alpha": 0.05},
        {"penalty": "elasticnet", "alpha": 0.1, "fit_intercept": False},
        {"loss": "epsilon_insensitive", "learning_rate": "pa1", "penalty": None},
        {"loss": "epsilon_insensitive", "learning_rate": "pa2", "penalty": None},
    ],
)
def test_regression_steps(options):
    X, y = table()
    options = {"learning_rate": "invscaling"} | LITERAL | options
    ours, stream = SGDRegressor(**options).fit(X, y), SGDRegressor(**options)
    assert_same(ours, linear_model.SGDRegressor(**options).fit(X, y), 1e-7)
    for _ in range(3):
        stream.partial_fit(sparse.csr_array(X[:50]), y[:50]).partial_fit(X[50:], y[50:])
    assert_same(stream, ours, 2e-2 if "l1" in str(options) or "net" in str(options) else 1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, np.float32])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_raw_diabetes(form, unit):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = SGDRegressor(random_state=0).fit(form(X), y * unit)
    assert model.converged_
    assert model.score(X, y * unit) > 0.51


@pytest.mark.parametrize("loss", ["huber", "epsilon_insensitive", "squared_epsilon_insensitive"])
def test_other_losses_on_raw_diabetes(loss):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    assert SGDRegressor(loss, alpha=1e-6, random_state=0).fit(X, y).score(X, y) > 0.49


@pytest.mark.parametrize("loss", ["hinge", "log_loss", "modified_huber", "squared_hinge"])
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_raw_classes(loss, load):
    X, y = load(return_X_y=True)
    assert SGDClassifier(loss, random_state=0).fit(X, y).score(X, y) > 0.96


def test_sparse_intercept():
    rng = np.random.default_rng(0)
    X = sparse.csr_array((rng.random((3000, 100)) < 0.1).astype(float))
    y = 50 + X @ rng.uniform(0, 3, 100) + 0.3 * rng.normal(size=3000)
    assert SGDRegressor(random_state=0).fit(X, y).intercept_[0] == pytest.approx(50, abs=0.3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("standardize", [False, True])
def test_auto_minimises_the_stated_objective(form, ratio, standardize):
    X, y = table(2000)
    X, weight = X * np.geomspace(0.1, 30, 11), np.linspace(1, 19, 2000)
    options = {"alpha": 0.05, "l1_ratio": ratio}
    # The loss is the mean of the weighted losses, and the weights average 10.
    model = SGDRegressor(penalty="elasticnet", standardize=standardize, random_state=0, **options)
    model.set_params(alpha=0.5)
    model.fit(form(X), y, sample_weight=weight)
    scale = np.sqrt(np.cov(X.T, aweights=weight, ddof=0).diagonal()) if standardize else 1.0
    with warnings.catch_warnings(action="ignore"):
        best = linear_model.ElasticNet(**options).fit(X / scale, y, weight)

    def objective(w, b):
        errors = np.average((X / scale @ w + b - y) ** 2, weights=weight) / 2
        return errors + 0.05 * (ratio * np.abs(w).sum() + (1 - ratio) * w @ w / 2)

    found = objective(model.coef_ * scale, model.intercept_)
    assert found == pytest.approx(objective(best.coef_, best.intercept_), rel=3e-3)
    assert model.history_["loss"][-1] == pytest.approx(10 * found, rel=0.02)


def test_every_layout_gives_the_same_model_on_a_long_table():
    X, y = make_regression(20_011, 5, noise=1, random_state=0)
    X, y = X[y.argsort()], np.sort(y)
    fits = [
        SGDRegressor(max_iter=2, tol=None, random_state=0).fit(form(X), y)
        for form in (np.asarray, np.asfortranarray)
    ]
    assert_same(*fits)
    assert_same(fits[0], linear_model.Ridge(1e-4 * len(y)).fit(X, y[:, None]), 0.2)


@pytest.mark.parametrize("size", [1, 50])
def test_a_stream_of_raw_rows(size):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = SGDRegressor(random_state=0)
    for first in [*range(0, len(y), size)] * (2 if size == 1 else 20):
        model.partial_fit(X[first : first + size], y[first : first + size])
    assert model.score(X, y) > (0.4 if size == 1 else 0.48)


def test_a_blow_up_is_an_error():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = SGDRegressor(learning_rate="invscaling")
    for train in (model.fit, model.partial_fit):
        with pytest.raises(DivergenceError, match=r"step \d+.*learning_rate='auto'"):
            train(X, y)


@pytest.mark.parametrize("rate", ["auto", "constant"])
def test_nan_is_named_and_spoils_nothing(rate):
    X, y = table()
    model = SGDClassifier(learning_rate=rate).partial_fit(X, y > 0, classes=[False, True])
    before, X[7, 3] = model.coef_.copy(), np.nan
    with pytest.raises(InputError, match="X contains NaN"):
        model.partial_fit(X, y > 0)
    np.testing.assert_array_equal(model.coef_, before)


def test_early_stopping_and_the_adaptive_rate():
    X, y = table(1000)
    early = SGDRegressor(early_stopping=True, random_state=0).fit(X, y)
    assert len(early.history_["validation_loss"]) == early.n_iter_ < 50
    assert early.score(X, y) > 0.8
    rates = SGDRegressor(learning_rate="adaptive").fit(X, y).history_["learning_rate"]
    np.testing.assert_allclose(np.unique(rates)[::-1], 0.01 / 5.0 ** np.arange(7))


@pytest.mark.parametrize("y", [[0, 0, 0, 1], [0, 1, 1, 1]])
@pytest.mark.parametrize("seed", range(5))
def test_the_perceptron_learns_and_and_or(y, seed):
    model = Perceptron(random_state=seed).fit(sparse.csr_array(GRID), y)
    assert model.converged_
    assert model.predict(GRID).tolist() == y


def test_the_perceptron_reports_xor():
    with pytest.warns(ConvergenceWarning, match="linearly separable"):
        assert not Perceptron().fit(GRID, [0, 1, 1, 0]).converged_


def test_the_perceptron_separates_a_lifted_interval():
    x = np.linspace(-3, 3, 100)
    assert Perceptron().fit(np.c_[x, x**2], np.abs(x) < 1).score(np.c_[x, x**2], np.abs(x) < 1) == 1


def test_the_perceptron_counts_its_mistakes_within_the_bound():
    X = np.random.default_rng(0).normal(size=(500, 4))
    X = X[np.abs(X[:, 0]) > 0.1]
    y = np.sign(X[:, 0])
    model = Perceptron(fit_intercept=False, shuffle=False).fit(X, y)
    w, mistakes = np.zeros(4), 0
    for row in [*range(len(y))] * model.n_iter_:
        if y[row] * (X[row] @ w) <= 0:
            w, mistakes = w + y[row] * X[row], mistakes + 1
    np.testing.assert_allclose(model.coef_[0], w)
    assert model.mistakes_ == mistakes <= (np.linalg.norm(X, axis=1).max() / 0.1) ** 2


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", [SGDRegressor, SGDClassifier])
def test_a_stall_on_nearly_collinear_columns_is_not_called_convergence(kind, form):
    rng = np.random.default_rng(0)
    start, duration = rng.uniform(0, 1e6, 1000), rng.exponential(100, 1000)
    X = form(np.c_[start, start + duration])
    cast = (lambda y: y > np.median(y)) if kind is SGDClassifier else np.asarray
    with pytest.warns(ConvergenceWarning, match="nearly collinear"):
        assert not kind(random_state=0).fit(X, cast(duration)).converged_
    assert kind(random_state=0).fit(X, cast(start + rng.normal(0, 1e5, 1000))).converged_


@pytest.mark.parametrize(("others", "form"), [(99, np.asarray), (600, sparse.csr_array)])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("kind", [SGDRegressor, SGDClassifier])
def test_a_stall_is_seen_among_many_columns(kind, penalty, others, form):
    rng = np.random.default_rng(0)
    start, z = 1.7e9 + rng.uniform(0, 3e7, 3000), rng.normal(size=3000)
    X = form(np.c_[start, start + 3600 * z, rng.random((3000, others)) < 0.02])
    with pytest.warns(ConvergenceWarning, match="nearly collinear"):
        kind(penalty=penalty, random_state=0).fit(X, z > 0 if kind is SGDClassifier else z)


def test_class_weights_are_weights_of_rows():
    X, y = table()
    by_class = SGDClassifier(class_weight={False: 1, True: 20}, random_state=0, **LITERAL)
    by_row = SGDClassifier(random_state=0, **LITERAL)
    assert_same(by_class.fit(X, y > 0), by_row.fit(X, y > 0, sample_weight=1 + 19 * (y > 0)))


def test_a_tolerance_of_zero_stops_when_nothing_is_gained():
    X, y = table()
    loose, tight = (SGDRegressor(tol=tol, random_state=0).fit(X, y).n_iter_ for tol in (0.1, 0))
    assert loose < tight < 200


def test_a_failed_refit_leaves_no_model_with_the_wrong_classes():
    model = SGDClassifier(**LITERAL).fit(GRID, [0, 0, 1, 1])
    with pytest.raises(InputError, match="NaN"):
        model.fit(GRID * np.nan, [5, 5, 6, 6])
    with pytest.raises(NotFittedError):
        model.predict(GRID)


def test_an_average_is_judged_and_not_the_last_iterate():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 10))
    y = X.sum(axis=1) + rng.normal(0, 3, 2000)
    settings = {"learning_rate": "constant", "eta0": 0.05, "random_state": 0}
    assert SGDRegressor(average=True, **settings).fit(X, y).converged_
