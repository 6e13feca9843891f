"""Every form of input gives the same diagnosis, and bad input a clear error."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console
from scipy import sparse
from sklearn import linear_model, metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import clearfit
from clearfit import InputError

NAMES = ["<b>a</b>", "$b$", "c", "[red]d\x1b[2J"]
rng = np.random.default_rng(0)
X = rng.normal(size=(300, 4))
X[:, 3] = X[:, 0] + 0.01 * rng.normal(size=300)
y = X[:, :3].sum(axis=1) + rng.normal(size=300)

FORMS = {
    "list": np.ndarray.tolist,
    "float32, Fortran order": lambda X: np.asfortranarray(X, np.float32),
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_matrix,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES, index=np.arange(len(X))[::-1]),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_input(library, form):
    train, test = FORMS[form](X[:200]), FORMS[form](X[200:])
    target = {"pandas": pd.Series, "polars": pl.Series, "list": list}.get(form, np.asarray)
    model = library.Ridge().fit(train, target(y[:200]))
    diagnosis = clearfit.diagnose(model, train, target(y[:200]), test, target(y[200:]))
    (finding,) = diagnosis.findings
    assert finding.columns == ([NAMES[0], NAMES[3]] if form in ("pandas", "polars") else [0, 3])
    assert diagnosis.errors.test == pytest.approx(
        np.mean((model.predict(test) - y[200:]) ** 2) ** 0.5
    )
    assert diagnosis.errors.test_baseline == pytest.approx(
        np.mean((y[:200].mean() - y[200:]) ** 2) ** 0.5
    )


@pytest.mark.filterwarnings("error::UserWarning")
def test_dask_collections():
    array, dataframe = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
    expected = clearfit.diagnose(model := clearfit.Ridge().fit(X, y), X, y)
    assert clearfit.diagnose(model, array.from_array(X, 70), array.from_array(y, 70)) == expected
    frame = FORMS["pandas"](X).reset_index(drop=True)
    model = clearfit.Ridge().fit(frame, y)
    diagnosis = clearfit.diagnose(model, dataframe.from_pandas(frame, npartitions=3), y)
    assert diagnosis == clearfit.diagnose(model, frame, y)


def test_a_wide_sparse_matrix_stays_sparse():
    wide = sparse.random_array((3000, 400_000), density=2e-5, rng=0, format="csr")
    target = np.random.default_rng(0).normal(size=3000)
    model = clearfit.Lasso(alpha=0.01).fit(wide, target)
    assert clearfit.diagnose(model, wide, target).case == "not_learning"


def test_pipelines_and_searches_keep_the_names():
    frame = FORMS["pandas"](X)
    pipeline = make_pipeline(StandardScaler(), clearfit.Ridge())
    search = GridSearchCV(pipeline, {"ridge__alpha": [1, 2]}, cv=2).fit(frame, y)
    assert clearfit.diagnose(search, frame, y).findings[0].columns == [NAMES[0], NAMES[3]]


def test_several_targets_and_several_labels():
    Y = np.c_[y, -y + rng.normal(size=300)]
    assert clearfit.diagnose(clearfit.MultiTaskLasso(0.01).fit(X, Y), X, Y).codes == [
        "collinearity"
    ]
    model = clearfit.MLPClassifier(learning_rate_init=0.01, early_stopping=True, random_state=0)
    assert clearfit.diagnose(model.fit(X, Y > 0), X, Y > 0).case == "learning"


def test_names_stay_text():
    frame = FORMS["pandas"](X)
    diagnosis = clearfit.diagnose(clearfit.Ridge().fit(frame, y), frame, y)
    assert "&lt;b&gt;a&lt;/b&gt;" in diagnosis._repr_html_()
    assert "<b>a" not in diagnosis._repr_html_()
    console = Console(width=200, record=True, color_system=None)
    console.print(diagnosis)
    for text in str(diagnosis), console.export_text():
        assert r"[red]d\x1b[2J" in text
        assert "\x1b" not in text


def test_nothing_is_changed_and_the_result_repeats():
    model, copy = clearfit.Ridge().fit(X, y), X.copy()
    before = pickle.dumps(model)
    assert clearfit.diagnose(model, X, y) == clearfit.diagnose(model, X, y)
    assert pickle.dumps(model) == before
    assert (copy == X).all()


def test_mistakes_are_named():
    model = clearfit.Ridge().fit(X, y)
    with pytest.raises(NotFittedError):
        clearfit.diagnose(clearfit.Ridge(), X, y)
    with pytest.raises(InputError, match="not a DecisionTreeRegressor"):
        clearfit.diagnose(DecisionTreeRegressor().fit(X, y), X, y)
    with pytest.raises(InputError, match="both X_test and y_test"):
        clearfit.diagnose(model, X, y, X)
    with pytest.raises(InputError, match="300 and 299"):
        clearfit.diagnose(model, X, y[1:])
    with pytest.raises(ValueError, match="3 features"):
        clearfit.diagnose(model, X[:, 1:], y)
    with pytest.raises(InputError, match="NaN"):
        clearfit.diagnose(model, X, y * np.nan)
    with pytest.raises(InputError, match="labels that the model was not fitted to"):
        clearfit.diagnose(clearfit.LogisticRegression().fit(X, y > 0), X, np.where(y > 0, "a", "b"))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    rows=st.integers(4, 70),
    columns=st.integers(1, 30),
    levels=st.sampled_from([1, 2, 3, 1000]),
    scale=st.sampled_from([1e-30, 1, 1e30]),
    classes=st.sampled_from([0, 1, 2, 3]),
    form=st.sampled_from([np.asarray, sparse.csr_array]),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_degenerate_data_gets_a_diagnosis(rows, columns, levels, scale, classes, form):
    rng = np.random.default_rng(rows)
    data = form(scale * rng.integers(0, levels, (rows, columns)).astype(float))
    target = np.arange(rows) % classes if classes else scale * rng.normal(size=rows)
    model = (clearfit.LogisticRegression() if classes > 1 else clearfit.Ridge()).fit(data, target)
    diagnosis = clearfit.diagnose(model, data, target, data[:2], target[-2:])
    assert np.isfinite(diagnosis.errors.train)
    assert "nan" not in str(diagnosis)


def test_positions_are_those_of_x_although_a_pipeline_drops_columns():
    wider = np.c_[np.random.default_rng(1).normal(size=(300, 2)), X]
    pipeline = make_pipeline(SelectKBest(f_regression, k=4), clearfit.Ridge()).fit(wider, y)
    assert clearfit.diagnose(pipeline, wider, y).findings[0].columns == [2, 5]


def test_a_step_may_be_switched_off():
    frame = FORMS["pandas"](X)
    pipeline = make_pipeline("passthrough", clearfit.Ridge()).fit(frame, y)
    assert clearfit.diagnose(pipeline, frame, y).findings[0].columns == [NAMES[0], NAMES[3]]


def test_test_labels_of_another_type_are_not_taken_for_overfitting():
    labels = (y > 0).astype(int)
    model = clearfit.LogisticRegression().fit(X[:200], labels[:200])
    with pytest.raises(InputError, match="y_test has none of the model's classes"):
        clearfit.diagnose(model, X[:200], labels[:200], X[200:], labels[200:].astype(str))


def reviews(count):
    rng = np.random.default_rng(0)
    words = rng.integers(1500, size=(count, 12))
    liked = (words < 40).sum(axis=1) + 0.5 * rng.normal(size=count) > 0.3
    return [" ".join(f"w{word}" for word in row) for row in words], liked


@pytest.mark.parametrize("form", [list, pd.Series, pl.Series])
def test_a_pipeline_that_takes_text(form):
    texts, liked = reviews(800)
    train, test = form(texts[:500]), form(texts[500:])
    model = make_pipeline(TfidfVectorizer(), clearfit.LogisticRegression(C=3000))
    diagnosis = clearfit.diagnose(
        model.fit(train, liked[:500]), train, liked[:500], test, liked[500:]
    )
    assert diagnosis.errors.test == pytest.approx(
        metrics.log_loss(liked[500:], model.predict_proba(test))
    )
    assert diagnosis.codes[0] == "overfitting"
    assert diagnosis.findings[0].tried.after < diagnosis.errors.test


@pytest.mark.parametrize("frozen", [False, True])
def test_a_calibrated_classifier_is_judged_by_its_own_probabilities(frozen):
    frame, labels = FORMS["pandas"](X), np.where(y > 0, "up", "down")
    inner = make_pipeline(StandardScaler(), linear_model.RidgeClassifier())
    inner = FrozenEstimator(inner.fit(frame, labels)) if frozen else inner
    model = CalibratedClassifierCV(inner).fit(frame, labels)
    diagnosis = clearfit.diagnose(model, frame, labels)
    assert diagnosis.errors.train == pytest.approx(
        metrics.log_loss(labels, model.predict_proba(frame))
    )
    (finding,) = diagnosis.findings
    assert (finding.columns, finding.change) == ([NAMES[0], NAMES[3]], {"drop": [NAMES[3]]})


@pytest.mark.parametrize("power", [1, 1.3, 2])
def test_a_log_link_is_judged_by_its_deviance_with_weights_and_offsets(power):
    rng = np.random.default_rng(0)
    Z, weights, offset = rng.normal(size=(1500, 2)), rng.uniform(1, 3, 1500), rng.normal(size=1500)
    amounts = rng.gamma(8, np.exp(offset + 0.5 * Z[:, 0] + np.abs(Z[:, 1])) / 8)
    exposure = np.exp(offset)
    model = linear_model.TweedieRegressor(power=power, alpha=0, link="log")
    model.fit(Z, amounts / exposure, weights * exposure ** (2 - power))
    diagnosis = clearfit.diagnose(model, Z, amounts, sample_weight=weights, offset=offset)
    deviance = metrics.mean_tweedie_deviance(
        amounts, exposure * model.predict(Z), sample_weight=weights, power=power
    )
    assert (diagnosis.errors.metric, diagnosis.errors.train) == (
        "deviance",
        pytest.approx(deviance),
    )
    (finding,) = diagnosis.findings
    assert finding.code == "underfitting"
    assert finding.tried.after < 0.6 * finding.tried.before


def test_rows_with_no_weight_do_not_count():
    weights = (np.arange(300) < 200).astype(float)
    wild = np.where(weights, y, 1e6)
    model = clearfit.Ridge().fit(X, wild, weights)
    expected = clearfit.diagnose(model, X[:200], y[:200]).errors
    assert clearfit.diagnose(model, X, wild, sample_weight=weights).errors == expected


def test_a_class_too_rare_for_a_plain_sample_is_found():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(50_000, 2))
    labels = Z[:, 0] + 0.5 * rng.normal(size=50_000) > 3.3
    model = clearfit.LogisticRegression().fit(Z, labels)
    diagnosis = clearfit.diagnose(model, Z, labels)
    (finding,) = diagnosis.findings
    assert f"{100 * labels.mean():.2g}% of the rows" in finding.message
    assert finding.tried.after < finding.tried.before / 2
    loss = metrics.log_loss(labels, model.predict_proba(Z))
    assert diagnosis.errors.train == pytest.approx(loss, rel=0.2)
