"""`converged_` on nasty columns, against Newton's method in extended precision."""

import warnings

import dask.array as da
import numpy as np
import pytest
from scipy import sparse, special

from clearfit import LogisticRegression, LogisticRegressionCV, SeparationWarning, TweedieRegressor
from clearfit.solvers.glm import plan

FORMS = [np.asarray, sparse.csr_array, np.asfortranarray, lambda X: da.from_array(X, (90, -1))]


def code(X, rng):
    X[rng.choice(len(X), rng.choice([1, 3, 20]), replace=False), 0] = rng.choice([-999, 99_999_999])


def offset(X, rng):
    X[:, 1] = 1.7e9 + X[:, 1] * rng.choice([1e3, 1e6])


def near_copy(X, rng):
    X[:, 3] *= rng.choice([1e3, 1e6])
    X[:, 2] += X[:, 3]


def copy(X, rng):
    X[:, 5] = 3 * X[:, 4]


def units(X, rng):
    X[:, 4] *= 10.0 ** rng.integers(-8, 9)


def nasty(rng, n_rows=200):
    """Columns, and scores that follow what they were before they were spoilt."""
    X = rng.normal(size=(n_rows, 6))
    X *= rng.random(X.shape) < rng.choice([1, 1, 0.15], 6)
    scores = X @ rng.normal(size=(6, 3)) / 2
    spoilers = [spoil for spoil in (code, offset, near_copy, copy, units) if rng.random() < 0.5]
    for spoil in spoilers:
        spoil(X, rng)
    return X, scores


def row_terms(scores, y, power):
    """Each row's loss, gradient (rows, outputs) and Hessian (rows, outputs, outputs)."""
    if power is not None:
        z, y = scores[:, 0], y.astype(np.longdouble)
        rising = np.exp((2 - power) * z)
        falling = np.where(y > 0, y * np.exp((1 - power) * z), 0)
        if power == 1:
            loss = rising - y * z - y + special.xlogy(y.astype(float), y.astype(float))
        elif power == 2:
            loss = falling + z - np.log(y) - 1
        else:
            loss = (y ** (2 - power) / (1 - power) + rising) / (2 - power) - falling / (1 - power)
        curvature = (2 - power) * rising - (1 - power) * falling
        return loss, (rising - falling)[:, None], curvature[:, None, None]
    outputs = scores.shape[1]
    z = np.c_[0 * scores, scores] if outputs == 1 else scores
    z = z - z.max(axis=1, keepdims=True)
    logs = z - np.log(np.exp(z).sum(axis=1, keepdims=True))
    shares, eye = np.exp(logs), np.eye(z.shape[1])
    hessian = shares[:, :, None] * (eye - shares[:, None, :])
    gradient = (shares - eye[y])[:, -outputs:]
    return -logs[np.arange(len(y)), y], gradient, hessian[:, -outputs:, -outputs:]


def solved(matrix, vector):
    """Gauss-Jordan elimination, which passes over a direction without curvature."""
    rows, answer = np.c_[matrix, vector], 0 * vector
    sound = []
    for at in range(len(vector)):
        if rows[at, at] > 1e-17 * matrix[at, at]:
            pivot = rows[at] / rows[at, at]
            rows -= np.outer(rows[:, at], pivot)
            rows[at] = pivot
            sound.append(at)
    answer[sound] = rows[sound, -1]
    return answer


@np.errstate(all="ignore")
def excess(theta, X, y, weight, power, l1, l2):
    """The share of the objective that can still be gained from θ."""
    A, theta = np.c_[X, np.ones(len(X))].astype(np.longdouble), theta.astype(np.longdouble)
    l1, l2 = (np.tile(np.r_[np.full(X.shape[1], s), 0], (len(theta), 1)) for s in (l1, l2))

    def value(theta):
        losses = np.where(weight > 0, row_terms(A @ theta.T, y, power)[0], 0)
        return losses @ weight + (l1 * abs(theta) + l2 * theta**2 / 2).sum()

    first = best = value(theta)
    for _ in range(100):
        _, gradient, hessian = row_terms(A @ theta.T * (weight > 0)[:, None], y, power)
        h = hessian * weight[:, None, None]
        centre = (
            np.einsum("ikk,ip", h, A) / np.einsum("ikk->", h) * (np.arange(A.shape[1]) < X.shape[1])
        )
        Z = A - centre
        g = (gradient.T * weight) @ Z + l2 * theta
        sides = np.where(theta != 0, np.sign(theta), -np.sign(g))
        free = ((theta != 0) | (abs(g) >= l1)).ravel()
        H = np.einsum("ikl,ip,iq->kplq", h, Z, Z).reshape(g.size, -1) + np.diag(l2.ravel())
        step = np.zeros(g.size, np.longdouble)
        step[free] = solved(H[np.ix_(free, free)], -(g + l1 * sides).ravel()[free])
        trials = []
        for length in 4.0 ** np.arange(2, -12, -1):
            trial = theta + length * step.reshape(g.shape)
            trial[(trial * sides < 0) & (l1 > 0)] = 0
            trial[:, -1] -= (trial - theta) @ centre
            trials.append((np.nan_to_num(value(trial), nan=np.inf), length, trial))
        least, _, trial = min(trials)
        if not least < best * (1 - 1e-17):
            break
        best, theta = least, trial
    return float(first / best - 1)


def fitted(model, *data):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(*data)
    assert [warning.category for warning in caught] == [SeparationWarning] * bool(model.separation_)
    assert model.converged_ or model.separation_
    return np.c_[np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)]


def classes(scores, rng):
    """Two or three, of which the last may be rare."""
    count = rng.choice([2, 3])
    scores = scores[:, :count] - rng.choice([0, 3]) * (np.arange(count) == count - 1)
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[: 5 * count] = np.arange(5 * count) % count
    return y


def test_the_oracle_sees_what_a_code_hides():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = (3 * X[:, 0] + rng.logistic(size=200) > 0).astype(int)
    X[np.flatnonzero(y)[:3], 0] = 99_999_999
    assert excess(np.array([[2e-7, 0, 0]]), X, y, np.ones(200), None, 0, 1) > 0.5


@pytest.mark.parametrize("seed", range(40))
def test_logistic_regression(seed):
    rng = np.random.default_rng(seed)
    X, scores = nasty(rng)
    y, weight = classes(scores, rng), rng.choice([1.0, 1, 3, 0], 200) if seed % 3 else np.ones(200)
    weight[:15] = 1
    C, ratio = rng.choice([0.1, 1, 1e3, np.inf]), rng.choice([0, 0, 0.5, 1])
    solver = rng.choice(["auto", "auto", "lbfgs", "newton-cg", "saga"])
    model = LogisticRegression(C=C, l1_ratio=ratio, solver=solver, random_state=0)
    theta = fitted(model, FORMS[seed % 4](X), y, weight)
    if model.converged_:
        assert excess(theta, X, y, weight, None, ratio / C, (1 - ratio) / C) < 1e-6


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(20))
def test_a_table_too_wide_for_its_hessian_claims_no_more_than_is_true(seed, monkeypatch):
    monkeypatch.setattr(plan, "MOST_COORDINATES", 6)
    rng = np.random.default_rng(seed)
    X, scores = nasty(rng)
    y, ratio = classes(scores, rng), rng.choice([0, 0, 1])
    model = LogisticRegression(l1_ratio=ratio, max_iter=40).fit(FORMS[seed % 2](X), y)
    theta = np.c_[model.coef_, model.intercept_]
    left = excess(theta, X, y, np.ones(200), None, ratio, 1 - ratio)
    assert not model.converged_ or left < (1e-4 if ratio else 1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_logistic_cross_validation(seed):
    rng = np.random.default_rng(seed)
    X, scores = nasty(rng)
    y, ratio, weight = classes(scores, rng), rng.choice([0, 1]), np.arange(200.0) % 2
    cv = [(np.flatnonzero(weight), np.flatnonzero(1 - weight))]
    model = LogisticRegressionCV(Cs=3, l1_ratios=[ratio], cv=cv)
    theta = fitted(model, FORMS[seed % 4](X), y)
    fits = [(model.C_, theta, np.ones(200))]
    fits += [(C, own, weight) for C, own in zip(model.Cs_, model.coefs_paths_[0, 0], strict=True)]
    for C, theta, weight in fits:
        assert excess(theta, X, y, weight, None, ratio / C, (1 - ratio) / C) < 1e-6


@pytest.mark.parametrize("seed", range(30))
def test_counts_and_amounts(seed):
    rng = np.random.default_rng(seed)
    X, scores = nasty(rng)
    power, mean = rng.choice([1, 1.5, 2]), np.exp(scores[:, 0] + rng.choice([-2, 0, 8]))
    y = rng.gamma(2, mean) if power == 2 else rng.poisson(mean).astype(float)
    weight = rng.choice([1.0, 1, 3, 0], 200)
    alpha, ratio = rng.choice([0, 1e-4, 0.1]), rng.choice([0, 0, 0.5, 1])
    model = TweedieRegressor(power=power, alpha=alpha, l1_ratio=ratio)
    theta, strength = fitted(model, FORMS[seed % 4](X), y, weight), alpha * weight.sum()
    if model.converged_:
        assert excess(theta, X, y, weight, power, strength * ratio, strength * (1 - ratio)) < 1e-6
