import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning

from clearfit import InputError, LogisticRegression
from clearfit.solvers.glm.plan import SOLVERS

pytestmark = pytest.mark.filterwarnings("error")
FORMS = [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_matrix]


def table(n_rows=300, n_columns=8, n_classes=2, seed=0, density=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < density)
    coef = rng.normal(size=(n_columns, n_classes)) / np.sqrt(n_columns * density)
    return X, (X @ coef + rng.gumbel(size=(n_rows, n_classes))).argmax(axis=1)


def objective(model, X, y, C=1.0, ratio=0.0):
    scores = X @ model.coef_.T + model.intercept_
    scores = np.c_[np.zeros(len(y)), scores] if scores.shape[1] == 1 else scores
    loss = -special.log_softmax(scores, axis=1)[np.arange(len(y)), y].sum()
    w = model.coef_
    return C * loss + ratio * np.abs(w).sum() + (1 - ratio) * (w**2).sum() / 2


def violation(model, X, y, C=1.0, ratio=0.0, weight=1.0, factor=1.0):
    """How far the optimality conditions are from holding, in plain NumPy."""
    scores, w = X @ model.coef_.T + model.intercept_, model.coef_
    if len(w) == 1:
        errors = special.expit(scores) - y[:, None]
    else:
        errors = special.softmax(scores, axis=1) - np.eye(len(w))[y]
    errors = C * errors * np.reshape(weight, (-1, 1))
    slope, l1 = errors.T @ X + (1 - ratio) * factor * w, ratio * factor
    left = np.where(w == 0, np.maximum(np.abs(slope) - l1, 0), slope + l1 * np.sign(w))
    return max(np.abs(left).max(), np.abs(errors.sum(axis=0)).max() * model.fit_intercept)


def reference(X, y, **options):
    return linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-11, **options).fit(X, y)


@pytest.mark.parametrize("solver", SOLVERS)
def test_textbook_value(solver):
    model = LogisticRegression(solver=solver).fit([[-1], [1]], [0, 1])
    assert model.coef_[0, 0] == pytest.approx(0.6748316, abs=1e-7)
    assert model.intercept_[0] == pytest.approx(0, abs=1e-7)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_raw_tables_reach_the_optimum(solver, form, load):
    X, y = load(return_X_y=True)
    model = LogisticRegression(solver=solver, random_state=0).fit(form(X), y)
    assert objective(model, X, y) == pytest.approx(objective(reference(X, y), X, y), rel=1e-7)
    assert model.converged_
    assert model.optimality_ <= model.tol
    assert model.history_["loss"][-1] == pytest.approx(objective(model, X, y), rel=1e-7)
    assert {len(values) for values in model.history_.values()} == {model.n_iter_[0]}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_every_solver_takes_every_penalty(solver, ratio, n_classes):
    X, y = table(n_classes=n_classes)
    model = LogisticRegression(C=0.1, l1_ratio=ratio, solver=solver, tol=1e-9).fit(X, y)
    assert model.coef_.any()
    assert violation(model, X, y, 0.1, ratio) < 1e-6
    assert (model.coef_ == 0).any() or ratio < 1


@pytest.mark.parametrize(
    ("shape", "density"),
    [((40_000, 20), 1.0), ((60, 1500), 1.0), ((1500, 3500), 0.004), ((6000, 60), 0.1)],
)
@pytest.mark.parametrize("ratio", [0.0, 1.0])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_large_shapes(shape, density, ratio, n_classes):
    X, y = table(*shape, n_classes, density=density)
    stored = X if density == 1 else sparse.csr_array(X)
    model = LogisticRegression(l1_ratio=ratio, tol=1e-8).fit(stored, y)
    assert violation(model, X, y, 1.0, ratio) < 1e-3
    quick = LogisticRegression(l1_ratio=ratio).fit(stored, y)
    best = objective(model, X, y, 1.0, ratio)
    assert objective(quick, X, y, 1.0, ratio) == pytest.approx(best, rel=1e-6)


def test_raw_digits():
    X, y = load_digits(return_X_y=True)
    assert violation(LogisticRegression(tol=1e-7).fit(X, y), X, y) < 1e-3


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("form", FORMS[::2])
@pytest.mark.parametrize("span", [1e8, 1e3])
def test_a_timestamp_does_no_harm(solver, form, span):
    rng = np.random.default_rng(0)
    X = np.c_[rng.uniform(0, span, 1000), rng.normal(size=1000)]
    y = (rng.random(1000) < special.expit(2.5 * X[:, 1])).astype(int)
    scale = np.array([span, 1.0])
    centred = LogisticRegression(penalty_factor=scale**-2, tol=1e-10).fit(X / scale, y)
    X[:, 0] += 1.7e9
    model = LogisticRegression(solver=solver).fit(form(X), y)
    assert violation(centred, (X - [1.7e9, 0]) / scale, y, factor=scale**-2) < 1e-5
    np.testing.assert_allclose(model.coef_ * scale, centred.coef_, atol=1e-5)
    assert model.score(X, y) > 0.8


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_intercept_is_never_penalised(solver):
    X, _ = table(1000)
    y = np.arange(1000) % 10 == 0
    model = LogisticRegression(solver=solver, C=0.01).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.1, abs=1e-5)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.integers(12, 150),
    st.integers(1, 40),
    st.integers(2, 4),
    st.sampled_from([*FORMS, lambda X: np.repeat(X, 2, axis=0)[::2], np.float32]),
    st.sampled_from([0.0, 0.3, 1.0]),
    st.booleans(),
    st.booleans(),
)
def test_any_small_problem(n_rows, n_columns, n_classes, form, ratio, intercept, standardize):
    X, y = table(n_rows, n_columns, n_classes, seed=n_rows, density=0.7)
    X, y[:n_classes] = (3 * X).astype(np.float32).astype(float), np.arange(n_classes)
    rng = np.random.default_rng(n_columns)
    weight, factor = rng.uniform(0.1, 3, n_rows), rng.uniform(0.5, 2, n_columns)
    before = X.copy()
    model = LogisticRegression(
        l1_ratio=ratio,
        fit_intercept=intercept,
        penalty_factor=factor,
        standardize=standardize,
        tol=1e-9,
    ).fit(form(X), y, weight)
    np.testing.assert_array_equal(X, before)
    scores = X @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(model.decision_function(form(X)), scores.squeeze(), atol=1e-10)
    if standardize:
        scale = np.sqrt(np.cov(X.T, aweights=weight, ddof=0).reshape(n_columns, -1).diagonal())
        X, model.coef_ = X / scale, model.coef_ * scale
    assert violation(model, X, y, 1.0, ratio, weight, factor) < 1e-5


def test_weights_are_repeated_rows():
    X, y = table(n_classes=3)
    times = np.random.default_rng(1).integers(0, 4, len(y))
    model = LogisticRegression(class_weight="balanced").fit(X, y, times)
    repeated = reference(X.repeat(times, axis=0), y.repeat(times), class_weight="balanced")
    np.testing.assert_allclose(model.predict_proba(X), repeated.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("form", FORMS[::2])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_aliased_columns_get_the_shortest_answer(form, n_classes):
    X, y = table(n_columns=2, n_classes=n_classes)
    plain = reference(X, y, C=np.inf).coef_
    model = LogisticRegression(None).fit(form(np.c_[X, 3 * X[:, 0], np.full(len(y), 0.1)]), y)
    expected = np.c_[0.1 * plain[:, 0], plain[:, 1], 0.3 * plain[:, 0], 0 * plain[:, 0]]
    np.testing.assert_allclose(model.coef_, expected, atol=1e-6)


def test_penalty_decides_the_kind():
    X, y = table()
    for penalty, same in [("l1", {"l1_ratio": 1}), ("l2", {}), ("none", {"C": np.inf})]:
        named = LogisticRegression(penalty, l1_ratio=0.5).fit(X, y)
        np.testing.assert_array_equal(named.coef_, LogisticRegression(**same).fit(X, y).coef_)


def test_stopping_early_warns_and_a_warm_start_goes_on():
    X, y = load_breast_cancer(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = LogisticRegression(max_iter=2, warm_start=True).fit(X, y)
    assert not model.converged_
    assert model.optimality_ > model.tol
    model.set_params(max_iter=100).fit(X, y)
    assert model.fit(X, y).n_iter_[0] == 1


def test_optimality_ignores_units():
    X, y = table()
    fits = [LogisticRegression(None, tol=0.02).fit(X * unit, y) for unit in (1e-9, 1, 1e9)]
    assert fits[0].optimality_ == pytest.approx(fits[1].optimality_, rel=1e-6)
    assert fits[2].optimality_ == pytest.approx(fits[1].optimality_, rel=1e-6)


@pytest.mark.parametrize("n_classes", [2, 11])
def test_probabilities(n_classes):
    X, y = table(30_000, 37, n_classes)
    model = pickle.loads(pickle.dumps(LogisticRegression().fit(X[:900], y[:900].astype(str))))
    theirs = linear_model.LogisticRegression()
    theirs.coef_, theirs.intercept_, theirs.classes_ = model.coef_, model.intercept_, model.classes_
    for rows in (X, X[:1], np.asfortranarray(X[:77]), sparse.csr_array(X[:77])):
        np.testing.assert_allclose(model.predict_proba(rows), theirs.predict_proba(rows), rtol=1e-9)
        np.testing.assert_array_equal(model.predict(rows), theirs.predict(rows))
    assert np.isfinite(model.predict_log_proba(1e4 * X[:9])).all()
    X[-1, 5] = np.nan
    with pytest.raises(InputError, match="X contains NaN"):
        model.predict_proba(X)


@pytest.mark.parametrize(
    ("options", "change", "named"),
    [
        ({"C": 0}, {}, "C must"),
        ({"solver": "fast"}, {}, "solver must"),
        ({"penalty_factor": [1]}, {}, "penalty_factor"),
        ({}, {"X": [[1, np.inf], [0, 1]]}, "X contains infinity"),
        ({}, {"y": [1, 1]}, "one class"),
        ({}, {"y": [0, 1, 1]}, "X and y"),
        ({}, {"sample_weight": [0, 0]}, "sample_weight"),
    ],
)
def test_bad_input_is_named(options, change, named):
    with pytest.raises(InputError, match=named):
        LogisticRegression(**options).fit(**{"X": np.eye(2), "y": [0, 1]} | change)


def test_l1_converges_when_nearly_separated_rows_leave_little_curvature():
    rng = np.random.default_rng(0)
    common, gap = rng.normal(size=(2, 2500))
    X, y = 1e3 * np.c_[common, common + 1e-3 * gap], (gap > 0).astype(int)
    model = LogisticRegression(C=1e3, l1_ratio=1).fit(X, y)
    # The optimum is all but (−w, w), which is a fit to the gap alone at twice the penalty.
    alone = LogisticRegression(C=500, l1_ratio=1).fit(gap[:, None], y)
    alone.coef_ = alone.coef_ * [-1, 1]
    assert objective(model, X, y, 1e3, 1) < (1 + 1e-6) * objective(alone, X, y, 1e3, 1)


def test_wide_multinomial_data_in_unlike_units_converge():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8, 120)) * 10.0 ** rng.integers(-5, 6, 120)
    coef = LogisticRegression(C=10).fit(X, np.arange(8) % 3).coef_
    # At the optimum, the L2 term leaves no shift that is common to the classes.
    assert np.abs(coef.sum(axis=0)).max() < 1e-9 * np.abs(coef).max()


def test_conjugate_gradients_do_not_miss_a_duration_between_two_times():
    rng = np.random.default_rng(0)
    start, duration = 1e6 * rng.normal(size=1500), rng.normal(size=1500)
    X = np.c_[start, start + duration, rng.normal(size=(1500, 150))]
    y = (duration + rng.normal(size=1500) > 0).astype(int)
    found, exact = (
        objective(LogisticRegression(solver=solver).fit(X, y), X, y)
        for solver in ("newton-cg", "newton-cholesky")
    )
    assert found < (1 + 1e-6) * exact


@pytest.mark.parametrize("shape", [(500, 5), (5000, 30), (40_000, 30)])
@pytest.mark.parametrize(("n_classes", "ratio"), [(2, 0), (3, 0), (2, 1)])
def test_a_code_for_missing_values_does_not_end_the_fit_early(shape, n_classes, ratio):
    X, y = table(*shape, n_classes)
    rival = LogisticRegression(l1_ratio=ratio).fit(X, y)
    # On rows of the class that the column favours, the code costs the rival nothing.
    output, column = np.unravel_index(rival.coef_.argmax(), rival.coef_.shape)
    X[np.flatnonzero(y == output + (n_classes == 2))[-3:], column] = 99_999_999
    model = LogisticRegression(l1_ratio=ratio).fit(X, y)
    assert objective(model, X, y, ratio=ratio) <= objective(rival, X, y, ratio=ratio) * (1 + 1e-7)


def test_aliased_columns_get_the_shortest_answer_among_hundreds():
    X, y = table(4000, 500)
    X[:, 1] = 10 * X[:, 0]
    first, second = LogisticRegression(None).fit(X, y).coef_[0, :2]
    assert second == pytest.approx(10 * first)


def test_a_code_for_missing_values_in_a_wide_table():
    X, y = table(3000, 400, 2)
    rival = LogisticRegression().fit(X, y)
    X[np.flatnonzero(y)[-20:], np.argsort(rival.coef_[0])[-100]] = 99_999_999
    assert objective(LogisticRegression().fit(X, y), X, y) <= objective(rival, X, y) * (1 + 1e-7)


@pytest.mark.parametrize("code", [1e13, 1e20, 1e30])
def test_no_outlier_drowns_its_column(code):
    X, y = table(500, 5, 2)
    rival = LogisticRegression().fit(X, y)
    X[np.flatnonzero(y)[7], rival.coef_.argmax()] = code
    assert objective(LogisticRegression().fit(X, y), X, y) <= objective(rival, X, y) * (1 + 1e-7)


def test_a_fit_that_an_outlier_holds_up_names_the_column():
    X, y = table(500, 5, 2)
    column = LogisticRegression().fit(X, y).coef_.argmax()
    X[np.flatnonzero(y)[7], column] = 1e140
    with pytest.warns(ConvergenceWarning, match=f"Column 'x{column}'"):
        model = LogisticRegression(max_iter=50).fit(X, y)
    assert not model.converged_
    assert model.optimality_ > model.tol


@pytest.mark.parametrize(("count", "share"), [(5, 1.0), (30, 1.0), (5, 0.2)])
@pytest.mark.parametrize("ratio", [0, 1])
def test_a_code_among_more_columns_than_a_hessian_holds(count, share, ratio):
    rng = np.random.default_rng(0)
    telling = rng.normal(size=3000) * (rng.random(3000) < share)
    y = (rng.random(3000) < special.expit(3 * telling)).astype(int)
    rest = sparse.random_array((3000, 3501), density=0.002, rng=rng)
    rival = LogisticRegression(l1_ratio=ratio).fit(sparse.hstack([telling[:, None], rest]), y)
    telling[np.flatnonzero(y)[:count]] = 99_999_999
    X = sparse.hstack([telling[:, None], rest], format="csr")
    model = LogisticRegression(l1_ratio=ratio).fit(X, y)
    assert objective(model, X, y, ratio=ratio) <= objective(rival, X, y, ratio=ratio)
    assert model.coef_[0, 0] > 2


@pytest.mark.parametrize("C", [1e20, 1e30])
@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_vanishing_penalty_on_separable_rows_has_an_optimum(C, solver, n_classes):
    X, y = table(12, 20, n_classes)
    model = LogisticRegression(C=C, solver=solver).fit(X, y)
    assert model.converged_
    assert model.score(X, y) == 1


@pytest.mark.parametrize("n_classes", [2, 3, 4])
def test_a_class_without_weight_is_never_predicted(n_classes):
    X, y = table(n_classes=n_classes)
    model = LogisticRegression().fit(X, y, y != 1)
    assert model.predict_proba(X)[:, 1].max() < 1e-10
    if n_classes == 4:
        expected = reference(X[y != 1], y[y != 1]).predict_proba(X)
        np.testing.assert_allclose(model.predict_proba(X)[:, [0, 2, 3]], expected, atol=1e-6)


def test_bagging_with_few_positives():
    X, _ = table()
    y = np.arange(300) % 50 == 0
    bag = BaggingClassifier(LogisticRegression(), 30, max_samples=0.3, random_state=0).fit(X, y)
    assert bag.score(X, y) > 0.95


def test_empty_columns_change_nothing():
    X, y = table(n_classes=3, density=0.3)
    places = np.arange(8) * 100_000
    hashed = sparse.csr_array(X) @ sparse.csr_array((np.ones(8), (np.arange(8), places)))
    coef = LogisticRegression().fit(hashed, y).coef_
    np.testing.assert_allclose(coef[:, places], reference(X, y).coef_, atol=1e-6)
    assert np.count_nonzero(coef) == 24


def test_a_narrow_bump_is_no_outlier():
    X, y = table(500, 5, 2)
    X[:, 0] = np.exp(-((np.arange(500) - 20) ** 2) / 4)
    assert LogisticRegression().fit(X, y).converged_


def test_a_column_of_dates_is_named():
    X = pd.DataFrame({"size": [1.0, 2, 3], "sold": pd.date_range("2024-01-01", periods=3)})
    with pytest.raises(InputError, match=r"dates or durations in \['sold'\]"):
        LogisticRegression().fit(X, [0, 1, 0])
