"""Agreement with scikit-learn where it is right, and with its estimator contract."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn import linear_model as theirs
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import clearfit

NAMES = [
    "LinearRegression",
    "Ridge",
    "RidgeCV",
    "Lasso",
    "ElasticNet",
    "MultiTaskLasso",
    "LassoCV",
    "ElasticNetCV",
]
TIGHT = {"tol": 1e-12, "max_iter": 100_000}
ALPHAS = [0.03, 10.0, 0.3, 3.0, 100.0]


def table(n=60, p=8, targets=None, density=1.0):
    rng = np.random.default_rng(n + p)
    X = (rng.normal(size=(n, p)) + 0.5) * (rng.random((n, p)) < density)
    shape = () if targets is None else (targets,)
    y = X[:, :4] @ rng.normal(size=(4, *shape)) + 2 + 0.5 * rng.normal(size=(n, *shape))
    return X, y, rng.uniform(0.2, 3, n)


def assert_same(ours, peer, *attributes, tolerance=1e-6):
    for name in ("coef_", "intercept_", *attributes):
        mine, other = getattr(ours, name), getattr(peer, name)
        assert np.shape(mine) == np.shape(other), name
        np.testing.assert_allclose(mine, other, rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("name", NAMES)
def test_check_estimator(name):
    results = check_estimator(getattr(clearfit, name)(), on_fail=None, on_skip=None)
    failed = {one["check_name"]: one["exception"] for one in results if one["status"] == "failed"}
    assert len(results) > 40
    assert not failed


@pytest.mark.parametrize("name", NAMES)
def test_takes_every_parameter_with_its_default(name):
    expected = getattr(theirs, name)().get_params()
    if name == "RidgeCV":
        expected["alphas"] = None
    assert expected.items() <= getattr(clearfit, name)().get_params().items()


@pytest.mark.parametrize(
    ("name", "parameters", "attributes"),
    [
        ("LinearRegression", {}, ["rank_", "singular_"]),
        ("LinearRegression", {"positive": True}, []),
        ("Ridge", {"alpha": 3.0}, []),
        ("Ridge", {"alpha": 3.0, "positive": True, **TIGHT}, []),
        ("Lasso", {"alpha": 0.05, **TIGHT}, []),
        ("Lasso", {"alpha": 0.05, "positive": True, **TIGHT}, []),
        ("ElasticNet", {"alpha": 0.05, "l1_ratio": 0.3, **TIGHT}, []),
        ("RidgeCV", {"alphas": ALPHAS, "store_cv_results": True}, ["best_score_", "cv_results_"]),
        ("RidgeCV", {"alphas": ALPHAS, "cv": 4}, ["alpha_", "best_score_"]),
        ("RidgeCV", {"alphas": ALPHAS, "cv": 3, "scoring": "neg_mean_absolute_error"}, ["alpha_"]),
        (
            "RidgeCV",
            {"alphas": ALPHAS, "scoring": "r2", "store_cv_results": True},
            ["alpha_", "best_score_", "cv_results_"],
        ),
    ],
)
@pytest.mark.parametrize("targets", [None, 1, 3])
@pytest.mark.parametrize(
    ("fit_intercept", "weighted"), [(True, False), (True, True), (False, True)]
)
def test_same_answers_and_shapes(name, parameters, attributes, targets, fit_intercept, weighted):
    X, y, weight = table(targets=targets)
    ours, peer = (
        getattr(module, name)(fit_intercept=fit_intercept, **parameters).fit(
            X, y, sample_weight=weight if weighted else None
        )
        for module in (clearfit, theirs)
    )
    assert ours.coef_.any()
    assert ours.converged_
    assert_same(ours, peer, *attributes, tolerance=1e-5)
    assert ours.predict(X).shape == peer.predict(X).shape


@pytest.mark.parametrize(
    ("n", "p", "form"),
    [
        (40, 400, np.asarray),
        (40, 400, np.asfortranarray),
        (40, 400, sparse.csc_matrix),
        (420, 410, sparse.csr_array),
    ],
)
@pytest.mark.parametrize(
    ("name", "parameters", "targets"),
    [
        ("Ridge", {"alpha": np.array([2.0, 0.5, 2.0])}, 3),
        ("RidgeCV", {"alphas": ALPHAS}, None),
        ("RidgeCV", {"alphas": ALPHAS, "cv": 3}, 2),
        ("Lasso", {"alpha": 0.005, **TIGHT}, None),
        ("Lasso", {"alpha": 0.01, "positive": True, **TIGHT}, 2),
        ("ElasticNet", {"alpha": 0.01, "l1_ratio": 0.1, **TIGHT}, None),
        ("MultiTaskLasso", {"alpha": 0.02, **TIGHT}, 3),
    ],
)
def test_many_columns_in_any_storage(name, parameters, targets, n, p, form):
    X, y, weight = table(n, p, targets, density=0.1)
    ours = getattr(clearfit, name)(**parameters).fit(form(X), y, weight)
    assert ours.coef_.any()
    assert_same(ours, getattr(theirs, name)(**parameters).fit(X, y, weight), tolerance=1e-5)


@pytest.mark.parametrize(
    "cv",
    [
        None,
        KFold(3, shuffle=True, random_state=0),
        TimeSeriesSplit(3),
        ShuffleSplit(2, random_state=0),
    ],
)
@pytest.mark.parametrize(
    ("p", "form"), [(8, np.asarray), (150, np.asarray), (150, sparse.csr_array)]
)
def test_cross_validation_has_the_same_errors(cv, p, form):
    X, y, weight = table(p=p, density=0.5)
    parameters = {"cv": cv, "alphas": 8, "eps": 0.02, "l1_ratio": [0.4, 0.9], **TIGHT}
    ours = clearfit.ElasticNetCV(**parameters).fit(form(X), y, weight)
    peer = theirs.ElasticNetCV(**parameters).fit(X, y, weight)
    assert_same(ours, peer, "alpha_", "l1_ratio_", "alphas_", "mse_path_", tolerance=1e-5)


@pytest.mark.parametrize("scoring", [None, "r2"])
def test_an_alpha_per_target(scoring):
    X, y, weight = table(targets=3)
    y[:, 1] = np.cos(np.arange(60))
    ours, peer = (
        module.RidgeCV(ALPHAS, alpha_per_target=True, scoring=scoring).fit(X, y, weight)
        for module in (clearfit, theirs)
    )
    assert len(set(ours.alpha_)) > 1
    assert_same(ours, peer, "alpha_", "best_score_")


def test_groups_reach_the_splitter():
    X, y, _ = table()
    groups, grid = np.arange(60) % 7, [0.01, 0.1]
    ours = clearfit.LassoCV(cv=GroupKFold(3), alphas=grid, **TIGHT).fit(X, y, groups=groups)
    peer = theirs.LassoCV(cv=list(GroupKFold(3).split(X, y, groups)), alphas=grid, **TIGHT)
    assert_same(ours, peer.fit(X, y), "alphas_", "mse_path_")


@pytest.mark.parametrize("name", ["lasso_path", "enet_path"])
@pytest.mark.parametrize("targets", [None, 2])
def test_paths(name, targets):
    X, y, _ = table(targets=targets)
    ours, peer = (getattr(module, name)(X, y, alphas=9, **TIGHT) for module in (clearfit, theirs))
    for mine, other in zip(ours, peer, strict=True):
        np.testing.assert_allclose(mine, other, atol=1e-6, strict=True)


@pytest.mark.parametrize(("path", "model"), [("ridge_path", "Ridge"), ("lasso_path", "Lasso")])
@pytest.mark.parametrize("p", [8, 200])
def test_paths_with_intercepts(path, model, p):
    X, y, weight = table(p=p)
    options = {} if model == "Ridge" else TIGHT
    alphas, coefs, *_, intercepts = getattr(clearfit, path)(
        X, y, alphas=ALPHAS, fit_intercept=True, sample_weight=weight, **options
    )
    for alpha, coef, intercept in zip(alphas, coefs.T, intercepts, strict=True):
        peer = getattr(theirs, model)(alpha, **options).fit(X, y, weight)
        np.testing.assert_allclose([*coef, intercept], [*peer.coef_, peer.intercept_], atol=1e-6)


def test_works_in_a_parallel_search_and_a_pickle():
    X, y, _ = table()
    ours, peer = (
        GridSearchCV(
            make_pipeline(StandardScaler(), module.Lasso(**TIGHT)),
            {"lasso__alpha": [0.01, 0.1, 1]},
            n_jobs=jobs,
        ).fit(X, y)
        for module, jobs in ((clearfit, 2), (theirs, 1))
    )
    assert ours.best_params_ == peer.best_params_
    np.testing.assert_allclose(pickle.loads(pickle.dumps(ours)).predict(X), peer.predict(X))
    assert not hasattr(clone(ours.best_estimator_)[-1], "coef_")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_keep_their_column_names(frame):
    X, y, _ = table(p=4)
    rows = frame(dict(zip("abcd", X.T, strict=True)))
    model = clearfit.Ridge().fit(rows, y)
    assert list(model.feature_names_in_) == list("abcd")
    np.testing.assert_allclose(model.predict(rows), theirs.Ridge().fit(X, y).predict(X))
    with pytest.raises(ValueError, match="same order"):
        model.predict(rows[list("dcba")])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@pytest.mark.parametrize("name", ["RidgeCV", "LassoCV", "LogisticRegressionCV"])
def test_routed_groups_reach_the_splitter_that_wants_them(name):
    X, y, _ = table()
    kind, y, groups = getattr(clearfit, name), y > 2, np.arange(60) % 6
    with config_context(enable_metadata_routing=True):
        routed = make_pipeline(kind(cv=GroupKFold(3))).fit(X, y, groups=groups)[-1]
        GridSearchCV(kind(cv=2), {}, cv=GroupKFold(2)).fit(X, y, groups=groups)
    assert_same(routed, kind(cv=GroupKFold(3)).fit(X, y, groups=groups))


def test_the_estimators_offer_the_path():
    X, y, _ = table()
    expected = theirs.Lasso.path(X, y, alphas=[0.1], **TIGHT)[1]
    np.testing.assert_allclose(
        clearfit.Lasso.path(X, y, alphas=[0.1], **TIGHT)[1], expected, atol=1e-5
    )
