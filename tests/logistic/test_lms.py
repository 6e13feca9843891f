import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet

from clearfit import DivergenceError, InputError, LMSRegressor

pytestmark = pytest.mark.filterwarnings("error")
TEXTBOOK = {"c1": 0.1, "a": 1, "fit_intercept": False, "shuffle": False, "gradient_tol": None}


def table(n_rows=50):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 9)) * (rng.random((n_rows, 9)) < 0.6)
    return X, X[:, 0] - 2 * X[:, 1] + 1 + 0.1 * rng.normal(size=n_rows)


def test_textbook_values():
    batch = LMSRegressor(max_iter=2, **TEXTBOOK).fit([[1], [2]], [2, 4])
    np.testing.assert_allclose(batch.history_["coef"], [[1], [1.25]])
    assert batch.stop_reason_ == "max_iter"
    stochastic = LMSRegressor(1, max_iter=1, **TEXTBOOK)
    assert stochastic.fit([[1]], [2]).coef_[0] == pytest.approx(0.2)
    assert stochastic.fit([[1], [2]], [2, 4]).coef_[0] == pytest.approx(0.56)


@pytest.mark.parametrize("size", [1, 7, 50])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_against_a_plain_loop(size, form):
    X, y = table()
    w, b, t = np.full(9, 0.1), 0.0, 0
    model = LMSRegressor(size, 0.02, 2, 0.5, None, None, 3, l1=2, l2=3, shuffle=False)
    model.fit(form(X), y, coef_init=w)
    for first in [*range(0, 50, size)] * 3:
        rows, rate = slice(first, first + size), 0.02 / (t**0.5 + 2)
        errors = y[rows] - X[rows] @ w - b
        share = len(errors) / 50
        w, b, t = w + rate * (errors @ X[rows] - 3 * share * w), b + rate * errors.sum(), t + 1
        w = np.sign(w) * np.maximum(np.abs(w) - rate * 2 * share, 0)
    np.testing.assert_allclose([*model.coef_, model.intercept_], [*w, b], atol=1e-12)
    error = ((y - X @ w - b) ** 2).sum() / 2 + 2 * np.abs(w).sum() + 1.5 * w @ w
    assert model.history_["loss"][-1] == pytest.approx(error)


def test_the_three_stopping_rules():
    X, y = table()
    model = LMSRegressor(l1=2, l2=3).fit(X, y)
    assert model.stop_reason_ == "gradient"
    np.testing.assert_allclose(
        model.coef_, ElasticNet(0.1, l1_ratio=0.4).fit(X, y).coef_, atol=1e-4
    )
    model = LMSRegressor(error_tol=1.0).fit(X, y)
    assert model.stop_reason_ == "error"
    assert model.history_["loss"][-1] < 1 <= model.history_["loss"][-2]
    with pytest.warns(ConvergenceWarning):
        assert not LMSRegressor(max_iter=2).fit(X, y).converged_


@pytest.mark.parametrize("size", [None, 1, 8])
@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_the_automatic_rate_never_diverges(size, unit):
    X, y = table()
    model = LMSRegressor(size, gradient_tol=None, max_iter=50, random_state=0).fit(X * unit, y)
    assert model.history_["loss"].max() < y @ y


def test_errors():
    with pytest.raises(DivergenceError, match=r"update \d+.*c1='auto'"):
        LMSRegressor(c1=1.0).fit(*table())
    with pytest.raises(InputError, match="c2"):
        LMSRegressor(a=1, c2=0).fit(*table())
    with pytest.raises(InputError, match="coef_init"):
        LMSRegressor().fit(*table(), coef_init=[1, 2])
