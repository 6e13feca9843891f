import inspect
import warnings

import dask.array as da
import numpy as np
import pytest
from scipy import sparse, special
from sklearn import linear_model
from sklearn.utils.estimator_checks import check_estimator

import clearfit
from clearfit import (
    GammaRegressor,
    InputError,
    LogisticRegression,
    PoissonRegressor,
    TweedieRegressor,
    glm_path,
)

pytestmark = pytest.mark.filterwarnings("error")
MODELS = [PoissonRegressor, GammaRegressor, TweedieRegressor]
FORMS = [np.asarray, np.asfortranarray, sparse.csc_array, lambda X: da.from_array(X, (110, -1))]


def table(n_rows=300, n_columns=6, power=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.7)
    exposure = rng.uniform(0.2, 3, n_rows)
    mean = exposure * np.exp(0.3 + X[:, :3] @ [0.5, -0.4, 0.2])
    y = rng.gamma(2, mean / 2) if power >= 2 else rng.poisson(mean).astype(float)
    return X, y, exposure


def violation(coef, intercept, X, y, power, l1, l2, weight=None, offset=0.0):
    """How far the optimality conditions are from holding, in plain NumPy."""
    score = X @ coef + intercept + offset
    errors = (
        special.expit(score) - y
        if power is None
        else (np.exp(score) - y) * np.exp((1 - power) * score)
    )
    errors = errors / len(y) if weight is None else errors * weight / weight.sum()
    pull = errors @ X + l2 * coef
    left = np.where(coef == 0, np.maximum(np.abs(pull) - l1, 0), pull + l1 * np.sign(coef))
    return max(np.abs(left).max(), abs(errors.sum()))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (PoissonRegressor, {}),
        (PoissonRegressor, {"alpha": 0, "fit_intercept": False}),
        (GammaRegressor, {"alpha": 0.01}),
        *((TweedieRegressor, {"power": power}) for power in (-1, 0, 1, 1.5, 2, 3)),
        (TweedieRegressor, {"power": 0, "link": "log"}),
        *((TweedieRegressor, {"power": power, "link": "identity"}) for power in (1, 1.5, 2)),
    ],
)
def test_matches_scikit_learn(model, options):
    X, y, weight = table(power=2)
    y += 3 * (options.get("link") == "identity" or options.get("power") == -1)
    ours = model(tol=1e-9, **options).fit(X, y, weight)
    theirs = getattr(linear_model, model.__name__)(tol=1e-9, **options).fit(X, y, weight)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6, strict=True)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-6)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-5)
    assert ours.score(X, y, weight) == pytest.approx(theirs.score(X, y, weight), abs=1e-6)
    assert model(**options).fit(X, y, weight).converged_


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("power", [1, 1.5, 2])
@pytest.mark.parametrize("ratio", [0, 0.5, 1])
def test_offsets_weights_and_penalties(form, power, ratio):
    X, y, exposure = table(power=power)
    weight, offset, factor = np.arange(300.0) % 3, np.log(exposure), np.arange(6) / 2
    model = TweedieRegressor(power=power, alpha=0.05, l1_ratio=ratio, penalty_factor=factor)
    model.fit(form(X), y, weight, offset)
    l1, l2 = 0.05 * ratio * factor, 0.05 * (1 - ratio) * factor
    assert violation(model.coef_, model.intercept_, X, y, power, l1, l2, weight, offset) < 1e-6
    np.testing.assert_allclose(model.predict(form(X), offset), exposure * model.predict(X))


def test_predictions_add_up_and_exposure_equals_a_weighted_rate():
    X, y, exposure = table(40_000, 20)
    counts = PoissonRegressor(alpha=0).fit(X, y, offset=np.log(exposure))
    rates = PoissonRegressor(alpha=0).fit(X, y / exposure, exposure)
    np.testing.assert_allclose(counts.coef_, rates.coef_, atol=1e-4)
    assert counts.predict(X, np.log(exposure)).sum() == pytest.approx(y.sum(), rel=1e-5)
    expected = rates.score(X, y / exposure, exposure)
    assert counts.score(X, y, offset=np.log(exposure)) == pytest.approx(expected)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_an_exact_fit_in_any_units_converges(unit, power):
    X, _, _ = table()
    model = TweedieRegressor(power=power, alpha=0).fit(X, unit * np.exp(X[:, 0]))
    np.testing.assert_allclose(model.coef_, np.eye(6)[0], atol=1e-8)


def test_a_row_without_weight_cannot_overflow():
    X, y, _ = table()
    expected = PoissonRegressor().fit(X[1:], y[1:]).coef_
    X[0] = 1e8
    np.testing.assert_allclose(PoissonRegressor().fit(X, y, np.arange(300) > 0).coef_, expected)


def test_counts_that_are_all_zero_predict_zero():
    X, y, _ = table()
    assert PoissonRegressor().fit(X, 0 * y).predict(X).max() < 1e-12


@pytest.mark.parametrize("form", FORMS[::3])
@pytest.mark.parametrize(
    ("model", "value", "message"),
    [(PoissonRegressor, -1, "-1 in row 200.*0 or more"), (GammaRegressor, 0, "row 200.*above 0")],
)
def test_a_target_out_of_range_is_named(form, model, value, message):
    X, y, _ = table(power=2)
    y[200] = value
    with pytest.raises(InputError, match=message):
        model().fit(form(X), y)


def test_bad_offsets_and_columns_are_named():
    X, y, exposure = table()
    with pytest.raises(InputError, match="offset"):
        PoissonRegressor().fit(X, y, offset=np.where(y > 0, 0, -np.inf))
    with pytest.raises(InputError, match=r"log\(exposure\)"):
        PoissonRegressor().fit(X, y, offset=1000 * exposure)
    X[7, 1] = -np.inf
    with pytest.raises(InputError, match="X contains infinity"):
        PoissonRegressor().fit(X, y)


@pytest.mark.parametrize("model", MODELS)
def test_keeps_scikit_learns_contract(model, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        assert sum(result["status"] == "passed" for result in check_estimator(model())) > 40
    theirs = getattr(linear_model, model.__name__)
    assert set(inspect.signature(theirs).parameters) < set(inspect.signature(model).parameters)
    X, y, _ = table(power=2)
    fitted = model(**theirs().get_params()).fit(X, y)
    clearfit.save(fitted, tmp_path / "model.clearfit")
    loaded = clearfit.load(tmp_path / "model.clearfit")
    np.testing.assert_array_equal(loaded.predict(X), fitted.predict(X))


@pytest.mark.parametrize(("loss", "power"), [("log_loss", None), ("gamma", 2), ("tweedie", 1.5)])
@pytest.mark.parametrize(
    ("shape", "form"), [((300, 6), FORMS[3]), ((80, 900), np.asarray), ((200, 300), FORMS[2])]
)
@pytest.mark.parametrize("ratio", [1, 0.5])
def test_paths(loss, power, shape, form, ratio):
    X, y, exposure = table(*shape, power or 1)
    y, offset = y if power else y > 1, np.log(exposure)
    alphas, coefs, intercepts = glm_path(
        form(X), y, loss, alphas=8, eps=0.03, l1_ratio=ratio, offset=offset
    )
    assert coefs.shape == (shape[1], 8)
    assert not coefs[:, 0].any()
    # The first α is the least that does so.
    assert (
        violation(
            coefs[:, 0], intercepts[0], X, y, power, 0.99 * alphas[0] * ratio, 0, None, offset
        )
        > 1e-4
    )
    for alpha, coef, intercept in zip(alphas, coefs.T, intercepts, strict=True):
        l1, l2 = alpha * ratio, alpha * (1 - ratio)
        assert violation(coef, intercept, X, y, power, l1, l2, None, offset) < 1e-3 * alpha


def test_a_path_of_several_classes():
    X, y, _ = table()
    y = np.minimum(y, 2)
    alphas, coefs, intercepts = glm_path(X, y, "log_loss", alphas=[0.01, 0.1], l1_ratio=0)
    model = LogisticRegression(C=1 / (0.01 * len(y))).fit(X, y)
    assert alphas.tolist() == [0.1, 0.01]
    np.testing.assert_allclose(coefs[..., 1], model.coef_, atol=1e-6)
    np.testing.assert_allclose(intercepts[:, 1], model.intercept_, atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_fine_wide_path_misses_no_column(form, n_classes):
    X, y, _ = table(60, 620)
    X[:, 1:] += 2 * X[:, :1] + 5
    y, weight, factor = np.minimum(y, n_classes - 1), np.arange(60) % 4, np.arange(620) % 310 > 0
    shared = {"l1_ratio": 1, "penalty_factor": factor, "standardize": True}
    alphas, coefs, intercepts = glm_path(
        form(X), y, "log_loss", alphas=15, eps=0.05, sample_weight=weight, **shared
    )
    for place in (4, 9, 14):
        model = LogisticRegression(C=1 / (alphas[place] * weight.sum()), tol=1e-7, **shared)
        expected = model.fit(X, y, weight).predict_proba(X)
        model.coef_, model.intercept_ = np.atleast_2d(coefs[..., place]), intercepts[..., place]
        np.testing.assert_allclose(
            model.predict_proba(X)[weight > 0], expected[weight > 0], atol=1e-3
        )
