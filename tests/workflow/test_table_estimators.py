import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import StackingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score

import clearfit
from clearfit import TableClassifier, TableRegressor

pytestmark = pytest.mark.filterwarnings("ignore::clearfit.DriftWarning")

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "size": rng.normal(size=240),
        "town": rng.choice(["north", "south", "east"], 240),
        "built": (np.datetime64("2020-01-01") + rng.integers(0, 900, 240)).astype(str),
        "target": np.where(rng.random(240) < 0.1, np.nan, rng.normal(size=240)),
    },
    index=rng.permutation(240) + 1000,
)
Y = 3 * X["size"] + 2 * (X.town == "east") + rng.normal(0, 0.3, 240)
LABELS = np.array(["b", "B", "a"])[np.digitize(Y, [-1, 2])]


def test_cross_validation_search_and_importance_on_a_raw_frame():
    assert cross_val_score(TableRegressor("ridge"), X, Y, cv=2).min() > 0.98
    search = GridSearchCV(TableRegressor("ridge"), {"drop": [["town"], None]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"drop": None}
    rises = permutation_importance(search.best_estimator_, X, Y, n_repeats=1, random_state=0)
    assert np.argsort(-rises.importances_mean)[:2].tolist() == [0, 1]


def test_labels_keep_their_spelling_and_order_in_a_stack():
    model = TableClassifier().fit(X, LABELS)
    assert model.classes_.tolist() == ["B", "a", "b"]
    assert model.score(X, LABELS) > 0.9
    stack = StackingClassifier([("table", TableClassifier("ridge"))], cv=2).fit(X, LABELS)
    assert stack.score(X, LABELS) > 0.88


@pytest.mark.parametrize(
    "form",
    [lambda X: pl.DataFrame(X.to_dict("list")), pd.DataFrame.to_numpy],
    ids=["polars", "array"],
)
def test_other_tables_give_the_same_model(form):
    expected = TableRegressor("ridge").fit(X, Y).predict(X)
    np.testing.assert_allclose(TableRegressor("ridge").fit(form(X), Y).predict(form(X)), expected)


def test_rows_of_no_weight_are_not_learned_from():
    wrong = np.arange(240) % 3 == 0
    model = TableRegressor("ridge").fit(X, Y.mask(wrong, -Y), sample_weight=~wrong)
    assert model.score(X, Y) > 0.98


def test_it_is_saved_pickled_and_refuses_before_a_fit(tmp_path):
    with pytest.raises(NotFittedError):
        TableClassifier().predict(X)
    model = TableClassifier("ridge").fit(X, LABELS)
    clearfit.save(model, tmp_path / "model")
    for copy in (clearfit.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.predict_proba(X), model.predict_proba(X))


def test_a_code_for_gaps_takes_no_class_away():
    labels = np.digitize(Y, np.quantile(Y, np.arange(1, 12) / 12))
    model = TableClassifier("ridge", missing=[0, 1]).fit(X, labels)
    assert model.predict_proba(X).min() > 0
    assert np.abs(model.predict(X) - labels).mean() < 1
