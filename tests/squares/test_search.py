"""The one search for a penalty, and fits from moments alone."""

import numpy as np
import pytest

import clearfit
from clearfit.solvers.design import LocalDesign
from clearfit.solvers.moments import moments
from clearfit.solvers.search import Trial, choose, map_folds, search

GRID = 10.0 ** np.arange(2, -3, -1)


def valley(lowest):
    return lambda penalties: (Trial(1 + np.log10(p / lowest) ** 2, 0.5, p) for p in penalties)


@pytest.mark.parametrize("lowest", [1e-7, 1.0, 1e6])
def test_the_grid_widens_until_the_best_is_inside(lowest):
    curve = search(valley(lowest), GRID, weaker=2, stronger=2)
    best = choose(curve.penalties, curve.loss, curve.error)
    assert 0 < best < len(curve.penalties) - 1
    assert curve.details[best] == pytest.approx(lowest)
    np.testing.assert_allclose(curve.penalties[:-1] / curve.penalties[1:], 10)


def test_the_search_is_bounded_and_a_fixed_grid_stays():
    assert len(search(valley(1e-90), GRID, weaker=2).penalties) == 5 + 4 * 2
    assert len(search(valley(1e-90), GRID).penalties) == 5
    endless = search(lambda some: [Trial(1.0, 0.0, None, True) for _ in some], GRID, weaker=1)
    assert 9 < len(endless.penalties) < 40


def test_patience_ends_the_walk():
    curve = search(valley(1e-3), 10.0 ** -np.arange(20), patience=2, weaker=2)
    assert curve.penalties[-1] == pytest.approx(1e-5)


def test_rules_and_ties():
    loss, error = np.array([3, 1.4, 1.0001, 1, np.nan]), np.full(5, 0.5)
    chosen = [choose(GRID, loss, error, *how) for how in (["best"], ["best", 1e-3], ["1se"])]
    assert chosen == [3, 2, 1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n", [20, 400])
def test_moments_give_the_fit_of_their_rows(n):
    rng = np.random.default_rng(0)
    X = np.c_[np.eye(4)[rng.integers(0, 4, n)], rng.normal(1e3, 5, (n, 140))]
    y, weight = X[:, 0] + X[:, 5] + rng.normal(size=n), rng.random(n)
    measured = moments(LocalDesign(X, y, weight))
    for model in (clearfit.LinearRegression(), clearfit.Ridge(1e-3), clearfit.Lasso(0.1, tol=1e-9)):
        expected = model.fit(X, y, weight).coef_
        np.testing.assert_allclose(model.fit(measured, None).coef_, expected, atol=1e-6)
    for path in (clearfit.ridge_path, clearfit.enet_path):
        options = {"alphas": [30, 10, 3, 1], "fit_intercept": True}
        expected = path(X, y, sample_weight=weight, **options)[1]
        np.testing.assert_allclose(path(measured, None, **options)[1], expected, atol=1e-3)


@pytest.mark.parametrize(("threads", "count"), [(1, 3), (2, 5), (4, 3), (16, 5)])
def test_folds_keep_their_order_in_threads(monkeypatch, threads, count):
    monkeypatch.setattr("clearfit.solvers.search.thread_count", lambda: threads)
    assert map_folds(str, count, in_threads=True) == list("01234")[:count]
