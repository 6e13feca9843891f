"""Poisson, gamma and Tweedie regression against glum and scikit-learn.

A peer is timed at the loosest tolerance that brings it within 1e-6 of the optimal objective, and
clearfit at its defaults. glum gets categories as categories. An argument keeps the rows whose name
holds it.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor, TweedieDistribution
from scipy import sparse
from sklearn import linear_model
from sklearn.metrics import mean_tweedie_deviance

import clearfit
from benchmarks.suites.logistic import ACCURACY, columns, fastest_peer, print_races
from benchmarks.timing import best_time


def plain(n_rows, n_columns):
    X = columns(n_rows, n_columns)
    return X, X


def scattered(n_rows, n_columns, per_row):
    rng = np.random.default_rng(0)
    X = sparse.random_array(
        (n_rows, n_columns), density=per_row / n_columns, rng=rng, data_sampler=rng.standard_normal
    )
    return sparse.csr_matrix(X), sparse.csc_matrix(X)


def levels(n_rows, counts):
    """One-hot columns, and the same as categories. Early levels are the commoner ones."""
    codes = (np.random.default_rng(0).random((n_rows, len(counts))) ** 2 * counts).astype(int)
    places = (codes + np.cumsum([0, *counts[:-1]])).ravel()
    starts = np.arange(n_rows + 1) * len(counts)
    X = sparse.csr_matrix((np.ones(codes.size), places, starts), (n_rows, sum(counts)))
    pairs = enumerate(zip(codes.T, counts, strict=True))
    return X, pd.DataFrame({f"c{at}": pd.Categorical(own, range(n)) for at, (own, n) in pairs})


def target(X, power):
    rng = np.random.default_rng(1)
    scores = X @ rng.standard_normal(X.shape[1])
    mean = np.exp(0.7 * (scores - scores.mean()) / scores.std())
    if power == 2:
        return rng.gamma(2, mean / 2)
    counts = rng.poisson(mean).astype(float)
    return counts if power == 1 else rng.gamma(2 * counts, 0.5)


def race(table, power, alpha, l1_ratio=0.0):
    """clearfit's time and excess, then the fastest peer's name and time."""
    (X, for_glum), y = table, target(table[0], power)

    def objective(model):
        mean, coef = np.exp(X @ model.coef_ + model.intercept_), model.coef_
        penalty = l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * (coef @ coef) / 2
        return mean_tweedie_deviance(y, mean, power=power) / 2 + alpha * penalty

    def peer(name, tol):
        if name == "glum":
            family = TweedieDistribution(power)
            shared = {"alpha": alpha, "l1_ratio": l1_ratio, "link": "log", "gradient_tol": tol}
            return partial(GeneralizedLinearRegressor(family=family, **shared).fit, for_glum, y)
        shared = {"alpha": alpha, "solver": name, "tol": tol, "max_iter": 1000}
        own = {1: linear_model.PoissonRegressor, 2: linear_model.GammaRegressor}.get(power)
        model = own(**shared) if own else linear_model.TweedieRegressor(power=power, **shared)
        return partial(model.fit, X, y)

    model = partial(clearfit.TweedieRegressor, power=power, alpha=alpha, l1_ratio=l1_ratio)
    best = objective(model(tol=1e-6).fit(X, y))
    ours, fitted = best_time(lambda: model().fit(X, y), 10, 0.3)
    excess = objective(fitted) / best - 1
    assert excess < ACCURACY, f"clearfit is {excess:.1e} above the optimum"
    # Both of the later peers hold a dense Hessian, which thousands of columns put out of the race.
    names = ["glum"] if l1_ratio else ["lbfgs", "glum", "newton-cholesky"]
    names = names if X.shape[1] <= 3000 else names[:1]
    return ours, excess, *fastest_peer(names, peer, lambda fitted: objective(fitted) / best - 1)


def sections():
    yield (
        "Counts and amounts",
        {
            "Poisson, 200,000 × 100": lambda: race(plain(200_000, 100), 1, 1e-4),
            "gamma, 300,000 × 20": lambda: race(plain(300_000, 20), 2, 1e-4),
            "Tweedie with L1, 100,000 × 50": lambda: race(plain(100_000, 50), 1.5, 1e-2, 1.0),
            "Poisson, sparse 100,000 × 20,000": lambda: race(
                scattered(100_000, 20_000, 20), 1, 1e-4
            ),
            "Poisson, 300,000 rows, 487 levels": lambda: race(
                levels(300_000, [300, 100, 50, 20, 12, 5]), 1, 1e-5
            ),
            "Tweedie, 200,000 rows, 2,560 levels": lambda: race(
                levels(200_000, [2000, 500, 50, 10]), 1.5, 1e-5
            ),
        },
    )


if __name__ == "__main__":
    print_races(sections(), *sys.argv[1:2])
