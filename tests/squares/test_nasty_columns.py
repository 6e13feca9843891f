"""Every least-squares estimator on seeded nasty tables, against an oracle in 80 digits."""

import decimal

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import KFold

import clearfit
from tests.nasty import FORMS, NOW, YEAR, nasty_table

pytestmark = pytest.mark.filterwarnings("error")
exactly = np.vectorize(decimal.Decimal, otypes=[object])
# Dask's passes are slow, so it gets fewer tables.
CASES = [(seed, "dask" if seed < 2 else ["dense", "sparse"][seed % 2]) for seed in range(16)]


@pytest.fixture(autouse=True)
def eighty_digits():
    with decimal.localcontext(prec=80):
        yield


def solve(matrix, right):
    both = np.hstack([matrix, right])
    for row in range(len(both)):
        pivot = both[row] / both[row, row]
        both -= np.outer(both[:, row], pivot)
        both[row] = pivot
    return both[:, len(matrix) :]


class Oracle:
    """SSE/(2n) + Σ l1·‖w‖ + Σ l2·‖w‖²/2, minimised by iteratively reweighted least squares."""

    def __init__(self, X, y, weight, l1=0.0, l2=0.0, standardize=False):
        X, y, share = exactly(X), exactly(y.reshape(len(y), -1)), exactly(weight)
        self.mean, self.level = (share @ values / share.sum() for values in (X, y))
        self.X, self.y, self.share = X - self.mean, y - self.level, share / share.sum()
        self.gram, self.cross = ((self.X.T * self.share) @ values for values in (self.X, self.y))
        scale = np.sqrt(self.gram.diagonal()) if standardize else exactly(np.ones(X.shape[1]))
        self.l1, self.l2 = exactly(l1) * scale, exactly(l2) * scale**2

    def objective(self, coef):
        coef = exactly(coef).reshape(-1, len(self.l1)).T
        squares = (coef**2).sum(axis=1)
        errors = self.share @ ((self.y - self.X @ coef) ** 2).sum(axis=1)
        return float((errors + self.l2 @ squares) / 2 + self.l1 @ np.sqrt(squares))

    def coef(self):
        tiny = decimal.Decimal("1e-50")
        bend = 0
        for _ in range(150 if self.l1.any() else 1):
            coef = solve(self.gram + np.diag(self.l2 + bend + tiny), self.cross)
            bend = self.l1 / (np.sqrt((coef**2).sum(axis=1)) + tiny)
        return coef.T

    def test_error(self, X, y):
        errors = (exactly(X) - self.mean) @ self.coef()[0] + self.level[0] - exactly(y)
        return float((errors**2).mean())


def problem(seed):
    X, signals = nasty_table(seed)
    rng = np.random.default_rng(seed)
    Y = signals @ rng.normal(size=(4, 2)) + 0.3 * rng.normal(size=(len(X), 2))
    return X, Y, rng.integers(0, 4, len(X)) + 0.5 if seed % 3 else np.ones(len(X))


@pytest.mark.parametrize(("seed", "form"), CASES)
def test_every_estimator_reaches_its_optimum(seed, form):
    (X, Y, weight), alpha = problem(seed), 10.0 ** -(seed % 7 + 1)
    own = {"standardize": seed % 5 < 2}
    for model, y, l1, l2 in [
        (clearfit.LinearRegression(), Y, 0.0, 0.0),
        (clearfit.Ridge(alpha * weight.sum(), **own), Y[:, 0], 0.0, alpha),
        (clearfit.Lasso(alpha, **own), Y[:, 0], alpha, 0.0),
        (clearfit.ElasticNet(alpha, **own), Y[:, 0], alpha / 2, alpha / 2),
        (clearfit.MultiTaskLasso(alpha, **own), Y, alpha, 0.0),
    ]:
        oracle = Oracle(X, y, weight, l1, l2, **own)
        found = oracle.objective(model.fit(FORMS[form](X), y, weight).coef_)
        assert model.converged_
        assert found <= oracle.objective(oracle.coef()) * (1 + 1e-7 + model.optimality_), model


@pytest.mark.parametrize(("seed", "form"), CASES[1:9])
def test_cross_validation_sees_the_true_errors(seed, form):
    X, Y, _ = problem(seed)
    y, own, splits = Y[:, 0], {"standardize": seed % 2 == 0}, list(KFold(3).split(X))
    lasso = clearfit.LassoCV(alphas=[1e-3, 1e-9], cv=3, tol=1e-9, **own).fit(FORMS[form](X), y)
    ridge = clearfit.RidgeCV([1e-3, 1e-9], cv=3, scoring="neg_mean_squared_error", **own)
    ridge.fit(FORMS[form](X), y)
    for model, terms in [(lasso, [1, 0]), (ridge, [0, 1 / 80])]:
        for alpha, loss in zip(model.alphas_, model.cv_loss_, strict=True):
            errors = [
                Oracle(X[train], y[train], np.ones(80), *alpha * np.array(terms), **own).test_error(
                    X[test], y[test]
                )
                for train, test in splits
            ]
            assert loss == pytest.approx(np.mean(errors), rel=0.01), model


def durations(seconds, n_rows=400, others=1):
    rng = np.random.default_rng(0)
    start, z = NOW + rng.uniform(0, YEAR, n_rows), rng.exponential(size=n_rows)
    X = np.c_[start, start + seconds * z, rng.normal(size=(n_rows, others))]
    return X, z + 0.35 * X[:, 2] + 0.05 * rng.normal(size=n_rows)


@pytest.mark.parametrize("seconds", [0.2, 5, 600])
@pytest.mark.parametrize("standardize", [False, True])
def test_default_grids_reach_a_duration_between_two_times(seconds, standardize):
    X, y = durations(seconds, 120)
    for model in [
        clearfit.RidgeCV(),
        clearfit.RidgeCV(cv=3),
        clearfit.LassoCV(alphas=20, cv=3),
        clearfit.ElasticNetCV(alphas=20, cv=3),
    ]:
        assert model.set_params(standardize=standardize).fit(X, y).score(X, y) > 0.99, model


@pytest.mark.parametrize("others", [1, 300])
def test_the_multi_task_lasso_finds_a_duration(others):
    X, y = durations(0.2, others=others)
    Y = np.c_[y, X[:, 2] - 2 * y]
    assert clearfit.MultiTaskLasso(0.01).fit(X, Y).score(X, Y) > 0.99


@pytest.mark.parametrize("model", [clearfit.Ridge(0.01), clearfit.LinearRegression()], ids=str)
def test_conjugate_gradients_find_a_duration(monkeypatch, model):
    monkeypatch.setattr("clearfit.solvers.squares.ridge.LARGEST_SQUARE", 100)
    X, y = durations(0.2, 2000)
    X = sparse.hstack([X, sparse.random_array((2000, 450), density=0.01, rng=0)], format="csr")
    assert model.fit(X, y).score(X, y) > 0.99
    assert model.converged_
