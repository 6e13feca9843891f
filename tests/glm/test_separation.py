import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, special
from sklearn.datasets import load_breast_cancer, load_iris

from clearfit import InputError, LogisticRegression, PoissonRegressor, SeparationWarning
from clearfit.solvers.design import LocalDesign
from clearfit.solvers.glm.plan import SOLVERS
from clearfit.solvers.glm.separation import find_separation

pytestmark = pytest.mark.filterwarnings("error")


def overlapping(n_rows=400, n_columns=5, strength=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, (rng.random(n_rows) < special.expit(strength * (X[:, 0] - X[:, 1]))).astype(int)


def fit_separated(X, y, **options):
    with pytest.warns(SeparationWarning) as caught:
        model = LogisticRegression(**{"C": np.inf} | options).fit(X, y)
    assert np.isfinite(model.coef_).all()
    assert not model.converged_
    return model, str(caught[0].message)


@pytest.mark.parametrize("solver", SOLVERS)
def test_complete_separation_names_only_the_columns_needed(solver):
    X, _ = overlapping()
    frame = pd.DataFrame(X * [1, 1e6, 1e-3, 1, 1], columns=["a", "b", "dose", "d", "e"])
    y = X[:, 2] > 0.3
    model, message = fit_separated(frame, y, solver=solver)
    assert "Complete" in message
    assert "column 'dose'." in message
    assert model.score(frame, y) == 1
    model, _ = fit_separated(X, X[:, 1] + X[:, 4] > 0, solver=solver)
    assert set(model.separation_.columns) == {1, 4}


def test_two_points():
    model, _ = fit_separated([[-1], [1]], [0, 1])
    assert model.predict([[-1], [1]]).tolist() == [0, 1]


def test_breast_cancer_is_separable():
    X, y = load_breast_cancer(return_X_y=True)
    assert fit_separated(X, y)[0].score(X, y) == 1


@pytest.mark.parametrize("n_rows", [400, 60_000])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-12])
def test_rare_levels_of_one_class(n_rows, form, tol):
    X, y = overlapping(n_rows)
    flags = np.zeros((n_rows, 3))
    flags[np.flatnonzero(y)[100:103], 0] = flags[np.flatnonzero(y == 0)[120], 2] = 1
    flags[10:30, 1] = 1
    model, message = fit_separated(form(np.c_[X, flags]), y, tol=tol)
    assert "Partial" in message
    assert set(model.separation_.columns) == {5, 7}


def test_one_level_of_a_full_set_of_levels():
    X, y = overlapping()
    level = np.arange(400) % 4
    y[level == 2] = 1
    assert fit_separated(np.c_[X, np.eye(4)[level]], y)[0].separation_ == (False, (7,))


def test_one_class_of_three():
    X, y = load_iris(return_X_y=True)
    model, _ = fit_separated(X, y)
    assert not model.separation_.complete
    assert model.score(X, y) > 0.97


def test_a_column_left_unpenalised():
    X, y = overlapping()
    X[:, 3] = y
    model, _ = fit_separated(X, y, C=1.0, penalty_factor=[1, 1, 0, 0, 1])
    assert model.separation_ == (True, (3,))


def test_too_many_columns_for_a_hessian():
    X, y = overlapping()
    flag = (np.arange(400) < 20) & (y == 1)
    wide = sparse.hstack([np.c_[X, flag], sparse.csr_array((400, 3100))], format="csr")
    assert fit_separated(wide, y)[0].separation_ == (False, (5,))


@pytest.mark.parametrize("n_rows", [3000, 60_000])
def test_no_false_alarm(n_rows):
    X, y = overlapping(n_rows, strength=30)
    # A level whose two rows are certain, but of opposite classes.
    flag = np.zeros(n_rows)
    flag[[(X[:, 0] - X[:, 1]).argmax(), (X[:, 0] - X[:, 1]).argmin()]] = 1
    model = LogisticRegression(None).fit(np.c_[X, flag], y)
    assert model.converged_
    assert model.separation_ is None


@pytest.mark.parametrize("seed", range(40))
def test_against_a_linear_programme(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, size=(rng.integers(8, 22), rng.integers(1, 5))).astype(float)
    y = (X[:, 0] + rng.normal(size=len(X)) > 1).astype(np.intp)
    y[:2] = 0, 1
    signed = np.c_[X, np.ones(len(X))] * (2 * y[:, None] - 1)
    best = optimize.linprog(-signed.sum(axis=0), -signed, np.zeros(len(X)), bounds=(-1, 1))
    strict = optimize.linprog(0 * signed[0], -signed, -np.ones(len(X)), bounds=(None, None))
    found = find_separation(LocalDesign(X, y), 2)
    assert (found is not None) == (best.fun < -1e-7)
    assert bool(found and found.complete) == strict.success


def test_summary_matches_the_inverse_information():
    X, y = overlapping()
    X = X * [1, 1e4, 1, 1, 1] + [0, 0, 50, 0, 0]
    model = LogisticRegression(None).fit(X, y)
    summary = model.summary(X, y)
    full, p = np.c_[np.ones(400), X], model.predict_proba(X)[:, 1]
    errors = np.sqrt(np.linalg.inv(full.T * (p * (1 - p)) @ full).diagonal())
    np.testing.assert_allclose(summary.estimate, np.r_[model.intercept_, model.coef_[0]])
    np.testing.assert_allclose(summary.std_error, errors, rtol=1e-6)
    np.testing.assert_allclose(
        summary.p_value, special.erfc(np.abs(summary.estimate) / errors / 2**0.5), rtol=1e-4
    )
    assert "intercept" in str(summary)
    with pytest.raises(InputError, match="not the optimum"):
        model.summary(X, y[::-1])
    with pytest.raises(InputError, match="unpenalised"):
        LogisticRegression().fit(X, y).summary(X, y)


def test_summary_of_three_classes_matches_the_counts():
    counts = np.array([[10, 20, 30], [25, 15, 5]])
    X, y = np.repeat([0.0, 1.0], 3)[:, None], np.tile([0, 1, 2], 2)
    summary = (
        LogisticRegression(None)
        .fit(X, y, counts.ravel())
        .summary(X, y, counts.ravel(), weights_are_counts=True)
    )
    assert summary.estimate[1] == pytest.approx(np.log(15 / 25 / (20 / 10)), rel=1e-5)
    assert summary.std_error[1] == pytest.approx(np.sqrt((1 / counts[:, :2]).sum()), rel=1e-5)


def test_summary_marks_aliasing_and_separation():
    X, y = overlapping()
    X[:, 4] = X[:, 3]
    summary = LogisticRegression(None).fit(X, y).summary(X, y)
    assert summary.aliased.tolist() == [False] * 4 + [True] * 2
    assert np.isfinite(summary.p_value[:4]).all()
    y = X[:, 0] > 0
    with warnings.catch_warnings(action="ignore"):
        summary = LogisticRegression(None).fit(X, y).summary(X, y)
    assert np.isnan(summary.p_value).all()
    assert "separation" in str(summary)


@pytest.mark.parametrize("code", [99_999_999, 1e13])
def test_a_code_is_no_separation(code):
    X, y = overlapping()
    clean = LogisticRegression(None).fit(X[5:], y[5:])
    X[:5, 0], y[:5] = code, 1
    np.testing.assert_allclose(LogisticRegression(None).fit(X, y).coef_, clean.coef_, atol=1e-4)


def test_a_level_whose_counts_are_all_zero():
    X, y = overlapping()
    level = np.arange(400) % 4
    X, y = np.c_[X, np.eye(4)[level]], 3.0 * y * (level != 2)
    with pytest.warns(SeparationWarning, match="y is 0 in some rows.*'x7'"):
        model = PoissonRegressor(alpha=0).fit(X, y)
    assert model.separation_ == (False, (7,))
    assert model.predict(X)[level == 2].max() < 1e-6
    assert np.isnan(model.summary(X, y).p_value).all()


def test_the_check_ends_on_nearly_collinear_classes(shared_data):
    beans = pd.read_csv(shared_data / "tables" / "dry_bean.csv.gz")
    y = pd.factorize(beans.pop("Class"))[0]
    found = find_separation(LocalDesign(np.ascontiguousarray(beans, float), y), 7)
    # One variety is far larger than all the others.
    assert found.columns
    assert not found.complete
